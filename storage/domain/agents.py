"""The capabilities of each kind of agent. Code that depends on the agent reads them instead of its name."""

from dataclasses import dataclass

from storage.domain.messages import create_context_message


@dataclass(frozen=True, kw_only=True)
class AgentCapabilities:
    """The properties of one kind of agent that affect runs, schedules and comparisons."""

    is_billed: bool  # Intercom charges for each conversation, so a run needs a confirmed cost or a cap.
    supports_releases: bool  # It can be run on a Release as well as on main.
    uses_workspace_content: bool  # It answers only from the configuration that a run pins.
    uses_agent_model: bool  # It generates its replies with the model of the role `agent`.
    reports_steps: bool  # It reports the guidance, procedures and connectors that it used.
    accepts_customer: bool  # It can be given a simulation's customer.
    replies_by_webhook: bool  # Its replies arrive at the server's public URL.
    confirms_fixes: bool  # A pass makes a replay "confirmed" instead of "fixed".


# The agents that have a fixed name, which is also their kind. Any other agent is named by its URL.
NAMED_AGENTS = {
    "builtin": AgentCapabilities(
        is_billed=False,
        supports_releases=True,
        uses_workspace_content=True,
        uses_agent_model=True,
        reports_steps=True,
        accepts_customer=True,
        replies_by_webhook=False,
        confirms_fixes=False,
    ),
    "fin": AgentCapabilities(
        is_billed=True,
        supports_releases=False,
        uses_workspace_content=False,
        uses_agent_model=False,
        reports_steps=False,
        accepts_customer=False,
        replies_by_webhook=True,
        confirms_fixes=True,
    ),
}
_HTTP_AGENT = AgentCapabilities(
    is_billed=False,
    supports_releases=True,
    uses_workspace_content=False,
    uses_agent_model=False,
    reports_steps=True,
    accepts_customer=True,
    replies_by_webhook=False,
    confirms_fixes=False,
)


def get_capabilities(agent: str) -> AgentCapabilities:
    """Return the capabilities of `agent`, which is an agent's kind, name or URL."""
    return NAMED_AGENTS.get(agent, _HTTP_AGENT)


def get_agent_name(agent: str) -> str:
    """Return the short, translatable name of `agent`. In English, and for a URL, it equals `agent`."""
    return {
        "builtin": create_context_message("agent name", "builtin"),
        "fin": create_context_message("agent name", "fin"),
    }.get(agent, agent)
