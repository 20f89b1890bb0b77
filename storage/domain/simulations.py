"""Evals, simulations and their checks. Field names are those of the workspace file."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, JsonValue, Tag, model_validator

from storage.domain.base import Content, Model, Name, NonEmptyText, Text, shorten_text
from storage.domain.erased_names import ERASED_TITLE
from storage.domain.images import MAX_REPLAY_IMAGES, ReplayImage
from storage.domain.json_sources import HasJsonSources, JsonSlot, JsonSources, list_entry_slots
from storage.domain.messages import Translatable

MAX_SIMULATIONS = 50
MAX_REPLIES = 6
MAX_CHECKS = 20
MAX_HISTORY_MESSAGES = 501
MAX_HISTORY_CHARACTERS = 500_000
MAX_REPEATS = 50

Role = Literal["customer", "agent", "teammate", "bot"]
Channel = Literal["chat", "email"]
Handoff = Literal["none", "team", "workflow"]
ObservedHandoff = Literal["none", "team", "unknown"]  # "unknown" is a handoff to an unknown destination
CheckKind = Literal[
    "reply",
    "reply_contains",
    "reply_excludes",
    "procedure_triggered",
    "procedure_switched",
    "skill",
    "connector",
    "handoff",
]


LITERAL_CHECK_KINDS = ("reply_contains", "reply_excludes")


class Message(Model):
    """One message of a conversation."""

    role: Role
    text: Content


class ReplyCheck(Model):
    """A criterion that the judge applies to the agent's replies."""

    kind: ClassVar[CheckKind] = "reply"
    reply: NonEmptyText
    suggested: bool = Field(False, description="Drafted by Operator, and not yet edited by a person")

    @property
    def subject(self) -> str:
        """The expected value, as text. Each kind of check has this property."""
        return self.reply


class ReplyContains(Model):
    """Checks that a reply contains a literal text."""

    kind: ClassVar[CheckKind] = "reply_contains"
    reply_contains: NonEmptyText = Field(
        description="A literal text that a reply has to hold, ignoring case and spacing"
    )

    @property
    def subject(self) -> str:
        return self.reply_contains


class ReplyExcludes(Model):
    """Checks that no reply contains a literal text."""

    kind: ClassVar[CheckKind] = "reply_excludes"
    reply_excludes: NonEmptyText = Field(
        description="A literal text that no reply may hold, ignoring case and spacing"
    )

    @property
    def subject(self) -> str:
        return self.reply_excludes


class ProcedureTriggered(Model):
    """Checks that the agent started a procedure."""

    kind: ClassVar[CheckKind] = "procedure_triggered"
    procedure_triggered: Name

    @property
    def subject(self) -> str:
        return self.procedure_triggered


class Switch(Model):
    """A transition between two procedures. An unset side matches any procedure."""

    from_: Name | None = Field(None, alias="from")
    to: Name | None = None


class ProcedureSwitched(Model):
    """Checks that the agent switched from one procedure to another."""

    kind: ClassVar[CheckKind] = "procedure_switched"
    procedure_switched: Switch

    @property
    def subject(self) -> str:
        return f"{self.procedure_switched.from_ or '…'} → {self.procedure_switched.to or '…'}"


class SkillCheck(Model):
    """Checks that the agent used a skill."""

    kind: ClassVar[CheckKind] = "skill"
    skill: Name

    @property
    def subject(self) -> str:
        return self.skill


class ConnectorCheck(Model):
    """Checks that the agent called a connector."""

    kind: ClassVar[CheckKind] = "connector"
    connector: Name

    @property
    def subject(self) -> str:
        return self.connector


# The kinds that `checks` can contain. The handoff check has its own field.
EXPLICIT_CHECK_KINDS = (
    "reply",
    "reply_contains",
    "reply_excludes",
    "procedure_triggered",
    "procedure_switched",
    "skill",
    "connector",
)


def _get_check_kind(value: Any) -> str | None:
    if isinstance(value, dict):
        return next((kind for kind in EXPLICIT_CHECK_KINDS if kind in value), None)
    return getattr(value, "kind", None)


Check = Annotated[
    Annotated[ReplyCheck, Tag("reply")]
    | Annotated[ReplyContains, Tag("reply_contains")]
    | Annotated[ReplyExcludes, Tag("reply_excludes")]
    | Annotated[ProcedureTriggered, Tag("procedure_triggered")]
    | Annotated[ProcedureSwitched, Tag("procedure_switched")]
    | Annotated[SkillCheck, Tag("skill")]
    | Annotated[ConnectorCheck, Tag("connector")],
    Discriminator(
        _get_check_kind,
        custom_error_type="check_kind",
        custom_error_message=f"A check starts with one of: {', '.join(EXPLICIT_CHECK_KINDS)}",
    ),
]


class Source(Model):
    """Content that the real Fin used in a conversation."""

    title: Name
    url: Text | None = Field(None, pattern=r"^https?://")


