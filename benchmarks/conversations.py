"""Replays public conversations from the tag webhook to the verdict, with the model in EVALDESK_MODEL.

    python -m benchmarks.conversations FILE.jsonl [COUNT]

Each line of FILE has a `transcript` of customer and agent messages, which is converted to Intercom's format.
The agent's first reply is tagged, and the check requires Fin to say the same. The built-in agent has no
content, so the output demonstrates the workflow and its pass rate is not meaningful.
"""

import asyncio
import json
import sys
from pathlib import Path

from benchmarks.environment import create_harness, get_real_model_settings
from bot.workspace import exporter
from tests.fakes.conversations import create_part, get_raw_parts


async def main(path, conversation_count):
    async with create_harness() as harness:
        await harness.start_app(**get_real_model_settings(), EVALDESK_OPERATOR_MODEL="openai:synthetic")
        harness.model.expect_calls("drafts")
        await harness.import_workspace({"evals": [{"name": "Public"}]})
        lines = path.read_text().splitlines()
        for line in lines[:: len(lines) // conversation_count][:conversation_count]:
            messages = json.loads(line)["transcript"]
            first_customer_index = next(
                i for i, message in enumerate(messages) if message["role"] == "customer"
            )
            parts = [
                create_part("fin" if message["role"] == "agent" else "customer", message["text"])
                for message in messages[first_customer_index + 1 :]
            ]
            raw_conversation = harness.intercom.add_conversation(
                messages[first_customer_index]["text"], *parts
            )
            await harness.intercom_driver.tag_part(
                raw_conversation,
                next(
                    i
                    for i, raw_part in enumerate(get_raw_parts(raw_conversation))
                    if raw_part["author"]["type"] == "bot"
                ),
                "eval:Public",
            )
        await harness.wait_until_idle()
        workspace = await exporter.export_workspace(harness.ctx)
        for simulation in workspace["evals"][0]["simulations"]:
            simulation["checks"] = [
                {"reply": f"Says or asks this, in any words: {simulation['replay']['original']}"}
            ]
        await harness.import_workspace(workspace)
        report = await harness.run_eval("Public")
        for trial in harness.trials:
            print(f"{trial.verdict}: {trial.simulation.name}\n  then: {trial.simulation.replay.original}")
            print(f"  now:  {trial.turns[-1].text if trial.turns else trial.result.reason}")
        print(
            f"{conversation_count} webhooks, {len(harness.intercom.notes)} private notes, {len(harness.trials)} replays: {report.totals}"
        )


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 10))
