"""Cards that report a failure of background work."""

from bot import schedules
from bot.changes import base_revisions
from bot.views.blocks import Paragraph, Reply
from bot.views.cards.context import CardContext
from storage.domain.schedules import Schedule


async def render_missed_schedule_card(card_context: CardContext, key: str) -> Reply:
    """Render the notice that a scheduled run did not start. `key` is "SCHEDULE_KEY/OCCURRENCE".

    The reason comes from repeating the schedule's start validation now.
    """
    schedule = (
        await base_revisions.load_current_revision(card_context.ctx, Schedule, key.partition("/")[0])
    ).body
    eval_document, error = await schedules.load_eval_with_start_error(
        card_context.ctx, schedule.eval, schedule
    )
    reason = (
        card_context.translator.localize(error.message)
        if error
        else card_context.translator.translate("The console's Set-up page can test the connections.")
    )
    text = card_context.translator.translate(
        "The scheduled run of “{name}” did not start.", name=eval_document.name
    )
    return card_context.create_card(text, Paragraph(text=f"{text} {reason}"))


async def render_fetch_failure_card(card_context: CardContext, conversation_id: str) -> Reply:
    """Render the notice that the conversation `conversation_id` could not be fetched from Intercom."""
    text = card_context.translator.translate(
        "Intercom kept failing, so I could not read conversation {conversation_id}; if it was tagged for an Eval, tag it again.",
        conversation_id=conversation_id,
    )
    return card_context.create_card(text, Paragraph(text=text))
