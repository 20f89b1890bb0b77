"""A real Intercom conversation, reduced to the parts that were visible to the customer."""

from collections.abc import Collection
from datetime import datetime
from typing import Self

from pydantic import Field

from storage.domain.base import Model, Text
from storage.domain.images import ImageSource
from storage.domain.simulations import Channel, ObservedHandoff, Role, Source


class ConversationPart(Model):
    """One message of a conversation."""

    id: Text
    role: Role
    text: Text
    created_at: datetime | None = None
    redacted: bool = False
    generated: bool = Field(False, description="Fin generated the text; false for a predefined message")
    connectors: tuple[Text, ...] = Field((), description="The connectors that ran just before this part")
    images: tuple[ImageSource, ...] | None = Field(None, description="None if the source gave only text")
    handoff: ObservedHandoff | None = Field(
        None, description="The handoff of a Fin part, if Intercom's events show it"
    )


class Conversation(Model):
    """A real conversation, without its private notes."""

    id: Text
    parts: tuple[ConversationPart, ...]
    url: Text | None = None
    contact: Text | None = None
    other_contacts: tuple[Text, ...] = Field((), description="The participants other than `contact`")
    brand: Text | None = None
    channel: Channel = "chat"
    is_synthetic: bool = Field(False, description="Evaldesk created the conversation to test the real Fin")
    truncated: bool = Field(False, description="Intercom returned only the newest parts")
    is_poorly_rated: bool = False
    rating_remark: Text = ""
    sources: tuple[Source, ...] = ()

    @property
    def contact_ids(self) -> set[str]:
        return set(filter(None, (self.contact, *self.other_contacts)))

    def redact_parts(self, part_ids: Collection[str]) -> Self:
        """Return a copy in which the parts in `part_ids` are marked as redacted and have no text or images."""
        redaction = {"text": "", "redacted": True, "images": ()}
        parts = (part.model_copy(update=redaction) if part.id in part_ids else part for part in self.parts)
        return self.model_copy(update={"parts": tuple(parts)})
