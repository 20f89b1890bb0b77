"""Tests for a comparison's repeat runs when a compared run is regraded or compared again."""

from bot.runs import comparisons, regrading
from storage import runs as stored_runs
from storage import trials
from tests.harness.app import ADMIN
from tests.harness.scripted_runs import finish_run, record_regrading, record_run
from tests.integration.runs.support import load_statuses
from tests.samples import QUESTION, SAMPLE_WORKSPACE


async def start_repeats(harness, before, after):
    """Compare the runs `before` and `after`, start the repeat runs, and return the comparison's id."""
    comparison_id = await comparisons.compare_runs(harness.ctx, before.id, after.id)
    await comparisons.advance_comparisons(harness.ctx)
    return comparison_id


async def finish_repeats(harness, verdict):
    """Finish every running run with `verdict`, advance the comparisons, and return the last run."""
    for (run_id,) in await harness.execute_sql("SELECT id FROM runs WHERE status = 'running' ORDER BY id"):
        async with harness.ctx.db.connection() as connection:
            run = await stored_runs.get_run(connection, run_id)
        await finish_run(harness, run, [verdict] * run.size)
    await comparisons.advance_comparisons(harness.ctx)
    return run


async def test_regrading_includes_the_repeat_trials_that_count_toward_the_run(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    before, after = await record_run(service_harness, "failed"), await record_run(service_harness, "passed")
    first_regrading = await record_regrading(service_harness, after, "passed")
    await start_repeats(service_harness, before, after)
    repeat_run = await finish_repeats(service_harness, "failed")
    assert (await load_statuses(service_harness))[1].verdict == "failed"
    expected_verdicts = ["passed", *["failed"] * repeat_run.size]
    for source_run in (after, repeat_run, first_regrading):
        run = await regrading.regrade_run(service_harness.ctx, ADMIN, source_run.id)
        async with service_harness.ctx.db.connection() as connection:
            verdicts = [
                (await trials.get_corresponding_result(connection, trial.id, run.judged_from)).verdict
                for trial in await trials.list_run_trials(connection, run.id)
            ]
        assert verdicts == expected_verdicts
        await finish_run(service_harness, run, verdicts)
        result = (await load_statuses(service_harness))[1].result
        assert (result.run, result.verdict) == (run.id, "failed")


async def test_regrading_cannot_satisfy_a_requirement_with_too_few_trials(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    run = await record_run(service_harness, "passed")
    simulation = {**QUESTION, "require": {"passes": 4, "of": 5}}
    await service_harness.import_workspace({"evals": [{"name": "Refunds", "simulations": [simulation]}]})
    await record_regrading(service_harness, run, "passed")
    assert (await load_statuses(service_harness))[0].verdict is None


async def test_cancelling_a_comparison_does_not_affect_another_of_the_same_runs(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    before, after = await record_run(service_harness, "passed"), await record_run(service_harness, "failed")
    cancelled_id = await start_repeats(service_harness, before, after)
    await comparisons.cancel_comparison(service_harness.ctx, ADMIN, cancelled_id)
    second_id = await start_repeats(service_harness, before, after)
    await finish_repeats(service_harness, "failed")
    async with service_harness.ctx.db.connection() as connection:
        cancelled_report, second_report = [
            await comparisons.get_comparison_report(connection, comparison_id)
            for comparison_id in (cancelled_id, second_id)
        ]
    assert cancelled_report.is_cancelled and second_report.is_finished and not second_report.is_cancelled
    assert second_report.repeat_trial_count == cancelled_report.repeat_trial_count > 0
