"""The message shortcut that adds a Fin reply to an Eval."""

from tests.fakes.conversations import build_inbox_link, create_part
from tests.harness.messages import has_message
from tests.harness.slack import get_message_text
from tests.integration.slack.support import invoke_shortcut, select_option, submit_modal
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply


async def test_shortcut_publishes_a_publishers_replay_and_offers_undo(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    raw_conversation = harness.intercom.add_conversation(
        "Hi",
        create_part("fin", "Hello."),
        create_part("bot", "Not Fin."),
        create_part("customer", "Refund?"),
        create_part("fin", "Never."),
    )
    view = await invoke_shortcut(
        harness,
        {"blocks": [{"type": "section", "text": {"text": f"<{build_inbox_link(raw_conversation)}|open>"}}]},
    )
    assert [option["text"]["text"] for option in view["blocks"][0]["element"]["options"]] == [
        "1. Hello.",
        "2. Never.",
    ]
    assert (await submit_modal(harness, view, reply=select_option(view, 0, 1)))["response_action"] == "errors"
    for _ in range(2):
        await submit_modal(harness, view, reply=select_option(view, 0, 1), eval=select_option(view, 1, 1))
    thread = harness.slack_driver.open_thread(ts="5.0")
    assert len(thread.messages) == 1
    assert has_message(get_message_text(thread.messages[0]), "Published change {change_id}")
    assert "Never." in get_message_text(thread.messages[0])
    await thread.click_control("Undo")
    assert has_message(get_message_text(thread.messages[0]), "Undone by change {change_id}.", change_id=3)
    assert len((await harness.run_eval()).rows) == 1


async def test_the_shortcut_asks_for_a_link_and_falls_back_to_a_dm(harness):
    harness.slack.channels["C1"]["is_member"] = False
    view = await invoke_shortcut(harness, {"text": "no link here"}, "UMEMBER")
    assert has_message(
        get_message_text(view),
        "I did not find exactly one Intercom conversation there; paste its Inbox link or its id.",
    )
    await submit_modal(
        harness,
        view,
        "UMEMBER",
        link={"value": build_inbox_link(create_conversation_with_incorrect_reply(harness))},
    )
    view = harness.slack.views[view["id"]]
    await submit_modal(harness, view, "UMEMBER", reply=select_option(view, 0, 0), new={"value": "Fresh"})
    assert harness.slack.messages[-1]["channel"] == "DMEMBER"
    assert has_message(get_message_text(harness.slack.messages[-1]), "Pending change {change_id}")


async def test_expired_shortcut_trigger_asks_the_user_to_retry(harness):
    assert await invoke_shortcut(harness, {}, trigger_prefix="expired") is None
    assert has_message(
        get_message_text(harness.slack.messages[-1]),
        "Slack did not let me open the form in time; please try the shortcut again.",
    )
