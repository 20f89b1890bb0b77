"""Replays an incorrect reply and fixes it in one Slack thread, with the model in EVALDESK_MODEL.

    python -m benchmarks.fix_workflow [FILE]

Prints the thread. With FILE, also writes its messages there as Block Kit JSON, for screenshots.
"""

import asyncio
import json
import sys
from importlib.resources import files
from pathlib import Path

from benchmarks.environment import create_harness, get_real_model_settings
from tests.fakes.conversations import create_part
from tests.harness.slack import get_message_text
from tests.samples import format_replay_request


async def main(output_path):
    async with create_harness() as harness:
        await harness.start_app(**get_real_model_settings())
        await harness.import_workspace(files("bot").joinpath("sample/workspace.yaml").read_text())
        raw_conversation = harness.intercom.add_conversation(
            "How long do I have to return a lamp?",
            create_part("fin", "You can return a lamp within 30 days of delivery."),
            create_part("teammate", "Sorry, that is out of date: you have 60 days to return a lamp."),
        )
        thread = harness.slack_driver.open_thread()
        for perform_action, text in (
            (thread.send_message, format_replay_request(raw_conversation)),
            (thread.click_control, "Delivery"),
            (thread.click_control, "Fin answers itself (no handoff)"),
            (thread.click_control, "Publish to main"),
            (thread.click_control, "Run"),
            (thread.send_message, "why did this fail?"),
            (thread.send_message, "fix it"),
        ):
            await perform_action(text, wait=False)
            await harness.wait_until_idle(timeout_seconds=3600)
        print("\n\n".join(map(get_message_text, thread.messages)))
        if output_path:
            output_path.write_text(json.dumps([message["blocks"] for message in thread.messages]))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]) if sys.argv[1:] else None))
