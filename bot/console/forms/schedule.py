"""The schedule editor's form, and its conversion to and from schedules."""

import hashlib
from collections.abc import Sequence
from datetime import time
from functools import partial
from typing import Any

from babel.dates import get_day_names
from wtforms import (
    BooleanField,
    FieldList,
    FloatField,
    HiddenField,
    SelectField,
    SelectMultipleField,
    StringField,
    SubmitField,
    TimeField,
)
from wtforms.validators import Optional

from bot.console.forms import IdField, PostForm, add_error
from bot.console.page_request import PageRequest
from bot.operator.schedule_fields import get_time_zones
from bot.runs.cost_limit import is_spending_cap_missing
from storage.domain.agents import get_agent_name, get_capabilities
from storage.domain.documents import Document
from storage.domain.messages import LocaleFormatted, Translatable, create_context_message
from storage.domain.recurrence import ALL_WEEKDAYS, LAST_IN_MONTH, Recurrence
from storage.domain.schedules import Schedule, validate_cron
from storage.domain.validation_messages import append_full_stop, get_exception_message

MIN_TIME_INPUTS = 3
MAX_TIME_INPUTS = 24
_FREQUENCIES = {
    "daily": Translatable("Every day"),
    "weekly": Translatable("On chosen weekdays"),
    "monthly_weekday": Translatable("Monthly, on a weekday"),
    "monthly_date": Translatable("Monthly, on a date"),
    "hourly": Translatable("Every hour"),
    "article_change": Translatable("When an article changes"),
    "cron": Translatable("Custom (cron expression)"),
}


def _format_weekday(iso_weekday: int, language: str) -> str:
    return str(get_day_names("wide", "stand-alone", language)[iso_weekday - 1]).capitalize()


class ScheduleRevisionForm(PostForm):
    """Carries the revision of the schedule that the page displayed."""

    revision = IdField()


