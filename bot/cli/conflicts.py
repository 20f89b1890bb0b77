"""Formats merge overlaps and next actions for the command line, and parses --choose."""

import re
from collections.abc import Iterable, Mapping, Sequence
from textwrap import indent

from bot.changes import change_queries
from bot.changes.errors import ActionableError, NextAction, OverlapError, format_overlap_name
from bot.changes.merge import SIDES, Choice
from bot.changes.rebasing import OVERLAP_ID_PATTERN, DocumentOverlap
from bot.i18n.translator import Translator
from bot.services.context import Context
from bot.views.conflict_formatters import format_versions
from bot.workspace.customer_names import load_customer_names
from storage.domain.documents import Change
from storage.domain.errors import UserError

_NEXT_ACTION_COMMANDS = {
    NextAction.PROPOSE_AGAIN: "propose-again {}",
    NextAction.REVERT: "revert {}",
    NextAction.DISCARD: "discard {}",
    NextAction.SHOW_CHANGE: "changes {}",
    NextAction.RESOLVE_CHANGE: "propose-again {} --choose OVERLAP=theirs|mine|both",
    NextAction.UPDATE_RELEASE: "release update {}",
    NextAction.SHOW_RELEASE: "release show {}",
    NextAction.RESOLVE_RELEASE: "release update {} --choose OVERLAP=theirs|mine|both",
    NextAction.CREATE_RELEASE: "release create NAME",
}


async def describe_error(ctx: Context, error: ActionableError) -> str:
    """Return the message of `error`, its overlaps, and the command for its next action."""
    command = f"evaldesk {_NEXT_ACTION_COMMANDS[error.action].format(error.target_id)}"
    if not isinstance(error, OverlapError):
        return f"{error.message}\nTo do so: {command}"
    customer_names = await load_customer_names(ctx, overlaps=error.overlaps)
    lines = [error.message, *_format_overlaps(error.overlaps, customer_names)]
    return "\n".join(
        [
            *lines,
            f"To choose or type in the console: {ctx.settings.base_url}{error.path}",
            f"To choose here: {command}",
        ]
    )


def _format_overlaps(overlaps: Sequence[DocumentOverlap], customer_names: Mapping[str, str]) -> Iterable[str]:
    for overlap in overlaps:
        yield f"Overlap {overlap.id}: {format_overlap_name(overlap)}"
        for label, text in zip(
            ("base", "theirs", "mine"), format_versions(Translator(), overlap, customer_names), strict=True
        ):
            yield f"  {label + ':':<8}" + indent("(absent)" if text is None else text, " " * 10).lstrip()


async def describe_outdated_change(ctx: Context, change: Change) -> str:
    """Return the edits that made `change` outdated, its overlaps, and the command that resolves it."""
    report = await change_queries.load_conflict_report(ctx, change)
    lines = [f"{last_edit} after this was made." for last_edit in report.concurrent_edits]
    if report.overlaps:
        error = OverlapError(report.overlaps, NextAction.RESOLVE_CHANGE, change.id)
        return "\n".join([*lines, await describe_error(ctx, error)])
    return "\n".join([*lines, f"To keep both edits: evaldesk propose-again {change.id}"])


def parse_choices(arguments: Iterable[str]) -> dict[str, Choice]:
    """Parse `OVERLAP=SIDE` arguments into choices by overlap id. Raise UserError for an invalid one."""
    choices: dict[str, Choice] = {}
    for argument in arguments:
        overlap_id, _, side = argument.partition("=")
        if not re.fullmatch(OVERLAP_ID_PATTERN, overlap_id) or side not in SIDES:
            raise UserError(
                f"--choose takes an overlap's id and theirs, mine or both, such as 12-15-1=mine; received “{argument}”."
            )
        choices[overlap_id] = SIDES[side]
    return choices
