"""Proposing, superseding and discarding changes. Nothing here writes to main: only `publishing` does."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pydantic import ValidationError

from bot.changes import rebasing, validation, warnings
from bot.changes.errors import ActionableError, NextAction
from bot.runs.cost_limit import is_spending_cap_missing
from bot.services import agents, customers, erasure_guard, lookup
from bot.services.authorization import EVALDESK_ACTOR
from bot.services.context import Context
from bot.simulation.audiences import validate_new_rules
from storage import changes, documents, images, jobs, releases
from storage.database import Connection
from storage.domain.card_references import CardKind, CardReference
from storage.domain.configuration import Audience
from storage.domain.documents import (
    MAIN_BRANCH_ID,
    Actor,
    Change,
    Difference,
    Document,
    DocumentBody,
    Edit,
    replace_fields,
)
from storage.domain.errors import ForbiddenError, NothingToChangeError, OutdatedError, UserError
from storage.domain.images import ImageFile
from storage.domain.messages import Translatable
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation
from storage.domain.validation_messages import describe_error
from storage.job_types import GradeOriginalsJob


def update_fields[B: DocumentBody](body: B, /, **fields: Any) -> B:
    """Return a validated copy of `body` with `fields` replaced. Raise UserError naming an invalid field."""
    try:
        return replace_fields(body, **fields)
    except ValidationError as error:
        raise convert_validation_error(error) from None


def convert_validation_error(error: ValidationError) -> UserError:
    """Return a UserError that names the first invalid field of `error` and says why it is invalid."""
    details = error.errors()[0]
    field, description = ".".join(map(str, details["loc"])), describe_error(details)
    if not field:
        return UserError("{description}.", description=description)
    return UserError("{field}: {description}.", field=field, description=description)


async def propose_change(
    ctx: Context,
    actor: Actor,
    edits: Sequence[Edit],
    *,
    origin: str,
    branch: int = MAIN_BRANCH_ID,
    request_key: str | None = None,
    supersedes: int | None = None,
    notes: Sequence[str] = (),
    image_files: Mapping[str, ImageFile] | None = None,
    simulation_order: Sequence[str] | None = None,
    precondition: Callable[[Connection], Awaitable[None]] | None = None,
    store_outdated: bool = False,
) -> Change:
    """Store `edits` as a change to `branch`, and return the change.

    A change to main stays pending. A change to a Release is applied immediately, because a Release is itself
    a draft.

    A repeated `request_key` returns the existing change. `supersedes` is the id of a pending change to
    replace. `precondition` runs under the write lock, and may raise to reject the change.

    The `image_files` that `edits` refer to are stored with the change. `simulation_order` lists simulation
    keys in the order that they take when the change is published.

    An edit with an outdated base raises OutdatedError, unless `store_outdated` is set: then the change is
    stored as outdated.
    """
    await customers.require_known_customers(ctx, edits)
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        if request_key and (
            existing_change := await changes.get_change_by_request_key(connection, request_key)
        ):
            return existing_change
        if precondition:
            await precondition(connection)
        superseded_change = await get_change(connection, supersedes) if supersedes else None
        if superseded_change:
            await supersede_change(connection, actor, superseded_change)
        stage_edits = partial(
            stage_change,
            ctx,
            connection,
            actor,
            edits,
            branch,
            notes,
            origin=origin,
            request_key=request_key,
            replaces=supersedes,
            simulation_order=simulation_order,
        )
        # An amendment of an outdated change stays outdated, until it is proposed again.
        is_outdated = bool(superseded_change and superseded_change.outdated)
        try:
            change = await stage_edits(allow_outdated=is_outdated)
        except OutdatedError:
            if not store_outdated:
                raise
            change, is_outdated = await stage_edits(allow_outdated=True), True
        if image_files:
            digests = {
                digest
                for edit in edits
                if isinstance(edit.body, Simulation)
                for digest in edit.body.image_digests
            }
            await images.add_files(
                connection, [image_files[digest] for digest in digests & image_files.keys()]
            )
        return change if is_outdated else await apply_to_release(connection, change, actor)


async def apply_to_release(connection: Connection, change: Change, actor: Actor) -> Change:
    """Apply the staged `change` to its Release and return it. A change to main is returned still pending."""
    if change.branch == MAIN_BRANCH_ID:
        return change
    await changes.apply_change(connection, change, actor)
    await jobs.announce_updates(connection, CardReference(CardKind.RELEASE, change.branch))
    return await get_change(connection, change.id)


async def require_open_release(connection: Connection, branch: int) -> None:
    """Raise UserError unless `branch` is main or an open Release."""
    if (
        branch != MAIN_BRANCH_ID
        and lookup.require_record(await releases.get_release(connection, branch), "Release").status != "open"
    ):
        raise ActionableError(
            Translatable("That Release is closed; start a new one."),
            NextAction.CREATE_RELEASE,
            branch,
        )


async def stage_change(
    ctx: Context,
    connection: Connection,
    actor: Actor,
    edits: Sequence[Edit],
    branch: int,
    notes: Sequence[str],
    *,
    allow_outdated: bool = False,
    **columns: Any,
) -> Change:
    """Validate `edits` and store them as a pending change. The caller must hold the write lock.

    `notes` are added to the change's warnings, and `columns` are stored with it. With `allow_outdated`, the
    rules that depend on the content of `branch` are deferred until the change is merged or published. Raise
    NothingToChangeError if no edit has an effect.
    """
    await require_open_release(connection, branch)
    bases = await documents.load_revisions(connection, [edit.base for edit in edits if edit.base])
    if any(edit.base and (edit.base not in bases or bases[edit.base].key != edit.key) for edit in edits):
        raise UserError("That revision does not belong to this item; load it again.")
    effective_edits = [edit for edit in edits if edit.body != (bases[edit.base].body if edit.base else None)]
    # A change that only reorders simulations is stored as an unchanged revision of their Eval.
    edits = effective_edits or (edits if columns.get("simulation_order") else [])
    if not edits:
        raise NothingToChangeError("Nothing to change: it is already that way.")
    if allow_outdated:
        validation.validate_edits(branch, edits, bases)
    else:
        await validation.validate_change(connection, branch, edits, bases)
    await erasure_guard.require_unerased_edits(connection, edits)
    for edit in edits:
        if isinstance(edit.body, Audience) and not columns.get("reverts"):
            base = bases[edit.base].body if edit.base else None
            validate_new_rules(edit.body, base if isinstance(base, Audience) else None)
    schedules = [edit.body for edit in edits if isinstance(edit.body, Schedule)]
    if any(
        is_spending_cap_missing(schedule.agent or ctx.settings.agent, schedule.spending_cap)
        for schedule in schedules
    ):
        raise UserError(
            "The real Fin is billed, so a schedule needs a spending cap; add one, such as “up to $50 a run”.",
        )
    if never_due_schedule := next(
        (schedule for schedule in schedules if schedule.cron and not schedule.list_next_run_times()), None
    ):
        raise UserError(
            "“{triggers}” matches no date, so it would never run; choose another day.",
            triggers=never_due_schedule.describe_triggers(),
        )
    change_warnings = [
        *notes,
        *await warnings.collect_warnings(connection, ctx.settings.agent, branch, edits),
    ]
    for agent in dict.fromkeys(schedule.agent for schedule in schedules):
        try:
            agents.resolve_agent(ctx.settings, agent)
        except UserError:  # only a warning, so that a file with such a schedule imports anywhere
            change_warnings.append(
                Translatable(
                    "A schedule on the agent “{agent}” will not start: that agent is not configured.",
                    agent=agent or ctx.settings.agent_name,
                )
            )
    change_id = await changes.insert_change(
        connection, edits, branch=branch, author=actor, warnings=change_warnings, **columns
    )
    if any(isinstance(edit.body, Simulation) and edit.body.replay and edit.body.checks for edit in edits):
        await jobs.enqueue_jobs(connection, GradeOriginalsJob(change_id=change_id))
    return lookup.require_record(await changes.get_change(connection, change_id), "change")


def create_status_error(change: Change) -> ActionableError:
    """Return the error for an operation that the status of `change` does not allow, with the next action."""
    decider = change.decided_by.name if change.decided_by else Translatable("Someone")
    match change.status:
        case "published":
            message = Translatable(
                "Change {change_id} was already published by {decider}; undo it to take it back.",
                change_id=change.id,
                decider=decider,
            )
            return ActionableError(message, NextAction.REVERT, change.id)
        case "discarded":
            message = Translatable(
                "Change {change_id} was discarded by {decider}; propose it again if you want it.",
                change_id=change.id,
                decider=decider,
            )
            return ActionableError(message, NextAction.PROPOSE_AGAIN, change.id)
        case "superseded" if change.replaced_by:
            message = Translatable(
                "Change {change_id} was replaced by change {replacement_id}; use that one.",
                change_id=change.id,
                replacement_id=change.replaced_by,
            )
            return ActionableError(message, NextAction.SHOW_CHANGE, change.replaced_by)
        case "superseded":
            message = Translatable(
                "Change {change_id} was replaced by a newer one; use that one.", change_id=change.id
            )
            return ActionableError(message, NextAction.SHOW_CHANGE, change.id)
        case "pending":
            message = Translatable(
                "Change {change_id} is still pending; discard it instead.", change_id=change.id
            )
            return ActionableError(message, NextAction.DISCARD, change.id)


async def get_change(connection: Connection, change_id: int) -> Change:
    """Return the change `change_id`. Raise NotFoundError if it does not exist."""
    return lookup.require_record(await changes.get_change(connection, change_id), "change", change_id)


def can_discard(actor: Actor, change: Change) -> bool:
    """Return whether `actor` is a publisher, the author of `change` or Evaldesk itself.

    This permission also covers amending `change` and proposing it again, since both replace it.
    """
    return actor.may_publish or actor.id in (change.author.id, EVALDESK_ACTOR.id)


def require_discard_permission(actor: Actor, change: Change) -> None:
    """Raise ForbiddenError unless `actor` may discard or replace `change`."""
    if not can_discard(actor, change):
        raise ForbiddenError(
            "Only {author}, who proposed change {change_id}, or a publisher can discard or replace it.",
            author=change.author.name,
            change_id=change.id,
        )


async def supersede_change(connection: Connection, actor: Actor, change: Change) -> None:
    """Mark `change` as superseded. Raise UserError if it is not pending or `actor` may not replace it."""
    require_discard_permission(actor, change)
    if not await changes.record_decision(connection, change.id, "superseded", actor):
        raise create_status_error(change)
    await jobs.announce_updates(connection, CardReference(CardKind.CHANGE, change.id))


async def supersede_pending_changes(ctx: Context, actor: Actor, change_ids: Sequence[int]) -> None:
    """Mark as superseded those of `change_ids` that are still pending and that `actor` may discard."""
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        for change_id in change_ids:
            change = await get_change(connection, change_id)
            if change.status == "pending" and can_discard(actor, change):
                await supersede_change(connection, actor, change)


async def discard_change(ctx: Context, actor: Actor, change_id: int) -> Change:
    """Discard a pending change and return it. Only its author or a publisher may.

    Discarding a change that is already discarded has no effect.
    """
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        change = await get_change(connection, change_id)
        require_discard_permission(actor, change)
        if await changes.record_decision(connection, change_id, "discarded", actor):
            await jobs.announce_updates(connection, CardReference(CardKind.CHANGE, change_id))
        elif change.status != "discarded":
            raise create_status_error(change)
        return await get_change(connection, change_id)


def convert_to_edit(difference: Difference) -> Edit:
    """Return the edit that turns the base of `difference` into its `after` body."""
    return Edit(difference.kind, difference.key, difference.base, difference.after)


async def build_eval_deletion_edits(connection: Connection, eval_document: Document[Eval]) -> list[Edit]:
    """Return the edits that delete `eval_document` with all its simulations and schedules."""
    return [
        Edit.delete_document(document)
        for document in (eval_document, *await rebasing.list_eval_members(connection, [eval_document.key]))
    ]
