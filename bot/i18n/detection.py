"""Detects the language of a typed message, with py3langid."""

import asyncio
import re
import threading
from collections.abc import Iterable
from functools import cache

lazy from py3langid.langid import MODEL_FILE, LanguageIdentifier

from bot.i18n.catalogs import list_languages

MIN_WORD_COUNT = 3
MIN_PROBABILITY = 0.5
_MODEL_LOCK = threading.Lock()  # Concurrent first calls must not each load a copy of the model.
# Quoted text, Slack's mentions and links, and any token with a digit or an address's or emoji's punctuation.
_NON_PROSE = re.compile(r"""["“«„`][^"“”«»„`]*["”»“`]|<[^<>]*>|(?<!\S)(?:\S*[\d@#/_]\S*|:\S+:|\S+\.\w\S*)""")


async def detect_language(text: str, default: str, names: Iterable[str] = ()) -> str:
    """Return the code of the language of `text`, ignoring its links, ids, mentions, quotations and `names`.

    Return `default` if fewer than MIN_WORD_COUNT words remain, if no language reaches MIN_PROBABILITY, or if
    the detected language has no catalogue.
    """
    prose = _extract_prose(text, names)
    if len(re.findall(r"\w+", prose)) < MIN_WORD_COUNT:
        return default
    language, probability = await asyncio.to_thread(_classify_text, prose)
    return language if probability >= MIN_PROBABILITY and language in list_languages() else default


def _extract_prose(text: str, names: Iterable[str]) -> str:
    """Return `text` in lowercase, without `names` and without the matches of _NON_PROSE."""
    text = text.lower()
    for name in sorted((name for name in map(str.lower, names) if name in text), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(name)}(?!\w)", " ", text)
    return " ".join(_NON_PROSE.sub(" ", text).split())


def _classify_text(text: str) -> tuple[str, float]:
    """Return the most probable language of `text`, and its probability. The first call blocks for half a second."""
    with _MODEL_LOCK:
        language, probability = _load_identifier().classify(text)
    return language, probability


@cache
def _load_identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
