"""Loads a run or a trial together with the related results that are shown next to it."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.runs import reports
from bot.runs.replay_status import ReplayState, load_trial_state
from bot.runs.trial_details import TrialDetails, load_trial_details
from bot.services.context import Context
from storage import runs, trials
from storage.database import Connection
from storage.domain.runs import Run, Trial

_RECENT_RUN_LIMIT = 10


@dataclass(frozen=True)
class RunResults:
    """A run's report, the trial of each row by id, and the earlier runs that it can be compared with."""

    report: reports.RunReport
    trials: dict[int, Trial]
    baseline_runs: Sequence[Run]


@dataclass(frozen=True)
class TrialResults:
    """A trial, a second trial to compare it with, if any, and the history and replay state of its simulation."""

    details: TrialDetails
    other_details: TrialDetails | None
    history: Sequence[trials.TrialHistoryEntry]
    replay_state: ReplayState | None


async def load_run_results(ctx: Context, run_id: int) -> RunResults:
    """Return the results of `run_id`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        report = await reports.load_report(connection, run_id)
        row_trials = await _read_row_trials(connection, report.rows)
        recent_runs = await runs.list_recent_runs(
            connection, limit=_RECENT_RUN_LIMIT, eval=report.run.eval, agent=report.run.agent
        )
    baseline_runs = [
        run for run in recent_runs if run.id < run_id and run.status != "running" and not report.run.repeat_of
    ]
    return RunResults(report, row_trials, baseline_runs)


async def load_trial_results(ctx: Context, trial_id: int, other_trial_id: int | None = None) -> TrialResults:
    """Return the results of `trial_id`. Raise NotFoundError if it or `other_trial_id` does not exist."""
    async with ctx.db.connection() as connection:
        details = await load_trial_details(connection, trial_id)
        return TrialResults(
            details=details,
            other_details=await load_trial_details(connection, other_trial_id) if other_trial_id else None,
            history=await trials.list_history(connection, details.trial.key),
            replay_state=await load_trial_state(connection, details.trial),
        )


async def load_run_report(ctx: Context, run_id: int) -> reports.RunReport:
    """Return the report of `run_id`, without its trials. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        return await reports.load_report(connection, run_id)


async def load_row_trials(ctx: Context, rows: Sequence[reports.ReportRow]) -> dict[int, Trial]:
    """Return the trial of each of `rows`, by id."""
    async with ctx.db.connection() as connection:
        return await _read_row_trials(connection, rows)


async def _read_row_trials(connection: Connection, rows: Sequence[reports.ReportRow]) -> dict[int, Trial]:
    row_trials = await trials.list_trials_by_id(connection, [row.trial_id for row in rows])
    return {trial.id: trial for trial in row_trials}


async def load_trial_with_state(ctx: Context, trial_id: int) -> tuple[TrialDetails, ReplayState | None]:
    """Return the details of `trial_id` and, if it has a result, the replay state of its simulation."""
    async with ctx.db.connection() as connection:
        details = await load_trial_details(connection, trial_id)
        return details, await load_trial_state(connection, details.trial) if details.trial.result else None
