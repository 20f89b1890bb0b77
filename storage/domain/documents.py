"""Documents, edits, changes and Releases.

Everything editable is a document with immutable revisions, and every edit belongs to a change.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from storage.domain.base import Model, generate_key
from storage.domain.configuration import (
    Article,
    Audience,
    Brand,
    Connector,
    Customer,
    Guidance,
    Procedure,
    Skill,
)
from storage.domain.equality import is_same_value
from storage.domain.messages import LocalizableText
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation

MAIN_BRANCH_ID = 1  # the id of main's row in the `branches` table

DocumentBody = (
    Eval
    | Simulation
    | Schedule
    | Article
    | Guidance
    | Procedure
    | Skill
    | Connector
    | Audience
    | Brand
    | Customer
)

# The body types that a Release can override, in the order of Configuration's fields.
CONFIGURATION_TYPES: tuple[type[DocumentBody], ...] = (
    Article,
    Guidance,
    Procedure,
    Skill,
    Connector,
    Audience,
)

# Each body type declares its `kind`, which is stored in `revisions.kind` and `heads.kind`.
BODY_TYPES_BY_KIND: dict[str, type[DocumentBody]] = {
    body_type.kind: body_type
    for body_type in (Eval, Simulation, Schedule, *CONFIGURATION_TYPES, Brand, Customer)
}
CONFIGURATION_KINDS = tuple(body_type.kind for body_type in CONFIGURATION_TYPES)
# Checks, targeting and users refer to documents of these kinds by name.
UNIQUELY_NAMED_KINDS = ("eval", "procedure", "skill", "connector", "audience", "brand")


class Actor(Model):
    """A user who may read, propose and run. `id` starts with the interface, as in slack:U123 or cli:ada."""

    id: str
    name: str
    may_publish: bool = False


@dataclass(frozen=True)
class Document[B: DocumentBody]:
    """One revision of a document. `key` is the same in all of the document's revisions."""

    key: str
    revision: int
    body: B

    @property
    def kind(self) -> str:
        return self.body.kind

    @property
    def name(self) -> str:
        return self.body.name


def replace_fields[B: DocumentBody](body: B, /, **fields: Any) -> B:
    """Return a copy of `body` with `fields` replaced. Unlike `model_copy`, this validates the copy."""
    return type(body).model_validate({**dict(body), **fields})  # type: ignore[return-value]


@dataclass(frozen=True)
class Edit:
    """The creation, update or deletion of one document.

    `base` is the revision that the author edited, or None for a new document. A `body` of None deletes the
    document.
    """

    kind: str
    key: str
    base: int | None
    body: DocumentBody | None

    @classmethod
    def create_document(cls, body: DocumentBody, key: str | None = None) -> Self:
        """Return an edit that creates a document from `body`, with `key` or a random key."""
        return cls(body.kind, key or generate_key(), None, body)

    @classmethod
    def update_document(cls, document: Document[DocumentBody], body: DocumentBody) -> Self:
        """Return an edit that replaces the body of `document` with `body`."""
        return cls(document.kind, document.key, document.revision, body)

    @classmethod
    def delete_document(cls, document: Document[DocumentBody]) -> Self:
        """Return an edit that deletes `document`."""
        return cls(document.kind, document.key, document.revision, None)


@dataclass(frozen=True)
class Difference:
    """One document before and after a change. The change created `revision` from the revision `base`."""

    kind: str
    key: str
    name: str
    base: int | None
    revision: int
    before: DocumentBody | None
    after: DocumentBody | None

    @property
    def verb(self) -> Literal["add", "edit", "delete"]:
        """Whether the document is added, edited or deleted."""
        return "delete" if self.after is None else "add" if self.before is None else "edit"

    @property
    def base_name(self) -> str:
        """The document's name before the change, or its new name if the change creates it."""
        return self.before.name if self.before else self.name

    def list_changed_fields(self) -> list[tuple[str, Any, Any]]:
        """Return (field name, old value, new value) for each field that differs, as JSON. A default is None."""
        old_values, new_values = (
            body.model_dump(mode="json", exclude_defaults=True) if body else {}
            for body in (self.before, self.after)
        )
        return [
            (field, old_values.get(field), new_values.get(field))
            for field in BODY_TYPES_BY_KIND[self.kind].model_fields
            if not is_same_value(old_values.get(field), new_values.get(field))
        ]


ChangeStatus = Literal["pending", "published", "discarded", "superseded"]


class Change(Model):
    """A set of edits that is proposed, and then published or discarded as a whole.

    `summary` is computed from the revisions on each read, so it never retains erased text.
    """

    id: int
    branch: int
    status: ChangeStatus
    summary: LocalizableText
    subject: LocalizableText = Field(description="The kind and name of the first document that it edits")
    size: int
    author: Actor
    origin: str
    warnings: tuple[LocalizableText, ...]
    created_at: datetime
    decided_by: Actor | None
    decided_at: datetime | None
    reverts: int | None
    reverted_by: int | None = Field(None, description="The published change that takes this one back")
    replaced_by: int | None = Field(None, description="The change that amends this one or proposes it again")
    outdated: bool = Field(False, description="Pending, and what it edits has changed since it was proposed")

    @property
    def state(self) -> str:
        """The status that users see: "outdated", "reverted", or else `status`."""
        return "outdated" if self.outdated else "reverted" if self.reverted_by else self.status

    @property
    def may_be_proposed_again(self) -> bool:
        return self.status in ("pending", "discarded") and not self.replaced_by


class Release(Model):
    """A branch that overrides main's content.

    `version` is incremented by each change to it. `change` is the id of the change that published it to main.
    """

    id: int
    name: str
    version: int
    status: Literal["open", "published", "discarded"]
    author: Actor
    created_at: datetime
    change: int | None
    reverted_by: int | None = None

    @property
    def state(self) -> str:
        """The status that users see: "reverted", or else `status`."""
        return "reverted" if self.reverted_by else self.status
