"""Tests for which result is a simulation's current result, on runs with scripted verdicts."""

from importlib import import_module
from itertools import combinations_with_replacement
from pathlib import Path

from bot.runs import eval_status, lifecycle, reports
from bot.runs.statistics import TrialStatistics
from storage import current_results, replay_history
from storage.domain.results import VERDICTS
from storage.domain.simulations import Requirement
from tests.harness.app import ADMIN
from tests.harness.scripted_runs import record_regrading, record_run, save_verdicts
from tests.integration.runs.support import load_statuses
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE


async def load_first_report_row(harness, run):
    """Return the first row of the report of `run`."""
    async with harness.ctx.db.connection() as connection:
        return (await reports.load_report(connection, run.id)).rows[0]


async def assert_backfill_matches(harness):
    """Assert that the migration's backfill SQL produces the rows that `refresh_results` maintains."""
    (path,) = Path(current_results.__file__).parent.glob("migrations/versions/*_current_results.py")
    migration = import_module(f"storage.migrations.versions.{path.stem}")
    queries = (
        "SELECT * FROM current_results ORDER BY 1, 2, 3, 4",
        "SELECT id, source_run FROM runs ORDER BY 1",
    )
    expected = [await harness.execute_sql(query) for query in queries]
    for statement in (
        "DELETE FROM current_results",
        "UPDATE runs SET source_run = NULL",
        migration._FILL_SOURCE_RUNS,
        migration._FILL_RESULTS,
    ):
        await harness.execute_sql(statement)
    assert expected[0] and [await harness.execute_sql(query) for query in queries] == expected


async def test_regrading_replaces_only_the_result_of_its_source_run(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    older_run, newer_run = (
        await record_run(service_harness, "passed"),
        await record_run(service_harness, "failed"),
    )
    await record_regrading(
        service_harness, await record_regrading(service_harness, older_run, "passed"), "passed"
    )
    eval_summary, row = await load_statuses(service_harness)
    assert (eval_summary.verdict, eval_summary.pass_rates, row.verdict, row.result.run) == (
        "failed",
        [1, 0],
        "failed",
        newer_run.id,
    )
    await assert_backfill_matches(service_harness)
    newest_run = await record_run(service_harness, "failed")
    assert not (await load_first_report_row(service_harness, newest_run)).is_regressed
    await record_regrading(service_harness, newest_run, "passed")
    eval_summary, row = await load_statuses(service_harness)
    assert (eval_summary.verdict, eval_summary.pass_rates, row.verdict) == ("passed", [1, 0, 1], "passed")


async def test_errors_other_agents_and_cancelled_runs_do_not_hide_a_regression(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    await record_run(service_harness, "passed")
    await record_run(service_harness, "failed", agent="fin", confirmed_cost=1)
    assert [(await load_statuses(service_harness, agent))[1].verdict for agent in ("builtin", "fin")] == [
        "passed",
        "failed",
    ]
    error_runs = [await record_run(service_harness, "error") for _ in range(2)]
    assert [(await load_first_report_row(service_harness, run)).previous_verdict for run in error_runs] == [
        "passed",
        "error",
    ]
    assert (await load_statuses(service_harness))[0].verdict == "error"
    await assert_backfill_matches(service_harness)
    assert (
        await load_first_report_row(service_harness, await record_run(service_harness, "failed"))
    ).is_regressed

    await record_run(service_harness, "passed")
    for first_verdict in ("passed", "failed"):
        run = await lifecycle.start_run(
            service_harness.ctx, ADMIN, lifecycle.RunRequest(eval="Refunds", repeat=2)
        )
        await save_verdicts(service_harness, run, [first_verdict])
        await lifecycle.cancel_run(service_harness.ctx, ADMIN, run.id)
        result = (await load_statuses(service_harness))[1].result
        assert (result.verdict, result.run == run.id) == (first_verdict, first_verdict == "failed")
        await assert_backfill_matches(service_harness)


async def test_a_result_is_stale_after_an_edit_but_not_after_a_rename(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    await record_run(service_harness, "passed")
    key = (await load_statuses(service_harness))[1].simulation.key

    async def edit_simulation(*other_simulations, **fields):
        simulations = [{**QUESTION, "id": key, **fields}, *other_simulations]
        await service_harness.import_workspace({"evals": [{"name": "Refunds", "simulations": simulations}]})
        return await load_statuses(service_harness)

    eval_summary, row = await edit_simulation(title="A new title")
    assert (eval_summary.verdict, eval_summary.is_configuration_changed, row.verdict) == (
        "passed",
        False,
        "passed",
    )
    await service_harness.import_workspace({"articles": [{**ARTICLE, "body": "Refunds take a week."}]})
    eval_summary, row = await load_statuses(service_harness)
    assert (eval_summary.verdict, row.verdict, row.result.verdict) == (None, None, "passed")
    eval_summary, row = await edit_simulation({"first_message": "Zips?"})
    assert (eval_summary.verdict, eval_summary.totals["passed"], eval_summary.not_run_count) == (None, 1, 1)
    assert eval_summary.is_configuration_changed and row.result.is_configuration_changed
    eval_summary, row = await edit_simulation(checks=[{"reply": "Says 'a week'"}])
    assert (eval_summary.not_run_count, row.verdict, row.result.is_simulation_edited) == (2, None, True)

    await record_run(service_harness, "passed", "passed")
    await record_run(service_harness, "failed", only=[key])
    assert (await load_statuses(service_harness))[0].totals == {
        "passed": 1,
        "failed": 1,
        "error": 0,
        "unverifiable": 0,
    }


async def test_stored_verdict_equals_the_verdict_computed_by_trial_statistics(service_harness):
    cases = [
        (verdicts, requirement)
        for verdicts in combinations_with_replacement(VERDICTS, 3)
        for requirement in (None, {"passes": 1, "of": 2})
    ]
    simulations = [
        {"first_message": f"Question {index:02}", "require": requirement}
        for index, (_, requirement) in enumerate(cases)
    ]
    await service_harness.import_workspace({"evals": [{"name": "Refunds", "simulations": simulations}]})
    run = await record_run(
        service_harness, *(verdict for verdicts, _ in cases for verdict in verdicts), repeat=3
    )
    async with service_harness.ctx.db.connection() as connection:
        rows = await eval_status.list_simulation_statuses(connection, "builtin", eval_key=run.eval)
    assert [row.verdict for row in rows] == [
        TrialStatistics(verdicts).compute_verdict(requirement and Requirement(**requirement))
        for verdicts, requirement in cases
    ]
    await assert_backfill_matches(service_harness)


async def test_inputs_digest_covers_only_the_prompts_that_produced_the_transcript(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    all_runs = [await record_run(service_harness, "failed") for _ in range(3)]
    all_runs.append(await record_regrading(service_harness, all_runs[0], "failed"))
    for run, prompt_name in zip(all_runs[1:], ("judge", "agent", "agent"), strict=True):
        await service_harness.execute_sql(
            "UPDATE runs SET prompts = prompts || jsonb_build_object($2::text, 'new') WHERE id = $1",
            run.id,
            prompt_name,
        )
    async with service_harness.ctx.db.connection() as connection:
        records = await replay_history.list_runs(
            connection, [(await load_first_report_row(service_harness, all_runs[0])).key]
        )
    assert [record.inputs_digest == records[0].inputs_digest for record in records] == [
        True,
        True,
        False,
        True,
    ]
