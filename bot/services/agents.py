"""The agents that a run can use. An agent's name is `builtin`, `fin`, or a URL without its credentials."""

from bot.settings import Settings
from storage.domain.agents import get_capabilities
from storage.domain.errors import MissingSettingError, UserError
from storage.domain.messages import Translatable
from storage.domain.results import AgentKind


def get_agent_kind(agent_name: str) -> AgentKind:
    """Return the kind of `agent_name`: "builtin", "fin", or "http" for a URL."""
    return "builtin" if agent_name == "builtin" else "fin" if agent_name == "fin" else "http"


def list_agents(settings: Settings) -> list[str]:
    """Return the names of the configured agents, with the default first."""
    has_fin_keys = bool(settings.fin_api_key and settings.fin_webhook_secret)
    return list(dict.fromkeys([settings.agent_name, "builtin", *["fin"] * has_fin_keys]))


def get_release_agent(settings: Settings) -> str:
    """Return the default agent for runs on a Release. The real Fin cannot use a Release, so "builtin" replaces it."""
    return settings.agent_name if get_capabilities(settings.agent).supports_releases else "builtin"


def resolve_agent(settings: Settings, requested_agent: str | None) -> str:
    """Return the name of the configured agent whose kind or name is `requested_agent`, or the default for
    None.

    Raise UserError if there is no such agent. The message never quotes `requested_agent`, which may be a URL
    with credentials.
    """
    requested_agent = requested_agent or settings.agent_name
    if requested_agent == "fin" and not (settings.fin_api_key and settings.fin_webhook_secret):
        raise MissingSettingError(
            Translatable("The real Fin is not connected"),
            "The real Fin needs FIN_API_KEY and FIN_WEBHOOK_SECRET; set both.",
        )
    agent_names = list_agents(settings)
    for agent_name in agent_names:
        if requested_agent in (agent_name, get_agent_kind(agent_name)):
            return agent_name
    kinds = list(map(get_agent_kind, agent_names))
    raise UserError(
        "That agent is not configured; choose one of: {kinds}.",
        kinds=kinds,
    )
