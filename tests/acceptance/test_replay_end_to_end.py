"""End-to-end tests that send Slack's and Intercom's requests to a real `evaldesk serve` process."""

import pytest

from tests.fakes.conversations import create_part
from tests.harness.messages import has_message, has_totals
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply, format_replay_request

HANDOFF_QUESTION = "How should Fin end the conversation?"


@pytest.mark.parametrize("over_socket", [False, True], ids=["signed HTTP", "Socket Mode"])
async def test_a_request_in_slack_becomes_a_published_replay_that_runs(service_harness, over_socket):
    harness = service_harness
    await harness.import_workspace(SAMPLE_WORKSPACE)
    server = await harness.start_process("serve", SLACK_APP_TOKEN="xapp-synthetic" * over_socket)
    harness.slack_driver.uses_socket = over_socket and await wait_until(lambda: harness.slack.sockets)
    raw_conversation, thread = (
        create_conversation_with_incorrect_reply(harness, "When is my secret refund due?"),
        harness.slack_driver.open_thread(),
    )

    assert has_message(
        await thread.send_message(format_replay_request(raw_conversation)),
        "Which Eval should the simulation go in?",
    )
    assert len(thread.messages) == 1
    assert has_message(await thread.click_control("Refunds"), HANDOFF_QUESTION)
    assert "When is my secret refund due?" in await thread.click_control("Fin answers itself (no handoff)")
    assert has_message(
        await thread.send_message("run it"),
        "Change {change_id} is still pending, so it cannot run; publish it to main first.",
    )
    await thread.click_control("Publish to main")
    assert harness.model.calls == []

    assert has_totals(await thread.click_control("Run"), passed=1, failed=0)
    proposal = await thread.send_message("Update it to hand off to a teammate", mention=False)
    assert has_message(proposal, "Hands off to a team or teammate")
    await thread.click_control("Publish to main")
    result = await thread.click_control("Run")
    assert has_message(
        result,
        "{count} regression since the last graded result on main.",
        count=1,
    )
    assert has_message(result, "Fin did not hand off.")

    server.terminate()
    assert await server.wait() == 0
    log = server.log.read_text()
    assert "secret refund" not in log and "synthetic" not in log and '"error"' not in log


async def test_kill_9_loses_neither_a_dialogue_nor_an_acknowledged_webhook(service_harness):
    harness = service_harness
    await harness.import_workspace(SAMPLE_WORKSPACE)
    server = await harness.start_process("serve")
    thread = harness.slack_driver.open_thread()
    await thread.send_message(format_replay_request(create_conversation_with_incorrect_reply(harness)))
    server.kill()
    await server.wait()

    web_process = await harness.start_process("serve", "--no-worker")
    await thread.click_control("Refunds", wait=False)
    await harness.intercom_driver.tag_part(
        harness.intercom.add_conversation("Where is my parcel?", create_part("fin", "No idea.")),
        0,
        "eval:Delivery",
    )
    web_process.kill()
    await web_process.wait()

    await harness.start_process("serve")
    await wait_until(
        lambda: (
            harness.intercom.notes and has_message(get_message_text(thread.messages[-1]), HANDOFF_QUESTION)
        )
    )
    assert has_message(await thread.click_control("Hands off to a workflow"), "Pending change {change_id}")
    result = await harness.run_cli("run", "Delivery", "--json")
    assert result.exit_code == 0
    assert [trial["title"] for trial in result.json["trials"]] == ["Where is my parcel?"]
