"""Queries for Releases and for the documents that they override."""

from typing import Any

from sqlalchemy import ColumnElement, delete, insert, select, update

from storage.change_state import select_reverted_by
from storage.changes import load_differences
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Difference, Release
from storage.tables import branches, changes, heads, revisions

_SELECT_RELEASES = select(branches, select_reverted_by("branches.change")).where(
    branches.c.id != MAIN_BRANCH_ID
)


async def insert_release(connection: Connection, name: str, author: Actor) -> Release:
    """Insert an empty, open Release and return it."""
    query = insert(branches).values(name=name, author=author).returning(branches)
    return Release(**(await connection.execute(query)).one()._mapping)


async def get_release(connection: Connection, release_id: int) -> Release | None:
    """Return the Release with `release_id`, or None."""
    row = (await connection.execute(_SELECT_RELEASES.where(branches.c.id == release_id))).first()
    return Release(**row._mapping) if row else None


async def list_recent_releases(
    connection: Connection, status: str | None = "open", limit: int | None = None
) -> list[Release]:
    """Return the Releases that have `status`, or all if it is None, newest first."""
    query = _SELECT_RELEASES.order_by(branches.c.id.desc()).limit(limit)
    rows = await connection.execute(query.where(branches.c.status == status) if status else query)
    return [Release(**row._mapping) for row in rows]


async def update_release(connection: Connection, release_id: int, **columns: Any) -> None:
    """Set `columns` in the row of `release_id`."""
    await connection.execute(update(branches).where(branches.c.id == release_id).values(**columns))


async def list_overrides(connection: Connection, release_id: int) -> list[Difference]:
    """Return each document that the Release overrides, as a difference from its base revision on main."""
    query = select(heads.c.kind, heads.c.key, revisions.c.name, heads.c.main_base, heads.c.revision)
    query = query.join_from(heads, revisions).where(heads.c.branch == release_id).order_by(heads.c.revision)
    return await load_differences(connection, (await connection.execute(query)).all())


async def list_editor_ids(connection: Connection, release_id: int) -> set[str]:
    """Return the ids of the authors of the Release's changes."""
    return set(
        await connection.scalars(select(changes.c.author["id"].astext).where(changes.c.branch == release_id))
    )


def _match_override(release_id: int, override: Difference) -> ColumnElement[bool]:
    return (heads.c.branch == release_id) & (heads.c.kind == override.kind) & (heads.c.key == override.key)


async def set_main_base(
    connection: Connection, release_id: int, override: Difference, revision_id: int | None
) -> None:
    """Set the revision on main that `override` is based on."""
    await connection.execute(
        update(heads).where(_match_override(release_id, override)).values(main_base=revision_id)
    )


async def delete_override(connection: Connection, release_id: int, override: Difference) -> None:
    """Delete `override`, so that the Release inherits main's version of the document."""
    await connection.execute(delete(heads).where(_match_override(release_id, override)))
