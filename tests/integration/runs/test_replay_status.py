"""Tests for replay status: grading the original reply, corrections, drafted checks and suggestions."""

import asyncio
import json

from bot import app
from bot.changes import publishing
from bot.content import fixes
from bot.formats.results import WRITERS
from bot.replays import corrections, erasure
from bot.runs import lifecycle, original_grading, regrading, reports
from bot.runs.replay_status_text import get_label
from bot.workspace import exporter
from tests.fakes.conversations import create_part
from tests.fakes.model import create_check_drafts, create_readings
from tests.harness.api import ALL_SCOPES, create_api_client
from tests.harness.app import ADMIN
from tests.harness.inbox import list_replays, send_note
from tests.harness.messages import has_message, raises_message
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.integration.runs.support import COST_CONFIRMATION_MESSAGE, render_card_json
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply

ORIGINAL_REPLY = "Refunds take a fortnight."
CORRECT_ARTICLE = {**ARTICLE, "body": "Refunds take 5 days."}


def create_workspace(*checks, article=ARTICLE, other_simulations=(), **fields):
    """Return a workspace with `article` and one Eval that holds a replay with `checks` and `other_simulations`."""
    replay = {
        "conversation": "1",
        "part": "2",
        "history": [{"role": "customer", "text": "How long do refunds take?"}],
        "original": ORIGINAL_REPLY,
    }
    simulation = {"replay": replay, "checks": list(checks), **fields}
    return {
        "evals": [{"name": "Refunds", "simulations": [simulation, *other_simulations]}],
        "articles": [article],
    }


async def run_and_get_status(harness, **run_options):
    """Run the Eval, and return the verdict and the replay status of its only simulation."""
    (row,) = (await harness.run_eval(**run_options)).rows
    return row.verdict, row.replay_state.status


def list_original_grading_calls(harness):
    """Return the judge calls whose prompt contains `ORIGINAL_REPLY`."""
    return [call for call in harness.model.get_calls("judge") if ORIGINAL_REPLY in call["prompt"]]


def has_status(text, status):
    """Return whether `text` shows the label of the replay status `status`, followed by an explanation."""
    return f"{get_label(status)}. " in text


async def test_replay_status_tracks_a_fix_and_the_original_is_graded_once(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_FIN_SETTLE="0")
    check = {"reply": "Says '5 days'"}
    await harness.import_workspace(create_workspace(check))
    assert await run_and_get_status(harness) == ("failed", "reproduced")
    first_run_id, key = harness.trials[0].run, harness.trials[0].key

    harness.model.script_responses("judge", *[create_readings(("10 days", True))] * 2)
    regraded_report = await reports.wait_for_report(
        harness.ctx, (await regrading.regrade_run(harness.ctx, ADMIN, first_run_id)).id
    )
    assert (regraded_report.rows[0].verdict, regraded_report.rows[0].replay_state.status) == (
        "passed",
        "not_reproduced",
    )
    assert not regraded_report.rows[0].is_recovered

    assert await run_and_get_status(harness) == ("failed", "reproduced")
    await harness.import_workspace(create_workspace(check, article=CORRECT_ARTICLE, title="Renamed"))
    assert await run_and_get_status(harness, repeat=2) == ("passed", "fixed")
    for card_reference in (
        f"run:{harness.trials[0].run}",
        f"trial:{harness.trials[0].id}",
        f"simulation:{key}",
    ):
        for language in ("en", "fr"):
            card = await render_card_json(harness, card_reference, language)
            assert has_message(card, "Fixed", language)
            assert has_message(card, "The agent reproduced the failure, and now passes.", language)
    assert f"{get_label('fixed')} · Renamed" in await render_card_json(
        harness, f"eval:{harness.trials[0].simulation.eval}"
    )
    assert has_status(await render_card_json(harness, f"run:{first_run_id}"), "reproduced")

    assert await run_and_get_status(harness, agent="fin", confirmed_cost=5) == ("passed", "confirmed")
    await harness.import_workspace(create_workspace(check))
    assert await run_and_get_status(harness) == ("failed", "regressed")
    assert f"builtin: {get_label('regressed')}\\nfin: {get_label('confirmed')}" in await render_card_json(
        harness, f"simulation:{key}"
    )

    (grading_call,) = list_original_grading_calls(harness)
    assert "10 days" not in grading_call["prompt"] and ORIGINAL_REPLY not in json.dumps(
        harness.model.get_calls("agent")
    )
    await harness.import_workspace(create_workspace({"reply": "Says '10 days'"}))
    assert await run_and_get_status(harness) == ("passed", "not_reproduced")
    assert len(list_original_grading_calls(harness)) == 2

    await erasure.erase_conversation(harness.ctx, "1")
    await original_grading.save_results(harness.ctx, key, ORIGINAL_REPLY, harness.trials[0].result.checks)
    assert await harness.execute_sql("SELECT FROM original_verdicts") == []


