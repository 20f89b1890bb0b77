"""Aligns two edited versions of a text or a list with their base, for the three-way merge."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rapidfuzz import fuzz

from bot.text.sequence_diff import Hunk, list_hunks

MIN_MOVED_ITEM_SIMILARITY = 80
MAX_ITEM_PAIRS = 10_000

# An index into the base list, or (canonical JSON, occurrence) for an added item.
type ItemId = int | tuple[str, int]


@dataclass(frozen=True)
class Region:
    """The same range of lines in the three versions."""

    base: list[str]
    theirs: list[str]
    mine: list[str]


def align_lines(base: list[str], theirs: list[str], mine: list[str]) -> list[Region]:
    """Split the three versions into regions, such that no edit spans two regions."""
    sides = (theirs, mine)
    edits = sorted(
        ((hunk, side) for side, lines in enumerate(sides) for hunk in list_hunks(base, lines)),
        key=lambda edit: edit[0][:2],
    )

    def get_added_lines(hunk: Hunk, side: int) -> set[str]:
        return set(filter(str.strip, sides[side][hunk.new_start : hunk.new_end]))

    groups: list[list[tuple[Hunk, int]]] = []
    end = 0
    for hunk, side in edits:
        # Adjacent edits are independent, unless both insert at one index or both add the same line.
        if groups and (
            hunk.old_start < end
            or any(
                other_hunk.old_end == hunk.old_start
                and (
                    other_hunk[:2] == hunk[:2]
                    or get_added_lines(other_hunk, other_side) & get_added_lines(hunk, side)
                )
                for other_hunk, other_side in groups[-1][-2:]
            )
        ):
            groups[-1].append((hunk, side))
        else:
            groups.append([(hunk, side)])
        end = max(end, hunk.old_end)

    regions, index, offsets = [], 0, [0, 0]
    for group in groups:
        start, end = group[0][0].old_start, max(hunk.old_end for hunk, _ in group)
        starts = [start + offset for offset in offsets]
        for hunk, side in group:
            offsets[side] = hunk.new_end - hunk.old_end
        regions.append(Region(*[base[index:start]] * 3))
        regions.append(
            Region(base[start:end], *(sides[side][starts[side] : end + offsets[side]] for side in (0, 1)))
        )
        index = end
    regions.append(Region(*[base[index:]] * 3))
    return [Region(base, theirs, mine)] if _has_contested_move(regions) else regions


def _has_contested_move(regions: Sequence[Region]) -> bool:
    """Return whether one side moved a line that the other side deleted or moved too.

    Both sides then remove it from the same region, and merging by region would restore or duplicate it.
    """
    removed_by_both: set[str] = set()
    inserted_by_one: set[str] = set()
    for region in regions:
        base, theirs, mine = Counter(region.base), Counter(region.theirs), Counter(region.mine)
        removed_by_both.update((base - theirs) & (base - mine))
        if region.theirs != region.mine:
            inserted_by_one.update(theirs - base, mine - base)
    return any(line.strip() for line in removed_by_both & inserted_by_one)


def _encode_items(items: Sequence[Any]) -> list[str]:
    return [json.dumps(item, sort_keys=True, ensure_ascii=False) for item in items]


def identify_items(base: Sequence[Any], edited: Sequence[Any]) -> dict[ItemId, Any]:
    """Return the items of `edited` in order, by ItemId.

    The id of an item that comes from `base` is its index in `base`, even if it was moved or edited.
    """
    encoded_base, encoded_edited = _encode_items(base), _encode_items(edited)
    hunks = list_hunks(encoded_base, encoded_edited)
    removed = {i: hunk for hunk in hunks for i in range(hunk.old_start, hunk.old_end)}
    added = {i: hunk for hunk in hunks for i in range(hunk.new_start, hunk.new_end)}
    base_indexes = dict(
        zip(
            (i for i in range(len(encoded_edited)) if i not in added),
            (i for i in range(len(encoded_base)) if i not in removed),
            strict=True,
        )
    )

    def pair_items(old_index: int, new_index: int) -> None:
        base_indexes[new_index] = old_index
        del removed[old_index], added[new_index]

    removed_by_text: dict[str, deque[int]] = defaultdict(deque)
    for old_index in removed:
        removed_by_text[encoded_base[old_index]].append(old_index)
    for new_index in list(added):
        if candidates := removed_by_text[encoded_edited[new_index]]:
            pair_items(candidates.popleft(), new_index)
    if len(removed) * len(added) <= MAX_ITEM_PAIRS:
        pairs = sorted(
            (
                -fuzz.ratio(encoded_base[removed_index], encoded_edited[added_index]),
                removed_index,
                added_index,
            )
            for removed_index in removed
            for added_index in added
        )
        for negative_similarity, removed_index, added_index in pairs:
            if (
                removed_index in removed
                and added_index in added
                and (
                    removed[removed_index] == added[added_index]
                    or -negative_similarity >= MIN_MOVED_ITEM_SIMILARITY
                )
            ):
                pair_items(removed_index, added_index)

    items: dict[ItemId, Any] = {}
    occurrences: Counter[str] = Counter()
    for index, item in enumerate(edited):
        occurrences[encoded_edited[index]] += index in added
        items[base_indexes.get(index, (encoded_edited[index], occurrences[encoded_edited[index]]))] = item
    return items


def merge_order(theirs: Sequence[ItemId], mine: Sequence[ItemId]) -> list[ItemId] | None:
    """Return the ids of both sides in one order, or None if the sides reordered the base differently."""
    shared_ids = set(theirs) & set(mine)
    their_order, my_order = (
        [i for i in ids if isinstance(i, int) and i in shared_ids] for ids in (theirs, mine)
    )
    if my_order in (their_order, sorted(my_order)):
        primary, secondary = theirs, mine
    elif their_order == sorted(their_order):
        primary, secondary = mine, theirs
    else:
        return None
    # An item that only `secondary` has goes before the shared item that follows it there.
    predecessors: dict[ItemId, list[ItemId]] = {}
    unshared_ids: list[ItemId] = []
    for item_id in secondary:
        if item_id in shared_ids:
            predecessors[item_id], unshared_ids = unshared_ids, []
        else:
            unshared_ids.append(item_id)
    return [*(i for item_id in primary for i in (*predecessors.get(item_id, ()), item_id)), *unshared_ids]


def remove_added_duplicates(
    merged: Sequence[Any], base: Sequence[Any], theirs: Sequence[Any], mine: Sequence[Any]
) -> list[Any]:
    """Return `merged` without the extra copies of new items that both sides have.

    They arise when one side adds an item and the other side edits an existing item to the same value.
    """
    base_counts, their_counts, my_counts = (Counter(_encode_items(items)) for items in (base, theirs, mine))
    remaining_counts = {
        text: max(their_counts[text], my_counts[text])
        for text in their_counts & my_counts
        if text not in base_counts
    }
    items = []
    for text, item in zip(_encode_items(merged), merged, strict=True):
        if text in remaining_counts:
            remaining_counts[text] -= 1
        if remaining_counts.get(text, 0) >= 0:
            items.append(item)
    return items
