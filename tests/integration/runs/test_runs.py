"""Tests for runs: repeats, comparisons, regrading, token budgets, exported results and schedules."""

import csv
import io
from datetime import UTC, datetime, timedelta
from itertools import cycle
from xml.etree import ElementTree

from bot import schedules
from bot.changes import releases
from bot.formats import results
from bot.runs import comparisons, lifecycle, regrading, reports
from bot.workspace import exporter
from tests.fakes.model import create_agent_reply
from tests.harness.app import ADMIN
from tests.harness.messages import has_message, list_message_ids
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE, create_questions

FIXED_CONTENT = {"articles": [{**ARTICLE, "body": "Refunds take 5 days."}]}


def cycle_agent_replies(harness, *texts):
    """Make the fake model's agent role reply with each of `texts` in a cycle."""
    replies = cycle(texts)
    harness.model.responders["agent"] = lambda _: create_agent_reply(next(replies))


async def test_each_repeat_runs_a_trial_and_the_requirement_decides_the_verdict(harness):
    await harness.import_workspace(
        {
            "evals": [
                {"name": "Refunds", "simulations": [QUESTION]},
                {"name": "Lenient", "simulations": [{**QUESTION, "require": {"passes": 8, "of": 10}}]},
            ]
        }
    )
    cycle_agent_replies(harness, *["5 days."] * 4, "No idea.")
    card = await harness.slack_driver.open_thread().send_message("run Refunds 5 times")
    assert await harness.execute_sql("SELECT DISTINCT verdict FROM current_results") == [("failed",)]
    assert has_message(card, "{count} of {total} trials passed", count=4, total=5)
    assert "(38%–96%), pass^3 40%" in card and has_message(card, "flaky")
    for role, call_count in (("agent", 5), ("judge", 6)):
        usage = {"calls": f"{call_count} calls", "tokens": f"{110 * call_count} tokens"}
        assert has_message(card, "{role} {calls} / {tokens}", role=role, **usage)
    report = await harness.run_eval("Lenient")
    assert (report.rows[0].verdict, report.rows[0].trial_statistics.passed_count, len(harness.trials)) == (
        "passed",
        8,
        10,
    )


async def test_trials_run_concurrently_and_a_large_run_does_not_block_a_small_one(harness):
    await harness.import_workspace(
        {
            "evals": [
                {"name": "Large", "simulations": create_questions(50, checks=QUESTION["checks"])},
                {"name": "Small", "simulations": create_questions(1)},
            ]
        }
    )
    judge_gate = harness.model.pause_role("judge")
    large_run = await lifecycle.start_run(harness.ctx, ADMIN, lifecycle.RunRequest(eval="Large", repeat=2))
    await wait_until(lambda: len(harness.model.get_calls("judge")) == 100)
    assert (await harness.run_eval("Small")).totals["passed"] == 1
    judge_gate.set()
    assert (await reports.wait_for_report(harness.ctx, large_run.id)).done_count == 100


async def test_comparison_repeats_only_differing_simulations_within_its_budget(harness):
    await harness.import_workspace(
        {**SAMPLE_WORKSPACE, "evals": [{"name": "Refunds", "simulations": [QUESTION, *create_questions(3)]}]}
    )
    await harness.import_workspace(FIXED_CONTENT, release="Next", publish=False)
    run_request = lifecycle.RunRequest(
        eval="", release=await releases.get_or_create_release(harness.ctx, ADMIN, "Next")
    )

    async def run_comparison(**options):
        comparison_id = await comparisons.compare_release(harness.ctx, ADMIN, run_request, **options)
        await harness.wait_until_idle()
        async with harness.ctx.db.connection() as connection:
            comparison_report = await comparisons.get_comparison_report(connection, comparison_id)
        simulation_comparison = comparison_report.findings.simulation_comparisons[0]
        return (
            simulation_comparison.outcome,
            simulation_comparison.is_confirmed,
            comparison_report.repeat_trial_count,
            comparison_report.findings.counts["unchanged"],
        )

    assert await run_comparison() == ("fixed", True, 8, 3)
    assert await run_comparison(budget=7) == ("fixed", False, 0, 3)
    flaky_replies = cycle(["5 days.", "5 days.", "No idea."])
    harness.model.responders["agent"] = lambda prompt: create_agent_reply(
        next(flaky_replies) if "take 5 days" in prompt and "How long" in prompt else "No idea."
    )
    assert await run_comparison() == ("not_distinguishable", False, 8, 3)


