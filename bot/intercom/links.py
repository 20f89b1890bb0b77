"""Parses and builds links to conversations in Intercom's Inbox."""

import re
from dataclasses import dataclass

_LINK = re.compile(
    r"(?<![\w.-])app\.(?:(?P<region>eu|au)\.)?intercom\.(?:com|io)/a/(?:inbox|apps)/(?P<workspace>[\w-]+)/"
    r"(?:[\w%-]+/){0,8}?conversations?/(?P<id>[0-9]{1,20})(?![0-9])"
    r"(?:[^\s#|<>]{0,500}#part_id=[a-z_-]+-[0-9]+-(?P<part>[0-9]{1,20}))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ConversationReference:
    """A conversation that a user identified by link or by id. Only a link gives a part, a workspace and a region."""

    conversation_id: str
    part_id: str | None = None
    workspace_id: str | None = None
    region: str | None = None


def find_links(text: str) -> list[ConversationReference]:
    """Return one reference for each conversation that `text` links to, in order of appearance."""
    references: dict[str, ConversationReference] = {}
    for link in _LINK.finditer(text):
        workspace_id = None if link["workspace"] == "_" else link["workspace"]
        references.setdefault(
            link["id"],
            ConversationReference(link["id"], link["part"], workspace_id, (link["region"] or "us").lower()),
        )
    return list(references.values())


def build_inbox_url(region: str, workspace_id: str, conversation_id: str) -> str:
    """Return the URL that opens the conversation in Intercom's Inbox."""
    host = "app.intercom.com" if region == "us" else f"app.{region}.intercom.com"
    return f"https://{host}/a/inbox/{workspace_id}/inbox/conversation/{conversation_id}"
