"""The interface between retrieval and its callers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from bot.llm.messages import Image
from bot.llm.usage import UsageTracker
from storage.domain.configuration import Article, Configuration
from storage.domain.results import Turn
from storage.domain.simulations import Message

MAX_PASSAGES = 5
type ArticleFilter = Callable[[Article], bool]


@dataclass(frozen=True)
class Passage:
    """A part of `article`. `id` is the same in every process while the article's title and body are unchanged."""

    id: str
    article: Article
    text: str


class Retriever(Protocol):
    """Finds the passages of a configuration's articles that are relevant to a conversation."""

    async def search_passages(
        self,
        configuration: Configuration,
        messages: Sequence[Message | Turn],
        is_visible: ArticleFilter,
        usage_tracker: UsageTracker,
        images: Sequence[Image] = (),
    ) -> list[Passage]:
        """Return up to MAX_PASSAGES passages for the last customer message in `messages`, best first.

        `is_visible` may read only an article's audiences, brands and channels. `images` are those of `messages`.
        Raise ModelError if a model request fails.
        """
