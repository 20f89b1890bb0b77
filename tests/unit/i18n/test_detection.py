"""Language detection. The messages in language_samples.json are model-written."""

import json
from pathlib import Path

import pytest

from bot.i18n.detection import detect_language

SAMPLES = json.loads(Path(__file__).with_name("language_samples.json").read_text(encoding="utf-8"))
DEFAULT = "default"


@pytest.mark.parametrize(
    ("language", "expected"), [("en", "en"), ("fr", "fr"), ("de", "de"), ("es", DEFAULT), ("it", DEFAULT)]
)
async def test_only_a_language_with_a_catalogue_is_detected(language, expected):
    detected = [await detect_language(text, DEFAULT) for text in SAMPLES[language]]
    assert set(detected) <= {expected, DEFAULT}
    assert detected.count(expected) >= 0.9 * len(detected)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ok",
        "Refunds",
        "ok thanks",
        "https://app.intercom.com/a/inbox/abc/inbox/shared/all/conversation/123456",
        "<@U012AB|the support team> #123456 :thumbsup: jane.doe@example.com",
        "“where is my order”",
    ],
)
async def test_a_message_with_little_prose_keeps_the_default(text):
    assert await detect_language(text, DEFAULT) == DEFAULT


async def test_names_are_ignored():
    name = "Questions sur les remboursements et les retours"
    text = f"what about the {name}"
    assert await detect_language(text, DEFAULT) == "fr"
    assert await detect_language(text, DEFAULT, [name]) == "en"
