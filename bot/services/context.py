"""The application context that is passed to every use case."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property

import aiohttp
from async_lru import alru_cache
from cachetools import TTLCache

from bot.intercom.client import IntercomClient
from bot.llm.client import Model, ModelRegistry
from bot.retrieval.indexer import Indexer
from bot.retrieval.protocol import Retriever
from bot.retrieval.query_writer import QueryWriter
from bot.retrieval.retriever import KeywordRetriever
from bot.settings import Settings
from storage import documents
from storage.article_postings import ArticlePostingsStore
from storage.database import Database
from storage.domain.configuration import Configuration

# Enough for main, a Release and one more. The limit is low because each may hold a large search index.
_MAX_CACHED_CONFIGURATIONS = 3
_MAX_CACHED_NAMES = 10_000
NAME_CACHE_SECONDS = 30


@dataclass(frozen=True)
class Context:
    """The settings, database, clients and caches of one process."""

    settings: Settings
    db: Database
    http: aiohttp.ClientSession
    intercom: IntercomClient
    models: ModelRegistry
    # The private job queue of a command that runs its own jobs instead of leaving them to a server.
    queue: str | None = None
    # Display names by customer handle. Only some lookups are cached, so this is not a function's cache.
    customer_names: TTLCache[str, str] = field(
        default_factory=lambda: TTLCache(_MAX_CACHED_NAMES, NAME_CACHE_SECONDS)
    )
    _query_writer: QueryWriter = field(default_factory=QueryWriter)

    @cached_property
    def _indexer(self) -> Indexer:
        return Indexer(ArticlePostingsStore(self.db))

    def create_retriever(self, model: Model) -> Retriever:
        """Return a retriever whose queries `model` writes. All retrievers share their indexes and cached queries."""
        return KeywordRetriever(self._indexer, self._query_writer, model)

    async def load_configuration(self, digest: str) -> Configuration:
        """Return the configuration that `digest` identifies.

        The content of a digest never changes, so it is cached, and trials share one instance and its search
        index.
        """
        return await self._load_cached_configuration(digest)

    @cached_property
    def _load_cached_configuration(self) -> Callable[[str], Awaitable[Configuration]]:
        return alru_cache(maxsize=_MAX_CACHED_CONFIGURATIONS)(self._read_configuration)

    async def _read_configuration(self, digest: str) -> Configuration:
        async with self.db.connection() as connection:
            return await documents.load_configuration(connection, digest)
