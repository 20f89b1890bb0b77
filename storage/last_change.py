"""Finds the change that "undo my last change" refers to."""

from sqlalchemy import text

from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID

_FIND_LAST_CHANGE = text("""
    SELECT id FROM changes c
    WHERE branch = :main AND reverts IS NULL
      AND (status = 'published' OR (status = 'pending' AND author ->> 'id' = :author))
      AND author ->> 'id' = coalesce(:author, author ->> 'id')
      AND NOT EXISTS (SELECT FROM changes revert WHERE revert.reverts = c.id AND revert.status = 'published'
                      AND NOT EXISTS (SELECT FROM changes WHERE reverts = revert.id AND status = 'published'))
    ORDER BY coalesce(decided_at, created_at) DESC LIMIT 1""")


async def find_last_change(connection: Connection, author_id: str | None) -> int | None:
    """Return the id of the last change to main that is neither a revert nor reverted, or None.

    With `author_id`, consider that author's published and pending changes. Otherwise consider all published
    changes.
    """
    change_id: int | None = await connection.scalar(
        _FIND_LAST_CHANGE, {"main": MAIN_BRANCH_ID, "author": author_id}
    )
    return change_id
