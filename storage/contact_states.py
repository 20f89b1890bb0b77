"""Records which Intercom contacts were merged or deleted."""

from sqlalchemy import select, text
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection
from storage.tables import contact_states

# UNION discards repeated rows, so both recursions terminate on a cycle.
_MERGED_IDS = text("""
    WITH RECURSIVE merged(id) AS (
        SELECT CAST(:id AS text)
        UNION SELECT state.id FROM contact_states state JOIN merged ON state.merged_into = merged.id
    ) SELECT id FROM merged""")
_SURVIVOR_ID = text("""
    WITH RECURSIVE targets(id) AS (
        SELECT CAST(:id AS text)
        UNION SELECT merged_into FROM contact_states JOIN targets USING (id) WHERE merged_into IS NOT NULL
    ) SELECT id FROM targets LEFT JOIN contact_states USING (id) WHERE merged_into IS NULL""")


async def record_merge(connection: Connection, merged_id: str, target_id: str) -> None:
    """Record that the contact `merged_id` was merged into `target_id`."""
    await _upsert_state(connection, merged_id, merged_into=target_id)


async def record_deletion(connection: Connection, contact_id: str) -> None:
    """Record that `contact_id` was deleted in Intercom."""
    await _upsert_state(connection, contact_id, deleted=True)


async def _upsert_state(connection: Connection, contact_id: str, **values: object) -> None:
    query = insert(contact_states).values(id=contact_id, **values)
    await connection.execute(query.on_conflict_do_update(index_elements=["id"], set_=values))


async def is_deleted(connection: Connection, contact_id: str) -> bool:
    """Return whether a deletion of `contact_id` was recorded."""
    return bool(await connection.scalar(select(contact_states.c.deleted).filter_by(id=contact_id)))


async def list_merged_ids(connection: Connection, contact_id: str) -> list[str]:
    """Return `contact_id` and every id that was merged into it, directly or transitively."""
    return list(await connection.scalars(_MERGED_IDS, {"id": contact_id}))


async def get_survivor_id(connection: Connection, contact_id: str) -> str:
    """Return the last id of the merge chain that starts at `contact_id`, or `contact_id` on a cycle."""
    return await connection.scalar(_SURVIVOR_ID, {"id": contact_id}) or contact_id
