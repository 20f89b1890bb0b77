"""Asks a model for a search query in the language and vocabulary of the articles."""

import asyncio
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from heapq import nsmallest

from pydantic import Field

import prompts
from bot.llm.client import Model, StructuredOutput
from bot.llm.messages import Image, UserMessage
from bot.llm.usage import UsageTracker
from bot.text.prompt_formatting import SPEAKER_LABELS, encode_json, encode_json_lines
from storage.domain.configuration import Article
from storage.domain.results import Turn
from storage.domain.simulations import Message

MAX_LANGUAGES = 4
MAX_SAMPLES = 16
MAX_SAMPLE_CHARACTERS = 80
MAX_EARLIER_MESSAGES = 6
MAX_EARLIER_MESSAGE_CHARACTERS = 400
MAX_LAST_MESSAGE_CHARACTERS = 6000
MAX_CACHED_QUERIES = 5000


class SearchQuery(StructuredOutput):
    language: str
    keywords: str


class SearchQueries(StructuredOutput):
    queries: list[SearchQuery] = Field(max_length=MAX_LANGUAGES)


def sample_articles(articles: Iterable[Article]) -> str:
    """Return the first characters of up to MAX_SAMPLES `articles`, which show the model their language and
    vocabulary.

    The articles are selected by a hash of the title, so an edit rarely changes the sample.
    """
    sampled_articles = nsmallest(
        MAX_SAMPLES, articles, key=lambda article: hashlib.sha256(article.title.encode()).digest()
    )
    return encode_json_lines(
        " ".join(f"{article.title}: {article.body}".split())[:MAX_SAMPLE_CHARACTERS]
        for article in sampled_articles
    )


def format_request(article_samples: str, messages: Sequence[Message | Turn]) -> str:
    """Return the user message that asks for search queries. The last of `messages` must be the customer's."""
    *earlier_messages, last_message = messages[-MAX_EARLIER_MESSAGES - 1 :]
    history = [
        f"{SPEAKER_LABELS[message.role]}: {encode_json(message.text[:MAX_EARLIER_MESSAGE_CHARACTERS])}"
        for message in earlier_messages
    ]
    sections = [
        f"Openings of articles:\n{article_samples}",
        "\n".join(["Earlier messages:", *history]) if history else "",
        f"The customer's last message:\n{encode_json(last_message.text[:MAX_LAST_MESSAGE_CHARACTERS])}",
    ]
    return "\n\n".join(filter(None, sections))


@dataclass
class _CacheEntry:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    queries: list[str] | None = None


class QueryWriter:
    """Writes and caches search queries, so repeated trials, both sides of a comparison and the judge share
    one model call.
    """

    def __init__(self) -> None:
        # Unlike with `alru_cache`, a waiter retries after a failure, which may be another run's exhausted budget.
        self._get_entry = lru_cache(MAX_CACHED_QUERIES)(lambda model_name, digest: _CacheEntry())

    async def write_queries(
        self, model: Model, request: str, usage_tracker: UsageTracker, images: Sequence[Image] = ()
    ) -> list[str]:
        """Return one query for each language of the articles. A failed call is not cached."""
        digest = hashlib.sha256(b"".join([request.encode(), *(image.data for image in images)])).digest()
        entry = self._get_entry(model.name, digest)
        async with entry.lock:
            if entry.queries is None:
                system_prompt = prompts.load_prompt("search_query")
                response = await model.generate_output(
                    SearchQueries,
                    system_prompt,
                    [UserMessage(request, images)],
                    usage_tracker,
                    deterministic=True,
                )
                entry.queries = [query.keywords for query in response.queries]
            return entry.queries
