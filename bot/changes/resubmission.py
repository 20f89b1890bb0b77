"""Handling of a form that is submitted more than once: each submission continues the earlier ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

from bot.changes.rebasing import replace_eval_key
from storage import changes, documents
from storage.database import Connection
from storage.domain.documents import Change, Difference, Edit


@dataclass(frozen=True)
class Submission:
    """One submission of a form, reconciled with its earlier submissions.

    `edits` reuse the keys that earlier submissions created, and are based on the revisions that they
    published. `previous` is the latest change from the form, and `is_repeat` is whether it already contains
    `edits`.
    """

    request_key: str
    edits: list[Edit]
    previous: Change | None
    is_repeat: bool


async def get_latest_replacement(connection: Connection, change: Change) -> Change:
    """Return the last change in the chain of replacements that starts at `change`."""
    while change.replaced_by and (successor := await changes.get_change(connection, change.replaced_by)):
        change = successor
    return change


async def load_submission(connection: Connection, form_key: str, edits: Sequence[Edit]) -> Submission:
    """Reconcile `edits` with the earlier submissions of `form_key`, and assign the next unused request key."""
    edits, previous_change, is_repeat = list(edits), None, False
    for index in count():
        request_key = f"{form_key}#{index}"
        submitted_change = await changes.get_change_by_request_key(connection, request_key)
        if submitted_change is None:
            break
        # These revisions hold the values as they were typed, even if a merge replaced the change.
        differences = await changes.list_differences(connection, submitted_change.id)
        previous_change = await get_latest_replacement(connection, submitted_change)
        edits = _reuse_created_keys(edits, differences)
        if previous_change.status == "published":
            revisions = {
                (difference.kind, difference.key): difference.revision if difference.after else None
                for difference in differences
            }
            edits = [replace(edit, base=revisions.get((edit.kind, edit.key), edit.base)) for edit in edits]
        is_repeat = previous_change.status != "discarded" and await _is_already_submitted(
            connection, edits, differences
        )
    return Submission(request_key, edits, previous_change, is_repeat)


async def _is_already_submitted(
    connection: Connection, edits: Sequence[Edit], differences: Sequence[Difference]
) -> bool:
    bodies = {(difference.kind, difference.key): difference.after for difference in differences}
    bases = await documents.load_revisions(connection, [edit.base for edit in edits if edit.base])
    return all(
        edit.body == bodies.get((edit.kind, edit.key), bases[edit.base].body if edit.base in bases else None)
        for edit in edits
    )


def _reuse_created_keys(edits: Sequence[Edit], differences: Sequence[Difference]) -> list[Edit]:
    """Return `edits` with the keys of the documents that `differences` created.

    Each request generates new keys, so the creations are paired by kind and order.
    """
    keys: dict[str, str] = {}
    for kind in {edit.kind for edit in edits}:
        new_keys = (edit.key for edit in edits if edit.kind == kind and edit.base is None)
        old_keys = (
            difference.key
            for difference in differences
            if difference.kind == kind and difference.base is None
        )
        keys |= dict(zip(new_keys, old_keys, strict=False))
    return [
        replace(edit, key=keys.get(edit.key, edit.key), body=replace_eval_key(edit.body, keys))
        for edit in edits
    ]
