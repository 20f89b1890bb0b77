"""Loads the differences of a change or a Release, with the names and results needed to show them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bot.runs import comparisons, replay_status
from bot.runs.findings import ComparisonFindings
from bot.services.context import Context
from bot.workspace.customer_names import load_customer_names
from storage import changes, documents, releases
from storage.domain.documents import Change, Difference, Release


@dataclass(frozen=True)
class ChangeReport:
    """The differences of a change. `customer_names` is keyed by handle, and the other mappings by document key."""

    differences: Sequence[Difference]
    eval_names: dict[str, str]
    replay_states: Mapping[str, replay_status.ReplayState]
    customer_names: dict[str, str]


@dataclass(frozen=True)
class ReleaseReport:
    """The differences between a Release and main, and what the Release fixes and breaks."""

    overrides: Sequence[Difference]
    findings: ComparisonFindings
    customer_names: dict[str, str]


async def load_change_report(ctx: Context, change: Change, limit: int | None) -> ChangeReport:
    """Return the first `limit` differences of `change`, or all of them if `limit` is None."""
    async with ctx.db.connection() as connection:
        differences = await changes.list_differences(connection, change.id, limit=limit)
        eval_names = await documents.get_names_by_key(connection, "eval") | {
            difference.key: difference.name for difference in differences if difference.kind == "eval"
        }
        replay_states = await replay_status.load_change_states(connection, differences)
    return ChangeReport(differences, eval_names, replay_states, await load_customer_names(ctx, differences))


async def load_release_report(ctx: Context, release: Release) -> ReleaseReport:
    """Return every override of `release`, and the findings for every simulation."""
    async with ctx.db.connection() as connection:
        overrides = await releases.list_overrides(connection, release.id)
        findings = await comparisons.review_release(ctx, connection, release, limit=None)
    return ReleaseReport(overrides, findings, await load_customer_names(ctx, overrides))
