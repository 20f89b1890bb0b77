"""The retry policy of jobs. Crashes are limited by count, and outages by duration."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from procrastinate.jobs import Job
from sqlalchemy import exc

from storage.database import OUTAGE_ERRORS, Connection, to_json
from storage.queue_sql import FIND_DUPLICATE_JOB, RETRY_STATE_KEY, SAVE_RETRY_STATE

MAX_ATTEMPTS = 7
MAX_CRASH_DELAY_SECONDS = 15
MAX_OUTAGE_SECONDS = 24 * 3600
MIN_OUTAGE_DELAY_SECONDS = 1.0
MAX_OUTAGE_DELAY_SECONDS = 30.0


@dataclass(frozen=True)
class RetryState:
    """The failure history of a job.

    It is stored in the job's arguments, because procrastinate's `attempts` also counts outages and deploys.
    `outage_started_at` is a Unix time, and is None unless the last attempt ended in an outage.
    """

    crash_count: int = 0
    outage_started_at: float | None = None

    @classmethod
    def from_job(cls, job: Job) -> Self:
        """Return the state that is stored in `job`, or the initial state."""
        stored_state: Any = job.task_kwargs.get(RETRY_STATE_KEY, {})
        return cls(**stored_state)

    def add_crash(self) -> Self:
        """Return the state after one more crash, which ends any outage."""
        return replace(self, crash_count=self.crash_count + 1, outage_started_at=None)

    def add_outage(self, now: float) -> Self:
        """Return the state after an attempt that ended in an outage at the Unix time `now`."""
        return replace(self, outage_started_at=self.outage_started_at or now)

    def compute_delay_seconds(self, now: float) -> float | None:
        """Return the delay before the next attempt, or None if the job must not be retried."""
        if self.outage_started_at is None:
            if self.crash_count >= MAX_ATTEMPTS:
                return None
            return min(2.0 ** (self.crash_count - 1), MAX_CRASH_DELAY_SECONDS)
        elapsed_seconds = now - self.outage_started_at
        if elapsed_seconds >= MAX_OUTAGE_SECONDS:
            return None
        # A delay that is proportional to the elapsed time grows exponentially with the attempts.
        return min(max(elapsed_seconds / 4, MIN_OUTAGE_DELAY_SECONDS), MAX_OUTAGE_DELAY_SECONDS)


def is_outage(error: BaseException) -> bool:
    """Return whether `error`, or every error in a group, means that a dependency is unavailable."""
    if isinstance(error, BaseExceptionGroup):
        return all(map(is_outage, error.exceptions))
    return isinstance(error, OUTAGE_ERRORS) or (
        isinstance(error, exc.DBAPIError) and error.connection_invalidated
    )


def get_arguments(job: Job) -> dict[str, Any]:
    """Return the arguments for the handler of `job`."""
    return {name: value for name, value in job.task_kwargs.items() if name != RETRY_STATE_KEY}


async def save_state(connection: Connection, job: Job, state: RetryState) -> None:
    """Store `state`, unless another worker has already retried this attempt of `job`."""
    await connection.execute(
        SAVE_RETRY_STATE,
        {"id": job.id, "attempts": job.attempts, "state": to_json({RETRY_STATE_KEY: asdict(state)})},
    )


async def has_queued_duplicate(connection: Connection, job: Job) -> bool:
    """Return whether a queued job will do the same work. A job with a lock has none, as its order matters."""
    return (await connection.execute(FIND_DUPLICATE_JOB, {"id": job.id})).first() is not None
