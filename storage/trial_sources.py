"""Loads the articles and guidance that a trial's events name, at the revisions that its run used."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import text

from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.runs import Run


@dataclass(frozen=True)
class PinnedContent:
    """An article or guidance as a run used it. `branch` is where it exists now, or None if it was deleted."""

    kind: str
    key: str
    name: str
    text: str
    branch: int | None


_LOAD_PINNED_CONTENT = text(f"""
    SELECT r.kind, r.key, r.name, coalesce(r.body ->> 'body', r.body ->> 'text'), (
        SELECT max(h.branch) FROM heads h JOIN branches b ON b.id = h.branch JOIN revisions head ON head.id = h.revision
        WHERE h.branch IN ({MAIN_BRANCH_ID}, :branch) AND h.kind = r.kind AND h.key = r.key
          AND b.status = 'open' AND head.body IS NOT NULL)
    FROM revisions r
    WHERE r.id IN (SELECT unnest(revisions) FROM configurations WHERE digest = :configuration)
      AND r.kind IN ('article', 'guidance') AND r.name = ANY(:names) AND r.body IS NOT NULL
    ORDER BY r.id""")


async def load_pinned_content(
    connection: Connection, run: Run, names: Collection[str]
) -> list[PinnedContent]:
    """Return the articles and guidance in the configuration of `run` that have one of `names`."""
    parameters = {"branch": run.branch, "configuration": run.configuration, "names": list(names)}
    return (
        [PinnedContent(*row) for row in await connection.execute(_LOAD_PINNED_CONTENT, parameters)]
        if names
        else []
    )
