"""Records runs with predetermined verdicts, for a harness that has no worker."""

from bot.runs import lifecycle, regrading
from storage import trials
from storage.domain.results import Result
from tests.harness.app import ADMIN

ERROR_REASON = "The model could not be reached."


async def save_verdicts(harness, run, verdicts):
    """Give the first trials of `run` these `verdicts`, in order."""
    async with harness.ctx.db.connection() as connection:
        progress = {
            trial.id: trials.TrialProgress(
                (), {}, Result(verdict=verdict, ending="replied", reason=ERROR_REASON * (verdict == "error"))
            )
            for trial, verdict in zip(
                await trials.list_run_trials(connection, run.id), verdicts, strict=False
            )
        }
        await trials.save_progress(connection, progress)


async def finish_run(harness, run, verdicts):
    """Save `verdicts`, finish `run` if every trial then has one, and return `run`."""
    await save_verdicts(harness, run, verdicts)
    async with harness.ctx.db.transaction() as connection:
        await lifecycle.finish_run_if_complete(connection, run.id)
    return run


async def record_run(harness, *verdicts, eval_name="Refunds", **options):
    """Start a run of `eval_name`, finish it with `verdicts`, and return it."""
    run = await lifecycle.start_run(harness.ctx, ADMIN, lifecycle.RunRequest(eval=eval_name, **options))
    return await finish_run(harness, run, verdicts)


async def record_regrading(harness, run, *verdicts):
    """Regrade `run` with the scripted `verdicts`, and return the new run."""
    return await finish_run(harness, await regrading.regrade_run(harness.ctx, ADMIN, run.id), verdicts)
