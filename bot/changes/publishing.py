"""Publishing changes and Releases. This is the only module that writes to main.

Each publication is one short transaction, with no network call.
"""

from collections.abc import Collection, Sequence

from bot.changes import merging, proposals, publish_guard, rebasing, validation
from bot.changes import releases as release_changes
from bot.changes.errors import ActionableError, NextAction, OutdatedBaseError, OverlapError
from bot.changes.merge import merge_bodies
from bot.runs import comparisons
from bot.services import lookup
from bot.services.authorization import can_approve, require_publisher
from bot.services.context import Context
from storage import changes, documents, jobs, releases
from storage.database import Connection
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Change, Edit
from storage.domain.errors import ConfirmationRequiredError, ForbiddenError
from storage.domain.messages import Translatable

MAX_MERGE_ATTEMPTS = 20


def _require_publish_permission(ctx: Context, actor: Actor, author_ids: Collection[str]) -> None:
    require_publisher(actor)
    if not can_approve(ctx, actor, author_ids):
        raise ForbiddenError(
            "Here nobody publishes their own change; ask another publisher.",
        )


def can_publish_immediately(ctx: Context, actor: Actor) -> bool:
    """Return whether `actor` may publish their own changes, without a second publisher."""
    return can_approve(ctx, actor, [actor.id])


async def publish_change(
    ctx: Context,
    actor: Actor,
    change_id: int,
    *,
    original_was_right: bool = False,
    grades_original: bool = False,
) -> Change:
    """Apply a pending change to main and return it. Publishing it again has no effect.

    Raise OutdatedError if main has changed since the change was proposed. A suggested replay whose original
    reply fails no check raises OriginalNotFailingError, unless `original_was_right` is set. A caller that cannot
    rely on a server's worker to have graded that reply sets `grades_original`.
    """
    if grades_original and not original_was_right:
        await publish_guard.grade_suggestion(ctx, change_id)
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        change = await proposals.get_change(connection, change_id)
        _require_publish_permission(ctx, actor, [change.author.id])
        if change.status == "published":
            return _require_not_reverted(change)
        if change.status != "pending":
            raise proposals.create_status_error(change)
        if change.outdated:
            raise await merging.create_outdated_error(connection, change)
        edits = await _join_existing_evals(connection, change)
        bases = await documents.load_revisions(connection, [edit.base for edit in edits if edit.base])
        try:
            await validation.validate_change(connection, MAIN_BRANCH_ID, edits, bases)
        except validation.DuplicateNameError:
            # `change.outdated` misses some names that are equal only after normalization.
            raise await merging.create_outdated_error(connection, change) from None
        if not original_was_right and await publish_guard.is_confirmation_required(connection, change_id):
            raise publish_guard.OriginalNotFailingError(change_id)
        return await _apply_to_main(connection, change, actor)


def _require_not_reverted(change: Change) -> Change:
    if change.reverted_by:
        raise ActionableError(
            Translatable(
                "Change {change_id} was published, then reverted by change {revert_id}; revert that one to restore it.",
                change_id=change.id,
                revert_id=change.reverted_by,
            ),
            NextAction.SHOW_CHANGE,
            change.reverted_by,
        )
    return change


async def _join_existing_evals(connection: Connection, change: Change) -> list[Edit]:
    """Return the edits of `change`. Rewrite those that create an Eval which main now has to use that Eval."""
    differences = await changes.list_differences(connection, change.id)
    joined_differences = await rebasing.join_existing_evals(connection, differences)
    creations = [
        difference
        for difference in joined_differences
        if difference.kind == "eval" and difference.base is None
    ]
    existing_evals = await rebasing.load_current_documents(connection, MAIN_BRANCH_ID, creations)
    edits = list(map(proposals.convert_to_edit, joined_differences))
    if not existing_evals and joined_differences == differences:
        return edits
    warnings = list(change.warnings)
    for creation in creations:
        if document := existing_evals.get(("eval", creation.key)):
            result = merge_bodies(None, document.body, creation.after)
            if result.overlaps:
                raise await merging.create_outdated_error(connection, change)
            index = edits.index(proposals.convert_to_edit(creation))
            # An edit without effect is kept if it is the only one, since a change needs at least one revision.
            is_needed = result.body != document.body or len(edits) == 1
            edits[index : index + 1] = [
                Edit("eval", document.key, document.revision, result.body)
            ] * is_needed
            warnings.append(
                Translatable(
                    "The Eval “{name}” had been created in the meantime, so this change joined it.",
                    name=document.name,
                )
            )
    await changes.replace_edits(connection, change.id, edits, warnings)
    return edits


