"""Executes the intents that show the card of a named item."""

import re

from bot.operator import reference_resolution
from bot.operator.session import Session
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import NotFoundError
from storage.domain.messages import Translatable

_KIND_AND_ID = re.compile(
    r"(?i)(?:the |la |le |l')?(change|changement|modification|run|exécution|trial|essai) #?([0-9]{1,15})"
)
_CARD_KINDS_BY_WORD = {
    "change": CardKind.CHANGE,
    "changement": CardKind.CHANGE,
    "modification": CardKind.CHANGE,
    "run": CardKind.RUN,
    "exécution": CardKind.RUN,
    "trial": CardKind.TRIAL,
    "essai": CardKind.TRIAL,
}


async def show_item(session: Session, name: str) -> list[Reply]:
    """Return the card of `name`, or of the item that the thread last showed if `name` is empty."""
    return [await session.show_card(await _resolve_card_reference(session, name))]


async def show_item_to_publish(session: Session, name: str) -> list[Reply]:
    """Return a note that only a person can publish or discard `name`, and the card that has those buttons."""
    active_references = session.thread_state.active_references
    card_reference = (
        CardReference(CardKind.CHANGE, active_references.change)
        if active_references.change and not name and active_references.latest_kind != CardKind.RELEASE
        else await _resolve_card_reference(session, name)
    )
    note = create_text_reply(
        session.translator, Translatable("That takes a person: use the buttons on this card.")
    )
    return [note, await session.show_card(card_reference)]


async def _resolve_card_reference(session: Session, name: str) -> CardReference:
    """Return the card reference, such as run:5, for `name`, or for the item last shown if `name` is empty."""
    active_references = session.thread_state.active_references
    if id_match := _KIND_AND_ID.fullmatch(name):
        return CardReference(_CARD_KINDS_BY_WORD[id_match[1].lower()], int(id_match[2]))
    if not name:
        if active_references.latest_kind == CardKind.SIMULATION and (
            pending_change_id := (
                await reference_resolution.resolve_edit_target(session, "")
            ).pending_change_id
        ):
            return CardReference(CardKind.CHANGE, pending_change_id)
        return (
            CardReference(
                active_references.latest_kind, getattr(active_references, active_references.latest_kind)
            )
            if active_references.latest_kind
            else CardReference(CardKind.EVAL_LIST)
        )
    if re.match(r"(?i)(?:its |the |l'|son )?histor", name) and active_references.simulation:
        return CardReference(CardKind.HISTORY, active_references.simulation)
    try:
        if "release" not in name.lower().split():
            return CardReference(CardKind.EVAL, (await reference_resolution.resolve_eval(session, name)).key)
    except NotFoundError:
        pass
    try:
        return CardReference(CardKind.RELEASE, (await reference_resolution.resolve_release(session, name)).id)
    except NotFoundError:
        return CardReference(
            CardKind.SIMULATION, (await reference_resolution.resolve_simulation(session, name)).key
        )