async def test_private_worker_grades_the_original_and_every_export_has_the_status(service_harness):
    await service_harness.import_workspace(
        create_workspace({"reply": "Says '5 days'"}, article=CORRECT_ARTICLE, other_simulations=[QUESTION])
    )
    service_harness.ctx = await service_harness.enter_async_context(
        app.open_context(service_harness.ctx.settings, with_private_worker=True)
    )
    results = await exporter.export_results(service_harness.ctx, [(await service_harness.run_eval()).run.id])
    outputs = {extension: write(results) for extension, (write, _) in WRITERS.items()}
    replay_trial, other_trial = json.loads(outputs["json"])["trials"]
    assert replay_trial["replay_status"] == "not_reproduced" and "replay_status" not in other_trial
    assert results.exit_code == 0
    assert '"not_reproduced"' in outputs["csv"] and "| Not reproduced. " in outputs["md"]
    assert 'name="replay_status" value="not_reproduced"' in outputs["xml"]


async def test_replay_status_is_unknown_until_failed_grading_is_retried(service_harness, monkeypatch):
    await service_harness.import_workspace(create_workspace({"reply": "Says '5 days'"}))
    ctx = service_harness.ctx = await service_harness.enter_async_context(
        app.open_context(service_harness.ctx.settings, with_private_worker=True)
    )
    grading_gate, judge_original = asyncio.Event(), original_grading.judge_original

    async def judge_when_released(*arguments):
        await grading_gate.wait()
        return await judge_original(*arguments)

    monkeypatch.setattr(original_grading, "judge_original", judge_when_released)
    run = await lifecycle.start_run(ctx, ADMIN, lifecycle.RunRequest(eval="Refunds"))
    await wait_until(lambda: service_harness.execute_sql("SELECT FROM trials WHERE verdict = 'failed'"))
    service_harness.model.script_responses("judge", *[create_readings(("not in the reply", True))] * 2)
    grading_gate.set()
    assert (await reports.wait_for_report(ctx, run.id)).rows[0].replay_state.status is None
    assert has_message(await render_card_json(service_harness, f"run:{run.id}"), "Status unknown")

    await original_grading.grade_ungraded_originals(ctx)
    assert has_message(await render_card_json(service_harness, f"run:{run.id}"), "Status unknown")
    await service_harness.execute_sql("UPDATE original_verdicts SET graded_at = now() - interval '5 minutes'")
    await original_grading.grade_ungraded_originals(ctx)
    assert has_status(await render_card_json(service_harness, f"run:{run.id}"), "reproduced")


async def test_unverifiable_checks_do_not_fail_the_original_reply(harness):
    await harness.import_workspace(
        create_workspace({"skill": "Apologise"}, {"reply_contains": "fortnight"}, handoff="team")
    )
    assert await run_and_get_status(harness) == ("failed", "original_passes")
    await harness.import_workspace(create_workspace({"reply_excludes": "fortnight"}))
    assert await run_and_get_status(harness) == ("passed", "not_reproduced")
    assert harness.model.get_calls("judge") == []


