"""Cancellation of the worker's asyncio tasks."""

import asyncio
from contextlib import suppress

from storage.worker import cancel_tasks


async def test_a_task_that_suppresses_one_cancellation_is_still_cancelled():
    async def suppress_first_cancellation():
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(suppress_first_cancellation())
    await asyncio.sleep(0)
    await cancel_tasks([task], timeout_seconds=0.01)
    assert task.cancelled()
