"""A shared cache of each article's search postings, so that a title and body are indexed only once."""

from collections.abc import Collection, Mapping

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from storage.database import Database
from storage.documents import match_any
from storage.tables import article_postings


class ArticlePostingsStore:
    """Stores serialized postings in PostgreSQL, by the digest of the article."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def load_postings(self, digests: Collection[str]) -> dict[str, bytes]:
        """Return the stored postings, by digest. A digest that has none is omitted."""
        query = select(article_postings).where(match_any(article_postings.c.digest, digests))
        async with self._database.connection() as connection:
            return {row.digest: row.postings for row in await connection.execute(query)}

    async def save_postings(self, postings_by_digest: Mapping[str, bytes]) -> None:
        """Store the postings of each digest that has none yet."""
        # Sorted, so that two workers lock the same rows in the same order.
        rows = [{"digest": digest, "postings": data} for digest, data in sorted(postings_by_digest.items())]
        async with self._database.connection() as connection:
            await connection.execute(insert(article_postings).on_conflict_do_nothing(), rows)
