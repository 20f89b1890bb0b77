"""Finds edits whose unique name was given to another document after they were proposed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import count

from storage import documents
from storage.database import Connection
from storage.domain.base import MAX_NAME_LENGTH, normalize_name, shorten_text
from storage.domain.documents import UNIQUELY_NAMED_KINDS, Edit


@dataclass(frozen=True)
class NameConflict:
    """A `name` that the document `holder_key` already has. `unused_name` is a free alternative."""

    holder_key: str
    name: str
    unused_name: str


def create_unused_name(name: str, normalized_names: Collection[str]) -> str:
    """Return `name` with the first suffix, “ (2)”, “ (3)” and so on, that is not in `normalized_names`."""
    suffixes = (f" ({index})" for index in count(2))
    candidates = (shorten_text(name, MAX_NAME_LENGTH - len(suffix)) + suffix for suffix in suffixes)
    return next(candidate for candidate in candidates if normalize_name(candidate) not in normalized_names)


async def find_name_conflicts(
    connection: Connection, branch: int, edits: Sequence[Edit]
) -> dict[tuple[str, str], NameConflict]:
    """Return the conflict of each edit whose name another document on `branch` has, by kind and key.

    A document that `edits` rename or delete causes no conflict.
    """
    conflicts = {}
    for kind in {edit.kind for edit in edits}.intersection(UNIQUELY_NAMED_KINDS):
        names = await documents.get_names_by_key(connection, kind, branch)
        new_names = {edit.key: edit.body.name if edit.body else "" for edit in edits if edit.kind == kind}
        holder_keys = {
            normalize_name(name): key
            for key, name in names.items()
            if normalize_name(new_names.get(key, name)) == normalize_name(name)
        }
        used_names = set(map(normalize_name, [*names.values(), *new_names.values()]))
        for key, name in new_names.items():
            if (holder_key := holder_keys.get(normalize_name(name), key)) != key:
                conflicts[kind, key] = NameConflict(
                    holder_key, names[holder_key], create_unused_name(name, used_names)
                )
    return conflicts
