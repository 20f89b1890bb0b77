"""Renders the console's Jinja templates, in the language of each request."""

import secrets
from functools import cache, partial
from typing import Any

from aiohttp import web
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from bot.changes import proposals
from bot.console import labels, navigation, return_path, template_filters
from bot.console.language import get_language_names, select_language
from bot.console.static_files import get_static_url
from bot.i18n.translator import Translator
from bot.runs import replay_status_text, reports
from bot.text import word_diff
from bot.views import formatters, result_formatters, schedule_formatters
from storage.domain.base import sanitize_text
from storage.domain.messages import (
    Translatable,
    create_context_message,
    create_plural_message,
    format_template,
)
from storage.domain.setup_hints import SETUP_PAGE_NOTICE, hide_setup_hints


def _finalize_output[T](translator: Translator, value: T) -> T | str:
    """Translate a `Translatable`, and hide the set-up hints in plain text. Markup is unchanged."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return hide_setup_hints(translator.localize(value), translator.localize(SETUP_PAGE_NOTICE))
    return value


def _translate_markup(translator: Translator, message: Translatable) -> Markup:
    """Return `message` translated and escaped. Only a parameter that is already `Markup` keeps its tags."""
    template = str(escape(translator.get_template(message)))
    return Markup(
        format_template(template, message.parameters, lambda text: escape(_finalize_output(translator, text)))
    )


@cache
def get_template_environment(language: str) -> Environment:
    """Return the Jinja environment for `language`, with the console's globals and filters."""
    translator = Translator(language)
    environment = Environment(
        loader=PackageLoader("bot.console"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=partial(_finalize_output, translator),
    )
    environment.globals |= {
        "translator": translator,
        "_": lambda *ids, **parameters: _translate_markup(translator, Translatable(*ids, **parameters)),
        "ngettext": lambda *ids, **parameters: _translate_markup(
            translator, create_plural_message(*ids, **parameters)
        ),
        "pgettext": lambda *ids, **parameters: _translate_markup(
            translator, create_context_message(*ids, **parameters)
        ),
        "labels": labels,
        "navigation_sections": navigation.SECTIONS,
        "language_names": get_language_names(),
        "formatters": formatters,
        "get_static_url": get_static_url,
        "diff_words": word_diff.diff_words,
        "shorten_context": word_diff.shorten_context,
        "can_discard": proposals.can_discard,
        "result_formatters": result_formatters,
        "schedule_formatters": schedule_formatters,
        "get_notice": reports.get_notice,
        "replay_status_text": replay_status_text,
        "describe_agent": reports.get_agent_label,
        "generate_nonce": lambda: secrets.token_hex(8),
    }
    environment.filters |= {
        "format_relative_time": partial(template_filters.format_relative_time, translator),
        "format_timestamp": partial(template_filters.format_timestamp, translator),
        "format_number": partial(template_filters.format_number, translator),
        "format_seconds": partial(template_filters.format_seconds, translator),
        "format_code": template_filters.format_code,
        "highlight": template_filters.highlight_quotes,
        "format_json": template_filters.format_json,
    }
    return environment


def render_template(
    request: web.Request, template_name: str, status: int = 200, /, **template_values: Any
) -> web.Response:
    """Return an HTML response with `status`, rendered from `<template_name>.html` in the language of `request`."""
    return web.Response(
        text=sanitize_text(
            get_template_environment(select_language(request))
            .get_template(f"{template_name}.html")
            .render(template_values, page_path=return_path.get_page_path(request))
        ),
        content_type="text/html",
        status=status,
    )
