"""Adds checks to an existing replay, such as those converted from "what Fin should have said"."""

from dataclasses import dataclass, replace

from bot.changes import proposals
from bot.judge.checks import get_criteria
from bot.replays import check_suggestions
from bot.runs import original_grading
from bot.services import lookup
from bot.services.context import Context
from storage import changes as stored_changes
from storage.domain.documents import Actor, Change, Edit
from storage.domain.errors import NothingToChangeError, UserError
from storage.domain.simulations import Replay, Simulation


@dataclass(frozen=True)
class CorrectionTarget:
    """A replay to add checks to, on main or in `pending_change`.

    `edits` contains the edit of the replay, and any other edits of `pending_change`.
    """

    key: str
    simulation: Simulation
    replay: Replay
    edits: list[Edit]
    pending_change: Change | None


def _create_erased_error() -> UserError:
    return UserError(
        "Only a replay that has not been erased takes a correction.",
    )


async def load_target(ctx: Context, key: str, change_id: int | None) -> CorrectionTarget:
    """Load the replay `key` from the change `change_id` if that is pending, or from main if it is None or
    published.

    Raise UserError if the change has any other status, or if `key` is not a replay or was erased.
    """
    async with ctx.db.connection() as connection:
        change = await proposals.get_change(connection, change_id) if change_id else None
        if change is None or change.status == "published":
            document = await lookup.require_document(connection, Simulation, key)
            change, edits = None, [Edit.update_document(document, document.body)]
        elif change.status == "pending":
            edits = list(
                map(proposals.convert_to_edit, await stored_changes.list_differences(connection, change.id))
            )
        else:
            raise proposals.create_status_error(change)
    simulation = next((edit.body for edit in edits if edit.key == key), None)
    if not isinstance(simulation, Simulation) or simulation.replay is None or simulation.erased:
        raise _create_erased_error()
    return CorrectionTarget(key, simulation, simulation.replay, edits, change)


async def propose_checks(
    ctx: Context,
    actor: Actor,
    target: CorrectionTarget,
    drafted_checks: check_suggestions.DraftedChecks,
    *,
    origin: str,
    request_key: str | None,
) -> Change:
    """Propose `target` with `drafted_checks` added, superseding its pending change if it has one.

    Raise NothingToChangeError if the replay already has all of these checks.
    """
    existing_criteria = get_criteria(target.simulation)
    new_checks = [check for check in drafted_checks.checks if check.reply not in existing_criteria]
    if not new_checks:
        raise NothingToChangeError("The replay already has these checks.")
    body = proposals.update_fields(target.simulation, checks=[*target.simulation.checks, *new_checks])
    change = await proposals.propose_change(
        ctx,
        actor,
        [replace(edit, body=body) if edit.key == target.key else edit for edit in target.edits],
        origin=origin,
        request_key=request_key,
        supersedes=target.pending_change.id if target.pending_change else None,
    )
    await original_grading.save_results(
        ctx, target.key, target.replay.original or "", drafted_checks.original_results
    )
    return change


async def propose_correction(
    ctx: Context,
    actor: Actor,
    key: str,
    change_id: int | None,
    correction: str,
    *,
    origin: str,
    request_key: str | None,
) -> Change:
    """Propose the replay `key` with checks converted from `correction`, which states what Fin should have said."""
    async with ctx.db.connection() as connection:
        if request_key and (
            existing_change := await stored_changes.get_change_by_request_key(connection, request_key)
        ):
            return existing_change
    target = await load_target(ctx, key, change_id)
    drafted_checks = await check_suggestions.convert_correction(ctx, target.simulation, correction)
    return await propose_checks(ctx, actor, target, drafted_checks, origin=origin, request_key=request_key)
