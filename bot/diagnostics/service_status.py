"""Reads the state of the job queue and of the Slack connections, for monitoring."""

from collections.abc import Mapping
from dataclasses import dataclass

from bot.services.context import Context
from storage import queue_sql, socket_status, threads


@dataclass(frozen=True)
class ServiceStatus:
    """The state of all processes that share the database."""

    backlog: queue_sql.Backlog
    socket_counts_by_state: Mapping[socket_status.SocketState, int]
    stale_card_count: int


async def load_service_status(ctx: Context) -> ServiceStatus:
    """Return the job backlog, the Socket Mode connections, and the number of cards whose update failed."""
    async with ctx.db.connection() as connection:
        return ServiceStatus(
            await queue_sql.get_backlog(connection),
            await socket_status.count_processes(connection),
            len(await threads.find_cards(connection, digest=threads.STALE_DIGEST)),
        )
