"""Queries for deliveries and bookmarks.

A delivery is an incoming event, stored so that it is handled once and survives a crash. A bookmark is a named
timestamp.
"""

from datetime import datetime
from typing import Any

from sqlalchemy import delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection, to_json
from storage.jobs import Job
from storage.queue_sql import DEFER_JOB_SQL
from storage.tables import bookmarks, deliveries

_INSERT_DELIVERY_SQL = """INSERT INTO deliveries (key, payload) VALUES (:key, CAST(CAST(:payload AS text) AS jsonb))
            ON CONFLICT DO NOTHING RETURNING key"""
_INSERT_DELIVERY = text(_INSERT_DELIVERY_SQL)
_INSERT_AND_ENQUEUE = text(f"WITH stored AS ({_INSERT_DELIVERY_SQL}) SELECT {DEFER_JOB_SQL} FROM stored")


async def record_delivery(
    connection: Connection, key: str, job: Job | None = None, payload: Any = None
) -> bool:
    """Store the delivery `key` and enqueue `job`, in one statement. Return False if `key` is a duplicate."""
    parameters = {
        "key": key,
        "payload": None if payload is None else to_json(payload),
        **(job.to_sql_parameters() if job else {}),
    }
    return (
        await connection.execute(_INSERT_AND_ENQUEUE if job else _INSERT_DELIVERY, parameters)
    ).first() is not None


async def get_payload(connection: Connection, key: str) -> Any:
    """Return the payload of the delivery `key`, or None if it has been handled or does not exist."""
    return await connection.scalar(select(deliveries.c.payload).where(deliveries.c.key == key))


async def set_payload(connection: Connection, key: str, payload: Any) -> None:
    """Replace the payload of the delivery `key`."""
    await connection.execute(update(deliveries).where(deliveries.c.key == key).values(payload=payload))


async def get_bookmark(connection: Connection, name: str) -> datetime | None:
    """Return the timestamp of the bookmark `name`, or None."""
    timestamp: datetime | None = await connection.scalar(
        select(bookmarks.c.timestamp).where(bookmarks.c.name == name)
    )
    return timestamp


async def set_bookmark(connection: Connection, name: str, timestamp: datetime | None = None) -> None:
    """Set the bookmark `name` to `timestamp`, which defaults to the database's current time."""
    query = insert(bookmarks).values(name=name, timestamp=timestamp or func.now())
    await connection.execute(
        query.on_conflict_do_update(index_elements=["name"], set_={"timestamp": query.excluded.timestamp})
    )


async def delete_bookmark(connection: Connection, name: str) -> None:
    """Delete the bookmark `name`, if it exists."""
    await connection.execute(delete(bookmarks).where(bookmarks.c.name == name))


async def count_bookmarks(connection: Connection, prefix: str) -> int:
    """Return the number of bookmarks whose name starts with `prefix`."""
    return (
        await connection.execute(select(func.count()).where(bookmarks.c.name.startswith(prefix)))
    ).scalar_one()
