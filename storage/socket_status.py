"""The Socket Mode state of each web process, stored as heartbeats so that other processes can read it."""

from datetime import timedelta
from typing import Literal

from sqlalchemy import delete, func, select

from storage.database import Connection
from storage.deliveries import set_bookmark
from storage.tables import bookmarks

type SocketState = Literal["connected", "disconnected"]
HEARTBEAT_SECONDS = 5
_BOOKMARK_PREFIX = "slack_socket:"
_IS_EXPIRED = bookmarks.c.timestamp < func.now() - timedelta(seconds=3 * HEARTBEAT_SECONDS)


async def save_state(connection: Connection, process_id: str, state: SocketState | None) -> None:
    """Replace the heartbeat of `process_id`, or delete it if `state` is None. Expired ones are deleted too."""
    is_same_process = bookmarks.c.name.endswith(f":{process_id}")
    await connection.execute(
        delete(bookmarks).where(bookmarks.c.name.startswith(_BOOKMARK_PREFIX), is_same_process | _IS_EXPIRED)
    )
    if state:
        await set_bookmark(connection, f"{_BOOKMARK_PREFIX}{state}:{process_id}")


async def count_processes(connection: Connection) -> dict[SocketState, int]:
    """Return the number of processes in each state, ignoring expired heartbeats."""
    query = select(bookmarks.c.name).where(bookmarks.c.name.startswith(_BOOKMARK_PREFIX), ~_IS_EXPIRED)
    states = [name.split(":")[1] for name in await connection.scalars(query)]
    return {"connected": states.count("connected"), "disconnected": states.count("disconnected")}
