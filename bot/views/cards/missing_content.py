"""The notice at the top of a run's cards when the built-in agent had no content to answer from."""

from bot.runs import reports
from bot.views.action_payloads import SyncContentPayload
from bot.views.blocks import Block, Paragraph
from bot.views.cards.context import CardContext, create_button_row
from storage.domain.messages import Translatable
from storage.domain.runs import Run


def create_content_notice(card_context: CardContext, run: Run) -> list[Block]:
    """Return the missing-content notice and a Sync button, or an empty list if `run` had content."""
    if not (notice := reports.get_notice(run)):
        return []
    return [
        Paragraph(text=card_context.translator.localize(notice), strong=True),
        create_button_row(
            card_context.create_button(
                Translatable("Sync from Intercom"),
                SyncContentPayload(source=str(run.id)),
                "primary",
            )
        ),
    ]
