"""Custom Jinja filters for the console's templates."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from markupsafe import Markup, escape
lazy from babel import dates, numbers, units

from bot.i18n.translator import Translator


def format_relative_time(translator: Translator, timestamp: datetime) -> str:
    """Return the age of `timestamp`, such as "5 min. ago", or its date if it is at least a day old."""
    age = datetime.now(UTC) - timestamp
    if age < timedelta(minutes=1):
        return translator.translate("just now")
    if age < timedelta(days=1):
        return dates.format_timedelta(
            -age, threshold=1, add_direction=True, format="short", locale=translator.language
        )
    return dates.format_date(timestamp, locale=translator.language)


def format_timestamp(translator: Translator, timestamp: datetime) -> str:
    """Return the date and the time of `timestamp` in UTC."""
    return dates.format_datetime(timestamp, "long", tzinfo=UTC, locale=translator.language)


def format_number(translator: Translator, number: float) -> str:
    """Return `number` with the language's group and decimal separators."""
    return numbers.format_decimal(number, locale=translator.language)


def format_seconds(translator: Translator, seconds: float) -> str:
    """Return a duration in `seconds`, with one decimal and its unit."""
    return units.format_unit(seconds, "duration-second", "short", "#,##0.0", locale=translator.language)


def format_dollars(translator: Translator, amount: float) -> str:
    """Return `amount` as US dollars."""
    return numbers.format_currency(amount, "USD", locale=translator.language)


def format_code(text: str) -> Markup:
    """Return `text`, escaped, in a `<code>` element."""
    return Markup("<code>{}</code>").format(text)


def highlight_quotes(text: str, quotes: Iterable[str | None]) -> Markup:
    """Return `text` as escaped HTML, with the first occurrence of each of `quotes` in a `<mark>` element."""
    spans = sorted(
        (index, index + len(quote)) for quote in quotes if quote and (index := text.find(quote)) >= 0
    )
    markup, offset = Markup(), 0
    for start, end in spans:
        if end > offset:
            start = max(start, offset)
            markup += escape(text[offset:start]) + Markup("<mark>{}</mark>").format(text[start:end])
            offset = end
    return markup + escape(text[offset:])


def format_json(value: Any) -> str:
    """Return `value` as JSON, without escaping non-ASCII characters."""
    return json.dumps(value, ensure_ascii=False)
