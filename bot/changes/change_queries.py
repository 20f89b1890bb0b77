"""Queries for changes, their edits and their conflicts."""

from collections.abc import Sequence

from bot.changes import merging, proposals
from bot.changes.rebasing import DocumentOverlap
from bot.services.context import Context
from storage import changes, last_change
from storage.domain.documents import MAIN_BRANCH_ID, Change, ChangeStatus, Difference


async def list_changes(
    ctx: Context,
    status: ChangeStatus | None,
    *,
    branch: int | None = MAIN_BRANCH_ID,
    document_key: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> list[Change]:
    """Return the changes with `status`, newest first. A `branch` of None selects main and every open Release.

    With `document_key`, return only the changes that edit that document.
    """
    async with ctx.db.connection() as connection:
        return await changes.list_recent_changes(
            connection, status, branch=branch, document_key=document_key, offset=offset, limit=limit
        )


async def load_change(ctx: Context, change_id: int) -> Change:
    """Return the change `change_id`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        return await proposals.get_change(connection, change_id)


async def find_last_change(ctx: Context, author_id: str | None) -> Change | None:
    """Return the last change to main that is neither a revert nor reverted, or None.

    With `author_id`, consider that author's published and pending changes, and otherwise all published ones.
    """
    async with ctx.db.connection() as connection:
        change_id = await last_change.find_last_change(connection, author_id)
        return None if change_id is None else await proposals.get_change(connection, change_id)


async def list_differences(ctx: Context, change_id: int, *, offset: int, limit: int) -> list[Difference]:
    """Return a page of the documents that a change edits. Raise NotFoundError if the change does not exist."""
    async with ctx.db.connection() as connection:
        await proposals.get_change(connection, change_id)
        return await changes.list_differences(connection, change_id, offset=offset, limit=limit)


async def list_overlaps(ctx: Context, change_id: int) -> Sequence[DocumentOverlap]:
    """Return the overlaps that need a choice before the change `change_id` can be proposed again."""
    async with ctx.db.connection() as connection:
        change = await proposals.get_change(connection, change_id)
        if not change.may_be_proposed_again:
            return []
        return (await merging.plan_change_merge(connection, change)).overlaps


async def load_conflict_report(ctx: Context, change: Change) -> merging.ConflictReport:
    """Return the concurrent edits that made `change` outdated, and the overlaps with them."""
    async with ctx.db.connection() as connection:
        return await merging.load_conflict_report(connection, change)
