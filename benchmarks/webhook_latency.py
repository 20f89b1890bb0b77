"""Measures how quickly Slack and Intercom requests are acknowledged, and how quickly Operator replies."""

import asyncio
import time

from benchmarks import workload
from benchmarks.environment import create_harness, format_latency, print_measurement, record_duration
from tests.samples import create_conversation_with_incorrect_reply, format_replay_request


async def measure_reply(harness, delivery, ack_latencies, reply_latencies, pause_seconds=0):
    """Await `delivery` and record two latencies, then sleep for `pause_seconds`.

    `ack_latencies` gets the seconds until the HTTP 200. `reply_latencies` gets the seconds until Operator's
    next message reaches Slack.
    """
    previous_count, started_at = len(harness.slack.messages), time.perf_counter()
    with record_duration(ack_latencies):
        await delivery
    while len(harness.slack.messages) == previous_count:
        await asyncio.sleep(0.005)
    reply_latencies.append(harness.slack.messages[previous_count]["posted_at"] - started_at)
    await asyncio.sleep(pause_seconds)


async def measure_dialogue(harness, ack_latencies, question_latencies, click_latencies):
    """Request a replay in a new thread, click an Eval, and record the latencies of both steps."""
    thread = harness.slack_driver.open_thread()
    await measure_reply(
        harness,
        thread.send_message(
            format_replay_request(create_conversation_with_incorrect_reply(harness)), wait=False
        ),
        ack_latencies,
        question_latencies,
        0.1,
    )
    await measure_reply(harness, thread.click_control("One", wait=False), ack_latencies, click_latencies, 0.1)


async def measure_webhooks(harness, rate_per_second, duration_seconds=5):
    """Send webhooks that each enqueue a job, and print their throughput and latency.

    They are sent on a fixed schedule, so that a slow server cannot reduce the load.
    """
    raw_conversations, latencies = (
        [
            create_conversation_with_incorrect_reply(harness)
            for _ in range(rate_per_second * duration_seconds)
        ],
        [],
    )
    started_at = time.perf_counter()

    async def send_webhook(raw_conversation, scheduled_at):
        await harness.intercom_driver.send_webhook("conversation.admin.noted", {"id": raw_conversation["id"]})
        latencies.append(time.perf_counter() - scheduled_at)

    async with asyncio.TaskGroup() as task_group:
        for i, raw_conversation in enumerate(raw_conversations):
            await asyncio.sleep(
                max(0, (scheduled_at := started_at + i / rate_per_second) - time.perf_counter())
            )
            task_group.create_task(send_webhook(raw_conversation, scheduled_at))
    print_measurement(
        f"Webhooks at {rate_per_second} a second, stored and acknowledged",
        f"{len(raw_conversations) / (time.perf_counter() - started_at):.0f} a second, {format_latency(latencies)}",
    )
    await harness.wait_until_idle()
    print_measurement("  and all their jobs done after", f"{time.perf_counter() - started_at:.1f} s")


async def main():
    async with create_harness() as harness:
        await harness.start_app(serve=False)
        await workload.import_workload(harness)
        await harness.start_process("serve")
        ack_latencies, question_latencies, click_latencies = [], [], []
        for _ in range(30):
            await measure_dialogue(harness, ack_latencies, question_latencies, click_latencies)
        print_measurement("Idle: Slack acknowledged", format_latency(ack_latencies))
        print_measurement("Idle: first question", format_latency(question_latencies))
        print_measurement("Idle: answer to a click", format_latency(click_latencies))

        ack_latencies, question_latencies, click_latencies = [], [], []
        for _ in range(5):
            background_run = asyncio.create_task(workload.measure_run(harness, repeat=10))
            while not background_run.done():
                await measure_dialogue(harness, ack_latencies, question_latencies, click_latencies)
        print_measurement("During 500 trials: Slack acknowledged", format_latency(ack_latencies))
        print_measurement("During 500 trials: answer to a click", format_latency(click_latencies))
        harness.model.calls.clear()
        await measure_webhooks(harness, 500)