async def test_card_asks_for_a_correction_when_the_original_reply_passes(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    sources = {"content_sources": [{"title": "Old refund policy", "url": "javascript:x"}, {"title": None}]}
    await harness.intercom_driver.tag_part(
        create_conversation_with_incorrect_reply(harness, ai_agent={"content_sources": sources}),
        0,
        "eval:Delivery",
    )
    await harness.wait_until_idle()
    thread = harness.slack_driver.open_thread(channel="CNOTICES", ts=harness.slack.messages[0]["ts"])
    card_text = await thread.click_control("Run")
    assert has_message(card_text, "{count} passed", count=1) and has_status(card_text, "original_passes")

    await thread.click_control("What should Fin have said?")
    harness.model.script_responses("operator", {"intent": {"do": "other"}})
    assert await thread.as_user("UMEMBER").send_message("Good question", mention=False) == ""
    harness.model.script_responses("correction", {"requirements": ["Says '5 days'", "Mentions 'Refunds'"]})
    card = await thread.send_message("Refunds take 5 days", mention=False)
    assert (
        has_message(card, "Pending change {change_id}") and "Says '5 days'" in card and "Mentions" not in card
    )
    await thread.click_control("Publish to main")

    await harness.import_workspace({"articles": [CORRECT_ARTICLE]})
    card_text = await thread.click_control("Run")
    assert has_status(card_text, "not_reproduced")
    assert has_message(card_text, "Sources that Fin used: {titles}", titles="Old refund policy")
    assert has_message(await thread.click_control("Run on the real Fin"), COST_CONFIRMATION_MESSAGE)
    with raises_message("Not reproduced"):
        await fixes.start_fix(
            harness.ctx, ADMIN, (await harness.execute_sql("SELECT max(id) FROM trials"))[0][0], "key"
        )


async def test_inbox_note_adds_a_correction_without_a_model(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_MODEL="")
    await harness.import_workspace({"evals": [{"name": "Refunds"}, {"name": "Refunds: EU"}]})
    raw_conversation = create_conversation_with_incorrect_reply(harness)
    note = await send_note(harness, raw_conversation, "/eval Refunds: EU: Refunds take 5 days.")
    assert has_message(note, "Evaldesk added that Fin reply to “{eval_name}”.", eval_name="Refunds: EU")
    note = await send_note(harness, raw_conversation, "<p>/eval Refunds: EU</p><p>There is no fee.</p>")
    assert has_message(
        note, "Evaldesk: change {change_id} adds your correction to the replay in “{eval_name}”, as checks."
    )
    (replay,) = await list_replays(harness, "Refunds: EU")
    assert replay["checks"] == [{"reply": "Refunds take 5 days."}, {"reply": "There is no fee."}]
    assert (
        has_message(get_message_text(harness.slack.messages[-1]), "Status unknown")
        and harness.model.calls == []
    )


async def test_suggestion_selects_the_incorrect_reply_and_drafts_checks_that_it_fails(harness):
    await harness.import_workspace({"articles": [CORRECT_ARTICLE]})
    raw_conversation = harness.intercom.add_conversation(
        "Hello",
        create_part("fin", "How can I help?"),
        create_part("customer", "How long do refunds take?"),
        create_part("fin", ORIGINAL_REPLY),
        create_part("customer", "That's wrong"),
        create_part("fin", "I am sorry."),
        conversation_rating={"rating": 1},
    )
    harness.model.script_responses("reply_choice", {"reason": "The time is wrong.", "reply_number": 2})
    article_drafts = create_check_drafts(("5 days", "Says '5 days'"), ("Refunds", "Mentions 'Refunds'"))
    harness.model.script_responses(
        "drafts", create_check_drafts(("wrong", "Says 'fortnight'")), article_drafts
    )
    await harness.intercom_driver.send_webhook("conversation.rating.added", raw_conversation)
    await harness.wait_until_idle()
    await harness.slack_driver.open_thread(
        channel="CNOTICES", ts=harness.slack.messages[0]["ts"]
    ).click_control("Publish to main")
    (replay,) = await list_replays(harness, "Suggested")
    assert replay["replay"]["original"] == ORIGINAL_REPLY
    assert replay["checks"] == [{"reply": "Says '5 days'", "suggested": True}]


async def test_publishing_a_suggestion_whose_original_passes_requires_confirmation(harness, sign_in):
    for question in (
        "Can I pay by cheque?",
        "Do you ship to Peru?",
        "Where is my invoice?",
        "Is it dimmable?",
    ):
        await harness.intercom_driver.send_webhook(
            "conversation.rating.added",
            create_conversation_with_incorrect_reply(harness, question, conversation_rating={"rating": 1}),
        )
    await harness.wait_until_idle()
    revision_rows = await harness.execute_sql(
        "SELECT change, key FROM revisions WHERE kind = 'simulation' ORDER BY id"
    )
    (_, _), (api_change_id, _), (console_change_id, _), (corrected_change_id, corrected_key) = revision_rows

    thread = harness.slack_driver.open_thread(channel="CNOTICES", ts=harness.slack.messages[0]["ts"])
    await thread.send_message("set the title to Cheques")
    await thread.click_control("Publish to main")
    assert await list_replays(harness, "Suggested") == []
    await thread.click_control("The original was right: publish")
    assert len(await list_replays(harness, "Suggested")) == 1

    call_api = await create_api_client(harness, *ALL_SCOPES)
    status, body = await call_api("POST", f"/changes/{api_change_id}/publish")
    assert (status, body["error"]["code"]) == (409, "needs_confirmation")
    assert (await call_api("POST", f"/changes/{api_change_id}/publish?original_was_right=true"))[0] == 200
    simulation = (await call_api("GET", "/evals/Suggested/simulations"))[1]["data"][0]
    assert simulation["replay_status"] == "original_passes"
    path = f"/simulations/{simulation.pop('id')}?revision={simulation.pop('revision')}"
    assert (await call_api("PUT", path, {**simulation, "title": "Renamed"}))[0] == 200

    user = await sign_in()
    page = await user.get("/changes")
    assert has_message(page, "What should Fin have said?") and has_message(
        page, "The original was right: publish"
    )
    assert has_message(
        await user.post(f"/changes/{console_change_id}/publish"),
        "Change {change_id} is a suggested replay, and no check is known to fail its original reply. Say what Fin should have said, or confirm that the original was right.",
    )
    page = await user.post(f"/changes/{console_change_id}/publish", original_was_right=1)
    assert has_message(page, "Published to main.")
    harness.model.expect_calls("correction")
    await user.post(
        f"/simulations/{corrected_key}/correction", change=corrected_change_id, correction="Says 'yes'"
    )
    await harness.wait_until_idle()
    ((change_id,),) = await harness.execute_sql("SELECT max(id) FROM changes")
    assert (await publishing.publish_change(harness.ctx, ADMIN, change_id)).status == "published"
    assert has_message(await user.get(f"/simulations/{corrected_key}"), "Run on the real Fin")


async def test_pending_replay_from_the_sidebar_gets_drafted_checks_asynchronously(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_INBOX_REVIEW="true")
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.model.script_responses("drafts", create_check_drafts(("5 days", "Says '5 days'")))
    raw_conversation = harness.intercom.add_conversation(
        "Refund?",
        incorrect_part := create_part("fin", ORIGINAL_REPLY),
        create_part("teammate", "It is 5 days."),
    )
    drafts_gate = harness.model.pause_role("drafts")
    canvas = await harness.intercom_driver.request_canvas(
        raw_conversation, "add", {"part": incorrect_part["id"]}, name="Refunds"
    )
    assert has_message(json.dumps(canvas), "It is pending until someone publishes it: {url}")
    drafts_gate.set()
    await harness.wait_until_idle()
    card = get_message_text(harness.slack.messages[-1])
    assert has_message(card, "Add {document}", document="replay")
    assert has_message(card, "{check} (suggested)", check="Says '5 days'")


async def test_a_comparison_does_not_count_a_replay_as_fixed_if_its_original_passes(harness):
    await harness.import_workspace(create_workspace({"reply_excludes": "10 days"}))
    await harness.import_workspace({"articles": [CORRECT_ARTICLE]}, publish=False, release="Faster")
    card_text = await harness.slack_driver.open_thread().send_message("compare release Faster")
    assert has_message(card_text, "{count} fixed", count=0)
    assert has_message(card_text, "The original passes") and has_message(card_text, "passing, no fix proven")


async def test_correction_does_not_restore_a_concurrently_erased_replay(service_harness):
    change = (await service_harness.import_workspace(create_workspace(), publish=False)).change
    ((key,),) = await service_harness.execute_sql("SELECT key FROM revisions WHERE kind = 'simulation'")
    service_harness.model.expect_calls("correction")
    correction_gate = service_harness.model.pause_role("correction")
    correction_task = asyncio.create_task(
        corrections.propose_correction(
            service_harness.ctx, ADMIN, key, change.id, "5 days", origin="test", request_key=None
        )
    )
    await wait_until(lambda: service_harness.model.get_calls("correction"))
    await erasure.erase_conversation(service_harness.ctx, "1")
    correction_gate.set()
    with raises_message(
        "That conversation or customer was erased, and cannot be stored again; choose another one."
    ):
        await correction_task
    assert ORIGINAL_REPLY not in str(await service_harness.execute_sql("SELECT body FROM revisions"))
