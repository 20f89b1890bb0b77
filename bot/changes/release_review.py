"""Loads what a reviewer is shown of Releases: the list, one Release, its overlaps with main, or a comparison."""

from dataclasses import dataclass

from bot.changes import merging, publishing, releases
from bot.changes.change_review import Resolution
from bot.changes.release_queries import ReleaseSummary, read_release_summary
from bot.runs import comparisons
from bot.runs.findings import MAX_LISTED_SIMULATIONS
from bot.services import lookup
from bot.services.context import Context
from storage import documents
from storage import releases as stored_releases
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Release

_RECENT_RELEASE_LIMIT = 30


@dataclass(frozen=True)
class ReleaseDetails(ReleaseSummary):
    """The summary of a Release, the names of all Evals by key, and whether the actor may publish it."""

    eval_names: dict[str, str]
    can_publish: bool


async def _can_publish(ctx: Context, connection: Connection, actor: Actor, release_id: int) -> bool:
    return publishing.can_publish_immediately(ctx, actor) or (
        actor.may_publish and actor.id not in await stored_releases.list_editor_ids(connection, release_id)
    )


async def list_open_and_recent_releases(ctx: Context) -> list[Release]:
    """Return the open Releases, followed by the most recent others."""
    async with ctx.db.connection() as connection:
        open_releases = await stored_releases.list_recent_releases(connection)
        recent_releases = await stored_releases.list_recent_releases(connection, None, _RECENT_RELEASE_LIMIT)
    return list({release.id: release for release in (*open_releases, *recent_releases)}.values())


async def load_release_details(ctx: Context, actor: Actor, release_id: int) -> ReleaseDetails:
    """Return the details of `release_id`, and whether `actor` is permitted to publish it."""
    async with ctx.db.connection() as connection:
        summary = await read_release_summary(ctx, connection, release_id, MAX_LISTED_SIMULATIONS)
        return ReleaseDetails(
            **vars(summary),
            eval_names=await documents.get_names_by_key(connection, "eval"),
            can_publish=await _can_publish(ctx, connection, actor, release_id),
        )


async def load_release_resolution(ctx: Context, release_id: int) -> Resolution:
    """Return the overlaps between the Release `release_id` and main."""
    async with ctx.db.connection() as connection:
        release = lookup.require_record(await stored_releases.get_release(connection, release_id), "Release")
        conflicts, plan = await releases.plan_update(connection, release_id)
        concurrent_edits = await merging.describe_concurrent_edits(connection, MAIN_BRANCH_ID, conflicts)
        return Resolution(
            change=None,
            release=release,
            conflict_report=merging.ConflictReport(concurrent_edits, plan.overlaps),
            differences=[],
            eval_names=await documents.get_names_by_key(connection, "eval"),
        )


async def load_comparison(
    ctx: Context, actor: Actor, comparison_id: int
) -> tuple[comparisons.ComparisonReport, bool]:
    """Return the report of `comparison_id`, and whether to offer `actor` to publish the compared Release."""
    async with ctx.db.connection() as connection:
        report = await comparisons.get_comparison_report(connection, comparison_id)
        return report, report.can_offer_publishing and await _can_publish(
            ctx, connection, actor, report.after.branch
        )
