"""Processes one request in a thread idempotently: a redelivered request returns the stored replies and does
nothing else.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.i18n.translator import Translator
from bot.intercom.links import ConversationReference
from bot.operator import thread_store
from bot.operator.thread_state import Exchange, ThreadState
from bot.services.context import Context
from bot.views import cards
from bot.views.blocks import Reply
from bot.views.conflict_formatters import create_next_action_blocks
from bot.views.replies import create_error_reply
from storage.domain.card_references import CardReference
from storage.domain.documents import Actor
from storage.domain.errors import Language, UserError


@dataclass(frozen=True, kw_only=True)
class OperatorRequest:
    """A message or click in a thread. `key` is its idempotency key, which is the same on every delivery."""

    actor: Actor
    thread_key: str
    key: str
    origin: str
    language: Language | None = None
    history_text: str = ""  # The typed text, stored for an interface that keeps no message history.


@dataclass(frozen=True)
class MessageContext:
    """The text of a message, the Intercom conversation that it refers to, and its author's time zone."""

    text: str
    reference: ConversationReference | None = None
    time_zone: str | None = None


@dataclass
class Session:
    """The application context, the request being processed, and the mutable state of its thread."""

    ctx: Context
    request: OperatorRequest
    thread_state: ThreadState

    @property
    def actor(self) -> Actor:
        return self.request.actor

    @property
    def translator(self) -> Translator:
        return Translator(self.thread_state.language)

    async def show_card(
        self, card_reference: CardReference, page: int = 0, *, replaces: bool = False
    ) -> Reply:
        """Render a page of the card `card_reference`, and make its item the one that "it" refers to in the thread."""
        reply = await cards.render_card(self.ctx, card_reference, self.thread_state.language, page)
        await self.set_active_reference(card_reference)
        return reply.model_copy(update={"replaces": replaces})

    async def set_active_reference(self, card_reference: CardReference) -> None:
        """Make the item in `card_reference` the one that "it" refers to in the thread."""
        await thread_store.set_active_reference(self.ctx, self.thread_state.active_references, card_reference)


async def refresh_cards(ctx: Context, replies: Sequence[Reply]) -> list[Reply]:
    """Return `replies` with each card rendered again from the database."""
    return [
        (await cards.render_card(ctx, reply.card_reference, reply.language, reply.page)).model_copy(
            update={"replaces": reply.replaces}
        )
        if reply.card_reference
        else reply
        for reply in replies
    ]


async def process_request(
    ctx: Context,
    request: OperatorRequest,
    handler: Callable[[Session], Awaitable[list[Reply]]],
    *,
    is_error_private: bool = False,
) -> list[Reply]:
    """Call `handler` with a session for `request`, store the thread's state, and return the replies.

    If `request.key` is already in the thread's exchanges, return its replies without calling `handler`. A UserError
    becomes a reply, which only the actor sees if `is_error_private`. Nothing is stored if there are no
    replies.
    """
    erasure_version = await thread_store.load_erasure_version(ctx)
    thread_state = await thread_store.load_thread_state(ctx, request.thread_key)
    if existing_exchange := next(
        (exchange for exchange in thread_state.exchanges if exchange.request_key == request.key), None
    ):
        return await refresh_cards(ctx, existing_exchange.replies)
    thread_state.language = request.language or thread_state.language
    session = Session(ctx, request, thread_state)
    try:
        replies = await handler(session)
    except UserError as error:
        action_blocks = create_next_action_blocks(session.translator, ctx.settings.base_url, error)
        replies = [create_error_reply(session.translator, error, *action_blocks, private=is_error_private)]
    if not replies:
        return replies
    exchange = Exchange(request_key=request.key, typed_text=request.history_text, replies=replies)
    return await thread_store.store_exchange(ctx, request.thread_key, thread_state, exchange, erasure_version)
