"""Erasure of customer text after a redaction or a deletion in Intercom, and expiry of conversations."""

import json
import subprocess

import pytest

from bot.replays import retention
from storage.embedded_postgres import get_bin_directory
from tests.fakes.conversations import build_inbox_link, create_part, get_raw_parts
from tests.fakes.model import create_agent_reply
from tests.harness.inbox import list_replays
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply, format_replay_request


async def publish_and_run_replay(harness):
    """Publish and run a replay whose texts all contain "Zanzibar". Return its conversation and Slack thread."""
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = harness.intercom.add_conversation(
        "My code is Zanzibar",
        create_part("fin", "Zanzibar noted."),
        create_part("customer", "Zanzibar!"),
        create_part("fin", "Yes, Zanzibar."),
    )
    harness.model.expect_calls("drafts")
    harness.model.responders["agent"] = lambda _: create_agent_reply("Zanzibar it is.")
    thread = harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(raw_conversation) + " in Refunds, no handoff")
    await thread.send_message("add a check that Fin says 'Zanzibar'")
    await thread.click_control("Publish to main")
    await thread.click_control("Run")
    assert "Zanzibar" in json.dumps(harness.slack.messages)
    return raw_conversation, thread


def dump_database(harness):
    """Return the output of pg_dump for the database of `harness`."""
    return subprocess.run(
        [get_bin_directory() / "pg_dump", harness.database_url], capture_output=True, text=True, check=True
    ).stdout


async def assert_text_is_erased(harness):
    """Assert that no table and no Slack message contains "Zanzibar" once the worker is idle."""
    await harness.wait_until_idle()
    assert "Zanzibar" not in dump_database(harness)
    assert "Zanzibar" not in json.dumps(harness.slack.messages)


@pytest.mark.parametrize("topic", ["conversation_part.redacted", "contact.deleted"])
async def test_erased_text_is_in_no_table_and_on_no_card(harness, topic):
    raw_conversation, thread = await publish_and_run_replay(harness)
    await thread.click_control("Open")
    for request in (
        "show Refunds",
        "history",
        "set the title to Zanzibar",
        "pending changes",
        f"add a Fin reply {build_inbox_link(raw_conversation)}",
    ):
        await thread.send_message(request)
    assert "Zanzibar" in dump_database(harness)

    is_redaction = topic == "conversation_part.redacted"
    raw_conversation["source"]["redacted"] = is_redaction
    await harness.intercom_driver.send_webhook(
        topic, {"id": raw_conversation["id"] if is_redaction else "c1"}
    )
    await assert_text_is_erased(harness)
    assert (await harness.run_eval()).totals == {"passed": 0, "failed": 1, "error": 0, "unverifiable": 1}


async def test_deleting_a_conversation_erases_its_text(harness):
    raw_conversation, _ = await publish_and_run_replay(harness)
    await harness.intercom_driver.send_webhook(
        "conversation.deleted", {"conversation_id": raw_conversation["id"]}
    )
    await assert_text_is_erased(harness)


async def test_erase_command_erases_the_text_of_a_conversation(harness):
    raw_conversation, _ = await publish_and_run_replay(harness)
    assert "Erased 1 replay" in (await harness.run_cli("erase", build_inbox_link(raw_conversation))).stdout
    await assert_text_is_erased(harness)


async def test_redaction_keeps_replays_that_end_before_the_redacted_part(harness):
    harness.model.expect_calls("drafts")
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = harness.intercom.add_conversation(
        "Hi",
        create_part("fin", "Hello."),
        create_part("customer", "My card is 4242"),
        create_part("fin", "Thanks."),
    )
    await harness.intercom_driver.tag_part(raw_conversation, 0, "eval:Refunds")
    await harness.intercom_driver.tag_part(raw_conversation, 2, "eval:Delivery")
    await harness.wait_until_idle()
    await harness.intercom_driver.send_webhook(
        "conversation_part.redacted",
        {
            "id": raw_conversation["id"],
            "conversation_parts": {"conversation_parts": [get_raw_parts(raw_conversation)[1]]},
        },
    )
    assert not (await list_replays(harness))[0]["replay"].get("erased")
    assert (await list_replays(harness, "Delivery"))[0]["replay"]["erased"]


async def test_conversations_that_no_replay_uses_expire(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.intercom_driver.tag_part(
        replayed_conversation := create_conversation_with_incorrect_reply(harness), 0, "eval:Refunds"
    )
    await harness.slack_driver.open_thread().send_message(
        format_replay_request(create_conversation_with_incorrect_reply(harness))
    )
    await retention.apply_retention(harness.ctx)
    assert (
        len(
            await harness.execute_sql(
                "UPDATE conversations SET stored_at = now() - interval '31 days' RETURNING id"
            )
        )
        == 2
    )
    await retention.apply_retention(harness.ctx)
    assert await harness.execute_sql("SELECT id FROM conversations") == [(replayed_conversation["id"],)]
