"""Schedules: their triggers, descriptions and run times.

The cron libraries are imported lazily: they are slow to import, and few commands read a schedule.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import islice
from typing import ClassVar, Self
from zoneinfo import ZoneInfo

from pydantic import Field, model_validator
lazy from babel.core import Locale, get_global, parse_locale
lazy from cron_descriptor import FormatError, Options, get_description
lazy from croniter import CroniterBadDateError, croniter

from storage.domain.agents import get_agent_name
from storage.domain.base import Model, Name
from storage.domain.configuration import TimeZone
from storage.domain.messages import LocaleFormatted, Translatable, join_messages
from storage.domain.results import AgentKind

PREVIEW_RUN_COUNT = 3


class Schedule(Model):
    """The triggers that start an Eval's runs automatically: a cron expression, article changes, or both."""

    kind: ClassVar[str] = "schedule"
    eval: Name = Field(description="The id of its Eval")
    agent: AgentKind | None = Field(None, description="By default, the one in EVALDESK_AGENT")
    cron: Name | None = None
    time_zone: TimeZone = "UTC"
    on_article_change: bool = False
    spending_cap: float | None = Field(
        None, gt=0, description="US dollars that one run on the real Fin may cost"
    )

    @model_validator(mode="after")
    def _validate_trigger(self) -> Self:
        if self.cron is None and not self.on_article_change:
            raise ValueError(Translatable("A schedule needs a time, or has to follow article changes"))
        if self.cron:
            validate_cron(self.cron)
        return self

    @property
    def name(self) -> str:
        return (
            join_messages(" · ", [self.describe_triggers(), get_agent_name(self.agent)])
            if self.agent
            else self.describe_triggers()
        )

    def describe_triggers(self) -> Translatable:
        """Return the triggers in words, such as "At 09:00, Monday through Friday (Europe/Paris)"."""
        if not self.cron:
            return Translatable("When an article changes")
        times = LocaleFormatted(partial(_describe_cron, self.cron))
        if self.on_article_change:
            return Translatable(
                "{times} ({time_zone}), and when an article changes", times=times, time_zone=self.time_zone
            )
        return Translatable("{times} ({time_zone})", times=times, time_zone=self.time_zone)

    def iterate_run_times(self, after: datetime) -> Iterator[datetime]:
        """Yield the run times later than `after`, in `time_zone`. The scheduler and every preview use this.

        A local time that a daylight-saving change skips runs when the gap ends. One that it repeats runs once.
        """
        if self.cron is None:
            return
        zone = ZoneInfo(self.time_zone)
        with suppress(CroniterBadDateError):  # no date matches, as with 31 February
            for run_time in croniter(self.cron, after.astimezone(zone)).all_next(datetime):
                if not run_time.astimezone(UTC).astimezone(zone).fold:
                    yield run_time

    def list_next_run_times(self, after: datetime | None = None) -> list[datetime]:
        """Return the first PREVIEW_RUN_COUNT run times later than `after`, which defaults to now."""
        return list(islice(self.iterate_run_times(after or datetime.now(UTC)), PREVIEW_RUN_COUNT))


def validate_cron(cron: str) -> None:
    """Raise ValueError unless `cron` is a valid five-field cron expression."""
    if not (len(cron.split()) == 5 and croniter.is_valid(cron)):
        raise ValueError(
            Translatable("“{cron}” is not a five-field cron line, such as 0 9 * * 1-5", cron=cron)
        )


def _get_locale_code(language: str) -> str:
    """Return the name of cron-descriptor's locale for `language`, which needs a territory: "de" gives "de_DE"."""
    locale = Locale.parse(language)
    likely_locale = get_global("likely_subtags").get(locale.language, "en_Latn_US")
    return f"{locale.language}_{locale.territory or parse_locale(likely_locale)[1]}"


def _describe_cron(cron: str, language: str) -> str:
    """Return `cron` in words in `language`, or in English if cron-descriptor lacks that language."""
    _, hour, day_of_month, month, weekday = cron.split()
    if day_of_month != "*" and re.search("[#lL]", weekday):
        return cron  # croniter requires both day fields to match here, and cron-descriptor would say "or"
    is_daily = hour != "*" and day_of_month == month == weekday == "*"  # only `verbose` says "every day"
    options = Options(locale_code=_get_locale_code(language), use_24hour_time_format=True, verbose=is_daily)
    try:
        return str(get_description(cron, options))
    except FormatError:  # croniter has extensions that cron-descriptor lacks, such as R for a random value
        return cron
