"""Builds each configuration's index, and reuses the work done for every unchanged article."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Protocol
from weakref import WeakKeyDictionary

from bot.retrieval.protocol import ArticleFilter
from storage.domain.configuration import Article, Configuration

# These modules import numpy, which takes 0.1 s. Commands that never search avoid that cost.
lazy from bot.retrieval.index import PassageIndex
lazy from bot.retrieval.postings import Segment, compute_digest, encode_postings

STORE_BATCH_SIZE = 500
MAX_CHANGED_FRACTION = 0.1  # if a larger fraction of the articles has changed, the shared segment is rebuilt
MAX_CACHED_INDEXES = 16  # for each configuration


class PostingsStore(Protocol):
    """Persistent storage for each article's encoded postings, keyed by the article's digest."""

    async def load_postings(self, digests: Collection[str]) -> dict[str, bytes]:
        """Return the postings of those `digests` that are stored."""

    async def save_postings(self, postings_by_digest: Mapping[str, bytes]) -> None:
        """Store `postings_by_digest`, skipping digests that are already stored."""


@dataclass
class _Corpus:
    """A configuration's articles with their digests. `indexes` is keyed by the visibility of each targeting example."""

    articles: Sequence[tuple[str, Article]]
    segments: Sequence[Segment]
    indexes: dict[tuple[bool, ...], PassageIndex] = field(default_factory=dict)

    def create_index(self, is_visible: ArticleFilter) -> PassageIndex:
        return PassageIndex(
            {digest: article for digest, article in self.articles if is_visible(article)}, self.segments
        )


class Indexer:
    """Builds and caches a PassageIndex for each configuration and each set of visible articles."""

    def __init__(self, store: PostingsStore) -> None:
        self._store = store
        self._shared_segment: Segment | None = None
        self._corpora: WeakKeyDictionary[Configuration, _Corpus] = WeakKeyDictionary()
        self._lock = asyncio.Lock()

    async def get_index(self, configuration: Configuration, is_visible: ArticleFilter) -> PassageIndex:
        """Return the index of the articles in `configuration` that pass `is_visible`."""
        visibility = tuple(map(is_visible, configuration.targeting_examples))
        corpus = self._corpora.get(configuration)
        if corpus and visibility in corpus.indexes:
            return corpus.indexes[visibility]
        async with self._lock:
            if configuration not in self._corpora:
                self._corpora[configuration] = await self._load_corpus(configuration)
            corpus = self._corpora[configuration]
            if visibility not in corpus.indexes:
                corpus.indexes[visibility] = await asyncio.to_thread(corpus.create_index, is_visible)
                if len(corpus.indexes) > MAX_CACHED_INDEXES:
                    del corpus.indexes[next(iter(corpus.indexes))]
            return corpus.indexes[visibility]

    async def _load_corpus(self, configuration: Configuration) -> _Corpus:
        digest_article_pairs = await asyncio.to_thread(
            lambda: [(compute_digest(article), article) for article in configuration.articles]
        )
        articles = dict(digest_article_pairs)
        if shared_segment := self._shared_segment:
            changed_articles = {
                digest: article
                for digest, article in articles.items()
                if digest not in shared_segment.passage_ranges
            }
            if len(changed_articles) <= MAX_CHANGED_FRACTION * len(articles):
                return _Corpus(
                    digest_article_pairs, [shared_segment, await self._load_segment(changed_articles)]
                )
        self._shared_segment = await self._load_segment(articles)
        return _Corpus(digest_article_pairs, [self._shared_segment])

    async def _load_segment(self, articles: Mapping[str, Article]) -> Segment:
        def encode_articles(digests: Collection[str]) -> dict[str, bytes]:
            return {digest: encode_postings(articles[digest]) for digest in digests}

        postings: dict[str, bytes] = {}
        for digests in batched(articles, STORE_BATCH_SIZE, strict=False):
            postings |= await self._store.load_postings(digests)
            if missing_digests := [digest for digest in digests if digest not in postings]:
                new_postings = await asyncio.to_thread(encode_articles, missing_digests)
                await self._store.save_postings(new_postings)
                postings |= new_postings
        return await asyncio.to_thread(Segment, postings)
