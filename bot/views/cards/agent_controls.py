"""The buttons that start a run on a different agent from the one that a card shows."""

from bot.services import agents
from bot.views.action_payloads import RunPayload
from bot.views.blocks import Control
from bot.views.cards.context import CardContext
from storage.domain.agents import get_capabilities
from storage.domain.messages import Translatable

AGENT_LABELS = {
    "builtin": Translatable("Run on the built-in agent"),
    "fin": Translatable("Run on the real Fin"),
    "http": Translatable("Run on our agent"),
}


def create_agent_buttons(card_context: CardContext, payload: RunPayload) -> list[Control]:
    """Return a Run button for each configured agent other than that of `payload`.

    The real Fin is omitted if `payload` names a Release, because it runs only on main.
    """
    settings = card_context.ctx.settings
    kinds = [
        agents.get_agent_kind(agent)
        for agent in agents.list_agents(settings)
        if agent != (payload.agent or settings.agent_name)
        and (get_capabilities(agent).supports_releases or not payload.release)
    ]
    return [
        card_context.create_button(AGENT_LABELS[kind], payload.model_copy(update={"agent": kind}))
        for kind in kinds
    ]
