"""Executes the intents that create, edit or delete a simulation."""

from dataclasses import replace

from bot.operator import (
    change_intents,
    intents,
    reference_resolution,
    simulation_dialog,
    simulation_edits,
)
from bot.operator.session import MessageContext, Session
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage.domain.errors import UserError
from storage.domain.messages import Translatable


async def start_simulation_dialog(
    session: Session,
    intent: intents.FromConversation | intents.AddReply | intents.FromDescription,
    message_context: MessageContext,
) -> list[Reply]:
    """Open a draft with the values that `intent` gives, and ask for the first missing one or propose it."""
    if isinstance(intent, intents.FromDescription):
        draft = simulation_dialog.create_draft(session, kind="description", intent=intent, eval=intent.eval)
    else:
        kind, expected_handoff = (
            ("conversation", intent.ending) if isinstance(intent, intents.FromConversation) else ("reply", "")
        )
        draft = simulation_dialog.create_draft(
            session,
            kind=kind,
            eval=intent.eval,
            expected_handoff=expected_handoff,
            open_question="conversation",
        )
        if message_context.reference:
            await simulation_dialog.set_conversation(session, draft, message_context.reference)
    return await simulation_dialog.advance_dialog(session, draft)


async def edit_simulation(session: Session, intent: intents.EditIntent) -> list[Reply]:
    """Propose the edit in `intent`. If the simulation is still pending, the new change replaces the pending one."""
    target = await reference_resolution.resolve_edit_target(session, intent.simulation)
    if isinstance(intent, intents.SetField) and intent.field == "eval":
        intent = intent.model_copy(
            update={"value": (await reference_resolution.resolve_eval(session, intent.value)).key}
        )
    edited_simulation = simulation_edits.apply_edit(target.simulation, intent)
    if target.pending_change_id and edited_simulation == target.simulation:
        return [
            create_text_reply(
                session.translator, Translatable("It is already that way in the pending change.")
            )
        ]
    return await change_intents.propose_edits(
        session, [*target.other_edits, replace(target.edit, body=edited_simulation)], target.pending_change_id
    )


async def delete_simulation(session: Session, name: str) -> list[Reply]:
    """Propose deleting the simulation `name`. Raise UserError if it is not on main yet."""
    target = await reference_resolution.resolve_edit_target(session, name)
    if target.edit.base is None:
        raise UserError("That simulation is still pending; press Discard on its card.")
    return await change_intents.propose_edits(
        session, [replace(target.edit, body=None)], target.pending_change_id
    )
