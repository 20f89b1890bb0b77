"""Finds a quote or a literal text in a message, ignoring markup and typographic differences."""

import html
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul do not separate words or particles, so they match by character.
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTERS = rf"(?:[^\W\d_{_UNSPACED_SCRIPTS}]|[\u0300-\u036f]|&[a-zA-Z](?:acute|grave|circ|uml|tilde|cedil);)+"
_TOKEN = re.compile(rf"{_LETTERS}|&#?\w+;|\d+(?:[.,:]\d+)*|\S")
_NUMBER = re.compile(r"\d+(?:[.,:'’\u00a0\u202f]\d+| \d{3}(?!\d))*")
_APOSTROPHE_SUFFIX = re.compile(rf"['’]{_LETTERS}")
# A link's target, an HTML tag, and the Markdown characters that Unicode does not class as punctuation.
_MARKUP = re.compile(
    r"""(?<=\])\((?:[^()\s]|\([^()\s]*\))*+(?:\s+"[^"\n]*")?\)|\((?:https?|mailto):(?:[^()\s]|\([^()\s]*\))*+\)"""
    r"|</?[a-zA-Z][\w-]*(?:\s[^<>]*)?/?>|[`~|*]"
)
# A character with its combining marks, or an HTML entity.
_CLUSTER = re.compile(r"&#?\w+;|[^\s\0][\u0300-\u036f\u3099\u309a]*")
_ASCII_PUNCTUATION_TABLE = str.maketrans("‘’ʼ“”„‐–—−", "'''\"\"\"----")


@dataclass(frozen=True, order=True)
class QuoteSpan:
    """The location of a quote. `text` is the quote as written in the message, starting at offset `start`."""

    message_index: int
    start: int
    text: str


def find_quote(quote: str, messages: Sequence[str]) -> QuoteSpan | None:
    """Return the first contiguous span of one message that has the words and symbols of `quote`.

    Case, spacing, punctuation and markup may differ. No word may be skipped, and no word or number may be cut.
    """
    for ignore_markup in (True, False):
        expected = [token for token, _, _ in _tokenize_text(quote, ignore_markup)]
        for message_index, message in enumerate(messages):
            if (
                span := _find_tokens(expected, message, ignore_markup)
                if expected
                else _find_exact_text(quote, message)
            ):
                return QuoteSpan(message_index, span[0], message[span[0] : span[1]])
    return None


def _find_tokens(expected: list[str], message: str, ignore_markup: bool) -> tuple[int, int] | None:
    tokens = _tokenize_text(message, ignore_markup)
    actual = [token for token, _, _ in tokens]
    for index, token in enumerate(actual):
        if token == expected[0] and actual[index : index + len(expected)] == expected:
            end = tokens[index + len(expected) - 1][2]
            if not _APOSTROPHE_SUFFIX.match(message, end):  # "You can" is not a quote of "You can't"
                return tokens[index][1], end
    return None


def _find_exact_text(quote: str, message: str) -> tuple[int, int] | None:
    """Locate a quote that is only punctuation or markup, such as "!!!"."""
    start = message.find(quote := quote.strip())
    return (start, start + len(quote)) if quote and start >= 0 else None


@lru_cache(maxsize=256)
def _tokenize_text(text: str, ignore_markup: bool) -> list[tuple[str, int, int]]:
    """Return each normalized word, number and symbol of `text`, with its start and end offsets."""
    if ignore_markup:
        text = _MARKUP.sub(lambda markup: " " * len(markup[0]), text)
    tokens = [(_normalize_text(html.unescape(match[0])), *match.span()) for match in _TOKEN.finditer(text)]
    return [token for token in tokens if token[0] == "%" or not all(map(_is_ignorable, token[0]))]


def _is_ignorable(character: str) -> bool:
    """Return whether `character` is punctuation, a separator, a control code or the emoji variation selector."""
    return unicodedata.category(character)[0] in "PZC" or character == "\ufe0f"


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().translate(_ASCII_PUNCTUATION_TABLE)


def find_literal(literal: str, messages: Sequence[str]) -> QuoteSpan | None:
    """Return the first occurrence of `literal` in one message, ignoring case, spacing, markup and curly quotes."""
    for message_index, message in enumerate(messages):
        visible_text = re.sub(r"[][\\]", "\0", _MARKUP.sub(lambda markup: "\0" * len(markup[0]), message))
        for text in (message, visible_text, visible_text.replace("_", "\0")):
            if span := _find_characters(literal, text):
                return QuoteSpan(message_index, span[0], message[span[0] : span[1]])
    return None


def _find_characters(literal: str, text: str) -> tuple[int, int] | None:
    """Return the (start, end) offsets of `literal` in `text`, or None. NUL in `text` masks a markup character."""
    expected = "".join(character for character, _ in _list_characters(literal))
    characters = _list_characters(text)
    actual = "".join(character for character, _ in characters)
    for match in re.finditer(f"(?={re.escape(expected)})", actual) if expected else ():
        start, end = (
            characters[match.start()][1].start(),
            characters[match.start() + len(expected) - 1][1].end(),
        )
        before, matched_text, after = (
            part.replace("\0", "") for part in (text[:start], text[start:end], text[end:])
        )
        # "5 days" is not in "15 days", nor "$5" in "$5.99".
        cuts_number = (expected[0].isdecimal() and re.search(r"\d[.,]?$", before[-2:])) or (
            expected[-1].isdecimal() and re.match(r"[.,]?\d", after)
        )
        # With different spacing, the match has to be whole words: "sale" is not in "is a lens".
        joins_words = len(matched_text.split()) != len(literal.split()) and re.search(
            _LETTERS, before[-1:] + after[:1]
        )
        if not (cuts_number or joins_words):
            return start, end
    return None


def _list_characters(text: str) -> list[tuple[str, re.Match[str]]]:
    """Return each normalized non-space character of `text`, with the match that gives its offsets."""
    clusters = _CLUSTER.finditer(text)
    return [
        (character, cluster)
        for cluster in clusters
        for character in _normalize_text(html.unescape(cluster[0]))
        if not character.isspace()
    ]


def find_numbers(text: str) -> dict[str, str]:
    """Return the numbers in `text`, mapping their digits (without separators or a trailing .00) to their text."""
    return {
        "".join(
            str(int(character)) for character in re.sub(r"[.,:]00$", "", number) if character.isdecimal()
        ): number
        for number in _NUMBER.findall(text)
    }
