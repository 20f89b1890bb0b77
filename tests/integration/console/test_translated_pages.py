"""Tests that the German console shows no English text."""

import re

from babel.messages.pofile import read_po
from bs4 import BeautifulSoup

from bot.i18n.catalogs import get_catalog_path
from tests.samples import SAMPLE_WORKSPACE


def list_english_parts():
    """Return each fixed part of an English message that no German message contains."""
    with get_catalog_path("de").open("rb") as file:
        messages = [message for message in read_po(file) if message.id]
    german_text = "\n".join(str(message.string) for message in messages)
    fixed_parts = {
        part.strip(" .,:;()“”")
        for message in messages
        for form in (message.id if message.pluralizable else [message.id])
        for part in re.split(r"\{.*?\}", form)
    }
    # One or two lowercase words, or two letters, can also occur in a key or in the model's own text.
    return [
        part
        for part in fixed_parts
        if not re.fullmatch("[a-z]*( [a-z]+)?|..", part) and part not in german_text
    ]


def extract_visible_text(page):
    """Return the text of `page`, with its tooltips, placeholders and accessible names."""
    document = BeautifulSoup(page, "html.parser")
    attribute_texts = [
        element[name]
        for name in ("title", "placeholder", "aria-label")
        for element in document.select(f"[{name}]")
    ]
    return "\n".join([*document.stripped_strings, *attribute_texts])


async def test_the_main_pages_show_no_english_message_in_german(harness, admin):
    run = (await harness.run_eval(SAMPLE_WORKSPACE["evals"][0]["name"])).run
    schedule = {"cron": "0 9 * * 1-5", "agent": "builtin"}
    await harness.import_workspace({"evals": [{"name": run.eval_name, "schedules": [schedule]}]})
    paths = [
        *(
            "/",
            "/changes?show=history",
            "/releases",
            "/content/article",
            "/conversations",
            "/files",
            "/setup",
        ),
        *(f"/evals/{run.eval}", f"/evals/{run.eval}/duplicate", admin.simulation_path),
        *(f"/runs/{run.id}", f"/trials/{harness.trials[0].id}"),
    ]
    english_parts = list_english_parts()

    async def find_english_parts(path):
        text = extract_visible_text(await admin.get(path))
        return [part for part in english_parts if part in text and re.search(rf"\b{re.escape(part)}\b", text)]

    assert "Sign out" in await find_english_parts("/")
    await admin.post("/language", language="de", next="/")
    assert {path: parts for path in paths if (parts := await find_english_parts(path))} == {}
    assert "Montag bis Freitag" in await admin.get("/changes?show=history")
