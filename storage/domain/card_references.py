"""Card references, which identify what a card shows. They are stored and sent as KIND:ID, as in change:12."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Self

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema


class CardKind(StrEnum):
    """The kinds of card. The values are stored, and posted Slack buttons contain them."""

    CHANGE = "change"
    COMPARISON = "comparison"
    ERASURE = "erasure"
    EVAL = "eval"
    FIX = "fix"
    RELEASE = "release"
    RUN = "run"
    SIMULATION = "simulation"
    TRIAL = "trial"
    EVAL_LIST = "evals"
    PENDING_CHANGE_LIST = "changes"
    RELEASE_LIST = "releases"
    RUN_LIST = "runs"
    SCHEDULE_LIST = "schedules"
    HISTORY = "history"  # The id is a simulation's key, or empty for all changes.
    REPLY_PICKER = "replies"  # The id is DRAFT_NUMBER/CONVERSATION_ID.
    MISSED_SCHEDULE = "schedule"  # The id is SCHEDULE_KEY/OCCURRENCE.
    FETCH_FAILURE = "unread"  # The id is that of an Intercom conversation.
    HOME = "home"
    MESSAGE = "message"  # A Slack message that is tracked only so that it can be erased.


_KINDS_WITH_ROW_ID = frozenset(
    {
        CardKind.CHANGE,
        CardKind.COMPARISON,
        CardKind.ERASURE,
        CardKind.FIX,
        CardKind.RELEASE,
        CardKind.RUN,
        CardKind.TRIAL,
    }
)
_ROW_ID = re.compile(r"[0-9]{1,18}")  # fits in a bigint


@dataclass(frozen=True, order=True, init=False)
class CardReference:
    """The kind of a card, and the id or key of its item. The `id` of a list is empty."""

    kind: CardKind
    id: str

    def __init__(self, kind: CardKind, item_id: int | str = "") -> None:
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "id", str(item_id))

    def __str__(self) -> str:
        return f"{self.kind}:{self.id}"

    @property
    def row_id(self) -> int:
        """The `id` as an integer, for a kind whose item is a database row, such as a change or a run."""
        return int(self.id)

    @classmethod
    def parse_text(cls, text: str) -> Self:
        """Return the reference written as `text`. Raise ValueError if its kind or its id is invalid."""
        kind, separator, item_id = text.partition(":")
        if not separator or kind not in CardKind:
            raise ValueError("A card reference must be KIND:ID with a known kind, as in change:12.")
        if kind in _KINDS_WITH_ROW_ID and not _ROW_ID.fullmatch(item_id):
            raise ValueError(f"The id in a card reference of the kind {kind} must be 1 to 18 digits.")
        return cls(CardKind(kind), item_id)

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source_type: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        """Make pydantic read and write a reference as its text."""
        return core_schema.no_info_plain_validator_function(
            lambda value: cls.parse_text(str(value)),
            serialization=core_schema.to_string_ser_schema(when_used="unless-none"),
        )
