"""Parses a simulation's time from the date formats that people and spreadsheets use."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from typing import Any, cast

from dateutil import parser

from storage.domain.messages import Translatable

_FRENCH_MONTHS = "janvier,janv février,févr,fevrier mars avril,avr mai juin juillet,juil août,aout septembre octobre novembre décembre,déc,decembre"
_NUMERIC_DATE = re.compile(r"\b(\d{1,2})[/.-](\d{1,2})[/.-](?:\d{4}|\d{2})\b")


class _BilingualParserInfo(parser.parserinfo):
    """Adds French month names and filler words to dateutil's English ones."""

    MONTHS = [
        cast(Any, (*english, *french.split(",")))
        for english, french in zip(parser.parserinfo.MONTHS, _FRENCH_MONTHS.split(), strict=True)
    ]
    JUMP = [*parser.parserinfo.JUMP, "à", "le", "er"]


def infer_day_first(texts: Iterable[str]) -> bool | None:
    """Infer from unambiguous dates in `texts`, such as 25/03/2027, whether the day precedes the month.

    Return None if there are no such dates, or if they disagree.
    """
    pairs = [(int(match[1]), int(match[2])) for text in texts if (match := _NUMERIC_DATE.search(text))]
    day_first, month_first = any(first > 12 for first, _ in pairs), any(second > 12 for _, second in pairs)
    return day_first if day_first != month_first else None


def parse_time(text: str, day_first: bool | None = None) -> datetime:
    """Parse `text` as a datetime. Raise ValueError with the fix if it is invalid, incomplete or ambiguous."""
    text = text.strip()
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    numeric_date = _NUMERIC_DATE.search(text)
    if (
        numeric_date
        and day_first is None
        and int(numeric_date[1]) != int(numeric_date[2])
        and max(int(numeric_date[1]), int(numeric_date[2])) <= 12
    ):
        raise ValueError(
            Translatable(
                "“{text}” is ambiguous: the day or the month could come first. Write it like 2027-03-01 09:30",
                text=text,
            )
        )
    # Remove the prefix of "GMT+2", which dateutil interprets as POSIX does: two hours behind UTC.
    normalized_text = re.sub(r"(?i)\b(?:GMT|UTC)(?=[+-]\d)", "", text[:100])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")  # dateutil only warns when it ignores an unknown time zone
            # Missing fields come from `default`, so the two results differ if the date is incomplete.
            parsed_time, alternative_time = (
                parser.parse(
                    normalized_text,
                    _BilingualParserInfo(dayfirst=bool(numeric_date and day_first)),
                    default=default,
                )
                for default in (datetime(2000, 1, 1), datetime(2004, 3, 3))
            )
    except ValueError, ArithmeticError, Warning:
        raise ValueError(
            Translatable(
                "“{text}” is not a date that can be read. Write it like 2027-03-01 09:30", text=text[:60]
            )
        ) from None
    if parsed_time != alternative_time:
        raise ValueError(
            Translatable("“{text}” lacks its day, month or year. Write it like 2027-03-01 09:30", text=text)
        )
    return parsed_time
