"""Converts text in any script to hashed index terms."""

import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import chain, pairwise
from zlib import crc32

import regex
import Stemmer

PREFIX_LENGTH = 5
_UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"(?V1)[{_UNSPACED_SCRIPTS}]+|[[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED_SCRIPTS}]]+")
_UNSPACED_CHARACTER = regex.compile(f"[{_UNSPACED_SCRIPTS}]")
# The accents of Latin, Greek and Cyrillic, and the optional vowel marks of Hebrew and Arabic.
_OPTIONAL_MARK = regex.compile("[\u0300-\u036f\u05b0-\u05bc\u064b-\u0655]")


def count_terms(text: str) -> Counter[int]:
    """Return the frequency of each term in `text`, by the term's 32-bit hash."""
    return Counter(chain.from_iterable(map(_hash_terms, text.split())))


@lru_cache(maxsize=50_000)
def _hash_terms(token: str) -> tuple[int, ...]:
    normalized = _OPTIONAL_MARK.sub("", unicodedata.normalize("NFKD", token).casefold())
    return tuple(crc32(term.encode()) for word in _WORD.findall(normalized) for term in _expand_word(word))


def _expand_word(word: str) -> list[str]:
    """Return the terms of `word`: its stem and prefix or, in a script without spaces, its characters and bigrams."""
    if _UNSPACED_CHARACTER.match(word):
        return [*word, *map("".join, pairwise(word))]
    # A Stemmer is not thread-safe, so none is shared. The prefix matches inflected forms in other languages.
    return [Stemmer.Stemmer("english", 0).stemWord(word), f"{word[:PREFIX_LENGTH]}*"]
