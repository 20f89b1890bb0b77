"""Finds the ranges in which two sequences of strings differ."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

MAX_MATRIX_CELLS = 400_000_000  # the alignment uses one bit for each cell


class Hunk(NamedTuple):
    """`old[old_start:old_end]` was replaced by `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


def list_hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """Return the ranges in which `old` and `new` differ, in order.

    If aligning them would exceed MAX_MATRIX_CELLS, return one hunk from the first difference to the last.
    """
    prefix_length = Prefix.similarity(old, new)
    suffix_length = Postfix.similarity(old[prefix_length:], new[prefix_length:])
    old_end, new_end = len(old) - suffix_length, len(new) - suffix_length
    if (old_end - prefix_length) * (new_end - prefix_length) > MAX_MATRIX_CELLS:
        return [Hunk(prefix_length, old_end, prefix_length, new_end)]
    matching_blocks = [
        (0, 0, 0),
        *((block.a, block.b, block.size) for block in Indel.editops(old, new).as_matching_blocks()),
    ]
    return [
        Hunk(old_index + length, old_next, new_index + length, new_next)
        for (old_index, new_index, length), (old_next, new_next, _) in pairwise(matching_blocks)
        if (old_index + length, new_index + length) != (old_next, new_next)
    ]
