"""Runs procrastinate's workers, and recovers the jobs of workers that crashed or stalled."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import procrastinate
import structlog
from procrastinate.jobs import Job, Status

from storage import queue_sql, retries
from storage.database import Database
from storage.jobs import DEFAULT_QUEUE, PRIVATE_QUEUE_PREFIX, TRIALS_QUEUE, JobHandler, JobRegistry

log = structlog.get_logger()
HEARTBEAT_SECONDS = 2
STALL_TIMEOUT_SECONDS = 15
# Heartbeats stop during shutdown, so this must stay well below STALL_TIMEOUT_SECONDS.
SHUTDOWN_GRACE_SECONDS = 3
CONCURRENCY_BY_QUEUE = {DEFAULT_QUEUE: 64, TRIALS_QUEUE: 10}


class _RetryError(Exception):
    def __init__(self, delay_seconds: float) -> None:
        self.retry_at = datetime.now(UTC) + timedelta(seconds=delay_seconds)


class _RetryStrategy(procrastinate.BaseRetryStrategy):
    def get_retry_decision(self, *, exception: BaseException, job: Job) -> procrastinate.RetryDecision | None:
        if isinstance(exception, asyncio.CancelledError):  # a shutdown: another worker retries at once
            return procrastinate.RetryDecision(queue=_get_shared_queue(job.queue))
        if isinstance(exception, _RetryError):
            return procrastinate.RetryDecision(retry_at=exception.retry_at)
        return None


def _get_shared_queue(queue: str) -> str:
    return TRIALS_QUEUE if queue.startswith(PRIVATE_QUEUE_PREFIX) else queue


async def cancel_tasks(tasks: Collection[asyncio.Task[Any]], timeout_seconds: float) -> None:
    """Cancel `tasks` and wait for them to end.

    Cancel again every `timeout_seconds`, because a library may suppress a cancellation during a query.
    """
    while running_tasks := [task for task in tasks if task.cancel()]:
        await asyncio.wait(running_tasks, timeout=timeout_seconds)
    await asyncio.gather(*tasks, return_exceptions=True)


def _is_cancelling() -> bool:
    """Return whether the current task was cancelled, even if its CancelledError was suppressed."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


