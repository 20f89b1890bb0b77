"""Assertions on message ids, which hold in any language and fail for an id that no catalogue has."""

import html
import re
from functools import cache
from string import Formatter

import pytest
from babel.messages.pofile import read_po

from bot.i18n.catalogs import SOURCE_LANGUAGE, get_catalog_path
from storage.domain.errors import UserError
from storage.domain.messages import Translatable

_WILDCARD = "(?s:.*?)"


@cache
def _load_templates(language):
    """Return the templates in `language` for each message id. A plural message has its singular as its id."""
    with get_catalog_path("fr" if language == SOURCE_LANGUAGE else language).open("rb") as file:
        messages = [message for message in read_po(file) if message.id]
    templates = {}
    for message in messages:
        forms = message.id if language == SOURCE_LANGUAGE else message.string
        message_id = message.id[0] if message.pluralizable else message.id
        templates.setdefault(message_id, []).extend(forms if message.pluralizable else [forms])
    return templates


def _create_pattern(template, parameters):
    parts = []
    for literal, name, format_spec, _ in Formatter().parse(template):
        parts.append(r"\s+".join(map(re.escape, re.split(r"\s+", literal))))
        if name:
            value = parameters.get(name)
            text = format(value, format_spec) if isinstance(value, int | float) else str(value)
            parts.append(re.escape(text) if name in parameters else _WILDCARD)
    # A leading wildcard would make a failing search quadratic in the length of the text.
    return rf"(?<!\d){''.join(parts)}(?!\d)".removeprefix(rf"(?<!\d){_WILDCARD}")


def list_message_ids(text):
    """Return the ids of the `Translatable` `text` and of those among its parameters."""
    if isinstance(text, list | tuple):
        return [message_id for item in text for message_id in list_message_ids(item)]
    if not isinstance(text, Translatable):
        return []
    return [text.id, *list_message_ids(list(text.parameters.values()))]


def compile_message_pattern(message_id, /, language=SOURCE_LANGUAGE, **parameters):
    """Return a regular expression for `message_id` as rendered. An omitted parameter matches anything."""
    assert message_id in _load_templates(language), f"no catalogue has the message id {message_id!r}"
    templates = _load_templates(language)[message_id]
    placeholders = {name for template in templates for _, name, _, _ in Formatter().parse(template)}
    assert parameters.keys() <= placeholders, f"{message_id!r} lacks {parameters.keys() - placeholders}"
    return re.compile("|".join(_create_pattern(template, parameters) for template in templates))


def has_message(text, message_id, /, language=SOURCE_LANGUAGE, **parameters):
    """Return whether the rendered `text` or HTML shows `message_id`. An omitted parameter matches anything."""
    pattern = compile_message_pattern(message_id, language, **parameters)
    return any(pattern.search(form) for form in (text, html.unescape(text)))


def has_totals(text, **counts):
    """Return whether the rendered `text` shows `counts`, the number of simulations with each verdict."""
    return all(
        has_message(text, "{number} error", number=count)
        if verdict == "error"
        else has_message(text, f"{{count}} {verdict}", count=count)
        for verdict, count in counts.items()
    )


def raises_message(message_id, error_type=UserError, **parameters):
    """Return a context manager that expects an `error_type` whose message has or contains `message_id`.

    The message must also show each of `parameters`.
    """

    def has_expected_message(error):
        return message_id in list_message_ids(error.message) and (
            not parameters or has_message(error.message, message_id, **parameters)
        )

    return pytest.raises(error_type, check=has_expected_message)
