"""The normalized form of Slack's events, and the parsing of message text."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from bot.intercom.links import build_inbox_url, find_links

_MARKUP_PATTERN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")


class SlackEvent(BaseModel):
    """A message or an interaction from Slack. It is stored until its job has handled it.

    `channel` is the user's id for an event in App Home. `is_addressed` is true for a mention or a direct
    message. `view_id` identifies the open modal. A retried job skips the first `sent_reply_count` replies.
    """

    kind: Literal["message", "click", "home", "shortcut", "submission"]
    user: str
    channel: str
    thread_ts: str | None = None
    ts: str | None = None
    text: str = ""
    inbox_links: str = ""
    is_addressed: bool = True
    is_shared_channel: bool = False
    action: str = ""
    value: str = ""
    view_id: str | None = None
    sent_reply_count: int = 0
    is_fallback_explained: bool = False
    is_channel_restricted: bool = False
    erasure_version: datetime | None = None  # read before the replies are composed

    @property
    def is_direct(self) -> bool:
        """Whether `channel` is a direct message or a user id."""
        return self.channel[:1] in "DUW"

    @property
    def thread_key(self) -> str:
        """The key of the Operator thread that this event belongs to.

        A whole DM has one key, because users reply at its top level as often as in a Slack thread.
        """
        return (
            get_dm_thread_key(self.user)
            if self.is_direct
            else get_channel_thread_key(self.channel, self.thread_ts or "")
        )


def get_dm_thread_key(user_id: str) -> str:
    """Return the Operator thread key of the direct messages with `user_id`."""
    return f"slack:{user_id}"


def get_channel_thread_key(channel: str, ts: str) -> str:
    """Return the Operator thread key of the Slack thread whose first message has the timestamp `ts`."""
    return f"slack:{channel}:{ts}"


def strip_markup(text: str) -> str:
    """Return `text` as the user typed it, without Slack's markup and escaping.

    A link is replaced by its URL, because Slack may have shortened its label.
    """

    def replace_markup(match: re.Match[str]) -> str:
        target, label = match[1], match[2] or ""
        if target[:1] in "@!#":
            return label
        # Slack auto-links text such as an email address or shop.example. The label is then what was typed.
        return label if label and target.partition(":")[2].lstrip("/") == label else target

    return (
        _MARKUP_PATTERN.sub(replace_markup, text)
        .replace("&lt;", "<")
        .replace("&gt;", ">")
        .replace("&amp;", "&")
        .strip()
    )


def _iterate_strings(node: Any) -> Iterator[str]:
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _iterate_strings(child)


def extract_inbox_links(message: Any) -> str:
    """Return the Intercom Inbox URLs in `message`, separated by spaces, and none of its other text.

    Every nested string is searched, because other apps put their links in blocks and attachments.
    """
    return " ".join(
        build_inbox_url(link.region or "us", link.workspace_id or "_", link.conversation_id)
        + (f"#part_id=comment-0-{link.part_id}" if link.part_id else "")
        for link in find_links("\n".join(_iterate_strings(message)))
    )
