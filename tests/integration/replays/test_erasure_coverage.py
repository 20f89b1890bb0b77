"""Erased text remains in no database column and no Slack message, and is not stored again later."""

import asyncio
import json
import time

import pytest
import yaml

from bot.changes import merging, proposals
from bot.content import fixes
from bot.inbox import reconciliation
from bot.intercom.links import ConversationReference
from bot.replays import conversations, erasure, erasure_review
from bot.runs import lifecycle, regrading
from bot.services.erasure_guard import ErasedError
from bot.slack.client import SlackClient
from bot.slack.message_sync import MessageSync
from bot.workspace import exporter
from storage import documents
from storage.domain.documents import Edit
from storage.domain.simulations import Simulation
from storage.erasure_policies import POLICIES
from tests.fakes.conversations import build_inbox_link, create_part, get_raw_parts
from tests.fakes.model import create_agent_reply, create_analysis, create_check_drafts
from tests.harness.app import ADMIN
from tests.harness.messages import has_message
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.integration.replays.support import ERASED_TEXT_NOT_IMPORTED, send_console_message
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply, format_replay_request

MARKER = "Zanzibar"
_COLUMNS_QUERY = """
    SELECT table_name, column_name, ltrim(udt_name, '_') FROM information_schema.columns
    WHERE table_schema = 'public'"""


async def find_marker_locations(harness):
    """Return the columns and the Slack messages that hold MARKER, in any letter case."""
    select_statements = [
        f"SELECT '{table}.{column}' FROM {table} WHERE "
        + (f"encode({column}, 'escape')" if type_name == "bytea" else f'"{column}"::text')
        + f" ILIKE '%{MARKER}%'"
        for table, column, type_name in await harness.execute_sql(_COLUMNS_QUERY)
    ]
    locations = {name for (name,) in await harness.execute_sql(" UNION ".join(select_statements))}
    views = [*harness.slack.messages, *harness.slack.home_views.values()]
    return locations | {
        f"Slack: {get_message_text(view)}" for view in views if MARKER.lower() in json.dumps(view).lower()
    }


async def test_every_table_and_text_column_has_an_erasure_rule(service_harness):
    columns = await service_harness.execute_sql(_COLUMNS_QUERY)
    assert POLICIES.keys() == {table for table, _, _ in columns}, "Update storage/erasure_policies.py."
    declared_columns = {
        (table, column) for table, rules in POLICIES.items() for rule in rules for column in rule.columns
    }
    non_text_types = {"bool", "int2", "int4", "int8", "float4", "float8", "numeric", "timestamptz"}
    non_text_types |= {
        name
        for (name,) in await service_harness.execute_sql("SELECT typname FROM pg_type WHERE typtype = 'e'")
    }
    required_columns = {
        (table, column) for table, column, type_name in columns if type_name not in non_text_types
    }
    assert required_columns - declared_columns == set(), (
        "Add a rule for each column to storage/erasure_policies.py."
    )
    assert declared_columns - {(table, column) for table, column, _ in columns} == set()


