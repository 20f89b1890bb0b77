"""Limits concurrent calls to one model. Rate limits and timeouts lower the limit, and successes raise it again."""

import asyncio
import heapq
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

MIN_RATE_LIMITED_CONCURRENCY = 4
# The limit grows only while a server that handles one call at a time would respond within this fraction of the timeout.
MAX_TIMEOUT_FRACTION = 0.75
# A call costs a few milliseconds of processor time. Hundreds at once would block the event loop, and with it every
# user request, for a second. So calls start in groups, with some iterations of the loop between two groups.
_GROUP_SIZE = 12
_LOOP_ITERATIONS_BETWEEN_GROUPS = 24


@dataclass(frozen=True)
class Slot:
    """The limiter's counters at the moment when a call was admitted."""

    active_count: int
    success_count: int


class ConcurrencyLimiter:
    """A priority semaphore whose `limit` adapts between 1 and `max_concurrency`."""

    def __init__(self, max_concurrency: int) -> None:
        self.limit = self._max_concurrency = max_concurrency
        self._active_count = 0
        self._success_count = 0
        self._waiters: list[tuple[int, int, asyncio.Future[Slot]]] = []
        self._sequence = itertools.count()
        self._resume_at = 0.0
        self._admitted_in_group = 0

    @asynccontextmanager
    async def acquire_slot(self, rank: int) -> AsyncIterator[Slot]:
        """Wait for a free slot. The lowest `rank` is admitted first."""
        waiter: asyncio.Future[Slot] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._waiters, (rank, next(self._sequence), waiter))
        self._admit_waiters()
        try:
            yield await waiter
        finally:
            if waiter.done() and not waiter.cancelled():
                self._active_count -= 1
                self._admit_waiters()

    @property
    def pause_seconds(self) -> float:
        """The remainder of the wait that the provider requested."""
        return max(0.0, self._resume_at - time.monotonic())

    def record_rate_limit(self, pause_seconds: float) -> None:
        """Halve the concurrency, down to MIN_RATE_LIMITED_CONCURRENCY, and start a pause of `pause_seconds`."""
        # A burst of 429 responses is one signal, not one for each call that was in flight.
        if not self.pause_seconds:
            halved_limit = max(MIN_RATE_LIMITED_CONCURRENCY, min(self.limit, self._active_count) // 2)
            self.limit = min(self.limit, halved_limit)
        self._resume_at = max(self._resume_at, time.monotonic() + pause_seconds)

    def record_timeout(self, slot: Slot) -> None:
        """Lower the limit to half the number of calls that the server completed while this one waited."""
        completed_count = self._success_count - slot.success_count
        self.limit = max(1, min(self.limit, min(completed_count, self._max_concurrency) // 2))

    def record_success(self, slot: Slot, timeout_fraction: float) -> None:
        """Raise the limit by 1, unless that would risk timeouts.

        `timeout_fraction` is the call's duration divided by its timeout.
        """
        self._success_count += 1
        if timeout_fraction * (self.limit + 1) / slot.active_count <= MAX_TIMEOUT_FRACTION:
            self.limit = min(self._max_concurrency, self.limit + 1)

    def _admit_waiters(self) -> None:
        while self._waiters and self._active_count < self.limit and self._admitted_in_group < _GROUP_SIZE:
            waiter = heapq.heappop(self._waiters)[2]
            if not waiter.cancelled():
                self._active_count += 1
                self._admitted_in_group += 1
                waiter.set_result(Slot(self._active_count, self._success_count))
                if self._admitted_in_group == 1:
                    self._start_next_group(_LOOP_ITERATIONS_BETWEEN_GROUPS)

    def _start_next_group(self, remaining_iterations: int) -> None:
        if remaining_iterations:
            asyncio.get_running_loop().call_soon(self._start_next_group, remaining_iterations - 1)
        else:
            self._admitted_in_group = 0
            self._admit_waiters()
