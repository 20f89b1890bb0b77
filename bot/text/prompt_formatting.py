"""Formats conversations and untrusted text for model prompts."""

import json
from collections.abc import Iterable

from storage.domain.results import Turn
from storage.domain.simulations import Message

SPEAKER_LABELS = {"customer": "Customer", "agent": "Agent", "teammate": "Teammate", "bot": "Bot"}


def encode_json(value: object) -> str:
    """Return `value` as one line of JSON, so that it cannot imitate another speaker or a heading of the prompt."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def format_message(message: Message | Turn) -> str:
    """Return `message` as one line: the speaker's label, then the JSON-encoded text."""
    return f"{SPEAKER_LABELS[message.role]}: {encode_json(message.text)}"


def format_transcript(messages: Iterable[Message | Turn]) -> str:
    """Return `messages` with one labeled line for each."""
    return "\n".join(map(format_message, messages))


def encode_json_lines(texts: Iterable[str]) -> str:
    """Return `texts` with one JSON-encoded line for each."""
    return "\n".join(map(encode_json, texts))
