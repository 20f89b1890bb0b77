"""Loads a fix together with its Release and the results of testing it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.runs import comparisons
from bot.runs.replay_status import ReplayState, load_trial_state
from bot.services import lookup
from bot.services.context import Context
from storage import fixes, releases, trials
from storage.domain.documents import Difference, Release
from storage.domain.runs import Fix


@dataclass(frozen=True)
class FixSummary:
    """A fix, its Release with that Release's `differences` from main, and the `report` that compares the two.

    Only `fix` is set while the fix is in progress.
    """

    fix: Fix
    release: Release | None = None
    differences: Sequence[Difference] = ()
    report: comparisons.ComparisonReport | None = None
    replay_state: ReplayState | None = None


async def load_fix_summary(ctx: Context, fix_id: int, simulation_limit: int) -> FixSummary:
    """Return the summary of `fix_id`, whose report lists up to `simulation_limit` simulations.

    Raise NotFoundError if the fix does not exist.
    """
    async with ctx.db.connection() as connection:
        fix = lookup.require_record(await fixes.get_fix(connection, fix_id), "fix")
        if fix.status == "working":
            return FixSummary(fix)
        release = await releases.get_release(connection, fix.release) if fix.release else None
        fix_trials = (
            await trials.list_run_trials(connection, fix.run, limit=1)
            if fix.run
            else await trials.list_trials_by_id(connection, [fix.trial])
        )
        return FixSummary(
            fix=fix,
            release=release,
            differences=await releases.list_overrides(connection, release.id) if release else (),
            report=await comparisons.get_comparison_report(connection, fix.comparison, limit=simulation_limit)
            if fix.comparison
            else None,
            replay_state=await load_trial_state(connection, fix_trials[0]),
        )
