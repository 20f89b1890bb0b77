"""The context that an agent under test receives for one trial."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from pydantic import JsonValue

from bot.llm.messages import Image
from bot.llm.usage import UsageTracker
from bot.retrieval.protocol import Passage, Retriever
from bot.simulation.audiences import Membership, UnknownMembership
from storage.domain.base import normalize_name
from storage.domain.configuration import Configuration, Customer, TargetedContent
from storage.domain.results import Turn
from storage.domain.simulations import Channel, Message


@dataclass(frozen=True, kw_only=True)
class AgentContext:
    """Everything that an agent may read during one trial.

    The checks, the follow-up instructions and the original reply are deliberately excluded.
    """

    conversation_id: str  # unique to the trial, and unchanged when the trial resumes
    initial_messages: tuple[Message, ...]
    customer: Customer | None  # None for the Test customer
    attributes: dict[str, JsonValue]  # the customer's attributes, overridden by the simulation's
    membership: Membership
    brand: str | None
    channel: Channel
    time: datetime  # in the customer's time zone
    connector_responses: dict[str, JsonValue]  # a replay's recorded responses, overridden by the simulation's
    configuration: Configuration
    release: str | None
    retriever: Retriever | None  # None only if the caller never searches the articles
    # Keyed by the message's index in `initial_messages`.
    images_by_message: Mapping[int, Sequence[Image]] = field(default_factory=dict)

    @property
    def images(self) -> list[Image]:
        return [image for _, images in sorted(self.images_by_message.items()) for image in images]

    def is_visible(self, item: TargetedContent) -> bool:
        """Return whether `item` targets this brand, this channel and one of the customer's audiences."""
        return (
            self._matches_brand_and_channel(item)
            and self.membership.is_in_any_audience(item.audiences) is True
        )

    def explain_unknown_visibility(self) -> str | None:
        """Return why the visibility of an item in the configuration cannot be decided, or None if it always can."""
        configuration = self.configuration
        articles = configuration.targeting_examples
        for item in (
            *articles,
            *configuration.guidance,
            *configuration.procedures,
            *configuration.skills,
            *configuration.connectors,
        ):
            is_member = self.membership.is_in_any_audience(item.audiences)
            if isinstance(is_member, UnknownMembership) and self._matches_brand_and_channel(item):
                return is_member.reason
        return None

    def get_messages(self, turns: Sequence[Turn]) -> list[Message | Turn]:
        """Return the whole conversation: the initial messages, followed by `turns`."""
        return [*self.initial_messages, *turns]

    async def find_passages(self, turns: Sequence[Turn], usage_tracker: UsageTracker) -> list[Passage]:
        """Return the passages for the last customer message, ignoring one that only ends the conversation."""
        assert self.retriever, "build_agent_context() was called without a retriever"
        messages = self.get_messages([turn for turn in turns if not turn.leaves])
        return await self.retriever.search_passages(
            self.configuration, messages, self.is_visible, usage_tracker, self.images
        )

    def _matches_brand_and_channel(self, item: TargetedContent) -> bool:
        matches_brand = (
            not item.brands
            or self.brand is None
            or normalize_name(self.brand) in map(normalize_name, item.brands)
        )
        return matches_brand and (not item.channels or self.channel in item.channels)
