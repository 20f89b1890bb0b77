"""The use cases that merge: saving a form, proposing a change again and reverting one. None writes to main."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bot.changes import proposals, rebasing, resubmission, validation
from bot.changes.errors import ActionableError, NextAction, OutdatedBaseError, OverlapError
from bot.changes.merge import Replacement
from bot.changes.name_conflicts import find_name_conflicts
from bot.changes.rebasing import Choices, DocumentOverlap, MergePlan
from bot.services import customers
from bot.services.context import Context
from storage import changes, documents
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Change, Difference, Edit
from storage.domain.errors import ForbiddenError, NothingToChangeError, OutdatedError, UserError
from storage.domain.messages import Translatable

MAX_DESCRIBED_EDITS = 3


@dataclass(frozen=True)
class SaveResult:
    """The result of `save_edits`.

    `change` is outdated if it has overlaps. `keys` maps each submitted document key to the key that was
    stored.
    """

    change: Change
    keys: dict[str, str]
    is_merged: bool = False
    amends_earlier_submission: bool = False


@dataclass(frozen=True)
class ConflictReport:
    """Why a change is outdated.

    `concurrent_edits` says who changed which document since. `overlaps` are the parts
    that cannot be merged automatically.
    """

    concurrent_edits: list[Translatable]
    overlaps: list[DocumentOverlap]


async def save_edits(
    ctx: Context,
    actor: Actor,
    edits: Sequence[Edit],
    *,
    origin: str,
    branch: int = MAIN_BRANCH_ID,
    form_key: str | None = None,
) -> SaveResult:
    """Propose `edits`, merged with what was published since their base revisions.

    When a `form_key` is submitted again, identical edits return the existing change, and different edits
    amend it.
    """
    await customers.require_known_customers(ctx, edits)
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        keys: dict[str, str] = {}
        is_amendment = False
        columns: dict[str, Any] = {"origin": origin}
        if form_key:
            submission = await resubmission.load_submission(connection, form_key, edits)
            keys = {
                submitted_edit.key: stored_edit.key
                for submitted_edit, stored_edit in zip(edits, submission.edits, strict=True)
            }
            if submission.previous and submission.is_repeat:
                return SaveResult(submission.previous, keys)
            if submission.previous and submission.previous.status == "pending":
                await proposals.supersede_change(connection, actor, submission.previous)
                columns["replaces"] = submission.previous.id
            is_amendment = bool(submission.previous and submission.previous.status == "published")
            edits, columns["request_key"] = submission.edits, submission.request_key
        change, is_merged = await _stage_and_merge(ctx, connection, actor, edits, branch, **columns)
        return SaveResult(change, keys, is_merged, is_amendment)


async def _stage_and_merge(
    ctx: Context, connection: Connection, actor: Actor, edits: Sequence[Edit], branch: int, **columns: Any
) -> tuple[Change, bool]:
    """Stage `edits`, merging them if their base is outdated. Return the change, and whether it was merged.

    If the merge has overlaps, `edits` are stored as an outdated change.
    """
    try:
        change = await proposals.stage_change(ctx, connection, actor, edits, branch, (), **columns)
    except (OutdatedError, validation.DuplicateNameError) as error:
        # The user can correct a duplicate name in the form. A revert has no form, so it gets an overlap.
        if isinstance(error, validation.DuplicateNameError) and not columns.get("reverts"):
            raise
        change = await proposals.stage_change(
            ctx, connection, actor, edits, branch, (), allow_outdated=True, **columns
        )
        plan = await plan_change_merge(connection, change)
        if plan.overlaps:
            return change, False
        return await _replace_change(ctx, connection, actor, change, plan), True
    return await proposals.apply_to_release(connection, change, actor), False


async def plan_change_merge(
    connection: Connection, change: Change, choices: Choices = frozendict()
) -> MergePlan:
    """Return the plan that merges `change` into the current documents of its branch, using `choices`."""
    differences = await changes.list_differences(connection, change.id)
    return await rebasing.plan_merge(connection, change.branch, differences, choices)


async def _replace_change(
    ctx: Context,
    connection: Connection,
    actor: Actor,
    change: Change,
    plan: MergePlan,
    request_key: str | None = None,
) -> Change:
    """Stage the edits of `plan` in place of `change`, with the same author."""
    if change.status == "pending":
        await proposals.supersede_change(connection, actor, change)
    replacement = await proposals.stage_change(
        ctx,
        connection,
        change.author,
        plan.edits,
        change.branch,
        (),
        allow_outdated=plan.is_outdated,
        origin=change.origin,
        request_key=request_key,
        reverts=change.reverts,
        replaces=change.id,
        simulation_order=await changes.get_simulation_order(connection, change.id),
    )
    if not plan.is_outdated:
        return await proposals.apply_to_release(connection, replacement, actor)
    # The branch changed after the choices were made, so their result is merged again.
    plan = await plan_change_merge(connection, replacement)
    return replacement if plan.overlaps else await _replace_change(ctx, connection, actor, replacement, plan)


async def propose_again(
    ctx: Context, actor: Actor, change_id: int, choices: Choices = frozendict()
) -> Change:
    """Replace an outdated or discarded change with its merge into the current documents.

    Raise OverlapError if an overlap has no choice. If the merge leaves nothing to change, the change is discarded.
    """
    request_key = rebasing.derive_choices_key(choices)
    try:
        async with ctx.db.transaction() as connection:
            await changes.lock_writes(connection)
            change = await proposals.get_change(connection, change_id)
            proposals.require_discard_permission(actor, change)
            _require_replacement_permission(ctx, actor, change, choices)
            if change.replaced_by:
                if request_key and not await changes.get_change_by_request_key(connection, request_key):
                    raise ActionableError(
                        Translatable(
                            "Change {change_id} was already replaced by change {replacement_id}, so these choices were not applied.",
                            change_id=change.id,
                            replacement_id=change.replaced_by,
                        ),
                        NextAction.SHOW_CHANGE,
                        change.replaced_by,
                    )
                return await resubmission.get_latest_replacement(connection, change)
            if not change.may_be_proposed_again:
                raise proposals.create_status_error(change)
            plan = await plan_change_merge(connection, change, choices)
            if plan.overlaps:
                raise OverlapError(plan.overlaps, NextAction.RESOLVE_CHANGE, change.id)
            return await _replace_change(ctx, connection, actor, change, plan, request_key)
    except NothingToChangeError:
        return await proposals.discard_change(ctx, actor, change_id)


def _require_replacement_permission(ctx: Context, actor: Actor, change: Change, choices: Choices) -> None:
    """Raise ForbiddenError if `choices` contain a Replacement that `actor` may not type.

    The merged change keeps its author, so a reviewer could otherwise type a replacement and publish their own
    text.
    """
    if not can_type_replacement(ctx, actor, change) and any(
        isinstance(choice, Replacement) for choice in choices.values()
    ):
        raise ForbiddenError(
            "Here nobody publishes their own text, so only {author} can type a replacement; choose one of the versions.",
            author=change.author.name,
        )


def can_type_replacement(ctx: Context, actor: Actor, change: Change) -> bool:
    """Return whether `actor` may type a replacement in `change`. If a second publisher is required, only its
    author may.
    """
    return not ctx.settings.requires_second_publisher or actor.id == change.author.id


async def revert_change(
    ctx: Context, actor: Actor, change_id: int, *, origin: str, request_key: str | None = None
) -> Change:
    """Propose the inverse of a published change, preserving edits that were made after it.

    If the inverse overlaps those edits, the returned change is outdated.
    """
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        if request_key and (
            existing_change := await changes.get_change_by_request_key(connection, request_key)
        ):
            return await resubmission.get_latest_replacement(connection, existing_change)
        change = await proposals.get_change(connection, change_id)
        if change.status != "published":
            raise proposals.create_status_error(change)
        if revert_id := change.reverted_by or await changes.get_pending_revert_id(connection, change_id):
            raise ActionableError(
                Translatable("Change {revert_id} already undoes this one.", revert_id=revert_id),
                NextAction.SHOW_CHANGE,
                revert_id,
            )
        differences = await changes.list_differences(connection, change_id)
        # Keep an Eval that this change created if later changes added simulations or schedules to it.
        created_keys = [
            difference.key
            for difference in differences
            if difference.kind == "eval" and difference.verb == "add"
        ]
        changed_keys = {difference.key for difference in differences}
        used_keys = {
            row.eval
            for kind in ("simulation", "schedule")
            for row in await documents.list_eval_members(connection, kind, created_keys)
            if row.key not in changed_keys
        }
        edits = [
            Edit(
                difference.kind,
                difference.key,
                difference.revision if difference.after else None,
                difference.before,
            )
            for difference in differences
            if difference.key not in used_keys
        ]
        columns = {"origin": origin, "request_key": request_key, "reverts": change_id}
        return (await _stage_and_merge(ctx, connection, actor, edits, change.branch, **columns))[0]


async def describe_concurrent_edits(
    connection: Connection, branch: int, differences: Sequence[Difference]
) -> list[Translatable]:
    """Return who changed the documents of `differences` after their bases, as clauses without a full stop."""
    differences = await rebasing.join_existing_evals(connection, differences)
    current_documents = await rebasing.load_current_documents(connection, branch, differences)
    changed_keys = {difference.key for difference in differences}
    # Each entry is (key, name, is_deleted).
    concurrent_edits = [
        (difference.key, difference.base_name, document is None)
        for difference in differences
        if difference.base
        != (
            document.revision
            if (document := current_documents.get((difference.kind, difference.key)))
            else None
        )
    ]
    deleted_keys = [
        difference.key for difference in differences if difference.kind == "eval" and difference.after is None
    ]
    members = await rebasing.list_eval_members(connection, deleted_keys)
    concurrent_edits += [
        (member.key, member.name, False) for member in members if member.key not in changed_keys
    ]
    name_conflicts = await find_name_conflicts(
        connection, branch, list(map(proposals.convert_to_edit, differences))
    )
    concurrent_edits += [(conflict.holder_key, conflict.name, False) for conflict in name_conflicts.values()]
    concurrent_edits += [
        (key, difference.name, True)
        for key, difference in (await rebasing.load_deleted_evals(connection, differences)).items()
    ]
    return [
        await validation.describe_last_edit(connection, branch, *edit)
        for edit in concurrent_edits[:MAX_DESCRIBED_EDITS]
    ]


async def load_conflict_report(connection: Connection, change: Change) -> ConflictReport:
    """Return the concurrent edits that made `change` outdated, and the overlaps with them."""
    differences = await changes.list_differences(connection, change.id)
    return ConflictReport(
        await describe_concurrent_edits(connection, change.branch, differences),
        (await rebasing.plan_merge(connection, change.branch, differences)).overlaps,
    )


async def create_outdated_error(connection: Connection, change: Change) -> UserError:
    """Return the error for publishing the outdated `change`. It names the first concurrent edit."""
    differences = await changes.list_differences(connection, change.id)
    clauses = await describe_concurrent_edits(connection, change.branch, differences)
    last_edit = clauses[0] if clauses else Translatable("Its base changed")
    error = validation.create_outdated_error(last_edit)
    return OutdatedBaseError(error.message, NextAction.PROPOSE_AGAIN, change.id)