async def test_text_from_every_workflow_is_erased_and_is_not_stored_again(harness):
    ctx, model = harness.ctx, harness.model
    harness.intercom.contacts["c1"].update(name=f"Ada {MARKER}", email=f"{MARKER}@shop.example")
    customer_simulation = {"first_message": "Where is my parcel?", "customer": f"{MARKER}@shop.example"}
    customer = {"name": f"{MARKER} in a file", "intercom_id": "c1"}
    await harness.import_workspace({**SAMPLE_WORKSPACE, "customers": [customer]})
    await harness.import_workspace({"evals": [{"name": "Chosen", "simulations": [customer_simulation]}]})
    model.responders |= {
        "agent": lambda _: create_agent_reply(f"{MARKER} it is."),
        "criterion": lambda _: create_analysis("required", f"Mentions {MARKER}"),
        "drafts": lambda _: create_check_drafts((f"{MARKER} takes 5 days", f"Says '{MARKER} takes 5 days'")),
        "correction": lambda _: {"requirements": [f"Says '{MARKER} is free'"]},
        "fix": lambda _: {"target": "new article", "old_text": "", "new_text": f"{MARKER} is far away."},
    }
    now = int(time.time())
    rated_conversation, noted_conversation, requested_conversation = [
        harness.intercom.add_conversation(
            f"{message_prefix} {MARKER}. " + "It is a long story. " * 5,
            create_part("fin", f"{MARKER} takes 10 days."),
            create_part("teammate", f"{MARKER} takes 5 days."),
            updated_at=now,
        )
        for message_prefix in ("Shipping to", "I pay the duty in", "My code is")
    ]
    rated_conversation["ai_agent"] = {"rating": 1, "rating_remark": MARKER}
    get_raw_parts(noted_conversation).append(
        create_part("teammate", f"/eval Delivery: {MARKER} is free", "note")
    )
    await harness.intercom_driver.send_webhook("conversation.rating.added", {"id": rated_conversation["id"]})
    await harness.intercom_driver.send_webhook("conversation.admin.noted", {"id": noted_conversation["id"]})
    thread, unrelated_thread = harness.slack_driver.open_thread(), harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(requested_conversation) + " in Refunds, no handoff")
    await thread.click_control("Publish to main")
    assert MARKER in await thread.send_message("set the channel to email")  # the error quotes the title
    assert MARKER in await harness.slack_driver.open_thread(channel="DADMIN").send_message(
        "find customer Ada"
    )
    await unrelated_thread.send_message("show Madagascar")
    await harness.slack_driver.send_event({"type": "app_home_opened", "tab": "home", "user": "UADMIN"})
    for text in (f"find customer {MARKER}", f"show My code is {MARKER}", "set the channel to email"):
        await send_console_message(harness, text)
    await harness.run_eval("Chosen")
    report = await harness.run_eval("Delivery")
    await thread.send_message(f"show trial {harness.trials[0].id}")
    await regrading.regrade_run(ctx, ADMIN, report.run.id)
    await fixes.start_fix(ctx, ADMIN, harness.trials[0].id, "fix")
    await harness.wait_until_idle()
    old_export = yaml.safe_dump(await exporter.export_workspace(ctx))
    async with ctx.db.connection() as connection:
        (replay,) = await documents.find_documents(
            connection, Simulation, conversation_id=requested_conversation["id"]
        )
    assert await find_marker_locations(harness) >= {
        "revisions.body",
        "revisions.name",
        "trials.result",
        "conversations.body",
        "original_verdicts.result",
        "criterion_analyses.analysis",
        "threads.state",
    }

    await erasure_review.erase_person(ctx, "c1")
    await harness.wait_until_idle()
    assert await find_marker_locations(harness) == set()
    assert "Madagascar" in get_message_text(unrelated_thread.messages[0])
    assert has_message(
        get_message_text(thread.messages[1]), "This message quoted text that has since been erased."
    )
    assert await harness.execute_sql(
        "SELECT (totals ->> 'unverifiable')::int FROM runs WHERE id = $1", report.run.id
    ) == [(1,)]
    assert await harness.execute_sql("SELECT FROM current_results WHERE verdict <> 'unverifiable'") == []

    # Intercom still has the conversations and the contact.
    await reconciliation.reconcile_conversations(ctx)
    await harness.intercom_driver.send_webhook("conversation.rating.added", {"id": rated_conversation["id"]})
    assert has_message(
        await harness.slack_driver.open_thread().send_message(
            f"add a Fin reply {build_inbox_link(requested_conversation)}"
        ),
        "That conversation or customer was erased, and cannot be stored again; choose another one.",
    )
    assert has_message(
        await harness.slack_driver.open_thread(channel="DADMIN").send_message("find customer Ada"),
        "No user or lead matches",
    )
    for content, name in ((old_export, "old.yaml"), (json.dumps(rated_conversation), "saved.json")):
        assert has_message(
            (await harness.import_workspace(content, name)).notes[-1], ERASED_TEXT_NOT_IMPORTED
        )
    moved_replay = replay.body.model_copy(update={"eval": harness.trials[0].simulation.eval})
    with pytest.raises(ErasedError):
        await proposals.propose_change(ctx, ADMIN, [Edit.create_document(moved_replay)], origin="test")
    for (change_id,) in await harness.execute_sql("SELECT change FROM revisions WHERE key = $1", replay.key):
        revert_change = await merging.revert_change(ctx, ADMIN, change_id, origin="test")
        await proposals.discard_change(ctx, ADMIN, revert_change.id)
        await merging.propose_again(ctx, ADMIN, revert_change.id)
    await harness.run_eval("Chosen")
    assert has_message(
        harness.trials[0].result.reason,
        "This simulation's customer was erased; choose another one, or the Test customer.",
    )
    await harness.wait_until_idle()
    assert await find_marker_locations(harness) == set()


