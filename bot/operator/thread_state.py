"""The state that Operator stores as JSON for each thread: open questions, recent replies, and what "it" refers to."""

from typing import Literal

from pydantic import BaseModel

from bot.operator.intents import ExpectedHandoff, Intent
from bot.views.blocks import Reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import Language

MAX_STORED_EXCHANGES = 20


class DialogDraft(BaseModel):
    """An incomplete request, with the answers collected so far.

    `number` distinguishes its buttons from those of earlier drafts, and `open_question` names the open question.
    `conversation_id` and `part_id` are Intercom ids. `request_text` is a message that awaits confirmation.
    """

    number: int
    kind: Literal["conversation", "reply", "description", "confirmation"]
    open_question: Literal["", "conversation", "part", "eval", "ending", "yes"] = ""
    conversation_id: str = ""
    part_id: str = ""
    eval: str = ""
    expected_handoff: ExpectedHandoff = ""
    intent: Intent | None = None
    request_text: str = ""


class OpenCorrection(BaseModel):
    """An open question about a replay: the next message from `actor_id` states what Fin should have said."""

    actor_id: str
    simulation_key: str
    change_id: int | None


class Exchange(BaseModel):
    """A processed request: its idempotency key, the text that was typed, and its replies.

    A card is stored without its blocks, so the customer text that it shows is not stored here.
    """

    request_key: str
    typed_text: str = ""
    replies: list[Reply]


class ActiveReferences(BaseModel):
    """The id or key of the item of each kind that the thread last showed. `latest_kind` is the most recent kind."""

    latest_kind: CardKind | None = None
    change: int | None = None
    simulation: str | None = None
    eval: str | None = None
    run: int | None = None
    release: int | None = None


class StartedWork(BaseModel):
    """The last click that started long-running work, the card that shows the work, and its Unix start time."""

    click_key: str
    card_reference: CardReference
    started_at: float


class ThreadState(BaseModel):
    """The stored state of one thread. `draft_count` counts the drafts created so far."""

    language: Language = "en"
    draft: DialogDraft | None = None
    draft_count: int = 0
    correction: OpenCorrection | None = None
    active_references: ActiveReferences = ActiveReferences()
    started_work: StartedWork | None = None
    exchanges: list[Exchange] = []
