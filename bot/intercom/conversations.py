"""Parses Intercom's conversation payload into a Conversation, and finds the Eval tags and /eval notes in it."""

import mimetypes
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import AliasPath, Field, ValidationError, field_validator

from bot.intercom.html import html_to_text
from bot.intercom.image_sources import find_inline_images
from bot.intercom.payloads import Payload
from bot.intercom.ratings import compute_complaint_score
from storage.domain.base import (
    MAX_CONTENT_LENGTH,
    MAX_NAME_LENGTH,
    Name,
    Text,
    list_field_errors,
    shorten_text,
)
from storage.domain.conversations import Conversation, ConversationPart
from storage.domain.errors import UserError
from storage.domain.images import ImageSource
from storage.domain.messages import Translatable
from storage.domain.simulations import ObservedHandoff, Role, Source
from storage.domain.validation_messages import describe_error

SYNTHETIC_ID_PREFIX = "evaldesk-"  # starts the ids of the users that Evaldesk creates to test the real Fin
MAX_RETURNED_PARTS = 500
_ESCALATED_STATES = ("escalated", "routed_to_team", "procedure_handoff")
_RESOLVED_STATES = ("assumed_resolution", "confirmed_resolution")
# These parts have a body, but are not messages between the participants.
_NON_MESSAGE_PART_TYPES = ("channel_and_reply_time_expectation", "call_summary", "conversation_summary")
_EVAL_TAG = re.compile(r"\s*eval\s*:\s*(.*)", re.IGNORECASE)
_EVAL_COMMAND = re.compile(r"/eval\b[ \t:]*(.*)", re.IGNORECASE | re.DOTALL)
NAME_DELIMITERS = ' \u00a0\u202f"“”«»'


class Author(Payload):
    """The author of a conversation part."""

    type: str = ""
    id: Text = ""
    name: Text = ""
    email: Text = ""
    from_ai_agent: bool = False
    is_ai_answer: bool = False

    @property
    def role(self) -> Role:
        if self.type in ("user", "lead", "contact"):
            return "customer"
        if self.from_ai_agent or self.is_ai_answer:
            return "agent"
        is_operator = self.email.startswith("operator+") and self.email.endswith("@intercom.io")
        return "teammate" if self.type in ("admin", "team") and not is_operator else "bot"


class NamedRecord(Payload):
    """An object with an id and a name, such as a tag."""

    id: Text = ""
    name: Text = ""


class Attachment(NamedRecord):
    """A file attached to a conversation part."""

    url: Text = ""
    content_type: str = ""

    @property
    def is_image(self) -> bool:
        media_types = (self.content_type.lower(), mimetypes.guess_file_type(self.name)[0] or "")
        return any(media_type.startswith("image/") for media_type in media_types)


class RawPart(Payload):
    """A conversation part as Intercom sends it: a message, a note or an event."""

    id: Text = ""
    type: str = ""
    part_type: str = "comment"
    subject: str = ""
    body: str = ""
    created_at: datetime | None = None
    author: Author = Author()
    attachments: tuple[Attachment, ...] = ()
    redacted: bool = False
    tags: tuple[NamedRecord, ...] = ()
    connector_name: Text | None = Field(None, validation_alias=AliasPath("event_details", "action", "name"))
    assignee_type: Any = Field(None, validation_alias=AliasPath("assigned_to", "type"))

    @field_validator("tags", mode="before")
    @classmethod
    def _unwrap_tags(cls, tags: Any) -> Any:
        return tags.get("tags") or () if isinstance(tags, dict) else tags

    @property
    def is_note(self) -> bool:
        return self.part_type.startswith("note")

    def to_public_part(self, connector_names: tuple[str, ...]) -> ConversationPart | None:
        """Return this part as a public message, or None if it is a note, an event or empty.

        `connector_names` are the connectors that were called since the previous message.
        """
        if self.is_note or self.part_type in _NON_MESSAGE_PART_TYPES:
            return None
        attachment_labels = [f"[attachment: {file.name}]" for file in self.attachments]
        text = "\n\n".join(
            filter(None, [html_to_text(self.subject), html_to_text(self.body), *attachment_labels])
        )
        if not text and not self.redacted:
            return None
        return ConversationPart(
            id=self.id,
            role=self.author.role,
            text="" if self.redacted else text[:MAX_CONTENT_LENGTH],
            created_at=self.created_at,
            redacted=self.redacted,
            generated=self.author.is_ai_answer,
            connectors=connector_names,
            images=() if self.redacted else self._list_images(),
        )

    def _list_images(self) -> tuple[ImageSource, ...]:
        attached_images = [
            ImageSource(url=file.url, is_attachment=True) for file in self.attachments if file.is_image
        ]
        return (*find_inline_images(self.body), *attached_images)


