"""The keyword implementation of the Retriever protocol."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.llm.client import Model
from bot.llm.messages import Image
from bot.llm.usage import UsageTracker
from bot.retrieval.indexer import Indexer
from bot.retrieval.protocol import ArticleFilter, Passage
from bot.retrieval.query_writer import QueryWriter, format_request
from storage.domain.configuration import Configuration
from storage.domain.results import Turn
from storage.domain.simulations import Message

# Less than the model query's weight of 1, so that a long email footer cannot outrank the customer's request.
CUSTOMER_TEXT_WEIGHT = 0.5
RECENCY_WEIGHTS = (1.0, 0.35, 0.15)  # of the customer's last messages, newest first
MAX_QUERY_CHARACTERS = 500


@dataclass(frozen=True)
class KeywordRetriever:
    """Combines the BM25 scores of a model-written query with those of the customer's own words."""

    indexer: Indexer
    query_writer: QueryWriter
    model: Model

    async def search_passages(
        self,
        configuration: Configuration,
        messages: Sequence[Message | Turn],
        is_visible: ArticleFilter,
        usage_tracker: UsageTracker,
        images: Sequence[Image] = (),
    ) -> list[Passage]:
        """Return the best passages for the last customer message. No model is called if all passages fit in a
        prompt.
        """
        if not configuration.articles:
            return []
        index = await self.indexer.get_index(configuration, is_visible)
        customer_indexes = [
            message_index for message_index, message in enumerate(messages) if message.role == "customer"
        ]
        customer_texts = [
            messages[message_index].text[:MAX_QUERY_CHARACTERS]
            for message_index in reversed(customer_indexes)
        ]
        model_queries = []
        if customer_indexes and not index.fits_in_prompt:
            request = format_request(index.article_samples, messages[: customer_indexes[-1] + 1])
            model_queries = await self.query_writer.write_queries(self.model, request, usage_tracker, images)
        return index.search_passages(
            [
                ([(text[:MAX_QUERY_CHARACTERS], 1.0) for text in model_queries], 1.0),
                (list(zip(customer_texts, RECENCY_WEIGHTS, strict=False)), CUSTOMER_TEXT_WEIGHT),
            ]
        )
