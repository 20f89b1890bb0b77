"""Caches the judge model's analysis of each criterion, so that every run interprets it the same way."""

import hashlib
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.dialects.postgresql import insert

from storage import tombstones
from storage.database import Connection, Database
from storage.tables import criterion_analyses as analyses
from storage.tables import revisions


class CriterionAnalysisStore:
    """Stores criterion analyses in PostgreSQL, as JSON."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def get_analysis(self, key: str) -> Any:
        """Return the analysis that is stored under `key`, or None."""
        async with self._database.connection() as connection:
            return await connection.scalar(select(analyses.c.analysis).where(analyses.c.key == key))

    async def add_analysis(self, key: str, criterion: str, analysis: Any) -> Any:
        """Store `analysis` unless `key` already has one, and return the stored analysis.

        If `criterion` was erased, return `analysis` without storing it.
        """
        query = insert(analyses).values(key=key, criterion_md5=func.md5(criterion), analysis=analysis)
        # The update changes nothing. It makes RETURNING give the row that another process stored first.
        query = query.on_conflict_do_update(index_elements=["key"], set_={"key": key})
        async with self._database.transaction() as connection:
            if await _is_erased(connection, criterion):  # it may have been erased during the run
                return analysis
            return await connection.scalar(query.returning(analyses.c.analysis))


async def _is_erased(connection: Connection, criterion: str) -> bool:
    """Return whether an erased replay had `criterion`, and no other simulation has it."""
    await tombstones.get_erasure_version(connection)
    digest = hashlib.md5(criterion.encode(), usedforsecurity=False).hexdigest()
    if not await tombstones.find_erased_ids(connection, "criterion", [digest]):
        return False
    referring_revisions = select(revisions.c.id).where(
        revisions.c.body.contains({"checks": [{"reply": criterion}]})
    )
    return not await connection.scalar(select(referring_revisions.exists()))
