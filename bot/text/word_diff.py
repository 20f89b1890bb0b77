"""Word-level differences between two texts."""

import re
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from bot.text.sequence_diff import list_hunks

type Segment = tuple[str, bool]  # a text, and whether it is absent from the other version

CONTEXT_CHARACTERS = 200
MAX_BLOCK_CHARACTERS = 10_000

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.!?。\n])")
# Chinese and Japanese have no spaces, so each of their characters is a token.
_TOKEN = re.compile(r"[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)


def diff_words(old: str, new: str) -> tuple[list[Segment], list[Segment]]:
    """Split `old` and `new` into changed and unchanged segments. Each list concatenates to its original text."""
    old_segments: list[Segment] = []
    new_segments: list[Segment] = []
    for old_block, new_block, is_changed in _align_sentences(old, new):
        parts = (
            _align_tokens(_TOKEN.findall(old_block), _TOKEN.findall(new_block))
            if is_changed
            else [(old_block, new_block, False)]
        )
        for old_text, new_text, is_different in parts:
            old_segments.append((old_text, is_different))
            new_segments.append((new_text, is_different))
    return _coalesce_segments(old_segments), _coalesce_segments(new_segments)


def _align_sentences(old: str, new: str) -> Iterator[tuple[str, str, bool]]:
    """Yield (old block, new block, whether they differ) by sentence, which keeps the word alignments small."""
    for old_block, new_block, is_changed in _align_tokens(
        _SENTENCE_BOUNDARY.split(old), _SENTENCE_BOUNDARY.split(new)
    ):
        old_sentences, new_sentences = map(_SENTENCE_BOUNDARY.split, (old_block, new_block))
        if is_changed and len(old_block) > MAX_BLOCK_CHARACTERS and len(old_sentences) == len(new_sentences):
            # Every sentence was edited, as by a search and replace.
            yield from ((*pair, True) for pair in zip(old_sentences, new_sentences, strict=True))
        else:
            yield old_block, new_block, is_changed


def shorten_context(text: str) -> str:
    """Return the unchanged segment `text`, with its middle omitted if it is long."""
    if len(text) <= 3 * CONTEXT_CHARACTERS:
        return text
    return f"{text[:CONTEXT_CHARACTERS]}\n[…]\n{text[-CONTEXT_CHARACTERS:]}"


def _align_tokens(old: list[str], new: list[str]) -> Iterator[tuple[str, str, bool]]:
    """Yield (old text, new text, whether they differ), alternating between equal and changed runs."""
    index = 0
    for hunk in list_hunks(old, new):
        common_text = "".join(old[index : hunk.old_start])
        yield common_text, common_text, False
        yield "".join(old[hunk.old_start : hunk.old_end]), "".join(new[hunk.new_start : hunk.new_end]), True
        index = hunk.old_end
    common_text = "".join(old[index:])
    yield common_text, common_text, False


def _coalesce_segments(segments: list[Segment]) -> list[Segment]:
    """Join adjacent segments that are both changed or both unchanged. A space between changed words is changed."""
    segments = [segment for segment in segments if segment[0]]
    for index in range(1, len(segments) - 1):
        if segments[index][0] == " " and segments[index - 1][1] and segments[index + 1][1]:
            segments[index] = " ", True
    return [
        ("".join(text for text, _ in group), is_changed)
        for is_changed, group in groupby(segments, itemgetter(1))
    ]
