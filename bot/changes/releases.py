"""Creating and discarding Releases, and updating them from main. A Release is edited through `proposals`."""

from collections.abc import Sequence

from pydantic import TypeAdapter, ValidationError

from bot.changes import proposals, rebasing
from bot.changes.errors import ActionableError, NextAction, OutdatedBaseError, OverlapError
from bot.changes.merge import Replacement
from bot.changes.name_conflicts import find_name_conflicts
from bot.services import lookup
from bot.services.authorization import require_publisher
from bot.services.context import Context
from storage import changes, documents, jobs, releases
from storage.database import Connection
from storage.domain.base import Name, normalize_name
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Difference, Edit, Release
from storage.domain.errors import UserError
from storage.domain.messages import Translatable


async def get_or_create_release(ctx: Context, actor: Actor, name: str) -> Release:
    """Return the open Release called `name`, and create it if there is none."""
    try:
        name = TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise proposals.convert_validation_error(error) from None
    if normalize_name(name) == "main":
        raise UserError("A Release cannot be called main; choose another name.")
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        existing_release = next(
            (
                release
                for release in await releases.list_recent_releases(connection)
                if normalize_name(release.name) == normalize_name(name)
            ),
            None,
        )
        return existing_release or await releases.insert_release(connection, name, actor)


async def discard_release(ctx: Context, actor: Actor, release_id: int) -> None:
    """Discard a Release. Only its author or a publisher may. Raise ActionableError if it is already published."""
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        release = lookup.require_record(await releases.get_release(connection, release_id), "Release")
        if release.author.id != actor.id:
            require_publisher(actor)
        if release.change:
            raise ActionableError(
                Translatable(
                    "The Release “{release_name}” is already published; revert change {change_id} instead.",
                    release_name=release.name,
                    change_id=release.change,
                ),
                NextAction.REVERT,
                release.change,
            )
        await releases.update_release(connection, release_id, status="discarded")
        await jobs.announce_updates(connection, CardReference(CardKind.RELEASE, release_id))


async def list_conflicts(connection: Connection, release_id: int) -> list[Difference]:
    """Return the Release's overrides that conflict with main.

    An override conflicts if its document has changed on main since, or if another document on main has its
    name.
    """
    overrides = await releases.list_overrides(connection, release_id)
    main_revisions: dict[str, int] = {}
    for kind in {override.kind for override in overrides}:
        main_revisions |= await documents.get_head_revisions(
            connection, kind, [override.key for override in overrides], MAIN_BRANCH_ID
        )
    name_conflicts = await find_name_conflicts(
        connection, MAIN_BRANCH_ID, list(map(proposals.convert_to_edit, overrides))
    )
    return [
        override
        for override in overrides
        if main_revisions.get(override.key) != override.base
        or (override.kind, override.key) in name_conflicts
    ]


async def plan_update(
    connection: Connection, release_id: int, choices: rebasing.Choices = frozendict()
) -> tuple[list[Difference], rebasing.MergePlan]:
    """Return the Release's conflicting overrides, and a plan that merges them with main, with one edit for each."""
    await proposals.require_open_release(
        connection, lookup.require_record(await releases.get_release(connection, release_id), "Release").id
    )
    overrides = await list_conflicts(connection, release_id)
    # The merged edits replace those of `overrides` in this list.
    all_edits = list(map(proposals.convert_to_edit, await releases.list_overrides(connection, release_id)))
    return overrides, await rebasing.plan_merge(connection, MAIN_BRANCH_ID, overrides, choices, all_edits)


async def update_from_main(
    ctx: Context, actor: Actor, release_id: int, choices: rebasing.Choices = frozendict()
) -> bool:
    """Merge main's edits into the Release, and return whether there were any conflicts to merge.

    Raise OverlapError if an overlap has no entry in `choices`.
    """
    request_key = rebasing.derive_choices_key(choices)
    async with ctx.db.transaction() as connection:
        await changes.lock_writes(connection)
        if is_repeat := bool(
            request_key and await changes.get_change_by_request_key(connection, request_key)
        ):
            choices, request_key = {}, None
        overrides, plan = await plan_update(connection, release_id, choices)
        _require_current_replacements(release_id, overrides, choices)
        had_conflicts = bool(overrides) or is_repeat
        # If main changed after the choices were made, their result is merged again.
        while overrides and not plan.overlaps:
            await _apply_plan(ctx, connection, actor, release_id, overrides, plan, request_key)
            overrides, plan, request_key = *await plan_update(connection, release_id), None
    if plan.overlaps:
        raise OverlapError(plan.overlaps, NextAction.RESOLVE_RELEASE, release_id)
    return had_conflicts


def _require_current_replacements(
    release_id: int, overrides: Sequence[Difference], choices: rebasing.Choices
) -> None:
    """Raise OutdatedBaseError if a Replacement in `choices` is for a revision that is not in `overrides`.

    The text that the user typed would otherwise be dropped silently.
    """
    revisions = {override.revision for override in overrides}
    for overlap_id, choice in choices.items():
        if isinstance(choice, Replacement) and rebasing.parse_overlap_id(overlap_id)[0] not in revisions:
            raise OutdatedBaseError(
                Translatable(
                    "The Release was edited while you were choosing, so your choices were not applied; look at it again."
                ),
                NextAction.SHOW_RELEASE,
                release_id,
            )


async def _apply_plan(
    ctx: Context,
    connection: Connection,
    actor: Actor,
    release_id: int,
    overrides: Sequence[Difference],
    plan: rebasing.MergePlan,
    request_key: str | None,
) -> None:
    """Rebase each of `overrides` on main with its edit in `plan`, and delete those that now equal main."""
    bases = await documents.load_revisions(connection, [edit.base for edit in plan.edits if edit.base])
    edits = []
    for override, merged_edit in zip(overrides, plan.edits, strict=True):
        if merged_edit.body == (bases[merged_edit.base].body if merged_edit.base else None):
            await releases.delete_override(connection, release_id, override)
            continue
        await releases.set_main_base(connection, release_id, override, merged_edit.base)
        if merged_edit.body != override.after:
            edits.append(
                Edit(
                    override.kind,
                    override.key,
                    override.revision if override.after else None,
                    merged_edit.body,
                )
            )
    release = lookup.require_record(await releases.get_release(connection, release_id), "Release")
    await releases.update_release(connection, release_id, version=release.version + 1)
    if edits:
        change = await proposals.stage_change(
            ctx, connection, actor, edits, release_id, (), origin="update from main", request_key=request_key
        )
        await changes.apply_change(connection, change, actor)
    await jobs.announce_updates(connection, CardReference(CardKind.RELEASE, release_id))
