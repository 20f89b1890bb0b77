"""Message ids and message shortcut helpers that the Slack tests share."""

import time

from tests.fakes.slack import TEAM_ID

ACCESS_DENIED = "Sorry, I work only with this workspace's Intercom teammates; ask an admin for access."
SHARED_CHANNEL = "This channel is, or may be, shared with another organisation, so I keep customers' conversations out of it; send me a direct message."


async def invoke_shortcut(harness, message, user="UADMIN", channel="C1", trigger_prefix="t"):
    """Invoke the message shortcut on `message`. Return the latest modal, or None if none has been opened."""
    payload = {
        "type": "message_action",
        "callback_id": "add_fin_reply",
        "team": {"id": TEAM_ID},
        "user": {"id": user},
        "channel": {"id": channel},
    }
    await harness.slack_driver.send_payload(
        {**payload, "trigger_id": f"{trigger_prefix}{time.time()}", "message_ts": "5.0", "message": message}
    )
    await harness.wait_until_idle()
    return list(harness.slack.views.values())[-1] if harness.slack.views else None


async def submit_modal(harness, view, user="UADMIN", **values):
    """Submit the modal `view` with `values`, keyed by block id. Return the body of the acknowledgement."""
    state = {"values": {name: {name: value} for name, value in values.items()}}
    _, response = await harness.slack_driver.send_payload(
        {
            "type": "view_submission",
            "team": {"id": TEAM_ID},
            "user": {"id": user},
            "view": {**view, "state": state},
        }
    )
    await harness.wait_until_idle()
    return response


def select_option(view, block_index, option_index):
    """Return the input value that selects option `option_index` in block `block_index` of `view`."""
    return {"selected_option": view["blocks"][block_index]["element"]["options"][option_index]}
