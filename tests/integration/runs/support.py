"""Queries that the tests of runs share."""

from bot.runs import eval_status
from bot.views import cards
from storage.domain.card_references import CardReference

COST_CONFIRMATION_MESSAGE = "This starts {count} billed conversation with the real Fin and can cost up to ${cost:.2f}. Fin will call live connectors and create test users. A publisher has to confirm."


async def load_statuses(harness, agent="builtin"):
    """Return the status of the Refunds Eval and the status of its first simulation, for `agent`."""
    async with harness.ctx.db.connection() as connection:
        (eval_summary,) = await eval_status.list_eval_statuses(connection, agent, "Refunds")
        rows = await eval_status.list_simulation_statuses(connection, agent, eval_key=eval_summary.eval.key)
    return eval_summary, rows[0]


async def render_card_json(harness, card_reference, language="en"):
    """Render the card that `card_reference` names, such as "run:1", and return it as JSON text."""
    card = await cards.render_card(harness.ctx, CardReference.parse_text(card_reference), language)
    return card.model_dump_json()
