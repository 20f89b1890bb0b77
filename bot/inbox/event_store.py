"""Stores the Inbox adapter's own state: deliveries, bookmarks and the jobs that report an outcome."""

from collections.abc import Mapping
from datetime import datetime

from bot.services.context import Context
from storage import deliveries, jobs
from storage.job_types import HandleArticleChangeJob


async def record_deliveries(ctx: Context, jobs_by_key: Mapping[str, jobs.Job | None]) -> None:
    """Record each delivery key in `jobs_by_key` and enqueue its job, if any. A known key is skipped."""
    async with ctx.db.connection() as connection:
        for delivery_key, job in jobs_by_key.items():
            is_new = await deliveries.record_delivery(connection, delivery_key, job)
            if is_new and isinstance(job, HandleArticleChangeJob):
                await deliveries.set_bookmark(connection, "article_changed", job.changed_at)


async def enqueue_job(ctx: Context, job: jobs.Job) -> None:
    """Enqueue `job`, which adds a note or posts a notice."""
    async with ctx.db.connection() as connection:
        await jobs.enqueue_jobs(connection, job)


async def get_bookmark(ctx: Context, name: str) -> datetime | None:
    """Return the timestamp of the bookmark `name`, or None."""
    async with ctx.db.connection() as connection:
        return await deliveries.get_bookmark(connection, name)


async def set_bookmark(ctx: Context, name: str, timestamp: datetime) -> None:
    """Set the bookmark `name` to `timestamp`."""
    async with ctx.db.connection() as connection:
        await deliveries.set_bookmark(connection, name, timestamp)