class ScheduleForm(ScheduleRevisionForm):
    """Edits a schedule. Only the fields of the selected `frequency` are read, and schedules.css hides the rest."""

    preview_digest = HiddenField()
    save = SubmitField()
    frequency = SelectField(Translatable("Frequency"), choices=_FREQUENCIES, default="weekly")
    week_of_month = SelectField(
        Translatable("Week of the month"),
        choices={
            "1": create_context_message("week of the month", "First"),
            "2": create_context_message("week of the month", "Second"),
            "3": create_context_message("week of the month", "Third"),
            "4": create_context_message("week of the month", "Fourth"),
            str(LAST_IN_MONTH): create_context_message("week of the month", "Last"),
        },
        coerce=int,
        default=1,
    )
    weekdays = SelectMultipleField(
        Translatable("Days"),
        choices={str(weekday): LocaleFormatted(partial(_format_weekday, weekday)) for weekday in range(1, 8)},
        coerce=int,
    )
    days_of_month = SelectMultipleField(
        Translatable("Dates"),
        choices={
            **{str(day): str(day) for day in range(1, 32)},
            str(LAST_IN_MONTH): create_context_message("day of the month", "Last"),
        },
        coerce=int,
        description=Translatable("A month that lacks the date is skipped."),
    )
    times = FieldList(TimeField(validators=[Optional()]), Translatable("Times"), max_entries=MAX_TIME_INPUTS)
    cron = StringField(
        Translatable("Cron expression"), description=Translatable("Five fields, such as */30 9-17 * * 1-5.")
    )
    zone = SelectField(Translatable("Time zone"), validate_choice=False)
    on_article_change = BooleanField(Translatable("Also run when an article changes"))
    agent = SelectField(Translatable("Agent"), default="")
    spending_cap = FloatField(
        Translatable("Spending cap for each run, in US dollars"),
        [Optional()],
        description=Translatable("Required for the real Fin."),
    )

    @classmethod
    def from_document(cls, page_request: PageRequest, document: Document[Schedule] | None) -> ScheduleForm:
        """Bind the submitted values on a POST. On a GET, show `document`, or weekdays at 09:00 if it is None."""
        schedule, revision = (document.body, document.revision) if document else (None, 0)
        form = cls.from_request(page_request, **_get_initial_values(schedule), revision=revision)
        time_zones = [*get_time_zones().values(), *([schedule.time_zone] if schedule else [])]
        form.zone.choices = {
            "": Translatable("Choose…"),
            **{zone: zone.replace("_", " ") for zone in time_zones},
        }
        agent_choices = dict(page_request.agent_options)
        if schedule and schedule.agent:
            agent_choices.setdefault(
                schedule.agent, Translatable("{agent} (not configured)", agent=get_agent_name(schedule.agent))
            )
        form.agent.choices = {
            "": Translatable("Default: {agent}", agent=page_request.agent_options[0][1]),
            **agent_choices,
        }
        return form

    def offers_billed_agent(self) -> bool:
        """Return whether the agent menu has a billed agent, which requires a spending cap."""
        return any(get_capabilities(str(agent)).is_billed for agent in self.agent.choices or () if agent)

    def append_empty_times(self) -> None:
        """Leave at least one empty time input, so that a further time can be added without JavaScript."""
        while len(self.times) < MAX_TIME_INPUTS and (
            len(self.times) < MIN_TIME_INPUTS or self.times[-1].data
        ):
            self.times.append_entry()

    def read_schedules(self, eval_key: str, default_agent: str) -> list[Schedule]:
        """Return one schedule per cron expression that the form needs, or [] after setting the form's errors."""
        if not self.validate():
            return []
        is_article_change_only = self.frequency.data == "article_change"
        cron_expressions = [None] if is_article_change_only else self._read_cron_expressions()
        if not (is_article_change_only or self.zone.data):
            add_error(self.zone, Translatable("Choose a time zone."))
        if is_spending_cap_missing(self.agent.data or default_agent, self.spending_cap.data):
            add_error(
                self.spending_cap,
                Translatable("The real Fin is billed, so enter the most that one run may cost."),
            )
        with self.capture_errors():
            schedules = [
                Schedule(
                    eval=eval_key,
                    agent=self.agent.data or None,
                    cron=cron,
                    time_zone=self.zone.data if cron and self.zone.data else "UTC",
                    # Set on the first schedule only. Otherwise one article change would start several runs.
                    on_article_change=is_article_change_only or (self.on_article_change.data and index == 0),
                    spending_cap=self.spending_cap.data,
                )
                for index, cron in enumerate(cron_expressions)
            ]
            if any(schedule.cron and not schedule.list_next_run_times() for schedule in schedules):
                add_error(self.cron, Translatable("No date matches this expression."))
        return [] if self.errors else schedules

    def find_field(self, location: Sequence[int | str]) -> Any:
        """Return the field for an error's `location`, mapping `time_zone` to `zone`."""
        return self.zone if tuple(location) == ("time_zone",) else super().find_field(location)

    def _read_cron_expressions(self) -> Sequence[str]:
        frequency = self.frequency.data
        if frequency == "cron":
            try:
                validate_cron(self.cron.data or "")
            except ValueError as error:
                add_error(self.cron, append_full_stop(get_exception_message(error)))
                return []
            return [self.cron.data or ""]
        times = frozenset(filter(None, self.times.data))
        weekdays, days_of_month = (
            frozenset(self.weekdays.data or ()),
            frozenset(self.days_of_month.data or ()),
        )
        uses_weekdays = frequency in ("weekly", "monthly_weekday", "hourly")
        if frequency != "hourly" and not times:
            add_error(self.times, Translatable("Enter at least one time."))
        if uses_weekdays and not weekdays:
            add_error(self.weekdays, Translatable("Choose at least one day."))
        if frequency == "monthly_date" and not days_of_month:
            add_error(self.days_of_month, Translatable("Choose at least one date."))
        if self.errors:
            return []
        return Recurrence(
            times=frozenset() if frequency == "hourly" else times,
            weekdays=weekdays if uses_weekdays else ALL_WEEKDAYS,
            week_of_month=self.week_of_month.data if frequency == "monthly_weekday" else None,
            days_of_month=days_of_month if frequency == "monthly_date" else frozenset(),
        ).to_cron_expressions()


def compute_preview_digest(schedules: Sequence[Schedule]) -> str:
    """Return a hash of `schedules`, used to check that the values being saved are the ones previewed."""
    return hashlib.sha256("".join(schedule.model_dump_json() for schedule in schedules).encode()).hexdigest()


def _get_initial_values(schedule: Schedule | None) -> dict[str, Any]:
    values: dict[str, Any] = {"weekdays": [1, 2, 3, 4, 5], "times": [time(9)]}
    if schedule is None:
        return values
    values |= {"agent": schedule.agent or "", "spending_cap": schedule.spending_cap}
    if schedule.cron is None:
        return values | {"frequency": "article_change"}
    values |= {
        "cron": schedule.cron,
        "zone": schedule.time_zone,
        "on_article_change": schedule.on_article_change,
    }
    recurrence = Recurrence.from_cron(schedule.cron)
    if recurrence is None:
        return values | {"frequency": "cron"}
    return values | {
        "frequency": _get_frequency(recurrence),
        "weekdays": sorted(recurrence.weekdays),
        "week_of_month": recurrence.week_of_month or 1,
        "days_of_month": sorted(recurrence.days_of_month),
        "times": sorted(recurrence.times),
    }


def _get_frequency(recurrence: Recurrence) -> str:
    if not recurrence.times:
        return "cron" if recurrence.days_of_month or recurrence.week_of_month else "hourly"
    if recurrence.days_of_month:
        return "monthly_date"
    if recurrence.week_of_month:
        return "monthly_weekday"
    return "daily" if recurrence.weekdays == ALL_WEEKDAYS else "weekly"