class Worker:
    """Runs the jobs of the tasks in `registry`, with the retry policy in `retries`."""

    def __init__(self, database: Database, registry: JobRegistry) -> None:
        self._database, self._registry = database, registry
        self._finished_jobs: dict[int, tuple[Job, float]] = {}
        self._running_job_count = 0

    async def run_until_cancelled(
        self, concurrency_by_queue: Mapping[str, int] = CONCURRENCY_BY_QUEUE
    ) -> None:
        """Run jobs from the queues in `concurrency_by_queue`. Restart procrastinate if a database outage stops it."""
        while not _is_cancelling():
            try:
                await self._run_once(concurrency_by_queue)
            except Exception as error:
                log.warning("worker_restarting", error=type(error).__name__)
            await asyncio.sleep(0 if _is_cancelling() else 1)

    async def _run_once(self, concurrency_by_queue: Mapping[str, int]) -> None:
        serves_shared_queues = DEFAULT_QUEUE in concurrency_by_queue
        connector = procrastinate.PsycopgConnector(
            conninfo=await self._database.get_url(),
            min_size=1,
            max_size=4,
            timeout=5,
            # Otherwise a worker that hangs before its commit would lock the job indefinitely.
            configure=lambda connection: connection.set_autocommit(True),
        )
        app = procrastinate.App(connector=connector)
        for name, handler in self._registry.handlers.items():
            task = app.task(name=name, pass_context=True, retry=_RetryStrategy())(self._wrap_handler(handler))
            if serves_shared_queues and name in self._registry.cron_expressions:
                app.periodic(cron=self._registry.cron_expressions[name])(task)
        async with app.open_async():
            if _is_cancelling():
                return
            worker_tasks = [
                asyncio.create_task(
                    app.run_worker_async(
                        queues=[queue],
                        concurrency=concurrency,
                        fetch_job_polling_interval=0.25,  # releasing a job's lock sends no notification
                        shutdown_graceful_timeout=SHUTDOWN_GRACE_SECONDS,
                        update_heartbeat_interval=HEARTBEAT_SECONDS,
                        install_signal_handlers=False,
                        delete_jobs="successful",
                    )
                )
                for queue, concurrency in concurrency_by_queue.items()
            ]
            if serves_shared_queues:
                worker_tasks.append(asyncio.create_task(self._recover_stalled_jobs(app)))
            try:
                await asyncio.wait(worker_tasks, return_when=asyncio.FIRST_COMPLETED)
                log.warning("worker_restarting")
            finally:
                await cancel_tasks(
                    worker_tasks,
                    timeout_seconds=SHUTDOWN_GRACE_SECONDS + 2 if self._running_job_count else 0.5,
                )

    def _wrap_handler(self, handler: JobHandler) -> Callable[..., Awaitable[None]]:
        """Return a task function that calls `handler` and applies the retry policy to its exceptions."""

        async def run_job(context: procrastinate.JobContext, /, **_: Any) -> None:
            job = context.job
            self._running_job_count += 1
            try:
                await handler(retries.get_arguments(job))
            except Exception as error:
                is_outage = retries.is_outage(error)
                if is_outage and await self._has_queued_duplicate(job):
                    return
                delay_seconds = await self._record_failure(job, is_outage)
                is_final = delay_seconds is None
                log_fields = {"task": job.task_name, "job": job.id, "attempt": job.attempts + 1}
                if is_outage and not is_final:
                    log.warning("job_postponed", exc_info=error, **log_fields)
                else:
                    log.exception("job_failed", final=is_final, **log_fields)
                if delay_seconds is None:
                    raise
                raise _RetryError(delay_seconds) from None
            finally:
                self._running_job_count -= 1
                self._finished_jobs[job.id or 0] = job, time.monotonic()

        return run_job

    async def _has_queued_duplicate(self, job: Job) -> bool:
        with suppress(Exception):  # the outage may be the database's
            async with self._database.connection() as connection:
                return await retries.has_queued_duplicate(connection, job)
        return False

    async def _record_failure(self, job: Job, is_outage: bool) -> float | None:
        """Return the retry delay in seconds, or None after running the failure handler of `job`."""
        now, state = time.time(), retries.RetryState.from_job(job)
        state = state.add_outage(now) if is_outage else state.add_crash()
        try:
            async with self._database.connection() as connection:
                await retries.save_state(connection, job, state)
            delay_seconds = state.compute_delay_seconds(now)
            if delay_seconds is None:
                await self._run_failure_handler(job)
        except Exception:
            log.exception("job_failure_not_recorded", task=job.task_name, job=job.id)
            return retries.MIN_OUTAGE_DELAY_SECONDS
        return delay_seconds

    async def _run_failure_handler(self, job: Job) -> None:
        """Call the task's failure handler, if any. Re-raise an outage, so that the job and the handler are retried."""
        if failure_handler := self._registry.failure_handlers.get(job.task_name):
            try:
                await failure_handler(retries.get_arguments(job))
            except Exception as error:
                if retries.is_outage(error):
                    raise
                log.exception("failure_handler_failed", task=job.task_name, job=job.id)

    async def _recover_stalled_jobs(self, app: procrastinate.App) -> None:
        """Periodically retry stalled and unrecorded jobs, and requeue the jobs of commands that have exited."""
        manager = app.job_manager
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            unrecorded_jobs = {job.id: job for job in await self._list_unrecorded_jobs()}
            stalled_jobs = await manager.get_stalled_jobs(seconds_since_heartbeat=STALL_TIMEOUT_SECONDS)
            for job in ({job.id: job for job in stalled_jobs} | unrecorded_jobs).values():
                log.warning("job_stalled", task=job.task_name, job=job.id)
                # A dead worker counts as a crash, since the job may have killed it.
                is_crash = job.id not in unrecorded_jobs
                with suppress(procrastinate.exceptions.ConnectorException):  # already recovered elsewhere
                    if is_crash and await self._record_failure(job, is_outage=False) is None:
                        await manager.finish_job(job, Status.FAILED, delete_job=False)
                    else:
                        await manager.retry_job(job, queue=_get_shared_queue(job.queue))
            async with self._database.connection() as connection:
                await connection.execute(
                    queue_sql.REQUEUE_ORPHANED_JOBS,
                    {
                        "queue": TRIALS_QUEUE,
                        "queue_pattern": PRIVATE_QUEUE_PREFIX + "%",
                        "stall_timeout_seconds": STALL_TIMEOUT_SECONDS,
                    },
                )

    async def _list_unrecorded_jobs(self) -> list[Job]:
        """Return the jobs that finished in this process during a database outage, and are still stored as running."""
        job_ids = [
            job_id
            for job_id, (_, finished_at) in self._finished_jobs.items()
            if time.monotonic() - finished_at > 2 * HEARTBEAT_SECONDS
        ]
        if not job_ids:
            return []
        async with self._database.connection() as connection:
            running_rows = (await connection.execute(queue_sql.LIST_RUNNING_JOBS, {"ids": job_ids})).all()
        finished_jobs = {job_id: self._finished_jobs.pop(job_id)[0] for job_id in job_ids}
        return [
            finished_jobs[job_id]
            for job_id, attempts in running_rows
            if finished_jobs[job_id].attempts == attempts
        ]
