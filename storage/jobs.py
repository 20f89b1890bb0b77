"""Enqueues procrastinate jobs in the caller's transaction, and registers their handlers.

The jobs of features are declared in `job_types`. Job arguments should contain ids, never customer text.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from sqlalchemy import text

from storage.database import Connection, to_json
from storage.domain.base import Model
from storage.domain.card_references import CardReference
from storage.queue_sql import DEFER_JOB_SQL

JobHandler = Callable[[dict[str, Any]], Awaitable[None]]  # receives a job's stored arguments
CardListener = Callable[[CardReference], Awaitable[None]]
DEFAULT_QUEUE = "default"
TRIALS_QUEUE = "trials"  # a separate queue, so that long jobs never delay replies to users
# The queue of a command that executes its own run. Any worker takes its jobs if the command exits.
PRIVATE_QUEUE_PREFIX = "own-"
NOTICES_LOCK = "notices"
SUGGESTIONS_LOCK = "suggestions"
# Unrelated jobs share these locks, so one that is waiting for a retry must not block the others.
_UNORDERED_LOCKS = (NOTICES_LOCK, SUGGESTIONS_LOCK)
URGENT_PRIORITY = 10  # for jobs whose result a user is waiting for

_ENQUEUE = text(f"SELECT {DEFER_JOB_SQL}")


class Job(Model):
    """A job. A subclass declares its `task_name`, its `lock`, and its arguments as fields.

    The task name and the argument names are stored, so renaming one needs a migration. `queue`, `priority` and
    `delay_seconds` apply only to enqueuing, so a handler receives their defaults.
    """

    task_name: ClassVar[str]
    queue: str = DEFAULT_QUEUE
    priority: int = 0
    delay_seconds: float = 0

    @property
    def lock(self) -> str | None:
        """Jobs with the same lock run one at a time, in order except for _UNORDERED_LOCKS."""
        return None

    def to_sql_parameters(self) -> dict[str, Any]:
        """Return the bind parameters of DEFER_JOB_SQL."""
        option_names = set(Job.model_fields)
        return self.model_dump(include=option_names) | {
            "task": self.task_name,
            "args": to_json(self.model_dump(mode="json", exclude=option_names)),
            "lock": self.lock,
            "lock_mode": "mutex" if self.lock in _UNORDERED_LOCKS else "ordered",
        }


class PeriodicJob(Job):
    """A job that workers enqueue at the times of the expression `cron`."""

    cron: ClassVar[str]
    timestamp: int  # the scheduled Unix time, which procrastinate supplies


class AnnounceUpdateJob(Job):
    """Tells the update listeners that the item in `card_reference` has changed."""

    task_name = "announce_update"
    priority: int = URGENT_PRIORITY
    card_reference: CardReference


class PostNoticeJob(Job):
    """Tells the notice listeners to post the card `card_reference` in the team's channel."""

    task_name = "post_notice"
    card_reference: CardReference

    @property
    def lock(self) -> str:
        return NOTICES_LOCK


async def enqueue_jobs(connection: Connection, *jobs: Job) -> None:
    """Enqueue `jobs`. They become visible to workers when the caller's transaction commits."""
    for job in jobs:
        await connection.execute(_ENQUEUE, job.to_sql_parameters())


async def announce_updates(connection: Connection, *card_references: CardReference) -> None:
    """Enqueue an AnnounceUpdateJob for each of `card_references`."""
    await enqueue_jobs(connection, *(AnnounceUpdateJob(card_reference=item) for item in card_references))


@dataclass
class JobRegistry:
    """The tasks that a worker can run. Handlers must be idempotent, because a job may run more than once."""

    handlers: dict[str, JobHandler] = field(default_factory=dict)
    failure_handlers: dict[str, JobHandler] = field(default_factory=dict)
    cron_expressions: dict[str, str] = field(default_factory=dict)
    update_listeners: list[CardListener] = field(default_factory=list)
    notice_listeners: list[CardListener] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.register_task(
            AnnounceUpdateJob, lambda job: _call_listeners(self.update_listeners, job.card_reference)
        )
        self.register_task(
            PostNoticeJob, lambda job: _call_listeners(self.notice_listeners, job.card_reference)
        )

    def register_task[J: Job](
        self,
        job_type: type[J],
        handler: Callable[[J], Awaitable[None]],
        failure_handler: Callable[[J], Awaitable[None]] | None = None,
    ) -> None:
        """Register `handler` for the jobs of `job_type`. `failure_handler` gets a job after its last retry."""
        self.handlers[job_type.task_name] = lambda arguments: handler(job_type.model_validate(arguments))
        if failure_handler:
            self.failure_handlers[job_type.task_name] = lambda arguments: failure_handler(
                job_type.model_validate(arguments)
            )

    def register_periodic_task(
        self, job_type: type[PeriodicJob], handler: Callable[[], Awaitable[None]]
    ) -> None:
        """Register `handler` to run at the times of `job_type.cron`."""
        self.register_task(job_type, lambda _: handler())
        self.cron_expressions[job_type.task_name] = job_type.cron


async def _call_listeners(listeners: Sequence[CardListener], card_reference: CardReference) -> None:
    """Call every listener with `card_reference`, then raise the first exception, if any listener raised."""
    errors = []
    for listener in listeners:
        try:
            await listener(card_reference)
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]
