"""The schedule grammar, cron conversion, descriptions and daylight-saving changes."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.i18n.translator import Translator
from bot.operator import command_patterns
from bot.operator.schedule_fields import create_schedules
from bot.operator.schedule_parser import parse_schedule
from storage.domain.recurrence import LAST_IN_MONTH, Recurrence
from storage.domain.schedules import Schedule
from tests.harness.messages import raises_message


def parse_schedules(text):
    """Assert that `text` is recognized in an English or French run command, and return its Schedules."""
    assert command_patterns.parse_command(f"run A {text}") or command_patterns.parse_command(
        f"lance A {text}"
    )
    return create_schedules(parse_schedule(text), "k", None, "Asia/Tokyo")


@pytest.mark.parametrize(
    ("text", "expected"),
    {
        "every weekday at 9": "0 9 * * 1-5",
        "chaque jour ouvré à 9h": "0 9 * * 1-5",
        "every day at 5 p.m.": "0 17 * * *",
        "every day at 12am": "0 0 * * *",
        "every night at 11": "0 23 * * *",
        "every night at 2": "0 2 * * *",
        "every afternoon at 12:30": "30 12 * * *",
        "every day at 7 in the evening": "0 19 * * *",
        "tous les soirs à 6h": "0 18 * * *",
        "tous les jours à 9 heures sauf le week-end": "0 9 * * 1-5",
        "every day except Sunday at 9": "0 9 * * 1-6",
        "every weekday except Wednesday at noon": "0 12 * * 1,2,4,5",
        "Monday-Friday at 9": "0 9 * * 1-5",
        "from Friday to Monday at 9": "0 9 * * 1,5,6,0",
        "du lundi au jeudi à 8h15": "15 8 * * 1-4",
        "on Mondays, Wednesdays and Fridays at 9": "0 9 * * 1,3,5",
        "every day at 9 and 17": "0 9,17 * * *",
        "every day at 9 and 17:30": "0 9 * * *; 30 17 * * *",
        "first Monday of the month at 9": "0 9 * * 1#1",
        "le dernier vendredi du mois à minuit": "0 0 * * L5",
        "every hour": "0 * * * *",
        "every hour on weekends": "0 * * * 6,0",
    }.items(),
)
def test_a_complete_phrase_gives_its_cron_expressions(text, expected):
    assert "; ".join(schedule.cron for schedule in parse_schedules(text)) == expected


@pytest.mark.parametrize(
    ("text", "time_zone", "spending_cap"),
    [
        ("every day at 9", "Asia/Tokyo", None),
        ("every day at 9 in Paris", "Europe/Paris", None),
        ("every day at 9 in New York time, up to $50 a run", "America/New_York", 50),
        ("chaque jour à 9h heure de Paris, jusqu'à 2,50 $", "Europe/Paris", 2.5),
        ("every day at 9 america/chicago", "America/Chicago", None),
        ("every day at 9, 20 dollars", "Asia/Tokyo", 20),
    ],
)
def test_the_time_zone_and_spending_cap_are_parsed_from_a_phrase(text, time_zone, spending_cap):
    (schedule,) = parse_schedules(text)
    assert (schedule.cron, schedule.time_zone, schedule.spending_cap) == (
        "0 9 * * *",
        time_zone,
        spending_cap,
    )


@pytest.mark.parametrize(
    "text",
    [
        "every other Monday at 9",
        "every second Monday at 9",
        "every 2 hours",
        "every day at 9 until March",
        "every day at 9 except holidays",
        "every day at 9 EST",
        "every day at 9 UTC+2",
        "every day at 9 in Germany",
        "every day at 2 and 5 pm",
        "every day at 9 and 5",
        "tous les jours à 9,15",
        "every morning at 8 pm",
        "every Friday night at 2",
        "every Monday at 9 and Friday at 17",
        "every day at 9, up to $1,000",
        "every Monday except Monday at 9",
        "when an article changes except on Sunday",
        "when an article is deleted",
    ],
)
def test_an_unsupported_or_ambiguous_phrase_is_not_parsed(text):
    assert parse_schedule(text) is None


@pytest.mark.parametrize(
    ("text", "message_id", "parameters"),
    [
        ("every day at 25", "{text} is not a time of day; use 0:00 to 23:59.", {"text": "25:00"}),
        ("every day", "At what time should it run? Say it again with one, such as “at 9” or “at 17:30”.", {}),
        (
            "every day at 9 Mars/Base",
            "I do not know the time zone “{name}”. Say it again with a name such as Europe/Paris.",
            {"name": "mars/base"},
        ),
        ("every day at 9, up to $0", "The spending cap has to be above $0.", {}),
    ],
)
def test_a_missing_or_invalid_value_raises_an_error_that_names_it(text, message_id, parameters):
    with raises_message(message_id, **parameters):
        parse_schedules(text)


@pytest.mark.parametrize(
    ("cron", "english", "french"),
    [
        ("0 9,17 * * *", "At 09:00 and 17:00, every day", "À 09:00 et 17:00, tous les jours"),
        ("0 9 * * 1#1", "At 09:00, on the first Monday of the month", "À 09:00, le premier lundi du mois"),
        ("0 9 * * 1-6", "At 09:00, Monday through Saturday", "À 09:00, de lundi à samedi"),
    ],
)
def test_a_schedule_is_described_in_english_and_french(cron, english, french):
    schedule = Schedule(eval="k", cron=cron)
    assert (schedule.describe_triggers(), Translator("fr").localize(schedule.describe_triggers())) == (
        f"{english} (UTC)",
        f"{french} (UTC)",
    )


@pytest.mark.parametrize(
    ("month", "day", "expected"),
    [
        (3, 27, ["27 02:30 CET", "28 03:00 CEST", "29 02:30 CEST"]),
        (10, 30, ["30 02:30 CEST", "31 02:30 CEST", "01 02:30 CET"]),
    ],
)
def test_a_skipped_or_repeated_local_time_runs_once(month, day, expected):
    schedule = Schedule(eval="k", cron="30 2 * * *", time_zone="Europe/Paris")
    run_times = schedule.list_next_run_times(datetime(2027, month, day, tzinfo=UTC))
    assert [f"{run_time:%d %H:%M %Z}" for run_time in run_times] == expected


TIMES = st.frozensets(st.times().map(lambda value: value.replace(minute=5, second=0, microsecond=0)))


@given(
    st.builds(
        Recurrence,
        times=TIMES,
        weekdays=st.frozensets(st.integers(1, 7), min_size=1),
        week_of_month=st.sampled_from([None, 1, 4, LAST_IN_MONTH]),
    )
    | st.builds(
        Recurrence, times=TIMES, days_of_month=st.frozensets(st.sampled_from([1, 15, 31, LAST_IN_MONTH]))
    )
)
def test_a_recurrence_round_trips_through_its_cron_expression(recurrence):
    (cron,) = recurrence.to_cron_expressions()
    assert Recurrence.from_cron(cron) == recurrence
    assert len(Schedule(eval="k", cron=cron).list_next_run_times()) == 3


@pytest.mark.parametrize("frequency", ["hourly", "hourly on weekdays", "weekly", "twice a day"])
def test_a_trailing_frequency_requests_a_schedule(frequency):
    assert command_patterns.parse_command(f"run Refunds {frequency}")[0].do == "schedule"
    assert command_patterns.parse_command("run Billing monthly plan")[0].do == "run"
