"""ConcurrencyLimiter adapts its limit to rate limits, timeouts and successes."""

import asyncio
from collections import deque

import pytest

from bot.llm.concurrency_limiter import ConcurrencyLimiter, Slot


async def test_concurrency_starts_at_the_maximum_halves_once_for_a_burst_and_recovers():
    limiter, release_event, started_ranks = ConcurrencyLimiter(64), asyncio.Event(), []

    async def send_call(rank):
        async with limiter.acquire_slot(rank):
            started_ranks.append(rank)
            await release_event.wait()

    tasks = [asyncio.create_task(send_call(500)) for _ in range(100)]
    started_counts = []
    for _ in range(1000):
        await asyncio.sleep(0)
        started_counts.append(len(started_ranks))
    assert started_counts[-1] == 64 and {12, 24, 36} <= set(started_counts), "calls start in groups"
    tasks.append(asyncio.create_task(send_call(1)))
    await asyncio.sleep(0)
    for _ in range(10):
        limiter.record_rate_limit(5)
    assert limiter.limit == 32 and limiter.pause_seconds > 0
    release_event.set()
    await asyncio.gather(*tasks)
    assert started_ranks[64] == 1, "the waiting call with the lowest rank starts first"
    for _ in range(40):
        limiter.record_success(Slot(32, 0), timeout_fraction=0.1)
    assert limiter.limit == 64


@pytest.mark.parametrize("service_seconds", [1, 5, 10, 25, 50])
def test_a_server_that_handles_one_call_at_a_time_causes_one_round_of_timeouts(service_seconds):
    """Simulate 200 calls with a 60 s timeout, in steps of one second."""
    limiter, server_queue = ConcurrencyLimiter(512), deque()
    unsent_count, success_count, busy_seconds, timeout_times = 200, 0, 0, set()
    for now in range(20_000):
        while unsent_count and len(server_queue) < limiter.limit:
            server_queue.append((now, Slot(len(server_queue) + 1, success_count)))
            unsent_count -= 1
        if server_queue and (busy_seconds := busy_seconds + 1) == service_seconds:
            sent_at, slot = server_queue.popleft()
            limiter.record_success(slot, (now + 1 - sent_at) / 60)
            success_count, busy_seconds = success_count + 1, 0
        while server_queue and now + 1 - server_queue[0][0] >= 60:
            limiter.record_timeout(server_queue.popleft()[1])
            timeout_times.add(now)
            unsent_count, busy_seconds = unsent_count + 1, 0
    assert success_count == 200 and max(timeout_times) < 120
