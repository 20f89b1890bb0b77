"""Executes the intents that create, rename or delete an Eval, or undo a change, as pending changes."""

from collections.abc import Sequence

from bot.changes import change_queries, document_deletion, merging, proposals, release_queries
from bot.operator import intents, reference_resolution
from bot.operator.session import Session
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Edit
from storage.domain.errors import UserError
from storage.domain.messages import Translatable
from storage.domain.simulations import Eval

_ANY_AUTHOR_UNDO_PHRASES = (
    "last change",
    "the last change",
    "la dernière modification",
    "le dernier changement",
)


async def propose_edits(
    session: Session, edits: Sequence[Edit], supersedes: int | None = None
) -> list[Reply]:
    """Propose `edits` as a change to main that replaces the pending change `supersedes`, and return its card."""
    request = session.request
    change = await proposals.propose_change(
        session.ctx,
        request.actor,
        edits,
        origin=request.origin,
        request_key=request.key,
        supersedes=supersedes,
    )
    return [await session.show_card(CardReference(CardKind.CHANGE, change.id))]


async def create_eval(session: Session, name: str) -> list[Reply]:
    """Propose an empty Eval called `name`."""
    return await propose_edits(session, [Edit.create_document(Eval(name=name))])


async def rename_eval(session: Session, intent: intents.RenameEval) -> list[Reply]:
    """Propose renaming the Eval `intent.name` to `intent.new_name`."""
    eval_document = await reference_resolution.resolve_eval(session, intent.name)
    renamed_eval = proposals.update_fields(eval_document.body, name=intent.new_name)
    return await propose_edits(session, [Edit.update_document(eval_document, renamed_eval)])


async def delete_eval(session: Session, name: str) -> list[Reply]:
    """Propose deleting the Eval `name`, with its simulations and schedules."""
    eval_document, request = await reference_resolution.resolve_eval(session, name), session.request
    change = await document_deletion.propose_deletion(
        session.ctx, request.actor, Eval, eval_document.key, origin=request.origin, request_key=request.key
    )
    return [await session.show_card(CardReference(CardKind.CHANGE, change.id))]


async def propose_revert(session: Session, name: str, change_id: int | None) -> list[Reply]:
    """Propose reverting a published change, and return the card of the revert.

    `name` is "release NAME", a change id (parsed as `change_id`), a phrase for the last change, or empty for
    the change that the thread last showed.
    """
    if name.lower().startswith("release "):
        change_id = await release_queries.get_published_change_id(
            session.ctx, reference_resolution.strip_kind_words(name)
        )
    elif not name:
        change_id = session.thread_state.active_references.change
    if change_id is None:
        author_id = None if name.lower() in _ANY_AUTHOR_UNDO_PHRASES else session.actor.id
        change = await change_queries.find_last_change(session.ctx, author_id)
    else:
        change = await change_queries.load_change(session.ctx, change_id)
    if change is None:
        raise UserError("I found no such change to undo. Say “show history”, then “undo change 12”.")
    if change.status == "pending":
        note = create_text_reply(
            session.translator,
            Translatable(
                "Change {change_id} is still pending, so it has had no effect. To drop it, press Discard.",
                change_id=change.id,
            ),
        )
        return [note, await session.show_card(CardReference(CardKind.CHANGE, change.id))]
    request = session.request
    revert = await merging.revert_change(
        session.ctx, session.actor, change.id, origin=request.origin, request_key=request.key
    )
    return [await session.show_card(CardReference(CardKind.CHANGE, revert.id))]
