"""The content that the agent answers from, and the audiences, brands and customers of a workspace."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, Field, JsonValue, field_validator

from storage.domain.base import Content, Model, Name, NonEmptyText, Text
from storage.domain.json_sources import HasJsonSources, JsonSlot, JsonSources, list_entry_slots
from storage.domain.messages import Translatable
from storage.domain.simulations import Channel


def _validate_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ValueError(
            Translatable("Unknown time zone “{name}”. Use a name such as Europe/Paris", name=name)
        ) from None
    return name


TimeZone = Annotated[Name, AfterValidator(_validate_time_zone)]


class Origin(Model):
    """The Intercom id of an item that `evaldesk sync` read, and the item's digest at that time."""

    id: Name
    digest: Name


class TargetedContent(Model):
    """Content that can be limited to some audiences, brands or channels. An empty list sets no limit."""

    audiences: tuple[Name, ...] = Field((), description="Audience names; belonging to one is enough")
    brands: tuple[Name, ...] = ()
    channels: tuple[Channel, ...] = ()


class Article(TargetedContent):
    """A help article that Fin can answer from."""

    kind: ClassVar[str] = "article"
    title: Name
    body: Content
    url: Text | None = None
    intercom: Origin | None = None

    @property
    def name(self) -> str:
        return self.title


class Guidance(TargetedContent):
    """An instruction on how Fin should reply."""

    kind: ClassVar[str] = "guidance"
    title: Name
    text: NonEmptyText

    @property
    def name(self) -> str:
        return self.title


class Procedure(TargetedContent):
    """A sequence of steps that Fin follows when the condition in `when` applies."""

    kind: ClassVar[str] = "procedure"
    name: Name
    when: NonEmptyText = Field(description="When Fin should start it")
    steps: tuple[NonEmptyText, ...] = Field(min_length=1, max_length=100)


class Skill(TargetedContent):
    """Instructions that Fin follows when the condition in `when` applies."""

    kind: ClassVar[str] = "skill"
    name: Name
    when: NonEmptyText = Field(description="When Fin should use it")
    instructions: NonEmptyText


class Connector(TargetedContent, HasJsonSources):
    """A data connector that Fin can call, with the response that it returns in tests."""

    kind: ClassVar[str] = "connector"
    name: Name
    description: Content = ""
    inputs: tuple[Name, ...] = ()
    response: JsonValue = Field(None, description="The saved test response")
    intercom: Origin | None = None
    json_sources: JsonSources = {}

    def list_json_slots(self) -> Iterator[JsonSlot]:
        """Yield the slot of `response`."""
        yield "response", vars(self), "response"


class Rule(Model):
    """One condition of an audience. Any comparison can be stored; the result of an unsupported one is unknown."""

    attribute: Name
    comparison: Name = "eq"
    value: JsonValue = None


class Audience(HasJsonSources):
    """A group of customers, defined by rules on their attributes."""

    kind: ClassVar[str] = "audience"
    name: Name
    match: Literal["all", "any"] = "all"
    rules: tuple[Rule, ...] = ()
    intercom: Origin | None = None
    json_sources: JsonSources = {}

    def list_json_slots(self) -> Iterator[JsonSlot]:
        """Yield the slot of each rule's value."""
        return ((f"rules.{index}", vars(rule), "value") for index, rule in enumerate(self.rules))


class Brand(Model):
    """One of the workspace's brands."""

    kind: ClassVar[str] = "brand"
    name: Name
    intercom: Origin | None = None


class Company(Model):
    """The company that a customer belongs to."""

    name: Name
    attributes: dict[Name, JsonValue] = {}


class Customer(HasJsonSources):
    """A real user or lead, from the workspace file or from Intercom."""

    kind: ClassVar[str] = "customer"
    name: Name
    email: Name | None = None
    customer_id: Name | None = Field(None, description="The id that the team's own product gives them")
    intercom_id: Name | None = None
    role: Literal["user", "lead"] = "user"
    time_zone: TimeZone | None = None
    attributes: dict[Name, JsonValue] = {}
    company: Company | None = None
    tags: tuple[Name, ...] = ()
    json_sources: JsonSources = {}

    def list_json_slots(self) -> Iterator[JsonSlot]:
        """Yield the slot of each attribute of the customer and of their company."""
        yield from list_entry_slots("attributes", self.attributes)
        yield from list_entry_slots("company", self.company.attributes if self.company else {})

    @field_validator("role", mode="before")
    @classmethod
    def _reject_visitor(cls, role: object) -> object:
        if role == "visitor":
            raise ValueError(Translatable("A visitor cannot be simulated. Choose a user or a lead"))
        return role


@dataclass(frozen=True, eq=False)
class Configuration:
    """A snapshot of the content of main or of a Release.

    Runs on the same revisions share one instance, which is hashed by identity.
    """

    articles: tuple[Article, ...] = ()
    guidance: tuple[Guidance, ...] = ()
    procedures: tuple[Procedure, ...] = ()
    skills: tuple[Skill, ...] = ()
    connectors: tuple[Connector, ...] = ()
    audiences: tuple[Audience, ...] = ()

    @cached_property
    def targeting_examples(self) -> tuple[Article, ...]:
        """One article for each distinct combination of audiences, brands and channels."""
        return tuple(
            {
                (article.audiences, article.brands, article.channels): article for article in self.articles
            }.values()
        )
