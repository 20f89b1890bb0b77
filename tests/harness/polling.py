"""Polls for a condition that depends on another task or process."""

import asyncio
import inspect
import time


async def wait_until(condition, description="", timeout_seconds=40):
    """Poll `condition` until it is truthy, and return its value. Fail after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, (
            f"timed out waiting for: {description() if callable(description) else description}"
        )
        await asyncio.sleep(0.02)
