"""Loads what a reviewer is shown of changes: a page of the list, one change, or the overlaps of one change."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.changes import merging, proposals, publish_guard
from bot.runs import run_requests
from bot.runs.replay_status import ReplayState, load_change_states
from bot.services.context import Context
from storage import changes, documents, releases
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID, Change, Difference, Release

_MAX_PREVIEWED_CHANGE_SIZE = 3


@dataclass(frozen=True)
class ChangeReview:
    """Some differences of a change, the states of their replays, and whether publishing needs a confirmation."""

    differences: Sequence[Difference]
    replay_states: dict[str, ReplayState]
    needs_confirmation: bool


@dataclass(frozen=True)
class ChangeList:
    """One page of changes. `reviews` has an entry, by id, for each pending change that is small enough to preview."""

    changes: Sequence[Change]
    has_next_page: bool
    reviews: dict[int, ChangeReview]
    eval_names: dict[str, str]


@dataclass(frozen=True)
class ChangeDetails:
    """A change with one page of its differences. `conflict_report` is None unless it is outdated."""

    change: Change
    review: ChangeReview
    has_next_page: bool
    eval_names: dict[str, str]
    conflict_report: merging.ConflictReport | None
    can_run: bool


@dataclass(frozen=True)
class Resolution:
    """The overlaps to resolve in `change` or, if that is None, between `release` and main."""

    change: Change | None
    release: Release | None
    conflict_report: merging.ConflictReport
    differences: Sequence[Difference]
    eval_names: dict[str, str]


async def _load_review(
    connection: Connection, change_id: int, differences: Sequence[Difference]
) -> ChangeReview:
    replay_states = await load_change_states(connection, differences)
    needs_confirmation = bool(replay_states) and await publish_guard.is_confirmation_required(
        connection, change_id
    )
    return ChangeReview(differences, replay_states, needs_confirmation)


async def load_change_list(ctx: Context, page_index: int, page_size: int, *, is_history: bool) -> ChangeList:
    """Return a page of the pending changes or, if `is_history`, of the changes published to main."""
    async with ctx.db.connection() as connection:
        recent_changes = await changes.list_recent_changes(
            connection,
            "published" if is_history else "pending",
            branch=MAIN_BRANCH_ID if is_history else None,
            offset=page_index * page_size,
            limit=page_size + 1,
        )
        small_change_ids = [
            change.id for change in recent_changes if change.size <= _MAX_PREVIEWED_CHANGE_SIZE
        ]
        previews = (
            {} if is_history else await changes.list_differences_by_change(connection, small_change_ids)
        )
        return ChangeList(
            changes=recent_changes[:page_size],
            has_next_page=len(recent_changes) > page_size,
            reviews={
                change_id: await _load_review(connection, change_id, differences)
                for change_id, differences in previews.items()
            },
            eval_names=await documents.get_names_by_key(connection, "eval"),
        )


async def load_change_details(ctx: Context, change_id: int, page_index: int, page_size: int) -> ChangeDetails:
    """Return `change_id` with a page of its differences. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        change = await proposals.get_change(connection, change_id)
        differences = await changes.list_differences(connection, change_id, page_index * page_size, page_size)
        return ChangeDetails(
            change=change,
            review=await _load_review(connection, change_id, differences),
            has_next_page=(page_index + 1) * page_size < change.size,
            eval_names=await documents.get_names_by_key(connection, "eval"),
            conflict_report=await merging.load_conflict_report(connection, change)
            if change.outdated
            else None,
            can_run=await run_requests.can_run_change(connection, change_id),
        )


async def load_change_resolution(ctx: Context, change_id: int, difference_limit: int) -> Resolution:
    """Return the overlaps of `change_id`, with up to `difference_limit` of its differences."""
    async with ctx.db.connection() as connection:
        change = await proposals.get_change(connection, change_id)
        return Resolution(
            change=change,
            release=await releases.get_release(connection, change.branch),
            conflict_report=await merging.load_conflict_report(connection, change)
            if change.may_be_proposed_again
            else merging.ConflictReport([], []),
            differences=await changes.list_differences(connection, change_id, limit=difference_limit),
            eval_names=await documents.get_names_by_key(connection, "eval"),
        )
