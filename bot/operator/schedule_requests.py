"""Converts a schedule request into schedules, with the phrase parser if it accepts the text, or else with the model."""

import re
from contextlib import suppress

import prompts
from bot.llm.errors import ModelError
from bot.llm.usage import UsageTracker
from bot.operator import command_patterns, reference_resolution
from bot.operator.agent_patterns import remove_agent_clause
from bot.operator.schedule_fields import ScheduleFields, create_schedules
from bot.operator.schedule_parser import parse_schedule
from bot.operator.session import Session
from bot.services import name_queries
from bot.text.prompt_formatting import encode_json
from storage.domain.base import MAX_NAME_LENGTH, normalize_name, shorten_text
from storage.domain.errors import NotFoundError, UserError
from storage.domain.messages import Translatable
from storage.domain.schedules import Schedule

_RUN_VERB = re.compile(r"(?i)(?:run|lance[rz]?)\b")


class UnparsedScheduleError(UserError):
    """The parser rejected a schedule request, and the model is not configured or did not respond.

    `console_path` is the path of the schedule editor for the request's Eval, or of the list of Evals.
    """

    def __init__(self, text: str, eval_key: str | None, *, has_model: bool) -> None:
        self.console_path = f"/evals/{eval_key}/schedules/new" if eval_key else "/"
        text = shorten_text(text, 120)
        super().__init__(
            Translatable(
                "I scheduled nothing: “{text}” is not a phrase that I know in full, and the model did not answer. "
                "Say it like “run Refunds every weekday at 9”, or choose the days and times in the console.",
                text=text,
            )
            if has_model
            else Translatable(
                "I scheduled nothing: “{text}” is not a phrase that I know in full, and no model is set to read it. "
                "Say it like “run Refunds every weekday at 9”, or choose the days and times in the console.",
                text=text,
            )
        )


def _extract_arguments(text: str) -> str:
    """Return the command in `text` without its verb, its agent clause and its final punctuation."""
    command = remove_agent_clause(command_patterns.normalize_command(text))
    return re.sub(r"^\w+[\s-]*", "", " ".join(command.split())).rstrip(" .!?")


async def find_run_target(session: Session, text: str) -> str | None:
    """Return the Eval or simulation name in a run command that only looks like a schedule request, or None.

    For example, "run Charged every month" requests a single run if a simulation is named "Charged every
    month".
    """
    name = command_patterns.parse_name(_extract_arguments(text))
    if not name or not _RUN_VERB.match(command_patterns.normalize_command(text)):
        return None
    return name if await name_queries.is_unpunctuated_name(session.ctx, name) else None


async def resolve_schedules(session: Session, text: str, default_time_zone: str | None) -> list[Schedule]:
    """Return the unsaved schedules that `text` requests, in `default_time_zone` unless it names a time zone.

    Raise UnparsedScheduleError if neither the parser nor the model can interpret `text`.
    """
    arguments, unknown_eval_error = _extract_arguments(text), None
    # An Eval name can contain schedule words ("Sunday delivery"), so try every space as the end of the name.
    for separator in re.finditer(r"^| ", arguments[: MAX_NAME_LENGTH + 20]):
        if fields := parse_schedule(arguments[separator.end() :]):
            name = command_patterns.parse_name(arguments[: separator.start()].rstrip(",:"))
            name, agent = await reference_resolution.resolve_agent_clause(session, name, text)
            try:
                eval_document = await reference_resolution.resolve_eval(session, name)
            except NotFoundError as error:
                unknown_eval_error = unknown_eval_error or error
                continue
            return create_schedules(fields, eval_document.key, agent, default_time_zone)
    model = session.ctx.models.get_model("operator")
    with suppress(ModelError):
        fields = await model.generate_output(
            ScheduleFields, prompts.load_prompt("schedule"), encode_json(text), UsageTracker()
        )
        eval_document = await reference_resolution.resolve_eval(
            session, command_patterns.parse_name(fields.eval)
        )
        return create_schedules(fields, eval_document.key, fields.agent or None, default_time_zone)
    eval_key = await _find_leading_eval_key(session, arguments)
    if unknown_eval_error and not eval_key:
        raise unknown_eval_error
    raise UnparsedScheduleError(arguments or text, eval_key, has_model=model.name is not None)


async def _find_leading_eval_key(session: Session, arguments: str) -> str | None:
    """Return the key of the Eval with the longest name that `arguments` starts with."""
    names = await name_queries.load_eval_names(session.ctx)
    arguments = normalize_name(reference_resolution.strip_kind_words(arguments))
    keys = [
        key for key, name in names.items() if re.match(rf"{re.escape(normalize_name(name))}(?!\w)", arguments)
    ]
    return max(keys, key=lambda key: len(names[key]), default=None)
