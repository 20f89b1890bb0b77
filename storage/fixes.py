"""Queries for the state of "fix it" requests."""

from typing import Any

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection
from storage.domain.documents import Actor
from storage.domain.runs import Fix
from storage.tables import fixes


async def insert_fix(connection: Connection, trial_id: int, actor: Actor, request_key: str) -> int:
    """Insert a fix for `trial_id` and return its id. A repeated `request_key` returns the existing id."""
    query = insert(fixes).values(trial=trial_id, requested_by=actor, request_key=request_key)
    await connection.execute(query.on_conflict_do_nothing())
    fix_id: int = (
        await connection.execute(select(fixes.c.id).filter_by(request_key=request_key))
    ).scalar_one()
    return fix_id


async def get_fix(connection: Connection, fix_id: int) -> Fix | None:
    """Return the fix with `fix_id`, or None."""
    row = (
        await connection.execute(select(*(fixes.c[name] for name in Fix.model_fields)).filter_by(id=fix_id))
    ).first()
    return Fix(**row._mapping) if row else None


async def update_fix(connection: Connection, fix_id: int, **columns: Any) -> None:
    """Set `columns` in the row of `fix_id`."""
    await connection.execute(update(fixes).filter_by(id=fix_id).values(**columns))