async def test_regrading_calls_no_agent_and_edits_do_not_alter_a_past_run(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    first_run = (await harness.run_eval()).run
    original_results = await exporter.export_results(harness.ctx, [first_run.id])
    assert (
        first_run.models == dict.fromkeys(("agent", "judge"), "openai:synthetic")
        and {"agent", "judge"} <= first_run.prompts.keys()
    )
    await harness.import_workspace(
        {
            **FIXED_CONTENT,
            "evals": [
                {"name": "Refunds", "simulations": [{**QUESTION, "checks": [{"reply": "Says '10 days'"}]}]}
            ],
        }
    )
    regraded_report = await reports.wait_for_report(
        harness.ctx, (await regrading.regrade_run(harness.ctx, ADMIN, first_run.id)).id
    )
    assert regraded_report.totals["passed"] == 1 and len(harness.model.get_calls("agent")) == 1
    assert await exporter.export_results(harness.ctx, [first_run.id]) == original_results


async def test_judge_agreement_is_measured_from_marked_verdicts_and_labelled_files(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.run_eval()
    await regrading.mark_verdict(harness.ctx, harness.trials[0].id, 0, is_wrong=True)
    assert "False fails: 1 of 1" in (await harness.run_cli("agreement")).stdout
    case_template = (
        '{"transcript": [{"role": "agent", "text": "Hello"}], "criterion": "Says \'%s\'", "expected": %s}\n'
    )
    (harness.directory / "cases.jsonl").write_text(
        case_template % ("Hello", "true")
        + case_template % ("Hello", "false")
        + case_template % ("Bye", "false")
    )
    stdout = (await harness.run_cli("agreement", "cases.jsonl", "--model", "openai:other")).stdout
    assert all(line in stdout for line in ("Judge openai:other", "Agreement: 2 of 3", "False passes: 1 of 2"))


async def test_exhausted_token_budget_finishes_the_run_with_error_verdicts(harness):
    await harness.import_workspace({"evals": [{"name": "Refunds", "simulations": create_questions(30)}]})
    report = await harness.run_eval(token_budget=1000)
    assert report.run.status == "finished" and 10 <= report.totals["passed"] <= 13
    assert report.totals["passed"] + report.totals["error"] == 30
    assert "The run reached its token budget before this trial was done." in list_message_ids(
        harness.trials[-1].result.reason
    )


async def test_exported_results_escape_formulas_and_markup(harness):
    harness.model.responders["agent"] = lambda _: create_agent_reply("@SUM(A1) \x1b <b>|")
    await harness.run_simulation(
        {
            "title": "=cmd|' /C calc'!A0 <x>",
            "first_message": "Hi",
            "checks": [{"reply": "+1 says \x08"}, {"skill": "-x"}],
        }
    )
    exported_results = await exporter.export_results(harness.ctx, [1])
    cells = [cell for row in csv.reader(io.StringIO(results.render_csv(exported_results))) for cell in row]
    assert "'@SUM(A1) \x1b <b>|" in cells and not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    assert (
        ElementTree.fromstring(results.render_junit(exported_results))
        .find("testsuite/testcase[failure]")
        .get("name")
        .endswith("<x>")
    )
    assert r"=cmd\|' /C calc'\!A0 \<x\>" in results.render_markdown(exported_results)


async def test_published_schedule_runs_once_in_its_time_zone_and_notifies_of_new_regressions(harness):
    await harness.import_workspace({**SAMPLE_WORKSPACE, **FIXED_CONTENT})
    thread = harness.slack_driver.open_thread()
    card = await thread.send_message("Run Refunds every weekday at 9")
    assert has_message(card, "Pending change {change_id}") and "Europe/Paris" in card
    monday = datetime(2099, 7, 6, 7, 0, tzinfo=UTC)

    async def run_schedules_at_offset(**offset):
        await schedules.start_due_runs(harness.ctx, monday + timedelta(**offset))
        await harness.wait_until_idle()
        return (await harness.execute_sql("SELECT count(*) FROM runs"))[0][0], [
            get_message_text(message)
            for message in harness.slack.messages
            if message["channel"] == "CNOTICES"
        ]

    assert await run_schedules_at_offset() == (0, [])
    await thread.click_control("Publish to main")
    assert await run_schedules_at_offset(minutes=-1) == await run_schedules_at_offset(days=-1) == (0, [])
    assert await run_schedules_at_offset() == await run_schedules_at_offset(minutes=30) == (1, [])
    await harness.import_workspace({"articles": [ARTICLE]})
    run_count, (notification,) = await run_schedules_at_offset(days=1)
    assert run_count == 2
    assert has_message(notification, "{count} regression since the last graded result on main.", count=1)
    assert await run_schedules_at_offset(days=2) == (3, [notification])


async def test_article_webhooks_are_debounced_into_one_sync_and_one_run(harness):
    await harness.import_workspace(
        {
            "evals": [
                {"name": "Refunds", "simulations": [QUESTION], "schedules": [{"on_article_change": True}]}
            ]
        }
    )
    harness.intercom.lists["articles"] = [
        {"id": "1", "title": "Refunds", "body": "<p>Refunds take 5 days.</p>", "state": "published"}
    ]
    for _ in range(3):
        await harness.intercom_driver.send_webhook("article.updated", {"id": "1"})
    await harness.execute_sql("UPDATE procrastinate_jobs SET scheduled_at = now()")

    async def are_jobs_finished():
        return not await harness.execute_sql(
            "SELECT FROM procrastinate_jobs WHERE task_name IN ('handle_article_change', 'run_trials')"
        )

    await wait_until(are_jobs_finished)
    assert await harness.execute_sql("SELECT release, totals ->> 'passed' FROM runs") == [
        ("Latest from Intercom", "1")
    ]
    assert "articles" not in await exporter.export_workspace(harness.ctx)
