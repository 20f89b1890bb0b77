"""The ids of erased records. Writers check them, so that erased text is not stored again."""

from collections.abc import Collection
from datetime import datetime
from typing import Literal

from sqlalchemy import func, select, text

from storage import changes, database, deliveries
from storage.database import Connection
from storage.documents import match_any
from storage.tables import tombstones

# The id of a part is "conversation id/part id". That of a criterion is its MD5.
type TombstoneKind = Literal["conversation", "contact", "part", "criterion"]
type ErasureVersion = datetime | None
_LOCK_NAME = _VERSION_BOOKMARK = "erasure"


async def begin_erasure(connection: Connection) -> None:
    """Advance the erasure version. Block writers and `get_erasure_version` until the transaction ends."""
    await changes.lock_writes(connection)
    await database.acquire_advisory_lock(connection, _LOCK_NAME)
    await deliveries.set_bookmark(connection, _VERSION_BOOKMARK)


async def get_erasure_version(connection: Connection) -> ErasureVersion:
    """Return a value that changes with every erasure. In a transaction, block erasures until it ends."""
    await connection.execute(select(func.pg_advisory_xact_lock_shared(func.hashtextextended(_LOCK_NAME, 0))))
    return await deliveries.get_bookmark(connection, _VERSION_BOOKMARK)


async def add_tombstones(connection: Connection, kind: TombstoneKind, ids: Collection[str]) -> None:
    """Record that the records of `kind` with `ids` were erased."""
    query = """INSERT INTO tombstones (kind, id) SELECT :kind, unnest(CAST(:ids AS text[]))
               ON CONFLICT DO NOTHING"""
    await connection.execute(text(query), {"kind": kind, "ids": list(ids)})


async def find_erased_ids(connection: Connection, kind: TombstoneKind, ids: Collection[str]) -> set[str]:
    """Return those of `ids` that have a tombstone."""
    if not ids:
        return set()
    query = select(tombstones.c.id).where(tombstones.c.kind == kind, match_any(tombstones.c.id, ids))
    return set(await connection.scalars(query))


def format_part_id(conversation_id: str, part_id: str) -> str:
    """Return the tombstone id of a conversation part."""
    return f"{conversation_id}/{part_id}"
