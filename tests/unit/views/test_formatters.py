"""Tests for the terms, plurals and locale formats that views use."""

from datetime import UTC, datetime
from typing import get_args

import pytest

from bot.i18n.terms import FIELD_LABELS, TERMS
from bot.i18n.translator import Translator
from bot.runs.findings import OUTCOMES
from bot.runs.statistics import TrialStatistics
from bot.views import formatters
from storage.domain.documents import BODY_TYPES_BY_KIND
from storage.domain.results import VERDICTS
from storage.domain.simulations import CheckKind, Handoff, Role


def test_every_field_and_enumerated_key_has_a_term():
    field_names = {name for body_type in BODY_TYPES_BY_KIND.values() for name in body_type.model_fields}
    assert field_names - FIELD_LABELS.keys() == set()
    keys = {*VERDICTS, *OUTCOMES, *get_args(CheckKind), *get_args(Handoff), *get_args(Role)}
    assert keys - TERMS.keys() == set()


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("en", ["2027-03-29 09:00 UTC", "1,234.50 USD", "25%", "a, b, c"]),
        ("fr", ["29/03/2027 09:00 UTC", "1\u202f234,50 USD", "25\xa0%", "a, b et c"]),
        ("de", ["29.03.2027 09:00 UTC", "1.234,50 USD", "25\xa0%", "a, b und c"]),
    ],
)
def test_times_amounts_and_lists_follow_the_language(language, expected):
    translator = Translator(language)
    assert [
        translator.format_time(datetime(2027, 3, 29, 9, tzinfo=UTC)),
        translator.format_usd(1234.5),
        translator.format_percent(0.25),
        translator.format_list("abc"),
    ] == expected


@pytest.mark.parametrize(("passed_count", "expected"), [(0, "0 essai réussi"), (2, "2 essais réussis")])
def test_pass_rate_follows_the_french_plural_rule(passed_count, expected):
    statistics = TrialStatistics(["passed"] * passed_count + ["failed"] * 2)
    assert formatters.format_pass_rate(Translator("fr"), statistics).startswith(expected)
