"""The Intercom Inbox integration: tags, notes, the sidebar, suggestions and reconciliation."""

import asyncio
import hashlib
import json
import time

import pytest

from bot.inbox import reconciliation
from tests.fakes.conversations import create_part, get_raw_parts
from tests.fakes.model import create_agent_reply, create_check_drafts
from tests.harness.inbox import list_replays, send_note
from tests.harness.messages import has_message
from tests.harness.retries import disable_retry_delays
from tests.harness.slack import get_message_text
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply


async def test_duplicate_tag_webhooks_add_one_replay(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = harness.intercom.add_conversation(
        "Hi",
        create_part("fin", "Hello."),
        create_part("teammate", "Psst", "note_and_reopen"),
        create_part("customer", "Refund?"),
        create_part("fin", "One."),
        create_part("fin", "Two."),
    )
    await asyncio.gather(
        *(
            harness.intercom_driver.tag_part(raw_conversation, 4, "Eval: refunds", id=notification_id)
            for notification_id in ("a", "a", "b")
        )
    )
    (replay,) = await list_replays(harness)
    assert [message["text"] for message in replay["replay"]["history"]] == ["Hi", "Hello.", "Refund?"]
    assert replay["replay"]["original"] == "One.\n\nTwo."
    assert len(harness.intercom.notes) == 1
    assert has_message(
        harness.intercom.notes[0]["body"],
        "Evaldesk added that Fin reply to “{eval_name}”.",
        eval_name="Refunds",
    )
    (card,) = harness.slack.messages
    assert card["channel"] == "CNOTICES"
    assert has_message(get_message_text(card), "Undo")
    assert has_message(
        await harness.slack_driver.open_thread(channel="CNOTICES", ts=card["ts"]).send_message(
            "update it to hand off to a teammate"
        ),
        "Pending change {change_id}",
    )
    assert has_message(
        await send_note(harness, raw_conversation, "/eval Refunds"),
        "Evaldesk: that reply is already a replay in “{eval_name}”.",
        eval_name="Refunds",
    )


async def test_undone_replay_is_added_again_only_by_a_newer_tag(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = create_conversation_with_incorrect_reply(harness)
    await harness.intercom_driver.tag_part(raw_conversation, 0, "eval:Refunds")
    await harness.wait_until_idle()
    await harness.slack_driver.open_thread(
        channel="CNOTICES", ts=harness.slack.messages[0]["ts"]
    ).click_control("Undo")
    await send_note(harness, raw_conversation, "/eval Delivery")
    assert await list_replays(harness) == []
    await harness.intercom_driver.tag_part(
        raw_conversation, 0, "eval:Refunds", created_at=int(time.time()) + 5
    )
    assert len(await list_replays(harness)) == 1


async def test_note_adds_the_preceding_fin_reply_or_explains_the_error(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = harness.intercom.add_conversation("Hi", create_part("bot", "We reply within a day."))
    assert has_message(
        await send_note(harness, raw_conversation, "/eval Refunds"),
        "There is no Fin reply before this note; write it after the reply that you want.",
    )
    get_raw_parts(raw_conversation).append(create_part("fin", "Hello."))
    assert has_message(
        await send_note(harness, raw_conversation, "/eval"),
        "Name an Eval, as in the tag eval:Refunds or the note /eval Refunds.",
    )
    assert has_message(
        await send_note(harness, raw_conversation, "/eval &lt;b&gt;New"),
        "Evaldesk: There is no Eval “{eval_name}”, so change {change_id} would create it with this replay.",
        eval_name="&lt;b&gt;New",
    )
    assert await list_replays(harness, "<b>New") == []
    assert has_message(
        await send_note(harness, raw_conversation, "/eval Refunds"),
        "Evaldesk added that Fin reply to “{eval_name}”.",
        eval_name="Refunds",
    )
    await harness.intercom_driver.tag_part(raw_conversation, 0, "eval:Refunds")
    assert len(await list_replays(harness)) == 1
    assert has_message(
        harness.intercom.notes[-1]["body"],
        "That reply cannot be replayed because Fin did not write it; choose another Fin reply.",
    )


async def test_inbox_review_setting_leaves_a_new_replay_pending(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_INBOX_REVIEW="true")
    await harness.import_workspace(SAMPLE_WORKSPACE)
    assert has_message(
        await send_note(harness, create_conversation_with_incorrect_reply(harness), "/eval Refunds"),
        "It is pending until someone publishes it: {url}",
    )
    assert await list_replays(harness) == []


async def test_irrelevant_webhooks_are_acknowledged_and_ignored(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.intercom_driver.tag_part(
        create_conversation_with_incorrect_reply(harness), 0, "eval:Refunds", app_id="another"
    )
    await harness.intercom_driver.tag_part(create_conversation_with_incorrect_reply(harness), 0, "urgent")
    await harness.intercom_driver.tag_part(
        create_conversation_with_incorrect_reply(
            harness, contacts={"contacts": [{"id": "c9", "external_id": "evaldesk-1"}]}
        ),
        0,
        "eval:Refunds",
    )
    await harness.intercom_driver.tag_part(
        deleted_conversation := create_conversation_with_incorrect_reply(harness), 0, "other"
    )
    del harness.intercom.conversations[deleted_conversation["id"]]
    await harness.intercom_driver.tag_part(deleted_conversation, 0, "eval:Refunds")
    for topic, item in [
        ("ping", {}),
        ("conversation.operator.replied", create_conversation_with_incorrect_reply(harness)),
        ("conversation.admin.replied", None),
        ("conversation.admin.noted", [1]),
    ]:
        await harness.intercom_driver.send_webhook(topic, item, id=None)
    assert await list_replays(harness) == []
    assert harness.intercom.notes == []


async def test_routes_reject_invalid_signatures_and_invalid_bodies(harness):
    sha1_signature = ("X-Hub-Signature", hashlib.sha1, "sha1=")
    for path, body, signature, expected_status in (
        ("webhooks", b"{}", ("X-Body-Signature", hashlib.sha256), 401),
        ("canvas/initialize", b"{}", sha1_signature, 401),
        ("fin", b"{}", ("X-Fin-Agent-API-Webhook-Signature", hashlib.sha256), 401),
        ("webhooks", b"{nope", sha1_signature, 400),
        ("webhooks", b" " * 5_000_001, sha1_signature, 413),
    ):
        status, _ = await harness.intercom_driver.post_signed(f"/intercom/{path}", body, *signature)
        assert status == expected_status, path
    url = f"{harness.url}/intercom/webhooks"
    for signature in ("sha1=abc", "sha1=é", ""):
        async with harness.http.post(url, data=b"{}", headers={"X-Hub-Signature": signature}) as response:
            assert response.status == 401, signature
    assert (await harness.http.head(url)).status == 200


@pytest.mark.parametrize("fault", [429, 500, "invalid body", "disconnect"])
async def test_tag_is_processed_after_a_transient_intercom_failure(harness, monkeypatch, fault):
    disable_retry_delays(monkeypatch)
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.intercom.inject_fault("/conversations/", fault, times=2)
    harness.intercom.inject_fault("/reply", fault, times=1)
    await harness.intercom_driver.tag_part(
        create_conversation_with_incorrect_reply(harness), 0, "eval:Refunds"
    )
    assert len(await list_replays(harness)) == len(harness.intercom.notes) == 1


async def test_the_sidebar_adds_a_reply_and_shows_its_verdict(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = harness.intercom.add_conversation(
        "Refunds?", create_part("fin", "See [this](https://evil.example) **now**.")
    )
    (reply_item,) = (await harness.intercom_driver.request_canvas(raw_conversation))["content"]["components"][
        1
    ]["items"]
    assert "[" not in reply_item["title"]
    assert "*" not in reply_item["title"]
    picker_canvas = await harness.intercom_driver.request_canvas(raw_conversation, reply_item["id"])
    assert [eval_item["title"] for eval_item in picker_canvas["content"]["components"][1]["items"]] == [
        "Delivery",
        "Refunds",
    ]
    search_canvas = await harness.intercom_driver.request_canvas(
        raw_conversation, "find", picker_canvas["stored_data"], name="ref"
    )
    result_canvas = await harness.intercom_driver.request_canvas(
        raw_conversation,
        search_canvas["content"]["components"][1]["items"][0]["id"],
        search_canvas["stored_data"],
    )
    assert has_message(
        json.dumps(result_canvas, ensure_ascii=False),
        "Evaldesk added that Fin reply to “{eval_name}”.",
        eval_name="Refunds",
    )
    assert has_message(json.dumps(result_canvas), "Not run yet.")
    assert len(await list_replays(harness)) == len(harness.intercom.notes) == 1
    await harness.run_eval()
    canvas = await harness.intercom_driver.request_canvas(raw_conversation)
    (status,) = [
        item["subtitle"]
        for component in canvas["content"]["components"]
        for item in component.get("items", ())
        if item["title"] == "Refunds"
    ]
    assert has_message(status, "The original passes")
    assert has_message(status, "Last run: {verdict}.", verdict="passed")


async def test_replay_runs_with_the_connector_responses_that_fin_received(harness):
    await harness.import_workspace(
        {
            "evals": [{"name": "Refunds"}],
            "connectors": [{"name": "get_order", "response": {"status": "saved"}}],
        }
    )
    connector_part = create_part(
        "bot",
        None,
        "custom_action_finished",
        event_details={"action": {"name": "get_order", "result": "success"}},
    )
    raw_conversation = harness.intercom.add_conversation(
        "Where is it?", connector_part, create_part("fin", "Lost.")
    )
    harness.intercom.lists["data_connectors"] = [{"id": "5", "name": "get_order"}]
    connector_calls = [
        ("1", "not this one"),
        ("2", "nor this"),
        (raw_conversation["id"], '{"status": "lost"}'),
    ]
    harness.intercom.executions = [
        {"conversation_id": conversation_id, "response_body": body}
        for conversation_id, body in connector_calls
    ]
    await harness.intercom_driver.tag_part(raw_conversation, 1, "eval:Refunds")
    await harness.wait_until_idle()
    harness.model.script_responses(
        "agent", {"call_connector": "get_order", "inputs": ""}, create_agent_reply("It is lost.")
    )
    await harness.run_eval()
    assert harness.trials[0].turns[0].events[0].detail["response"] == {"status": "lost"}


async def test_checks_drafted_for_a_published_replay_are_a_pending_change(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.model.script_responses("drafts", create_check_drafts(("5 days", "Says 5 days")))
    await harness.intercom_driver.tag_part(
        harness.intercom.add_conversation(
            "Refund?", create_part("fin", "10 days."), create_part("teammate", "It is 5 days.")
        ),
        0,
        "eval:Refunds",
    )
    assert "checks" not in (await list_replays(harness))[0]
    assert has_message(get_message_text(harness.slack.messages[-1]), "Pending change {change_id}")
    assert has_message(
        get_message_text(harness.slack.messages[-1]), "{check} (suggested)", check="Says 5 days"
    )


async def test_suggestions_from_poor_ratings_are_deduplicated_and_limited_per_day(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_SUGGESTIONS_PER_DAY="2")
    questions = [
        "Where is my order 1042?",
        "where is my order 77",
        "Can I pay by cheque?",
        "Do you ship to Peru?",
    ]
    await harness.intercom_driver.send_webhook(
        "conversation.rating.added",
        create_conversation_with_incorrect_reply(harness, "Lovely", conversation_rating={"rating": 5}),
    )
    for question in questions:
        await harness.intercom_driver.send_webhook(
            "conversation.rating.added",
            create_conversation_with_incorrect_reply(
                harness, question, conversation_rating={"rating": 1}, updated_at=int(time.time())
            ),
        )
    await harness.wait_until_idle()
    first_card, second_card = map(get_message_text, harness.slack.messages)
    assert has_message(first_card, "Pending change {change_id}")
    assert has_message(first_card, "{count} more like it.", count=1)
    assert "cheque" in second_card
    assert await list_replays(harness, "Suggested") == []
    on_demand_reply = await harness.slack_driver.open_thread().send_message(
        "Find this week's worst Fin answers"
    )
    assert "Peru" in on_demand_reply
    assert sum(has_message(line, "Pending change {change_id}") for line in on_demand_reply.splitlines()) == 3


async def test_reconciliation_processes_missed_tags_notes_and_deletions(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.intercom_driver.tag_part(
        deleted_conversation := create_conversation_with_incorrect_reply(harness, "Forget me"),
        0,
        "eval:Delivery",
    )
    await harness.wait_until_idle()
    harness.intercom.deleted_conversations.append(
        {"type": "conversation", "id": deleted_conversation["id"], "deleted_at": int(time.time())}
    )
    # The search results include a conversation that can no longer be fetched.
    create_conversation_with_incorrect_reply(harness, updated_at=int(time.time()))["id"] = "404404"
    recent_conversations = [
        create_conversation_with_incorrect_reply(harness, updated_at=int(time.time())) for _ in range(3)
    ]
    get_raw_parts(recent_conversations[0])[0]["tags"] = [{"id": "1", "name": "eval:Refunds"}]
    get_raw_parts(recent_conversations[2]).append(create_part("teammate", "/eval Refunds", "note"))
    for _ in range(2):
        await reconciliation.reconcile_conversations(harness.ctx)
        assert len(await list_replays(harness)) == 2
    assert (await list_replays(harness, "Delivery"))[0]["replay"]["erased"]
