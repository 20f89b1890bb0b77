"""The inverted index's binary format.

A posting is 64 bits: the term's hash (32), the passage's index (24) and the term's frequency in it (8).
Sorting postings therefore groups them by term.
"""

import hashlib
from collections.abc import Mapping
from importlib.metadata import version

lazy import numpy as np
lazy from numpy.typing import NDArray

from bot.retrieval.splitting import split_passages
from bot.retrieval.terms import count_terms
from storage.domain.configuration import Article

# Part of the digest that keys stored postings. Increment it when splitting, terms or the encoding change.
FORMAT_VERSION = 2
# Another release may split a line elsewhere, which changes the passage that a posting refers to.
_SPLITTER_VERSION = version("semantic-text-splitter")
MAX_FREQUENCY = 0xFF
_PASSAGE_MASK = 0xFFFFFF
_POSTING_DTYPE = "<u8"
type IntegerArray = NDArray[np.int64]


def compute_digest(article: Article) -> str:
    """Return the key of the postings of `article`: a hash of its title, its body and the versions above."""
    content = f"{FORMAT_VERSION}\0{_SPLITTER_VERSION}\0{article.title}\0{article.body}"
    return hashlib.sha256(content.encode()).hexdigest()[:24]


def encode_postings(article: Article) -> bytes:
    """Return the postings of `article` in passage order. Each passage has at least one."""
    postings = [
        term << 32 | index << 8 | min(frequency, MAX_FREQUENCY)
        for index, text in enumerate(split_passages(article.body))
        for term, frequency in (count_terms(f"{article.title} {article.title} {text}") or {0: 1}).items()
    ]
    return np.array(postings, _POSTING_DTYPE).tobytes()


def _decode_postings(postings: NDArray[np.uint64]) -> tuple[IntegerArray, IntegerArray]:
    """Return the passage indexes and the frequencies."""
    signed_postings = postings.view(np.int64)
    return signed_postings >> 8 & _PASSAGE_MASK, signed_postings & MAX_FREQUENCY


class Segment:
    """An immutable inverted index of some articles. Configurations with mostly the same articles share one."""

    def __init__(self, postings_by_digest: Mapping[str, bytes]) -> None:
        self.passage_ranges: dict[str, range] = {}
        self.passage_lengths: list[float] = []
        self._postings = np.empty(
            sum(map(len, postings_by_digest.values())) // np.dtype(_POSTING_DTYPE).itemsize, np.uint64
        )
        offset = 0
        for digest, encoded in postings_by_digest.items():
            postings, first_index = np.frombuffer(encoded, _POSTING_DTYPE), len(self.passage_lengths)
            self._postings[offset : offset + len(postings)] = postings + (first_index << 8)
            offset += len(postings)
            self.passage_lengths += np.bincount(*_decode_postings(postings)).tolist()
            self.passage_ranges[digest] = range(first_index, len(self.passage_lengths))
        self._postings.sort()

    def find_postings(self, term: int) -> tuple[IntegerArray, IntegerArray]:
        """Return the indexes of the passages that contain `term`, and its frequency in each."""
        start = self._postings.searchsorted(np.uint64(term << 32))
        end = self._postings.searchsorted(np.uint64(term << 32 | 0xFFFFFFFF), side="right")
        return _decode_postings(self._postings[start:end])
