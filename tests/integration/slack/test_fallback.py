"""The fallback to a direct message when Slack rejects a post, and Operator in group DMs."""

from bot.slack.manifest import REQUIRED_SCOPES, build_manifest
from storage import jobs
from storage.domain.card_references import CardKind, CardReference
from tests.harness.messages import has_message
from tests.harness.slack import get_message_text
from tests.integration.slack.support import ACCESS_DENIED, SHARED_CHANNEL
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply, format_replay_request


def get_dm_thread(harness):
    """Return the thread of the latest Slack message, in the admin's DM channel."""
    return harness.slack_driver.open_thread(channel="DADMIN", ts=harness.slack.messages[-1]["ts"])


async def test_rejected_reply_is_sent_by_dm_with_the_reason(harness):
    slack = harness.slack
    slack.channels |= {"CREADONLY": {"is_read_only": True}, "CFLAT": {"is_non_threadable": True}}
    slack.unthreadable_messages.add("1.0")
    for thread, reason in (
        (harness.slack_driver.open_thread(channel="CREADONLY"), "the channel is read-only"),
        (harness.slack_driver.open_thread(channel="CFLAT"), "the channel has no threads"),
        (harness.slack_driver.open_thread(ts="1.0"), "that message cannot have replies"),
    ):
        await thread.send_message("help")
        explanation, reply = slack.messages[-2:]
        assert has_message(get_message_text(explanation), reason)
        assert explanation["channel"] == reply["channel"] == "DADMIN"


async def test_a_dialogue_continues_by_dm_after_its_thread_is_locked(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread = harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness)))
    harness.slack.locked_threads.add(thread.ts)
    reply = await thread.click_control("Refunds")
    assert sum(has_message(line, "the thread is locked") for line in reply.splitlines()) == 1
    assert has_message(reply, "How should Fin end the conversation?")
    assert has_message(
        await get_dm_thread(harness).click_control("Fin answers itself (no handoff)"),
        "Pending change {change_id}",
    )

    await thread.as_user("UOTHER").click_control("Refunds")
    assert harness.slack.messages[-1]["channel"] == "DOTHER"
    assert has_message(get_message_text(harness.slack.messages[-1]), ACCESS_DENIED)


async def test_rejected_notice_is_sent_once_to_each_admin(harness):
    change = (await harness.import_workspace(SAMPLE_WORKSPACE, publish=False)).change
    harness.slack.channels["CNOTICES"]["is_thread_only"] = True
    async with harness.ctx.db.connection() as connection:
        await jobs.enqueue_jobs(
            connection, *[jobs.PostNoticeJob(card_reference=CardReference(CardKind.CHANGE, change.id))] * 2
        )
    await harness.wait_until_idle()
    assert sorted(message["channel"] for message in harness.slack.messages) == ["DADMIN"] * 2 + ["DOWNER"] * 2
    explanation, card = (message for message in harness.slack.messages if message["channel"] == "DADMIN")
    assert has_message(
        get_message_text(explanation),
        "I could not post this notice in the channel for notices: {reason} ({code}).",
    )
    assert has_message(get_message_text(explanation), "the channel accepts only thread replies")
    await harness.slack_driver.open_thread(channel="DADMIN", ts=card["ts"]).click_control("Publish to main")
    assert has_message(get_message_text(card), "Published change {change_id}")


async def test_group_dm_works_with_the_mpim_scopes_and_reports_them_when_missing(harness):
    assert "message.mpim" in build_manifest(None)["settings"]["event_subscriptions"]["bot_events"]
    await harness.import_workspace(SAMPLE_WORKSPACE)
    harness.slack.channels["CGROUP"] = {"is_mpim": True, "is_private": True}
    thread = harness.slack_driver.open_thread(channel="CGROUP")
    assert has_message(
        await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness))),
        "Which Eval should the simulation go in?",
    )
    assert has_message(
        await thread.send_message("Refunds", mention=False), "How should Fin end the conversation?"
    )
    harness.slack.scopes = set(REQUIRED_SCOPES)
    reply = await thread.send_message("list evals")
    assert has_message(
        reply,
        "The Slack app lacks the scope to read this conversation's details (mpim:read for a group DM). Send me a direct message, or ask an admin to test the settings on the console's Set-up page.",
    )
    assert not has_message(reply, SHARED_CHANNEL)
