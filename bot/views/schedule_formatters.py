"""Formats a schedule and its status as text for cards, the console and the command line."""

from datetime import datetime

from bot.i18n.translator import Translator
from bot.schedules import ScheduleStatus
from storage.domain.agents import get_agent_name
from storage.domain.schedules import Schedule


def format_run_time(translator: Translator, run_time: datetime) -> str:
    """Return `run_time` in its own time zone, such as "Mon 29 Mar 2027, 09:00 CEST"."""
    return translator.format_time(run_time, with_weekday=True)


def format_field_values(translator: Translator, schedule: Schedule) -> dict[str, str]:
    """Return the trigger, the next run times, the agent and the cap by field name, without those that are unset."""
    run_times = [format_run_time(translator, run_time) for run_time in schedule.list_next_run_times()]
    spending_cap = schedule.spending_cap
    fields = {
        "when": translator.localize(schedule.describe_triggers()),
        "next_run_times": " · ".join(run_times),
        "agent": schedule.agent and translator.localize(get_agent_name(schedule.agent)),
        "spending_cap": spending_cap
        and translator.translate("{amount} per run", amount=translator.format_usd(spending_cap)),
    }
    return {field: text for field, text in fields.items() if text}


def describe_fields(translator: Translator, schedule: Schedule) -> dict[str, str]:
    """Return the texts of `format_field_values`, by the field's label."""
    field_texts = format_field_values(translator, schedule)
    return {translator.get_field_label(field): text for field, text in field_texts.items()}


def list_problems(translator: Translator, status: ScheduleStatus) -> list[str]:
    """Return a message if the schedule cannot start now, and another if its last run did not start."""
    problems = []
    if status.start_error:
        problems.append(
            translator.translate("This schedule cannot start. {reason}", reason=status.start_error.message)
        )
    if status.failed_at:
        failed_at = format_run_time(translator, status.failed_at)
        problems.append(translator.translate("Its last run, due on {time}, did not start.", time=failed_at))
    return problems
