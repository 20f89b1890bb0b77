"""Validation errors and schedule descriptions are shown in the reader's language."""

import pytest
from pydantic import ValidationError

from bot.i18n.translator import Translator
from storage.domain.schedules import Schedule
from storage.domain.simulations import Simulation
from storage.domain.validation_messages import describe_error


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"require": {"passes": 3, "of": 2}}, "Une simulation ne peut pas réussir 3 fois sur 2"),
        ({"channel": "fax"}, "Choisissez 'chat' ou 'email'"),
        ({"title": "x" * 201}, "Utilisez au plus 200 caractères"),
        ({"checks": [{}]}, "Un contrôle commence par l'une de ces clés : reply, reply_contains"),
    ],
)
def test_a_validation_error_is_translated_with_its_parameters(fields, expected):
    with pytest.raises(ValidationError) as caught:
        Simulation(eval="e", first_message="Hi", **fields)
    assert Translator("fr").localize(describe_error(caught.value.errors()[0])).startswith(expected)


@pytest.mark.parametrize(
    ("language", "weekday"),
    [
        ("en", "Monday"),
        ("fr", "lundi"),
        ("de", "Montag"),
        ("ja", "月曜日"),
        ("es_MX", "lunes"),
        ("sw", "Monday"),
    ],
)
def test_a_schedule_is_described_in_the_locale_of_the_language_or_else_in_english(language, weekday):
    assert weekday in Translator(language).localize(Schedule(eval="e", cron="0 9 * * 1").describe_triggers())