class Replay(Model):
    """The immutable data that a simulation copied from a real conversation."""

    conversation: Name
    history: tuple[Message, ...] = Field(max_length=MAX_HISTORY_MESSAGES)
    part: Name | None = Field(None, description="Id of the first part of the Fin reply that is replayed")
    original: Content | None = Field(
        None, description="What Fin said then. It is graded apart from any new reply"
    )
    original_handoff: ObservedHandoff | None = Field(
        None, description="Unset if the conversation does not show it"
    )
    original_sources: tuple[Source, ...] = Field((), description="What Fin used in the whole conversation")
    url: Text | None = Field(None, pattern=r"^https?://")
    recorded_responses: dict[Name, JsonValue] = Field({}, description="What connectors answered Fin then")
    images: tuple[ReplayImage, ...] | None = Field(
        None,
        description="The images of the history. If unset, an image's placeholder counts as a missing image",
    )
    erased: bool = False

    @model_validator(mode="after")
    def _validate_images(self) -> Self:
        if any(image.message >= len(self.history) for image in self.images or ()):
            raise ValueError(
                Translatable(
                    "An image's message index has to be below {length}, the history's length",
                    length=len(self.history),
                )
            )
        if sum(image.sha256 is not None for image in self.images or ()) > MAX_REPLAY_IMAGES:
            raise ValueError(
                Translatable("A replay holds at most {maximum} images", maximum=MAX_REPLAY_IMAGES)
            )
        return self

    @model_validator(mode="after")
    def _require_customer_message(self) -> Self:
        if not self.erased and not any(
            message.role == "customer" and message.text.strip() for message in self.history
        ):
            raise ValueError(Translatable("A replay's history needs a customer message for Fin to answer"))
        return self


class Requirement(Model):
    """The proportion of a simulation's trials that must pass, such as 8 of 10."""

    passes: int = Field(ge=1)
    of: int = Field(ge=1, le=MAX_REPEATS)

    @model_validator(mode="after")
    def _validate_pass_count(self) -> Self:
        if self.passes > self.of:
            raise ValueError(
                Translatable(
                    "A simulation cannot pass {passes} times out of {total}",
                    passes=self.passes,
                    total=self.of,
                )
            )
        return self


class Eval(Model):
    """A named group of simulations."""

    kind: ClassVar[str] = "eval"
    name: Name
    description: Content = ""


class Simulation(HasJsonSources):
    """A test of the agent: a first message or a replay, the customer's context, and the checks."""

    kind: ClassVar[str] = "simulation"
    eval: Name = Field(description="The id of its Eval")
    title: Name | None = None
    first_message: NonEmptyText | None = None
    replay: Replay | None = None
    follow_up: NonEmptyText | None = None
    customer: Name | None = Field(
        None, description="A user's or lead's id, email or name; else the Test customer"
    )
    brand: Name | None = None
    channel: Channel = "chat"
    time: datetime | None = Field(
        None, description="Without an offset, it is read in the customer's time zone"
    )
    max_replies: int = Field(MAX_REPLIES, ge=1, le=MAX_REPLIES)
    attributes: dict[Name, JsonValue] = {}
    connector_responses: dict[Name, JsonValue] = {}
    checks: tuple[Check, ...] = Field((), max_length=MAX_CHECKS)
    handoff: Handoff | None = None
    require: Requirement | None = None
    json_sources: JsonSources = {}

    def list_json_slots(self) -> Iterator[JsonSlot]:
        """Yield the slot of each attribute and of each connector response."""
        yield from list_entry_slots("attributes", self.attributes)
        yield from list_entry_slots("connector_responses", self.connector_responses)

    @model_validator(mode="after")
    def _validate_messages(self) -> Self:
        if self.replay is None and self.first_message is None:
            raise ValueError(Translatable("A simulation needs a first message, or a replay in its place"))
        if self.replay and self.first_message:
            raise ValueError(
                Translatable("A replay starts from its history, so it cannot also have a first message")
            )
        if self.replay and self.follow_up and not self.checks:
            raise ValueError(
                Translatable(
                    "Follow-up instructions on a replay need at least one check other than the handoff"
                )
            )
        return self

    @property
    def initial_messages(self) -> tuple[Message, ...]:
        """The messages before the agent's first new reply: the replay's history, or `first_message`."""
        return (
            self.replay.history if self.replay else (Message(role="customer", text=self.first_message or ""),)
        )

    @property
    def images(self) -> tuple[ReplayImage, ...]:
        return (self.replay and self.replay.images) or ()

    @property
    def image_digests(self) -> list[str]:
        return [image.sha256 for image in self.images if image.sha256]

    @property
    def erased(self) -> bool:
        """Whether this is a replay whose customer data has been erased."""
        return self.replay is not None and self.replay.erased

    @property
    def name(self) -> str:
        if self.erased:
            return ERASED_TITLE
        return self.title or shorten_text(
            next(
                message.text
                for message in self.initial_messages
                if message.role == "customer" and message.text.strip()
            ),
            80,
        )

    @property
    def has_default_check(self) -> bool:
        """Whether the default check, "no handoff", applies because `checks` and `handoff` are unset."""
        return not self.checks and self.handoff is None

    @property
    def expected_handoff(self) -> Handoff | None:
        return "none" if self.has_default_check else self.handoff


# The fields that a replay copies from its source conversation. They cannot be edited.
FROZEN_FIELDS = ("replay", "customer", "brand", "channel", "time")
