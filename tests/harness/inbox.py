"""Writes Inbox notes as a teammate, and reads the replays that result."""

from bot.workspace import exporter
from tests.fakes.conversations import create_part, get_raw_parts


async def list_replays(harness, eval_name="Refunds"):
    """Wait until no job is active, then return the published replays of `eval_name` as exported."""
    await harness.wait_until_idle()
    simulations_by_eval = {
        exported_eval["name"]: exported_eval["simulations"]
        for exported_eval in (await exporter.export_workspace(harness.ctx))["evals"]
    }
    return [simulation for simulation in simulations_by_eval.get(eval_name, []) if "replay" in simulation]


async def send_note(harness, raw_conversation, text):
    """Add a teammate's note with `text` and send its webhook. Return the body of Evaldesk's latest note."""
    get_raw_parts(raw_conversation).append(note_part := create_part("teammate", text, "note"))
    await harness.intercom_driver.send_webhook(
        "conversation.admin.noted",
        {"id": raw_conversation["id"], "conversation_parts": {"conversation_parts": [note_part]}},
    )
    await harness.wait_until_idle()
    return harness.intercom.notes[-1]["body"]