class _ContentSource(Payload):
    title: Text = ""
    url: Text = ""

    def to_source(self) -> Source | None:
        title = shorten_text(self.title or self.url, MAX_NAME_LENGTH)
        url = self.url if self.url.startswith(("http://", "https://")) else None
        return Source(title=title, url=url) if title else None


class _Contact(Payload):
    id: Text = ""
    external_id: Text = ""


@dataclass(frozen=True)
class EvalCommand:
    """A teammate's request, by tag or by note, to add a reply to an Eval.

    `trigger_part_id` is the tagged part or the note. `reply_part_id` is the reply to add, or None if no reply
    of Fin's precedes the note.
    """

    trigger_part_id: str
    eval_name: str
    reply_part_id: str | None
    teammate: Author | None
    note_text: str | None = None  # everything after "/eval", or None for a tag


class RawConversation(Payload):
    """A conversation as Intercom sends it, including its notes and events."""

    id: Name
    created_at: datetime | None = None
    source: RawPart | None = None
    parts: tuple[RawPart, ...] | None = Field(
        None, validation_alias=AliasPath("conversation_parts", "conversation_parts")
    )
    total_part_count: int | None = Field(
        None, validation_alias=AliasPath("conversation_parts", "total_count")
    )
    contacts: tuple[_Contact, ...] | None = Field(None, validation_alias=AliasPath("contacts", "contacts"))
    brand: Any = Field(None, validation_alias=AliasPath("custom_attributes", "Brand"))
    fin_rating: int | None = Field(None, validation_alias=AliasPath("ai_agent", "rating"))
    resolution_state: str | None = Field(None, validation_alias=AliasPath("ai_agent", "resolution_state"))
    rating: int | None = Field(None, validation_alias=AliasPath("conversation_rating", "rating"))
    fin_remark: Text | None = Field(None, validation_alias=AliasPath("ai_agent", "rating_remark"))
    remark: Text | None = Field(None, validation_alias=AliasPath("conversation_rating", "remark"))
    content_sources: tuple[_ContentSource, ...] | None = Field(
        None, validation_alias=AliasPath("ai_agent", "content_sources", "content_sources")
    )

    @classmethod
    def parse_payload(cls, payload: Any) -> RawConversation:
        """Validate `payload` as a conversation. Raise UserError naming the first invalid field."""
        try:
            return cls.model_validate(payload)
        except ValidationError as error:
            field, problem = list_field_errors(error)[0][0], describe_error(error.errors()[0])
            raise UserError(
                "This is not a conversation as Intercom writes them: {field}: {problem}.",
                field=field or Translatable("top level"),
                problem=problem,
            ) from None

    @property
    def is_synthetic(self) -> bool:
        """Whether Evaldesk started this conversation to test the real Fin."""
        return any(contact.external_id.startswith(SYNTHETIC_ID_PREFIX) for contact in self.contacts or ())

    @property
    def complaint_score(self) -> int:
        """A score that grows with poor ratings and negative feedback. It is 0 if there is neither."""
        return compute_complaint_score([self.rating, self.fin_rating], self.resolution_state)

    def _find_final_handoff(self) -> dict[str, ObservedHandoff]:
        """Return the handoff of Fin's last public part, keyed by its id, or {} if it is not known.

        Intercom has no event for a handoff, so it is inferred from the assignments and the resolution state.
        """
        parts = self.parts or ()
        fin_indexes = (i for i in reversed(range(len(parts))) if parts[i].author.role == "agent")
        if (index := next((i for i in fin_indexes if parts[i].to_public_part(())), None)) is None:
            return {}
        is_escalated, part_id = self.resolution_state in _ESCALATED_STATES, parts[index].id
        for part in parts[index:]:
            role = part.author.role
            if part.assignee_type in ("team", "admin") and (
                role == "agent" or (is_escalated and role == "bot")
            ):
                return {part_id: "team"}
            if role == "teammate" and part.to_public_part(()):
                break
            if is_escalated and role == "customer" and part.to_public_part(()):
                return {}  # the escalation may be the answer to this later message
        if is_escalated:
            return {part_id: "unknown"}
        return {part_id: "none"} if self.resolution_state in _RESOLVED_STATES else {}

    def to_conversation(self, url: str | None = None) -> Conversation:
        """Return the public messages and the metadata as a Conversation. `url` is its link in the Inbox."""
        raw_parts = list(self.parts or ())
        is_truncated = len(raw_parts) >= MAX_RETURNED_PARTS or (self.total_part_count or 0) > len(raw_parts)
        if self.source:
            raw_parts.insert(0, self.source.model_copy(update={"created_at": self.created_at}))
        parts: list[ConversationPart] = []
        handoffs = self._find_final_handoff()
        called_connectors: tuple[str, ...] = ()
        for part in raw_parts:
            if part.part_type == "custom_action_finished" and part.connector_name:
                called_connectors += (part.connector_name,)
            elif public_part := part.to_public_part(called_connectors):
                parts.append(public_part.model_copy(update={"handoff": handoffs.get(part.id)}))
                called_connectors = ()
        contact_id = self.contacts[0].id or None if self.contacts else None
        # A participant who was removed from the conversation is still the author of their parts.
        contact_ids = {contact.id for contact in self.contacts or ()}
        contact_ids |= {part.author.id for part in raw_parts if part.author.role == "customer"}
        return Conversation(
            id=self.id,
            parts=tuple(parts),
            url=url,
            contact=contact_id,
            other_contacts=tuple(sorted(contact_ids - {"", contact_id})),
            brand=self.brand.strip() or None if isinstance(self.brand, str) else None,
            channel="email" if self.source and self.source.type == "email" else "chat",
            is_synthetic=self.is_synthetic,
            truncated=is_truncated,
            is_poorly_rated=self.complaint_score > 0,
            rating_remark=self.fin_remark or self.remark or "",
            sources=tuple(
                dict.fromkeys(filter(None, (item.to_source() for item in self.content_sources or ())))
            ),
        )

    def find_eval_commands(self) -> list[EvalCommand]:
        """Return a command for each "eval:" tag and each teammate's /eval note, in the order of the parts."""
        commands, last_reply_id = [], None
        for part in self.parts or ():
            for tag in part.tags:
                if (eval_name := parse_eval_tag(tag.name)) is not None:
                    commands.append(EvalCommand(part.id, eval_name, part.id, None))
            if part.is_note and part.author.role == "teammate":
                if (text := parse_note_command(part.body)) is not None:
                    eval_name = text.partition("\n")[0].strip(NAME_DELIMITERS)
                    commands.append(EvalCommand(part.id, eval_name, last_reply_id, part.author, text))
            elif part.author.role == "agent" and part.to_public_part(()):
                last_reply_id = part.id
        return commands


def parse_eval_tag(tag: str) -> str | None:
    """Return the Eval's name in a `tag` such as "eval: Refunds", or None for any other tag."""
    match = _EVAL_TAG.fullmatch(tag)
    return match and match[1].strip()


def parse_note_command(body: str) -> str | None:
    """Return the text after "/eval" in the note `body`, or None if the note is not that command."""
    match = _EVAL_COMMAND.match(html_to_text(body)) if "/eval" in body.lower() else None
    return match and match[1]
