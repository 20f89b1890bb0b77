"""Finds and loads the gettext catalogues. A language is one `locales/CODE/LC_MESSAGES/messages.po`."""

import io
from functools import cache
from gettext import GNUTranslations, NullTranslations
from pathlib import Path

lazy from babel.messages.mofile import write_mo
lazy from babel.messages.pofile import read_po

SOURCE_LANGUAGE = "en"
LOCALES_DIRECTORY = Path(__file__).with_name("locales")


def get_catalog_path(language: str) -> Path:
    """Return the path of the catalogue for the code `language`, whether or not it exists."""
    return LOCALES_DIRECTORY / language / "LC_MESSAGES" / "messages.po"


@cache
def list_languages() -> tuple[str, ...]:
    """Return the codes of English and of every language that has a catalogue."""
    paths = LOCALES_DIRECTORY.glob("*/LC_MESSAGES/messages.po")
    return SOURCE_LANGUAGE, *sorted(path.parents[1].name for path in paths)


@cache
def load_translations(language: str) -> NullTranslations:
    """Return the translations for `language`, or English if it has no catalogue.

    The catalogue is compiled in memory, so that no compiled file can be out of date.
    """
    if language == SOURCE_LANGUAGE or language not in list_languages():
        return NullTranslations()
    compiled = io.BytesIO()
    with get_catalog_path(language).open("rb") as file:
        write_mo(compiled, read_po(file))
    compiled.seek(0)
    return GNUTranslations(compiled)
