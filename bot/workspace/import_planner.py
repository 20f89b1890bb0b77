"""Matches imported entries to the documents of a branch, and computes the edits that apply them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from bot.changes import proposals, validation
from bot.changes.merge import merge_bodies
from bot.formats.column_mapping import ATTRIBUTE_PREFIX
from bot.formats.import_records import CHECK_COLUMNS, ImportEntry, Workspace
from bot.formats.input_file import InvalidFileError
from bot.services import lookup
from storage import changes as stored_changes
from storage import documents
from storage.database import Connection
from storage.domain.base import generate_key, normalize_name
from storage.domain.documents import (
    BODY_TYPES_BY_KIND,
    Document,
    DocumentBody,
    Edit,
)
from storage.domain.messages import Translatable
from storage.domain.simulations import Eval, Simulation


@dataclass(frozen=True)
class ImportPlan:
    """The edits of an import. `simulation_order` is set only if the file's order differs from the default order."""

    edits: list[Edit]
    simulation_order: list[str] | None
    notes: list[str]


def _get_identity(body: DocumentBody) -> tuple[Any, ...]:
    """Return the values by which an entry is matched to a document when no id matches."""
    if isinstance(body, Simulation):
        if body.replay and body.replay.part:
            return body.eval, body.replay.conversation, body.replay.part
        return body.eval, normalize_name(
            body.title or "\n".join(message.text for message in body.initial_messages)
        )
    return getattr(body, "eval", None), normalize_name(body.name)


