"""The card that asks a publisher to confirm an erasure."""

from bot.replays import erasure_review
from bot.views.action_payloads import DecideErasurePayload
from bot.views.blocks import Paragraph, Reply
from bot.views.cards.context import CardContext, create_button_row
from storage.domain.messages import Translatable


def _describe_contact_request(status: str, contact_id: str) -> Translatable:
    return {
        "open": Translatable(
            "Intercom no longer returns contact {id}, who was either archived or deleted. Erase their replays? This cannot be undone.",
            id=contact_id,
        ),
        "erased": Translatable("The replays of contact {id} were erased.", id=contact_id),
        "kept": Translatable("The replays of contact {id} are kept.", id=contact_id),
        "withdrawn": Translatable(
            "Intercom returns contact {id} again, so no decision is needed.", id=contact_id
        ),
    }[status]


def _describe_conversation_request(status: str, conversation_id: str) -> Translatable:
    return {
        "open": Translatable(
            "A message of conversation {id} was redacted, and Intercom does not show which replays contain it. Erase them all? This cannot be undone.",
            id=conversation_id,
        ),
        "erased": Translatable("The replays of conversation {id} were erased.", id=conversation_id),
        "kept": Translatable("The replays of conversation {id} are kept.", id=conversation_id),
        "withdrawn": Translatable(
            "Intercom returns conversation {id} again, so no decision is needed.", id=conversation_id
        ),
    }[status]


async def render_erasure_card(card_context: CardContext, key: str) -> Reply:
    """Render the erasure request with id `key`: Erase and Keep buttons while it is open, or else its outcome."""
    request = await erasure_review.load_request(card_context.ctx, int(key))
    describe = _describe_contact_request if request.kind == "contact" else _describe_conversation_request
    text = card_context.translator.localize(describe(request.status, request.intercom_id))
    if request.status != "open":
        return card_context.create_card(text, Paragraph(text=text))
    return card_context.create_card(
        text,
        Paragraph(text=text),
        create_button_row(
            card_context.create_button(
                Translatable("Erase"), DecideErasurePayload(request_id=int(key), decision="erase"), "danger"
            ),
            card_context.create_button(
                Translatable("Keep"), DecideErasurePayload(request_id=int(key), decision="keep")
            ),
        ),
    )
