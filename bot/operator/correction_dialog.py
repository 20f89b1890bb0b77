"""The dialog that asks "What should Fin have said?" and turns the answer into checks on a replay."""

from bot.operator.session import Session
from bot.operator.thread_state import OpenCorrection
from bot.replays import corrections
from bot.views.action_payloads import CorrectReplayPayload
from bot.views.blocks import Aside, Reply
from bot.views.replies import create_text_reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.messages import Translatable


def ask_for_correction(session: Session, payload: CorrectReplayPayload) -> list[Reply]:
    """Ask the actor what Fin should have said in the replay that `payload` names."""
    session.thread_state.correction = OpenCorrection(
        actor_id=session.actor.id, simulation_key=payload.simulation_key, change_id=payload.change_id or None
    )
    hint = session.translator.translate("Type it here, and it becomes checks. Or say “cancel”.")
    return [
        create_text_reply(session.translator, Translatable("What should Fin have said?"), Aside(text=hint))
    ]


async def submit_correction(session: Session, question: OpenCorrection, text: str) -> list[Reply]:
    """Propose checks derived from `text`, the answer to `question`, and return the card of the change."""
    request = session.request
    change = await corrections.propose_correction(
        session.ctx,
        request.actor,
        question.simulation_key,
        question.change_id,
        text,
        origin=request.origin,
        request_key=request.key,
    )
    return [await session.show_card(CardReference(CardKind.CHANGE, change.id))]
