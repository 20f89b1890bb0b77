"""Maps the kind in a card reference, such as "run" in "run:5", to the function that renders the card."""

from bot.i18n.translator import Translator
from bot.services.context import Context
from bot.views.blocks import Paragraph, Reply
from bot.views.cards import changes, erasure, failure_notifications, lists, releases, results
from bot.views.cards.context import CardContext
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import Language, NotFoundError

CARD_RENDERERS = {
    CardKind.CHANGE: changes.render_change_card,
    CardKind.SIMULATION: changes.render_simulation_card,
    CardKind.RUN: results.render_run_card,
    CardKind.TRIAL: results.render_trial_card,
    CardKind.RELEASE: releases.render_release_card,
    CardKind.COMPARISON: releases.render_comparison_card,
    CardKind.FIX: releases.render_fix_card,
    CardKind.EVAL: lists.render_eval_card,
    CardKind.EVAL_LIST: lists.render_eval_list_card,
    CardKind.PENDING_CHANGE_LIST: lists.render_pending_changes_card,
    CardKind.HISTORY: lists.render_history_card,
    CardKind.RUN_LIST: lists.render_run_list_card,
    CardKind.RELEASE_LIST: lists.render_release_list_card,
    CardKind.SCHEDULE_LIST: lists.render_schedule_list_card,
    CardKind.REPLY_PICKER: lists.render_reply_picker_card,
    CardKind.MISSED_SCHEDULE: failure_notifications.render_missed_schedule_card,
    CardKind.ERASURE: erasure.render_erasure_card,
    CardKind.FETCH_FAILURE: failure_notifications.render_fetch_failure_card,
}


async def render_card(
    ctx: Context, card_reference: CardReference, language: Language = "en", page: int = 0
) -> Reply:
    """Render a page of the card `card_reference`. If the item does not exist, the card says so."""
    if card_reference.kind not in CARD_RENDERERS:
        raise NotFoundError(
            "The card {card_reference} cannot be shown here.", card_reference=str(card_reference)
        )
    card_context = CardContext(ctx, Translator(language), card_reference, page)
    try:
        return await CARD_RENDERERS[card_reference.kind](card_context, card_reference.id)
    except NotFoundError as error:
        text = card_context.translator.localize(error.message)
        return card_context.create_card(text, Paragraph(text=text))
