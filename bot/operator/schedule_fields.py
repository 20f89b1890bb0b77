"""The typed fields of a schedule request, as the parser or the model returns them, and their conversion to
schedules.
"""

from datetime import time
from functools import cache
from typing import Literal, get_args
from zoneinfo import available_timezones

from bot.llm.client import StructuredOutput
from storage.domain.base import shorten_text
from storage.domain.errors import UserError
from storage.domain.recurrence import ALL_WEEKDAYS, LAST_IN_MONTH, Recurrence
from storage.domain.results import AgentKind
from storage.domain.schedules import Schedule

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)
_WEEK_NUMBERS = {"every": None, "first": 1, "second": 2, "third": 3, "fourth": 4, "last": LAST_IN_MONTH}


class ClockTime(StructuredOutput):
    hour: int
    minute: int


class ScheduleFields(StructuredOutput):
    """prompts/schedule.md describes each field."""

    eval: str
    unsupported: str
    trigger: Literal["times", "hourly", "article_change"]
    weekdays: list[Weekday]
    week_of_month: Literal["every", "first", "second", "third", "fourth", "last"]
    days_of_month: list[int]
    times: list[ClockTime]
    time_zone: str
    agent: Literal["", "builtin", "fin", "http"]
    spending_cap: float | None


@cache
def get_time_zones() -> dict[str, str]:
    """Return the IANA time zone names in alphabetical order, keyed by their lowercase form."""
    names = (name for name in available_timezones() if "/" in name or name in ("UTC", "GMT"))
    return {name.lower(): name for name in sorted(names)}


def create_schedules(
    fields: ScheduleFields, eval_key: str, agent: AgentKind | None, default_time_zone: str | None
) -> list[Schedule]:
    """Return the schedules that `fields` describe. Raise UserError if a field is missing or out of range."""
    if unsupported := shorten_text(fields.unsupported, 120):
        raise UserError(
            "A schedule cannot express “{unsupported}”. It runs every hour, on chosen weekdays, monthly, or when an article changes.",
            unsupported=unsupported,
        )
    if fields.spending_cap is not None and not 0 < fields.spending_cap < float("inf"):
        raise UserError("The spending cap has to be above $0.")
    if fields.trigger == "article_change":
        return [
            Schedule(eval=eval_key, agent=agent, spending_cap=fields.spending_cap, on_article_change=True)
        ]
    recurrence = _create_recurrence(fields)
    if recurrence == Recurrence():  # An hourly schedule without day restrictions can default to UTC.
        default_time_zone = default_time_zone or "UTC"
    time_zone = _resolve_time_zone(fields.time_zone or default_time_zone)
    return [
        Schedule(eval=eval_key, agent=agent, spending_cap=fields.spending_cap, cron=cron, time_zone=time_zone)
        for cron in recurrence.to_cron_expressions()
    ]


def _create_recurrence(fields: ScheduleFields) -> Recurrence:
    clock_times = fields.times if fields.trigger == "times" else []
    if fields.trigger == "times" and not clock_times:
        raise UserError("At what time should it run? Say it again with one, such as “at 9” or “at 17:30”.")
    for clock_time in clock_times:
        if not (0 <= clock_time.hour <= 23 and 0 <= clock_time.minute <= 59):
            text = f"{clock_time.hour}:{clock_time.minute:02}"
            raise UserError("{text} is not a time of day; use 0:00 to 23:59.", text=text)
    for day in fields.days_of_month:
        if day != LAST_IN_MONTH and not 1 <= day <= 31:
            raise UserError("No month has a day {day}.", day=day)
    weekdays = frozenset(WEEKDAYS.index(name) + 1 for name in fields.weekdays) or ALL_WEEKDAYS
    week_of_month = _WEEK_NUMBERS[fields.week_of_month]
    has_weekdays = weekdays != ALL_WEEKDAYS
    if has_weekdays if fields.days_of_month else week_of_month and not has_weekdays:
        raise UserError(
            "A monthly schedule takes either dates, such as the 15th, or a weekday, such as the first Monday. Which one?"
        )
    return Recurrence(
        times=frozenset(time(clock_time.hour, clock_time.minute) for clock_time in clock_times),
        weekdays=weekdays,
        week_of_month=week_of_month,
        days_of_month=frozenset(fields.days_of_month),
    )


def _resolve_time_zone(name: str | None) -> str:
    if not name:
        raise UserError("In which time zone? Say it again with one, such as Europe/Paris.")
    if time_zone := get_time_zones().get(name.lower()):
        return time_zone
    raise UserError(
        "I do not know the time zone “{name}”. Say it again with a name such as Europe/Paris.",
        name=shorten_text(name, 60),
    )