async def _apply_to_main(connection: Connection, change: Change, actor: Actor) -> Change:
    await changes.apply_change(connection, change, actor)
    card_references = [
        CardReference(CardKind.CHANGE, change.id),
        *await changes.list_affected_card_references(connection, change.id),
    ]
    await jobs.announce_updates(connection, *card_references)
    return await proposals.get_change(connection, change.id)


async def publish_if_permitted(ctx: Context, actor: Actor, change: Change) -> Change:
    """Publish `change` if it is pending and `actor` may publish immediately. Otherwise return it unchanged."""
    if change.state == "pending" and can_publish_immediately(ctx, actor):
        return await publish_change(ctx, actor, change.id)
    return change


async def merge_and_publish_if_permitted(ctx: Context, actor: Actor, change: Change) -> Change:
    """Like `publish_if_permitted`, but merge `change` again if main has changed since it was staged.

    That can happen because staging and publishing are separate transactions. The returned change is outdated
    if the merge has overlaps, and discarded if main already has its edits.
    """
    for _ in range(MAX_MERGE_ATTEMPTS):
        if change.status != "pending" or not can_publish_immediately(ctx, actor):
            break
        try:
            return await publish_change(ctx, actor, change.id)
        except ActionableError as error:
            # The action is SHOW_CHANGE when a duplicate of this request has already replaced the change.
            if not isinstance(error, OutdatedBaseError) and error.action != NextAction.SHOW_CHANGE:
                raise
        try:
            change = await merging.propose_again(ctx, actor, change.id)
        except OverlapError:
            return change.model_copy(update={"outdated": True})
    return change


async def undo_change(
    ctx: Context, actor: Actor, change_id: int, *, origin: str, request_key: str | None = None
) -> Change:
    """Propose the revert of the published change `change_id`, and publish it if `actor` may publish immediately.

    The returned revert is outdated if it overlaps later edits, and discarded if main already has its edits.
    """
    revert = await merging.revert_change(ctx, actor, change_id, origin=origin, request_key=request_key)
    return await merge_and_publish_if_permitted(ctx, actor, revert)


async def propose_and_publish(
    ctx: Context,
    actor: Actor,
    edits: Sequence[Edit],
    *,
    origin: str,
    request_key: str | None = None,
    merge: bool = False,
) -> Change:
    """Propose `edits`, and publish them if `actor` may publish immediately.

    An outdated base raises OutdatedError, unless `merge` is set: then `edits` are merged into the current
    documents.
    """
    if merge:
        result = await merging.save_edits(ctx, actor, edits, origin=origin, form_key=request_key)
        return await merge_and_publish_if_permitted(ctx, actor, result.change)
    change = await proposals.propose_change(ctx, actor, edits, origin=origin, request_key=request_key)
    return await publish_if_permitted(ctx, actor, change)


async def publish_release(
    ctx: Context, actor: Actor, release_id: int, version: int, *, is_confirmed: bool
) -> Change:
    """Apply the edits of a Release to main as one change, and return that change.

    `version` is the version of the Release that the publisher reviewed. Raise OutdatedBaseError if the
    Release has been edited since, or conflicts with main. Unless `is_confirmed`, raise
    ConfirmationRequiredError if its results are missing or worse than those on main.
    """
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        release = lookup.require_record(await releases.get_release(connection, release_id), "Release")
        _require_publish_permission(ctx, actor, await releases.list_editor_ids(connection, release_id))
        if release.change:
            return _require_not_reverted(await proposals.get_change(connection, release.change))
        await proposals.require_open_release(connection, release_id)
        if release.version != version:
            raise OutdatedBaseError(
                Translatable(
                    "The Release “{release_name}” was edited after you saw it; look at it again, then publish.",
                    release_name=release.name,
                ),
                NextAction.SHOW_RELEASE,
                release_id,
            )
        if conflicts := await release_changes.list_conflicts(connection, release_id):
            last_edit, *_ = await merging.describe_concurrent_edits(connection, MAIN_BRANCH_ID, conflicts)
            raise OutdatedBaseError(
                Translatable(
                    "{last_edit} after this Release edited it, so the Release is outdated; update it from main.",
                    last_edit=last_edit,
                ),
                NextAction.UPDATE_RELEASE,
                release_id,
            )
        edits = [
            proposals.convert_to_edit(difference)
            for difference in await releases.list_overrides(connection, release_id)
        ]
        change = await proposals.stage_change(
            ctx, connection, release.author, edits, MAIN_BRANCH_ID, (), origin=f"Release {release.name}"
        )
        if not is_confirmed and (
            confirmation_reason := (
                await comparisons.review_release(ctx, connection, release)
            ).confirmation_reason
        ):
            raise ConfirmationRequiredError(confirmation_reason)
        await releases.update_release(connection, release_id, status="published", change=change.id)
        await jobs.announce_updates(connection, CardReference(CardKind.RELEASE, release_id))
        return await _apply_to_main(connection, change, actor)
