"""Exports individual trials, in the form that they have in a run's results."""

from bot.formats.results import TrialResult
from bot.runs import run_queries
from bot.services import lookup
from bot.services.context import Context
from bot.workspace.exporter import load_trial_results
from storage import runs, trials


async def export_trials(ctx: Context, run_id: int, *, offset: int, limit: int) -> list[TrialResult]:
    """Return a page of the trials of `run_id`. Raise NotFoundError if the run does not exist."""
    run = await run_queries.load_run(ctx, run_id)
    async with ctx.db.connection() as connection:
        run_trials = await trials.list_run_trials(connection, run_id, offset=offset, limit=limit)
        return await load_trial_results(connection, run_trials, run)


async def export_trial(ctx: Context, trial_id: int) -> TrialResult:
    """Return the trial `trial_id`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        trial = lookup.require_record(await trials.get_trial(connection, trial_id), "trial")
        run = lookup.require_record(await runs.get_run(connection, trial.run), "run")
        return (await load_trial_results(connection, [trial], run))[0]