async def test_run_fix_and_operator_request_in_progress_do_not_store_erased_text(harness):
    ctx, model = harness.ctx, harness.model
    history = [{"role": "customer", "text": f"My code is {MARKER}"}]
    replay = {"replay": {"conversation": "7", "history": history}}
    await harness.import_workspace({"evals": [
        {"name": "Fixed", "simulations": [replay | {"checks": [{"reply": "Says '5 days'"}]}]},
        {"name": "Running", "simulations": [replay | {"checks": [{"reply": f"Says '{MARKER}'"}]}]},
    ]})  # fmt: skip
    model.responders |= {
        "agent": lambda _: create_agent_reply(f"{MARKER} it is."),
        "criterion": lambda prompt: create_analysis("required", prompt[-40:]),
        "fix": lambda _: {"target": "new article", "old_text": "", "new_text": f"{MARKER} is far away."},
    }
    model.expect_calls("operator")
    await harness.run_eval("Fixed")
    await send_console_message(harness, f"show My code is {MARKER}")
    resume_events = [model.pause_role(role) for role in ("agent", "criterion", "fix", "operator")]
    await fixes.start_fix(ctx, ADMIN, harness.trials[0].id, "fix")
    await lifecycle.start_run(ctx, ADMIN, lifecycle.RunRequest(eval="Running"))
    operator_task = asyncio.create_task(send_console_message(harness, f"what about {MARKER} then"))
    await wait_until(
        lambda: len(model.get_calls("agent")) == 2 and model.get_calls("fix") and model.get_calls("operator")
    )
    await erasure.erase_conversation(ctx, "7")
    for resume_event in resume_events:
        resume_event.set()
    await operator_task
    await harness.wait_until_idle()
    assert await find_marker_locations(harness) == set()


async def test_reconciliation_does_not_store_an_erased_conversation_again(harness):
    raw_conversation = create_conversation_with_incorrect_reply(harness, MARKER, ai_agent={"rating": 1})
    await harness.intercom_driver.send_webhook("conversation.rating.added", {"id": raw_conversation["id"]})
    await harness.wait_until_idle()
    assert await erasure.erase_conversation(harness.ctx, raw_conversation["id"]) == 1
    raw_conversation["updated_at"] = int(time.time())
    await reconciliation.reconcile_conversations(harness.ctx)
    await harness.wait_until_idle()
    assert await find_marker_locations(harness) == set()


