"""Finds and redacts erased text in values that no key links to it, such as an error that quoted a title."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from pydantic import JsonValue

from storage.domain.base import normalize_name
from storage.domain.messages import Translatable, dump_text, load_text

ERASED_NOTICE = Translatable("This message quoted text that has since been erased.")
MIN_SUBSTRING_LENGTH = 8  # a shorter text, such as "Hi", occurs in unrelated messages
# A message of one word, such as "simulation", also occurs in Operator's own sentences.
_SINGLE_WORD = re.compile(r"[a-zà-ÿ]{1,14}[.!?]*")
# German needs its own pattern, because its closing mark is the opening mark of English.
_QUOTATION_PATTERNS = (re.compile(r"[“«]([^”»]+)[”»]"), re.compile(r"„([^“]+)“"))


def iterate_strings(value: Any) -> Iterator[str]:
    """Yield every string in the JSON `value`, apart from object keys."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for child in value.values() if isinstance(value, dict) else value:
            yield from iterate_strings(child)


def _find_quotations(text: str) -> list[str]:
    return [quotation for pattern in _QUOTATION_PATTERNS for quotation in pattern.findall(text)]


def format_contact_reference(contact_id: str) -> str:
    """Return the reference that marks a message as being about `contact_id`, such as contact:42."""
    return f"contact:{contact_id}"


class TextMatcher:
    """Detects erased text, and references to erased records.

    `references` identify the erased records, as in change:12. `retained_names` are the names of the documents
    that are not erased; they never count as erased text. `notices` holds the text that replaces a matching
    reply, by language code.
    """

    def __init__(
        self,
        erased_texts: Iterable[str],
        references: Collection[str],
        retained_names: Iterable[str],
        notices: Mapping[str, str],
    ) -> None:
        self.notices = notices
        self.references = frozenset(references)
        self._retained_names = set(map(normalize_name, retained_names))
        self.texts = set(map(normalize_name, erased_texts)) - self._retained_names - {""}
        self._long_texts = {text for text in self.texts if len(text) >= MIN_SUBSTRING_LENGTH}
        self._substrings = {text for text in self._long_texts if not _SINGLE_WORD.fullmatch(text)}

    def has_match(self, value: Any) -> bool:
        """Return whether a string in the JSON `value` is a reference, or holds or quotes an erased text."""
        return any(
            text in self.references or self._matches_text(normalize_name(text))
            for text in iterate_strings(value)
        )

    def _matches_text(self, text: str) -> bool:
        if text in self._long_texts or any(erased_text in text for erased_text in self._substrings):
            return True
        quotations = {quotation.strip().removesuffix("…") for quotation in _find_quotations(text)}
        return any(
            quotation in self.texts
            or (
                len(quotation) >= MIN_SUBSTRING_LENGTH
                and any(quotation in erased_text for erased_text in self.texts)
            )
            for quotation in quotations - self._retained_names
        )


def may_quote_customer(reply: Any) -> bool:
    """Return whether the serialized `reply` has a quotation or a reference, whichever customer it is about."""
    return bool(reply.get("references")) or any(map(_find_quotations, iterate_strings(reply)))


def redact_reply(reply: dict[str, Any], notice: str) -> dict[str, Any]:
    """Return the serialized `reply` with its content replaced by `notice`. A card is redrawn from its `card_reference`."""
    blocks = [] if reply.get("card_reference") else [{"type": "paragraph", "text": notice}]
    return reply | {"summary": notice, "blocks": blocks, "references": []}


def redact_thread(state: dict[str, Any], matcher: TextMatcher) -> dict[str, Any]:
    """Return the thread `state` with its matching replies redacted. Any match also clears the users' messages."""
    if not matcher.has_match(state):
        return state
    exchanges = [
        exchange
        | {
            "typed_text": "",
            "replies": [
                redact_reply(reply, matcher.notices.get(reply.get("language", "en"), ERASED_NOTICE))
                if not reply.get("card_reference") and matcher.has_match(reply)
                else reply
                for reply in exchange["replies"]
            ],
        }
        for exchange in state.get("exchanges", ())
    ]
    return (
        state | {"exchanges": exchanges} | ({"draft": None} if matcher.has_match(state.get("draft")) else {})
    )


def drop_matching_items(items: list[JsonValue], matcher: TextMatcher) -> list[JsonValue]:
    """Return the stored messages `items` without those that `matcher` matches.

    A message is matched as English text, in which its parameters have their quotation marks.
    """
    return [item for item in items if not matcher.has_match(load_text(item))]


def clear_if_matching(value: Any, matcher: TextMatcher) -> Any:
    """Return None if `matcher` matches `value`, and `value` otherwise."""
    return None if matcher.has_match(value) else value


def replace_if_matching(message: JsonValue, matcher: TextMatcher) -> JsonValue:
    """Return the erasure notice if `matcher` matches the stored `message`, and `message` otherwise."""
    return dump_text(ERASED_NOTICE) if matcher.has_match(load_text(message)) else message
