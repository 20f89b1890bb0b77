"""The days and times of a schedule as typed fields, and their conversion to and from cron expressions."""

import re
from collections import defaultdict
from dataclasses import dataclass
from datetime import time
from typing import Self

LAST_IN_MONTH = -1  # the last week as `week_of_month`, or the last day in `days_of_month`
ALL_WEEKDAYS = frozenset(range(1, 8))
_SIMPLE_CRON = re.compile(
    r"""(?x) (?P<minute>\d+) \s (?P<hours>\*|\d+(?:,\d+)*) \s (?:
        (?P<days>(?:\d+|L)(?:,(?:\d+|L))*) \s \* \s \*
      | \* \s \* \s (?: \* | (?P<weekdays>\d(?:-\d)?(?:,\d(?:-\d)?)*)
                         | (?P<nth>\d\#(?P<week>[1-4])(?:,\d\#(?P=week))*) | (?P<last>L\d(?:,L\d)*) )
    )"""
)


@dataclass(frozen=True, kw_only=True)
class Recurrence:
    """The days and times at which a schedule runs.

    `weekdays` are ISO numbers, from 1 for Monday. With a `week_of_month`, they occur once a month. A
    non-empty `days_of_month` replaces `weekdays`. Empty `times` means every hour.
    """

    times: frozenset[time] = frozenset()
    weekdays: frozenset[int] = ALL_WEEKDAYS
    week_of_month: int | None = None
    days_of_month: frozenset[int] = frozenset()

    def to_cron_expressions(self) -> list[str]:
        """Return one expression for each distinct minute: a single one cannot hold both 09:00 and 17:30."""
        hours_by_minute = defaultdict[int, list[str]](list)
        for run_time in sorted(self.times):
            hours_by_minute[run_time.minute].append(str(run_time.hour))
        return [
            f"{minute} {','.join(hours)} {self._format_day_fields()}"
            for minute, hours in (hours_by_minute or {0: ["*"]}).items()
        ]

    def _format_day_fields(self) -> str:
        if self.days_of_month:
            days = [str(day) for day in sorted(self.days_of_month - {LAST_IN_MONTH})]
            return f"{','.join(days + ['L'] * (LAST_IN_MONTH in self.days_of_month))} * *"
        if self.week_of_month is None and self.weekdays == ALL_WEEKDAYS:
            return "* * *"
        weekdays = [weekday % 7 for weekday in sorted(self.weekdays)]
        is_range = len(weekdays) > 2 and weekdays == list(range(weekdays[0], weekdays[-1] + 1))
        if self.week_of_month is None and is_range:
            return f"* * {weekdays[0]}-{weekdays[-1]}"
        template = {None: "{}", LAST_IN_MONTH: "L{}"}.get(self.week_of_month, f"{{}}#{self.week_of_month}")
        return f"* * {','.join(map(template.format, weekdays))}"

    @classmethod
    def from_cron(cls, cron: str) -> Self | None:
        """Parse the valid expression `cron`. Return None if a Recurrence cannot represent it."""
        match = _SIMPLE_CRON.fullmatch(cron)
        if match is None or (match["hours"] == "*" and int(match["minute"])):
            return None
        weekdays = set[int]()
        weekday_field = match["weekdays"] or match["nth"] or match["last"] or "1-7"
        for range_start, range_end in re.findall(r"(?<!#)(\d)(?:-(\d))?", weekday_field):
            if range_end and int(range_end) <= int(
                range_start
            ):  # croniter wraps such a range around the week
                return None
            weekdays |= {
                weekday or 7 for weekday in range(int(range_start), int(range_end or range_start) + 1)
            }
        return cls(
            times=frozenset(
                time(int(hour), int(match["minute"])) for hour in re.findall(r"\d+", match["hours"])
            ),
            weekdays=frozenset(weekdays),
            week_of_month=LAST_IN_MONTH if match["last"] else int(match["week"]) if match["week"] else None,
            days_of_month=frozenset(
                LAST_IN_MONTH if day == "L" else int(day) for day in (match["days"] or "").split(",") if day
            ),
        )
