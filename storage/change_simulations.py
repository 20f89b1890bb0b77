"""Finds the runnable simulations that a change added or edited."""

from sqlalchemy import text

from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID

_LIST_RUNNABLE_KEYS = text("""
    SELECT r.key FROM revisions r JOIN heads h ON h.branch = :main AND h.kind = r.kind AND h.key = r.key
    WHERE r.change = :change AND r.kind = 'simulation' AND r.body IS NOT NULL
      AND r.body #> '{replay,erased}' IS DISTINCT FROM 'true' LIMIT :limit""")


async def list_runnable_keys(connection: Connection, change_id: int, limit: int | None = None) -> list[str]:
    """Return the keys of the simulations that the change added or edited, and that are on main and not erased."""
    return list(
        await connection.scalars(
            _LIST_RUNNABLE_KEYS, {"main": MAIN_BRANCH_ID, "change": change_id, "limit": limit}
        )
    )
