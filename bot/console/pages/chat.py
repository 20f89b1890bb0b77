"""The chat panel for Operator."""

from collections.abc import Sequence

from aiohttp import web

from bot import actions
from bot.console.forms.operator import OperatorForm
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.operator import message_handler, session, thread_store
from bot.views.blocks import Reply
from storage.domain.card_references import CardReference

MAX_DISPLAYED_EXCHANGES = 8
MAX_STORED_CHARACTERS = 2000


@register_route("GET", "/operator")
async def show_panel(page_request: PageRequest) -> web.Response:
    """Show the user's latest exchanges with Operator."""
    return await _render_panel(page_request, OperatorForm.from_request(page_request))


@register_route("POST", "/operator")
async def send_message(page_request: PageRequest) -> web.Response:
    """Pass a typed message or a pressed button to Operator, and show the replies.

    A new thread starts in the console's language. After that, Operator follows the language of the messages.
    """
    form = OperatorForm.from_request(page_request)
    if not form.validate():
        return await _render_panel(page_request, form)
    text, pressed_button = form.text.data or "", form.press.data or ""
    is_new_thread = not (
        await thread_store.load_thread_state(page_request.ctx, _get_thread_key(page_request))
    ).exchanges
    operator_request = session.OperatorRequest(
        actor=page_request.actor,
        thread_key=_get_thread_key(page_request),
        key=f"{page_request.request_key}:{pressed_button}",
        origin=ORIGIN,
        language=page_request.translator.language if is_new_thread else None,
        history_text=text[:MAX_STORED_CHARACTERS],
    )
    if pressed_button:
        action, _, value = pressed_button.partition("|")
        replies = await actions.handle_action(page_request.ctx, operator_request, action, value)
    else:
        message = message_handler.IncomingMessage(text, time_zone=form.zone.data)
        replies = await message_handler.handle_message(page_request.ctx, operator_request, message)
    if not any(reply.private for reply in replies):
        return page_request.redirect_to("/operator")
    form.text.process(None, "")
    return await _render_panel(page_request, form, replies)


def _get_thread_key(page_request: PageRequest) -> str:
    return f"console:{page_request.actor.id}"


async def _render_panel(
    page_request: PageRequest, form: OperatorForm, latest_replies: Sequence[Reply] = ()
) -> web.Response:
    """Render the last `MAX_DISPLAYED_EXCHANGES` exchanges of the user's thread.

    `latest_replies` replace the replies of the last exchange, because the thread does not store private
    details.
    """
    ctx = page_request.ctx
    log_entries = (await thread_store.load_thread_state(ctx, _get_thread_key(page_request))).exchanges[
        -MAX_DISPLAYED_EXCHANGES:
    ]
    exchanges: list[tuple[str, Sequence[Reply]]] = []
    card_references: set[CardReference | None] = set()
    for entry in reversed(log_entries):
        # A card is shown once, at its latest position.
        replies = [
            reply
            for reply in entry.replies
            if reply.card_reference is None or reply.card_reference not in card_references
        ]
        card_references |= {reply.card_reference for reply in replies}
        if latest_replies and entry is log_entries[-1]:
            exchanges.insert(0, (entry.typed_text, latest_replies))
        else:
            exchanges.insert(0, (entry.typed_text, await session.refresh_cards(ctx, replies)))
    return page_request.render_page(
        "operator",
        422 if form.errors else 200,
        form=form,
        exchanges=exchanges,
        is_live=any(reply.live for _, replies in exchanges for reply in replies),
    )
