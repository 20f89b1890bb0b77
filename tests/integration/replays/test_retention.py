"""Retention removes the transcripts of old trials and keeps their verdicts."""

from dataclasses import replace

import pytest
from pydantic import ValidationError

from bot.content import fixes
from bot.formats.results import WRITERS
from bot.replays import retention
from bot.runs import judge_agreement, judge_context, lifecycle, regrading
from bot.settings import Settings
from bot.slack.client import SlackClient
from bot.slack.message_sync import MessageSync
from bot.views import cards
from bot.workspace import exporter
from storage import replay_history
from storage.domain.card_references import CardReference
from storage.domain.configuration import Customer
from storage.domain.errors import TranscriptRemovedError
from storage.domain.results import TRANSCRIPT_REMOVED_REASON, Result
from tests.fakes.model import create_agent_reply
from tests.harness.app import ADMIN
from tests.harness.messages import has_message
from tests.harness.slack import get_message_text
from tests.samples import QUESTION, SAMPLE_WORKSPACE

RUN_NOTICE = "The transcripts of {removed_count} of {count} trial are no longer stored, so this run cannot be judged again."


async def create_old_runs(harness):
    """Create runs that are 31 and 29 days old. Return the older one's id, failed trial and marked passed trial."""
    passing_simulation = {
        "first_message": "Where?",
        "customer": "c1",
        "checks": [{"reply": "Says 'Zanzibar'"}],
    }
    await harness.import_workspace(
        {**SAMPLE_WORKSPACE, "evals": [{"name": "Refunds", "simulations": [QUESTION, passing_simulation]}]}
    )
    harness.model.responders["agent"] = lambda _: create_agent_reply("Zanzibar is far away.", "team")
    run_id = (await harness.run_eval()).run.id
    failed_trial, passed_trial = sorted(harness.trials, key=lambda trial: trial.verdict)
    await regrading.mark_verdict(harness.ctx, passed_trial.id, 0, is_wrong=True)
    await harness.run_eval()
    await harness.execute_sql("UPDATE trials SET finished_at = now() - interval '29 days'")
    await harness.execute_sql(
        "UPDATE trials SET finished_at = now() - interval '31 days' WHERE run = $1", run_id
    )
    return run_id, failed_trial, passed_trial


async def apply_retention(ctx, transcript_days):
    await retention.apply_retention(replace(ctx, settings=Settings(transcript_days=transcript_days)))


async def test_old_transcripts_are_removed_verdicts_are_kept_and_actions_are_rejected(harness, monkeypatch):
    ctx = harness.ctx
    run_id, failed_trial, passed_trial = await create_old_runs(harness)

    async def load_retained_state():
        async with ctx.db.connection() as connection:
            history = await replay_history.list_runs(connection, [failed_trial.key, passed_trial.key])
        results = await exporter.export_results(ctx, [run_id])
        return (
            history,
            results.totals,
            results.simulations,
            [[check.verdict for check in trial.checks] for trial in results.trials],
        )

    async def list_runs_with_text():
        return await harness.execute_sql(
            "SELECT run FROM trials WHERE result::text ~ 'far away|Customer One|Because'"
        )

    expected_state = await load_retained_state()
    await retention.apply_retention(ctx)
    assert len(await list_runs_with_text()) == 4
    monkeypatch.setattr(retention, "BATCH_SIZE", 1)
    for _ in range(2):
        await apply_retention(ctx, 30)
        assert await list_runs_with_text() == [(run_id + 1,)] * 2
        assert await load_retained_state() == expected_state

    for action in (
        regrading.regrade_run(ctx, ADMIN, run_id),
        regrading.mark_verdict(ctx, failed_trial.id, 0, is_wrong=True),
        fixes.start_fix(ctx, ADMIN, failed_trial.id, "fix"),
    ):
        with pytest.raises(
            TranscriptRemovedError, check=lambda error: error.message.parameters["run_id"] == run_id
        ):
            await action
    assert (
        await judge_agreement.list_marked_labels(ctx) == []
        and await judge_agreement.count_marks_without_transcript(ctx) == 1
    )
    assert await judge_context.load_examples(ctx, [passed_trial.key]) == {}


async def test_customer_is_removed_from_an_old_trial_without_turns(service_harness):
    simulations = [{**QUESTION, "customer": "c1"}]
    await service_harness.import_workspace(
        {**SAMPLE_WORKSPACE, "evals": [{"name": "Refunds", "simulations": simulations}]}
    )
    ctx = service_harness.ctx
    await lifecycle.start_run(ctx, ADMIN, lifecycle.RunRequest(eval="Refunds", repeat=2))
    customer = Customer(name="Customer One")
    for trial_id, trial_customer in ((1, customer), (2, None)):
        result = Result(verdict="error", ending="stopped", reason="Timeout.", customer=trial_customer)
        await service_harness.execute_sql(
            """UPDATE trials SET verdict = 'error', result = $1, finished_at = now() - interval '31 days'
               WHERE id = $2""",
            result.model_dump_json(),
            trial_id,
        )

    await apply_retention(ctx, 30)
    assert await service_harness.execute_sql(
        "SELECT verdict, result ->> 'customer', result ->> 'reason' FROM trials ORDER BY id"
    ) == [("error", None, TRANSCRIPT_REMOVED_REASON), ("error", None, "Timeout.")]


async def test_every_view_reports_a_removed_transcript(harness, sign_in):
    ctx = harness.ctx
    run_id, failed_trial, passed_trial = await create_old_runs(harness)
    thread = harness.slack_driver.open_thread()
    assert "far away" in await thread.send_message(f"show trial {failed_trial.id}")
    await apply_retention(ctx, 30)

    await MessageSync(SlackClient(ctx)).refresh_stale_cards()
    card_text = get_message_text(thread.messages[0])
    assert (
        TRANSCRIPT_REMOVED_REASON in card_text
        and "far away" not in card_text
        and not has_message(card_text, "Fix it")
    )
    run_card = (
        await cards.render_card(ctx, CardReference.parse_text(f"run:{run_id}"), "fr")
    ).model_dump_json()
    assert (
        has_message(run_card, TRANSCRIPT_REMOVED_REASON.id, language="fr") and "judge_again" not in run_card
    )
    results = await exporter.export_results(ctx, [run_id])
    assert all(trial.transcript_removed for trial in results.trials)
    for render_results, _ in WRITERS.values():
        assert "no longer stored" in render_results(results) and "5 days" in render_results(results)
    console_user = await sign_in(ADMIN)
    for path in (f"/runs/{run_id}", f"/trials/{failed_trial.id}", f"/trials/{passed_trial.id}"):
        page = await console_user.get(path)
        assert has_message(page, RUN_NOTICE if path.startswith("/runs") else TRANSCRIPT_REMOVED_REASON.id)
        assert not any(
            has_message(page, label) for label in ("Judge again", "Fix it", "This verdict is wrong")
        )
    assert not has_message(page, "Test customer")

    assert TRANSCRIPT_REMOVED_REASON in await console_user.get(
        f"/trials/{harness.trials[0].id}?beside={failed_trial.id}"
    )

    await apply_retention(ctx, 28)
    assert TRANSCRIPT_REMOVED_REASON in await thread.send_message("why did this fail?")


@pytest.mark.parametrize("value", ["0", "-1", "1.5", "30d", "never", "99999999999"])
def test_invalid_retention_period_is_rejected(value, monkeypatch):
    monkeypatch.setenv("EVALDESK_TRANSCRIPT_DAYS", value)
    with pytest.raises(ValidationError, match="whole number of days from 1 to 36500"):
        Settings()
