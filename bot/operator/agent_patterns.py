"""Parses the clause of a command that selects the agent, such as "on the real Fin", in English and French."""

import re
from typing import cast

from storage.domain.errors import UserError
from storage.domain.results import AgentKind

# Each group is named after an AgentKind, apart from `url`.
_AGENT_CLAUSE = re.compile(
    r"""(?ix) \s+ (?:on|against|with|using|sur|avec|contre) \s+ (?:the\s+agent\s+|l['’]agent\s+)? (?:
        (?P<fin> (?:the\s+)? (?:real\s+)? fin | (?:le\s+)? vrai\s+fin )
      | (?P<builtin> (?:the\s+)? built-?in (?:\s+agent)? | l['’]agent\s+int[ée]gr[ée] )
      | (?P<http> (?:the\s+)? http (?:\s+agent)? | (?:my|our) \s+ (?:own\s+)? agent
                | (?:mon|notre) \s+ (?:propre\s+)? agent )
      | (?P<url> <?https?://\S+ )
    ) (?= [\s,.!?]* $ | ,? \s+ (?:
        \d | (?:on|against|with|to|sur|avec|au)\s | (?:again|every|each|daily|when|whenever|up|please|thanks)\b
      | (?:chaque|tous|quand|jusqu|merci|stp|svp)\b
    ))"""
)


def remove_agent_clause(text: str) -> str:
    """Return `text` without its first agent clause."""
    return _AGENT_CLAUSE.sub("", text, count=1)


def find_agent_clause(text: str) -> tuple[AgentKind, str] | None:
    """Return the agent kind that `text` selects and the matching clause, or None. Raise UserError for a URL."""
    match = _AGENT_CLAUSE.search(text)
    if match is None:
        return None
    if match["url"]:
        raise UserError(
            "Only the command line takes an agent's URL. Say “on the built-in agent”, “on the real Fin” or “on our agent”."
        )
    return cast("AgentKind", match.lastgroup), match[0]
