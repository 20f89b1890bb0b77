"""Queries that list Releases, find them by name or id, and summarize one."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.changes import releases
from bot.runs import comparisons
from bot.runs.findings import ComparisonFindings
from bot.services import lookup
from bot.services.context import Context
from storage import releases as stored_releases
from storage.database import Connection
from storage.domain.documents import Difference, Release


@dataclass(frozen=True)
class ReleaseSummary:
    """A Release with its `differences` from main. Only an open one has `findings` and `conflicts`."""

    release: Release
    differences: Sequence[Difference]
    findings: ComparisonFindings | None
    conflicts: Sequence[Difference]


async def read_release_summary(
    ctx: Context, connection: Connection, release_id: int, simulation_limit: int
) -> ReleaseSummary:
    """Return the summary of `release_id`, whose findings list up to `simulation_limit` simulations.

    Raise NotFoundError if the Release does not exist.
    """
    release = lookup.require_record(await stored_releases.get_release(connection, release_id), "Release")
    is_open = release.status == "open"
    return ReleaseSummary(
        release=release,
        differences=await stored_releases.list_overrides(connection, release_id),
        findings=await comparisons.review_release(ctx, connection, release, simulation_limit)
        if is_open
        else None,
        conflicts=await releases.list_conflicts(connection, release_id) if is_open else [],
    )


async def load_release_summary(ctx: Context, release_id: int, simulation_limit: int) -> ReleaseSummary:
    """Return the result of `read_release_summary`, for a caller that has no connection."""
    async with ctx.db.connection() as connection:
        return await read_release_summary(ctx, connection, release_id, simulation_limit)


async def list_releases(ctx: Context) -> list[Release]:
    """Return the recent Releases of every status, newest first."""
    async with ctx.db.connection() as connection:
        return await stored_releases.list_recent_releases(connection, None)


async def resolve_release(ctx: Context, name: str) -> Release:
    """Return the open Release whose name or id is `name`. Raise NotFoundError if there is none."""
    async with ctx.db.connection() as connection:
        return await lookup.resolve_release(connection, name)


async def get_published_change_id(ctx: Context, name: str) -> int:
    """Return the id of the change that published the Release `name`. Raise NotFoundError if there is none."""
    async with ctx.db.connection() as connection:
        return await lookup.get_release_change_id(connection, name)


async def list_open_releases(ctx: Context) -> list[Release]:
    """Return the open Releases, newest first."""
    async with ctx.db.connection() as connection:
        return await stored_releases.list_recent_releases(connection)


async def find_branch_release(ctx: Context, branch: int) -> Release | None:
    """Return the Release whose id is `branch`, or None if there is none, as for main."""
    async with ctx.db.connection() as connection:
        return await stored_releases.get_release(connection, branch)