class ImportPlanner:
    """Matches imported entries to the existing documents of a branch, and computes the edits.

    With `prune`, unmatched documents are deleted. Evals outside the import are deleted only with
    `imports_all_evals`.
    """

    def __init__(self, workspace: Workspace, branch: int, *, prune: bool, imports_all_evals: bool) -> None:
        self._workspace, self._branch = workspace, branch
        self._prune, self._imports_all_evals = prune, imports_all_evals
        self._keys: dict[ImportEntry, str] = {}
        self._documents: dict[str, dict[str, Document[DocumentBody]]] = defaultdict(
            dict
        )  # by kind, then by key
        self._error_messages: list[str] = []
        self._edits: list[Edit] = []
        self._max_file_revision = max((entry.revision or 0 for entry in workspace.entries), default=0)

    async def create_plan(self, connection: Connection) -> ImportPlan:
        """Return the plan for all entries. Raise InvalidFileError if any is ambiguous or cannot be applied."""
        entries_by_kind = defaultdict(list)
        for entry in self._workspace.entries:
            entries_by_kind[entry.body.kind].append(entry)
        for kind in BODY_TYPES_BY_KIND:  # Evals come first, because simulations and schedules need their keys
            if entries_by_kind[kind] or (self._prune and kind in self._workspace.kinds):
                await self._plan_edits_of_kind(
                    connection, kind, [self._assign_eval_key(entry) for entry in entries_by_kind[kind]]
                )
        if self._error_messages:
            raise InvalidFileError(self._error_messages)
        return self._plan_order(entries_by_kind["simulation"])

    def _plan_order(self, entries: Sequence[ImportEntry]) -> ImportPlan:
        """Return the plan, with the order of `entries` if that differs from the default.

        By default, existing simulations keep their order, and new ones follow them.
        """
        existing_simulations = self._documents["simulation"]
        created_keys = [edit.key for edit in self._edits if edit.kind == "simulation" and edit.base is None]
        ranks = {key: rank for rank, key in enumerate([*existing_simulations, *created_keys])}
        keys_by_eval = defaultdict(list)
        for entry in entries:
            if entry.parent and self._keys[entry] in ranks:
                keys_by_eval[entry.parent].append(self._keys[entry])
        notes: list[str] = []
        ordered_keys, eval_edits = [], []
        for eval_entry, keys in keys_by_eval.items():
            if _is_ascending(ranks[key] for key in keys):
                continue
            ordered_keys += keys
            if not _is_ascending(ranks[key] for key in keys if key in existing_simulations):
                notes.append(
                    Translatable(
                        "The simulations of “{eval_name}” are reordered as in the file.",
                        eval_name=eval_entry.body.name,
                    )
                )
                if eval_document := self._documents["eval"].get(self._keys[eval_entry]):
                    eval_edits.append(Edit.update_document(eval_document, eval_document.body))
        return ImportPlan(self._edits or eval_edits, ordered_keys or None, notes)

    def _assign_eval_key(self, entry: ImportEntry) -> ImportEntry:
        if entry.parent:
            entry.body = entry.body.model_copy(update={"eval": self._keys[entry.parent]})
        return entry

    async def _plan_edits_of_kind(
        self, connection: Connection, kind: str, entries: Sequence[ImportEntry]
    ) -> None:
        """Add the edits for `entries`, which are all of `kind`. With `prune`, also delete unmatched documents."""
        current_documents = {
            document.key: document
            for document in await documents.find_documents(connection, BODY_TYPES_BY_KIND[kind], self._branch)
        }
        self._documents[kind] = current_documents
        matches, unmatched_documents = self._match_entries(entries, dict(current_documents))
        stale_revisions = [
            entry.revision
            for entry in entries
            if entry.revision and (entry not in matches or matches[entry].revision != entry.revision)
        ]
        merge_bases = await stored_changes.load_merge_bases(connection, stale_revisions, self._branch)
        names_by_key = {key: document.name for key, document in current_documents.items()}
        for entry in entries:
            existing_document = matches.get(entry)
            key = (
                existing_document.key
                if existing_document
                else entry.id
                or (
                    lookup.find_or_plan_eval(names_by_key, entry.body.name)[0]
                    if kind == "eval"
                    else generate_key()
                )
            )
            self._keys[entry] = key
            body = _apply_entry(entry, existing_document.body) if existing_document else entry.body
            if existing_document and body == existing_document.body:
                continue
            # Merge only if the file's revisions belong to this database, and not to another one.
            if (
                (merge_base := merge_bases.get(entry.revision or 0))
                and merge_base.key in (key, entry.id)
                and merge_base.revision != (existing_document.revision if existing_document else None)
                and self._max_file_revision <= await documents.get_latest_revision_id(connection)
            ):
                await self._merge_entry(connection, entry, merge_base, existing_document)
            else:
                self._edits.append(
                    Edit(kind, key, existing_document.revision if existing_document else None, body)
                )
        if self._prune and kind in self._workspace.kinds:
            self._prune_documents(unmatched_documents)

    def _match_entries(
        self, entries: Sequence[ImportEntry], unmatched_by_key: dict[str, Document[DocumentBody]]
    ) -> tuple[dict[ImportEntry, Document[DocumentBody]], list[Document[DocumentBody]]]:
        """Match `entries` to documents by id, then by identity. Return the matches and the unmatched documents."""
        matches, entry_ids = {}, set()
        for entry in entries:
            if entry.id and entry.id in entry_ids:
                self._error_messages.append(
                    Translatable(
                        "{location}: The id “{id}” is there twice. Remove it from the copy.",
                        location=entry.get_location(),
                        id=entry.id,
                    )
                )
            elif entry.id in unmatched_by_key:
                matches[entry] = unmatched_by_key.pop(entry.id)
            entry_ids.add(entry.id)
        entries_by_identity, documents_by_identity = defaultdict(list), defaultdict(list)
        for entry in entries:
            if entry not in matches:
                entries_by_identity[_get_identity(entry.body)].append(entry)
        for document in unmatched_by_key.values():
            documents_by_identity[_get_identity(document.body)].append(document)
        for identity, identity_entries in entries_by_identity.items():
            candidates = documents_by_identity[identity]
            if len(identity_entries) > 1 or len(candidates) > 1:
                for entry in list(identity_entries):
                    if unchanged_document := next(
                        (
                            document
                            for document in candidates
                            if document.body == _apply_entry(entry, document.body)
                        ),
                        None,
                    ):
                        matches[entry] = unmatched_by_key.pop(unchanged_document.key)
                        identity_entries.remove(entry)
                        candidates.remove(unchanged_document)
            if len(identity_entries) == len(candidates) == 1:
                matches[identity_entries[0]] = unmatched_by_key.pop(candidates[0].key)
            elif identity_entries and (
                candidates or (len(identity_entries) > 1 and isinstance(identity_entries[0].body, Eval))
            ):
                self._error_messages.append(
                    Translatable(
                        "{location}: “{name}” is ambiguous, as several have that name. Give each its own, or its id from an export.",
                        location=identity_entries[-1].get_location(),
                        name=identity_entries[-1].body.name,
                    )
                )
        return matches, list(unmatched_by_key.values())

    async def _merge_entry(
        self,
        connection: Connection,
        entry: ImportEntry,
        base: Document[DocumentBody],
        current: Document[DocumentBody] | None,
    ) -> None:
        """Merge `entry`, which was exported from `base`, into `current`. A conflict produces an outdated edit."""
        key, body = self._keys[entry], _apply_entry(entry, base.body)
        last_edit = await validation.describe_last_edit(
            connection, self._branch, key, base.name, current is None
        )
        result = merge_bodies(base.body, current.body if current else None, body)
        if result.overlaps:
            # A document that was deleted and recreated has a new key, so it has no base revision.
            self._edits.append(Edit(base.kind, key, base.revision if key == base.key else None, body))
            note = Translatable(
                "{last_edit} after this file was exported; the file's edit overlaps theirs.",
                last_edit=last_edit,
            )
        elif current and result.body != current.body:
            self._edits.append(Edit(base.kind, key, current.revision, result.body))
            note = Translatable(
                "{last_edit} after this file was exported; the two edits were merged.", last_edit=last_edit
            )
        else:
            note = Translatable(
                "{last_edit} after this file was exported; it was left as it is.", last_edit=last_edit
            )
        self._workspace.notes.append(note)

    def _prune_documents(self, unmatched_documents: Sequence[Document[DocumentBody]]) -> None:
        """Delete `unmatched_documents`. Unless the import covers all Evals, keep other Evals and their members."""
        imported_keys = set(self._keys.values())
        covers_all_evals = "eval" in self._workspace.kinds and self._imports_all_evals
        for document in unmatched_documents:
            if not covers_all_evals and (
                document.kind == "eval" or getattr(document.body, "eval", None) not in (None, *imported_keys)
            ):
                continue
            if self._max_file_revision and document.revision > self._max_file_revision:
                self._error_messages.append(
                    Translatable(
                        "“{name}” ({kind}) is newer than this file, and would be deleted. Export again first, or delete it in the console if you meant to.",
                        name=document.name,
                        kind=document.kind,
                    )
                )
            self._edits.append(Edit.delete_document(document))


def _is_ascending(ranks: Iterable[int]) -> bool:
    return all(left < right for left, right in pairwise(ranks))


def _apply_entry(entry: ImportEntry, existing_body: DocumentBody) -> DocumentBody:
    """Return `existing_body` updated from `entry`. If `entry.columns` is set, only those fields change."""
    if entry.columns is None:
        return entry.body
    fields = {name: value for name, value in entry.body if name in entry.columns}
    check_kinds = set(CHECK_COLUMNS) & set(entry.columns)
    if check_kinds and isinstance(existing_body, Simulation) and isinstance(entry.body, Simulation):
        other_checks = [check for check in existing_body.checks if check.kind not in check_kinds]
        if [check for check in existing_body.checks if check.kind in check_kinds] != list(entry.body.checks):
            fields["checks"] = (*entry.body.checks, *other_checks)
    if isinstance(existing_body, Simulation) and isinstance(entry.body, Simulation):
        fields["attributes"] = {
            name: value
            for name, value in (existing_body.attributes | entry.body.attributes).items()
            if name in entry.body.attributes or ATTRIBUTE_PREFIX + name not in entry.columns
        }
    return proposals.update_fields(existing_body, **fields)
