"""The invariants that every change has to preserve. Both proposing and publishing call `validate_change`."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from bot.changes.field_names import get_field_name
from storage import changes, documents
from storage.database import Connection
from storage.domain.base import normalize_name, shorten_text
from storage.domain.documents import (
    CONFIGURATION_KINDS,
    MAIN_BRANCH_ID,
    UNIQUELY_NAMED_KINDS,
    Document,
    DocumentBody,
    Edit,
)
from storage.domain.erased_names import restore_erased_name
from storage.domain.errors import OutdatedError, UserError
from storage.domain.kind_names import get_kind_name
from storage.domain.messages import Translatable
from storage.domain.schedules import Schedule
from storage.domain.simulations import FROZEN_FIELDS, MAX_SIMULATIONS, Eval, Simulation


class DuplicateNameError(UserError):
    """Two documents of one of UNIQUELY_NAMED_KINDS would have the same name."""


def group_by_kind(edits: Sequence[Edit]) -> Mapping[str, list[Edit]]:
    """Return `edits` grouped by document kind."""
    edits_by_kind = defaultdict(list)
    for edit in edits:
        edits_by_kind[edit.kind].append(edit)
    return edits_by_kind


async def load_names_after_edits(
    connection: Connection, kind: str, branch: int, edits: Sequence[Edit]
) -> dict[str, str]:
    """Return the name that each document of `kind` on `branch` would have after `edits`, by key."""
    names = await documents.get_names_by_key(connection, kind, branch)
    for edit in edits:
        if edit.kind == kind:
            names.pop(edit.key, None)
            names |= {edit.key: edit.body.name} if edit.body else {}
    return names


async def validate_change(
    connection: Connection, branch: int, edits: Sequence[Edit], bases: Mapping[int, Document[DocumentBody]]
) -> None:
    """Raise UserError if applying `edits` to `branch` would violate an invariant.

    `bases` holds the base document of each edit, by revision. The error is an OutdatedError if a base is no
    longer current.
    """
    validate_edits(branch, edits, bases)
    for kind, kind_edits in group_by_kind(edits).items():
        head_revisions = await documents.get_head_revisions(
            connection, kind, [edit.key for edit in kind_edits], branch
        )
        for edit in kind_edits:
            if head_revisions.get(edit.key) != edit.base and not await _is_joining_existing_eval(
                connection, edit
            ):
                body = bases[edit.base].body if edit.base else edit.body
                name = body.name if body else edit.key
                raise create_outdated_error(
                    await describe_last_edit(
                        connection, branch, edit.key, name, edit.key not in head_revisions
                    )
                )
        if kind in UNIQUELY_NAMED_KINDS:
            _require_unique_names(kind, await load_names_after_edits(connection, kind, branch, kind_edits))
    await _validate_eval_members(connection, edits)


async def _is_joining_existing_eval(connection: Connection, edit: Edit) -> bool:
    """Return whether `edit` creates an Eval that main has under the same key and name. Publishing merges them."""
    if edit.base or not isinstance(edit.body, Eval):
        return False
    existing_eval = await documents.get_document(connection, Eval, edit.key)
    return existing_eval is not None and normalize_name(existing_eval.name) == normalize_name(edit.body.name)


def validate_edits(branch: int, edits: Sequence[Edit], bases: Mapping[int, Document[DocumentBody]]) -> None:
    """Raise UserError if `edits` violate a rule that does not depend on the content of `branch`."""
    if branch != MAIN_BRANCH_ID and (
        disallowed_kinds := [edit.kind for edit in edits if edit.kind not in CONFIGURATION_KINDS]
    ):
        raise UserError(
            "A Release holds only what the agent works from, and this would edit a {kind}; make that change on main.",
            kind=get_kind_name(disallowed_kinds[0]),
        )
    if len({(edit.kind, edit.key) for edit in edits}) < len(edits):
        raise UserError("This change edits one item twice; keep one of the two edits.")
    for edit in edits:
        if (
            edit.base
            and isinstance(edit.body, Simulation)
            and isinstance(before := bases[edit.base].body, Simulation)
        ):
            _require_frozen_fields_unchanged(before, edit.body)


async def describe_last_edit(
    connection: Connection, branch: int, key: str, name: str, is_deleted: bool
) -> Translatable:
    """Return who last changed the document `key`, as a clause without a full stop."""
    change = await changes.get_last_published_change(connection, key, branch)
    name = restore_erased_name(shorten_text(name, 80))
    if change is None:
        if is_deleted:
            return Translatable("Someone deleted “{name}”", name=name)
        return Translatable("Someone changed “{name}”", name=name)
    parameters = {"author": change.author.name, "name": name, "change_id": change.id}
    if is_deleted:
        return Translatable("{author} deleted “{name}” in change {change_id}", **parameters)
    return Translatable("{author} changed “{name}” in change {change_id}", **parameters)


def create_outdated_error(last_edit: Translatable) -> OutdatedError:
    """Return an OutdatedError that names `last_edit`, a clause that `describe_last_edit` returns."""
    return OutdatedError(
        "{last_edit} after this was made, so it is outdated; propose it again on today's version.",
        last_edit=last_edit,
    )


def _require_unique_names(kind: str, names: Mapping[str, str]) -> None:
    counts = Counter(map(normalize_name, names.values()))
    if duplicate_name := next((name for name in names.values() if counts[normalize_name(name)] > 1), None):
        raise DuplicateNameError(
            Translatable(
                "Another {kind} is already called “{duplicate_name}”; choose a different name.",
                kind=get_kind_name(kind),
                duplicate_name=duplicate_name,
            )
        )


def _require_frozen_fields_unchanged(before: Simulation, after: Simulation) -> None:
    if before.erased and after != before:
        raise UserError(
            "This replay was erased, so it can only be deleted.",
        )
    if before.replay or after.replay:
        for field in FROZEN_FIELDS:
            if getattr(before, field) != getattr(after, field):
                field_label = get_field_name(field)
                raise UserError(
                    "A replay's {field} comes from its conversation and cannot be edited; change its checks, handoff or follow-up instructions instead (“{name}”).",
                    field=field_label,
                    name=before.name,
                )


async def _validate_eval_members(connection: Connection, edits: Sequence[Edit]) -> None:
    """Raise UserError if `edits` would leave an Eval inconsistent.

    Every simulation and schedule needs an existing Eval. An Eval holds at most MAX_SIMULATIONS simulations,
    and at most one replay of each reply.
    """
    saved_members = [edit.body for edit in edits if isinstance(edit.body, Simulation | Schedule)]
    deleted_eval_keys = {edit.key for edit in edits if edit.kind == "eval" and edit.body is None}
    affected_eval_keys = {body.eval for body in saved_members} | deleted_eval_keys
    if not affected_eval_keys:
        return
    eval_names = await load_names_after_edits(connection, "eval", MAIN_BRANCH_ID, edits)
    edited_keys = {edit.key for edit in edits}
    unedited_simulations = [
        row
        for row in await documents.list_eval_members(connection, "simulation", affected_eval_keys)
        if row.key not in edited_keys
    ]
    unedited_schedules = [
        row
        for row in await documents.list_eval_members(connection, "schedule", deleted_eval_keys)
        if row.key not in edited_keys
    ]
    if any(row.eval in deleted_eval_keys for row in (*unedited_simulations, *unedited_schedules)):
        raise OutdatedError(
            "Something was added to this Eval after its deletion was proposed; propose it again.",
        )
    if missing_key := next((body.eval for body in saved_members if body.eval not in eval_names), None):
        if missing_key not in deleted_eval_keys and (
            deleted_eval := await changes.get_last_revision(connection, "eval", missing_key)
        ):
            raise create_outdated_error(
                await describe_last_edit(
                    connection, MAIN_BRANCH_ID, deleted_eval.key, deleted_eval.name, True
                )
            )
        raise UserError(
            "That Eval is not on main; choose another one.",
        )
    simulations = [body for body in saved_members if isinstance(body, Simulation)]
    for key, simulation_count in Counter(
        [row.eval for row in unedited_simulations] + [body.eval for body in simulations]
    ).items():
        if simulation_count > MAX_SIMULATIONS:
            raise UserError(
                "“{eval_name}” would hold {simulation_count} simulations and the limit is {maximum}; delete some or start another Eval.",
                eval_name=eval_names[key],
                simulation_count=simulation_count,
                maximum=MAX_SIMULATIONS,
            )
    replayed_replies = {(row.eval, row.conversation, row.part) for row in unedited_simulations}
    for simulation in simulations:
        if simulation.replay and simulation.replay.part:
            reply = (simulation.eval, simulation.replay.conversation, simulation.replay.part)
            if reply in replayed_replies:
                raise UserError(
                    "That reply is already a replay in “{eval_name}”; discard this one.",
                    eval_name=eval_names[simulation.eval],
                )
            replayed_replies.add(reply)