async def test_second_participant_is_erased(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    conversations_by_contact = {}
    for contact_id in ("listed", "removed", "imported"):
        message = create_part("customer", f"{MARKER} {contact_id}", author={"type": "lead", "id": contact_id})
        conversations_by_contact[contact_id] = raw_conversation = harness.intercom.add_conversation(
            "Hi", message, create_part("fin", "Noted.")
        )
        await harness.intercom_driver.tag_part(raw_conversation, 1, "eval:Refunds")
    conversations_by_contact["listed"]["contacts"]["contacts"].append({"id": "listed"})
    await harness.wait_until_idle()
    await harness.intercom_driver.send_webhook("contact.deleted", {"id": "listed"})
    assert await erasure.erase_contact(harness.ctx, "removed") == 1
    await harness.wait_until_idle()
    # An imported replay names only the first contact, so Intercom is asked for the others.
    await harness.execute_sql("DELETE FROM conversation_participants")
    assert await erasure_review.erase_person(harness.ctx, "imported") == (1, None)
    await harness.wait_until_idle()
    assert await find_marker_locations(harness) == set()


@pytest.mark.parametrize("has_stored_copy", [True, False])
async def test_redacted_part_older_than_the_last_500_parts_is_erased(harness, has_stored_copy):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.model.expect_calls("drafts")
    early_part = create_part("customer", f"My card is {MARKER}")
    raw_conversation = harness.intercom.add_conversation(
        "Hi", create_part("fin", "Hello."), early_part, create_part("fin", "Thanks.")
    )
    await harness.intercom_driver.tag_part(raw_conversation, 0, "eval:Refunds")
    await harness.intercom_driver.tag_part(raw_conversation, 2, "eval:Delivery")
    await harness.wait_until_idle()
    later_parts = [create_part("customer", "More") for _ in range(500)]
    raw_conversation["conversation_parts"] = {"conversation_parts": later_parts, "total_count": 503}
    await conversations.fetch_conversation(harness.ctx, ConversationReference(raw_conversation["id"]))
    if not has_stored_copy:
        await harness.execute_sql("DELETE FROM conversations")
    item = {
        "id": raw_conversation["id"],
        "conversation_parts": {"conversation_parts": [early_part | {"redacted": True}]},
    }
    await harness.intercom_driver.send_webhook("conversation_part.redacted", item)
    await harness.wait_until_idle()
    if not has_stored_copy:  # the replays that contain the part are unknown, so a publisher must confirm
        await reconciliation.reconcile_contacts(harness.ctx)
        await harness.slack_driver.open_thread(
            channel="CNOTICES", ts=harness.slack.messages[-1]["ts"]
        ).click_control("Erase")
    assert await find_marker_locations(harness) == set()
    remaining_replays = await harness.execute_sql(
        "SELECT FROM revisions WHERE conversation IS NOT NULL AND name = 'Hi'"
    )
    assert len(remaining_replays) == has_stored_copy


async def test_replay_unaffected_by_a_redaction_stays_editable(service_harness):
    ctx = service_harness.ctx
    raw_conversation = service_harness.intercom.add_conversation(
        "Hi", create_part("fin", "Hello."), later_part := create_part("customer", MARKER)
    )
    replay = {
        "conversation": raw_conversation["id"],
        "part": get_raw_parts(raw_conversation)[0]["id"],
        "history": [{"role": "customer", "text": "Hi"}],
    }
    replay_with_drafted_check = {
        "replay": replay,
        "checks": [{"reply": f"Mentions {MARKER}", "suggested": True}],
    }
    await service_harness.import_workspace(
        {
            "evals": [
                {"name": "A", "simulations": [replay_with_drafted_check]},
                {"name": "B", "simulations": [{"replay": replay}]},
            ]
        }
    )
    await conversations.fetch_conversation(ctx, ConversationReference(raw_conversation["id"]))
    await erasure.apply_stored_redaction(ctx, raw_conversation["id"], later_part["id"])
    # Intercom still returns the unredacted part.
    await conversations.fetch_conversation(ctx, ConversationReference(raw_conversation["id"]))
    assert await find_marker_locations(service_harness) == set()
    edited_workspace = {"evals": [{"name": "B", "simulations": [{"replay": replay, "handoff": "team"}]}]}
    import_result = await service_harness.import_workspace(edited_workspace)
    assert (import_result.change.summary, import_result.notes) == ("Edit simulation “Hi”", [])


async def test_earlier_messages_are_hidden_when_a_channel_becomes_shared(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    channels, threads = harness.slack.channels, {}
    for channel in ("CEVENT", "CPENDING", "GOLD", "C1"):
        channels[channel] = {}
        threads[channel] = thread = harness.slack_driver.open_thread(channel=channel)
        await thread.send_message(
            format_replay_request(create_conversation_with_incorrect_reply(harness, MARKER))
            + " in Refunds, no handoff"
        )
    assert MARKER in await threads["CEVENT"].send_message(f"show {MARKER}")

    def list_exposed_channels():
        return {message["channel"] for message in harness.slack.messages if MARKER in json.dumps(message)}

    channels["CEVENT"] = channels["CNEW"] = channels["CSHARED"]
    del channels["GOLD"]
    for message in threads["GOLD"].messages:
        message["channel"] = "CNEW"
    await harness.slack_driver.send_event(
        {"type": "channel_shared", "channel": "CEVENT", "connected_team_id": "T2"}
    )
    await harness.slack_driver.send_event(
        {"type": "channel_id_changed", "old_channel_id": "GOLD", "new_channel_id": "CNEW"}
    )
    await harness.wait_until_idle()
    assert list_exposed_channels() == {"CPENDING", "C1"}
    await threads["CEVENT"].send_message("list evals")
    channels["CPENDING"] = {"is_pending_ext_shared": True}
    await MessageSync(SlackClient(harness.ctx)).hide_shared_channels()
    await harness.wait_until_idle()
    assert list_exposed_channels() == {"C1"}
    assert has_message(
        get_message_text(threads["CEVENT"].messages[-1]),
        "This channel is, or may be, shared with another organisation, so I keep customers' conversations out of it; send me a direct message.",
    )
