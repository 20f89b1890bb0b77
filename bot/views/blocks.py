"""Operator's replies and their blocks, which Slack, the console and the terminal each render.

Every string is plain text and may come from a customer or a model, so an interface must never interpret it as
markup.
"""

from typing import Literal, Self

from bot.views.action_payloads import ActionId, ActionPayload
from storage.domain.base import Model
from storage.domain.card_references import CardReference
from storage.domain.errors import Language
from storage.domain.results import Verdict

ButtonStyle = Literal["primary", "danger"]

VERDICT_ICONS = {"passed": "✅", "failed": "❌", "error": "⚠️", "unverifiable": "❔"}


class Control(Model):
    """A button or a select option. A click sends back `action` and `value`, which contain only identifiers."""

    label: str
    action: ActionId
    value: str = ""
    style: ButtonStyle | None = None

    @classmethod
    def from_payload(cls, label: str, payload: ActionPayload, style: ButtonStyle | None = None) -> Self:
        """Return the control that sends `payload` when it is clicked."""
        return cls(label=label, action=payload.action, value=payload.value, style=style)


class Heading(Model):
    """The title of a card or of a section."""

    type: Literal["heading"] = "heading"
    text: str


class Paragraph(Model):
    """A block of text, optionally with a verdict icon and one control beside it."""

    type: Literal["paragraph"] = "paragraph"
    text: str
    strong: bool = False
    verdict: Verdict | None = None
    control: Control | None = None


class Aside(Model):
    """Secondary text, rendered in a small font."""

    type: Literal["aside"] = "aside"
    text: str


class Quote(Model):
    """Quoted text, attributed to `speaker`."""

    type: Literal["quote"] = "quote"
    speaker: str
    text: str


class BeforeAfter(Model):
    """The old and new values of the field `label`. None means that the field is unset."""

    type: Literal["beforeafter"] = "beforeafter"
    label: str
    before: str | None
    after: str | None


class Link(Model):
    """A hyperlink to `url`. A terminal omits it unless `show_in_terminal`, because no server may be running."""

    type: Literal["link"] = "link"
    label: str
    url: str
    show_in_terminal: bool = True


class Controls(Model):
    """A row of buttons, or a select menu when there are many.

    If `search` is set, there are too many options to list. The interface then passes `search` and the typed
    text to `bot.actions.search_eval_options`.
    """

    type: Literal["controls"] = "controls"
    controls: tuple[Control, ...]
    placeholder: str = ""
    search: str | None = None


Block = Heading | Paragraph | Aside | Quote | BeforeAfter | Link | Controls


class Reply(Model):
    """One message from Operator. `summary` is its notification text, and contains no customer text.

    A reply with a `card_reference`, such as change:12, is a card: `bot.views.cards.render_card`
    renders it again from the database whenever that item changes. A `live` card shows work in progress and
    should be refreshed every few seconds. A `private` reply is shown only to the actor. If `replaces` is set,
    the reply replaces the message whose control was clicked.
    """

    summary: str
    blocks: tuple[Block, ...]
    language: Language = "en"
    card_reference: CardReference | None = None
    page: int = 0
    live: bool = False
    private: bool = False
    replaces: bool = False
    # The contacts that the reply shows, as "contact:ID", so that erasing a contact finds the reply.
    references: tuple[str, ...] = ()

    def to_storable(self, placeholder: str) -> Reply:
        """Return the form of this reply that a thread may store.

        A card loses its blocks. A private reply keeps its first block, and `placeholder` replaces the others,
        which may contain a sign-in link or customer details.
        """
        if self.card_reference:
            return self.model_copy(update={"blocks": ()})
        if self.private and len(self.blocks) > 1:
            return self.model_copy(update={"blocks": (self.blocks[0], Aside(text=placeholder))})
        return self
