"""Plans the merge of a set of edits into the current documents of a branch. Nothing here writes to the database."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pydantic import ValidationError

from bot.changes.idempotency import derive_request_key
from bot.changes.merge import (
    MISSING,
    Choice,
    InvalidChoiceError,
    MergeResult,
    Overlap,
    merge_bodies,
    resolve_whole_document,
)
from bot.changes.name_conflicts import NameConflict, find_name_conflicts
from storage import changes, documents
from storage.database import Connection
from storage.domain.base import MAX_NAME_LENGTH, generate_key, normalize_name
from storage.domain.documents import (
    BODY_TYPES_BY_KIND,
    MAIN_BRANCH_ID,
    Difference,
    Document,
    DocumentBody,
    Edit,
    replace_fields,
)
from storage.domain.messages import Translatable
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation

OVERLAP_ID_PATTERN = r"^[0-9]{1,15}-[0-9]{1,15}-[0-9]{1,9}$"
NAME_OVERLAP_INDEX = 999_999_999  # greater than the index of any overlap inside a document

type Choices = Mapping[str, Choice]  # keyed by `DocumentOverlap.id`
type DocumentId = tuple[str, str]  # kind and key


@dataclass(frozen=True)
class DocumentOverlap:
    """An overlap, with the document that it is in.

    `id` contains the revisions of both sides, so a choice applies only to the versions that the user
    reviewed.
    """

    id: str
    kind: str
    key: str
    name: str
    overlap: Overlap
    eval_names: Mapping[str, str]  # by Eval key, to display which Eval a version belongs to
    deleted_eval: Document[DocumentBody] | None = None  # the Eval that choosing `mine` restores
    is_name_conflict: bool = False  # another document has the name; `mine` is an unused one


@dataclass
class MergePlan:
    """The edits that a merge produces, and the overlaps that have no choice yet.

    `edits` include those without effect, and are final only if `overlaps` is empty. They are based on the
    current revisions, unless `is_outdated`: then they need another merge.
    """

    edits: list[Edit] = field(default_factory=list)
    overlaps: list[DocumentOverlap] = field(default_factory=list)
    is_outdated: bool = False


def derive_choices_key(choices: Choices) -> str | None:
    """Return an idempotency key for applying `choices`, or None if there are none. Their ids identify the revisions."""
    return derive_request_key("resolution", repr(sorted(choices.items()))) if choices else None


def parse_overlap_id(overlap_id: str) -> tuple[int, int, int]:
    """Return my revision, their revision and the overlap's index. An absent document has revision 0."""
    my_revision, their_revision, index = map(int, overlap_id.split("-"))
    return my_revision, their_revision, index


async def load_current_documents(
    connection: Connection, branch: int, edits: Collection[Edit | Difference]
) -> dict[DocumentId, Document[DocumentBody]]:
    """Return the current version on `branch` of each document in `edits`, by kind and key."""
    keys = defaultdict(list)
    for edit in edits:
        keys[edit.kind].append(edit.key)
    return {
        (kind, document.key): document
        for kind in keys
        for document in await documents.find_documents(
            connection, BODY_TYPES_BY_KIND[kind], branch, keys=keys[kind]
        )
    }


async def load_deleted_evals(
    connection: Connection, differences: Sequence[Difference]
) -> dict[str, Document[DocumentBody]]:
    """Return, by key, the last revision of each deleted Eval that a simulation or schedule in `differences` is in."""
    keys = {
        difference.after.eval
        for difference in differences
        if isinstance(difference.after, Simulation | Schedule)
    }
    keys -= {difference.key for difference in differences if difference.kind == "eval"}
    keys -= (await documents.get_head_revisions(connection, "eval", keys, MAIN_BRANCH_ID)).keys()
    return {
        key: document
        for key in keys
        if (document := await changes.get_last_revision(connection, "eval", key))
    }


def replace_eval_key(body: DocumentBody | None, keys: Mapping[str, str]) -> DocumentBody | None:
    """Return `body` with its Eval key replaced according to `keys`, or unchanged if `keys` has no entry for it."""
    if isinstance(body, Simulation | Schedule) and body.eval in keys:
        return replace_fields(body, eval=keys[body.eval])
    return body


async def join_existing_evals(connection: Connection, differences: Sequence[Difference]) -> list[Difference]:
    """Return `differences`, with each new Eval replaced by the Eval on main that has the same name, if any.

    The simulations and schedules of the new Eval move to the existing one.
    """
    created_evals = {
        difference.key: difference.after
        for difference in differences
        if isinstance(difference.after, Eval) and difference.base is None
    }
    if not created_evals:
        return list(differences)
    names = await documents.get_names_by_key(connection, "eval")
    edited_keys = {
        difference.key for difference in differences if difference.kind == "eval" and difference.base
    }
    keys_by_name = {normalize_name(name): key for key, name in names.items() if key not in edited_keys}
    # A key that is derived from a name may be in use by an Eval that was renamed since.
    keys = {
        key: keys_by_name.get(normalize_name(body.name)) or (generate_key() if key in names else key)
        for key, body in created_evals.items()
    }
    return [
        replace(
            difference,
            key=keys[difference.key],
            after=replace_fields(
                created_evals[difference.key], name=names.get(keys[difference.key], difference.name)
            ),
        )
        if difference.kind == "eval" and difference.key in created_evals
        else replace(difference, after=replace_eval_key(difference.after, keys))
        for difference in differences
    ]


async def plan_merge(
    connection: Connection,
    branch: int,
    differences: Sequence[Difference],
    choices: Choices = frozendict(),
    other_edits: Sequence[Edit] = (),
) -> MergePlan:
    """Plan the merge of `differences` into the current documents of `branch`, with `choices` for their
    overlaps.

    `other_edits` need no merge and are published together with `differences`, so a name that they free is
    available.
    """
    differences = await join_existing_evals(connection, differences)
    current_documents = await load_current_documents(connection, branch, differences)
    planner = _Planner(
        connection,
        current_documents,
        await load_deleted_evals(connection, differences),
        await documents.get_names_by_key(connection, "eval"),
    )
    await planner.load_choices(choices)
    for difference in differences:
        planner.merge_difference(difference)
    await planner.merge_names(branch, differences, other_edits)
    await planner.merge_new_members(differences)
    await planner.keep_evals_in_use()
    return planner.plan


@dataclass
class _Planner:
    """Builds a MergePlan, one difference at a time."""

    connection: Connection
    current_documents: dict[DocumentId, Document[DocumentBody]]
    deleted_evals: dict[str, Document[DocumentBody]]
    eval_names: dict[str, str]
    plan: MergePlan = field(default_factory=MergePlan)
    # Keyed by my revision, then by their revision, then by overlap index.
    choices: dict[int, dict[int, dict[int, Choice]]] = field(default_factory=dict)
    reviewed_documents: dict[int, Document[DocumentBody]] = field(default_factory=dict)

    async def load_choices(self, choices: Choices) -> None:
        for overlap_id, choice in choices.items():
            my_revision, their_revision, index = parse_overlap_id(overlap_id)
            self.choices.setdefault(my_revision, {}).setdefault(their_revision, {})[index] = choice
        revisions = [
            revision for choices_by_revision in self.choices.values() for revision in choices_by_revision
        ]
        self.reviewed_documents = await documents.load_revisions(self.connection, revisions)

    def _get_reviewed_version(self, difference: Difference) -> Document[DocumentBody] | None:
        """Return the version that the choices for `difference` were made against, by default the current one."""
        current = self.current_documents.get((difference.kind, difference.key))
        for revision in self.choices.get(difference.revision, {}):
            reviewed_document = self.reviewed_documents.get(revision)
            if revision == 0 or (
                reviewed_document
                and reviewed_document.key == difference.key
                and revision > (difference.base or 0)
            ):
                return reviewed_document
        return current

    def merge_difference(self, difference: Difference) -> None:
        theirs = self._get_reviewed_version(difference)
        their_revision, their_body = (theirs.revision, theirs.body) if theirs else (None, None)
        choices = self.choices.get(difference.revision, {}).get(their_revision or 0, {})
        result = merge_bodies(difference.before, their_body, difference.after)
        deleted_eval = self.deleted_evals.get(getattr(result.body, "eval", ""))
        if deleted_eval and result.body != their_body:
            result = resolve_whole_document(difference.before, their_body, result.body, choices)
        elif choices:
            result = merge_bodies(difference.before, their_body, difference.after, choices)
        edit = Edit(difference.kind, difference.key, their_revision, result.body)
        self._add_result(edit, difference.base_name, difference.revision, result, deleted_eval)
        current = self.current_documents.get((difference.kind, difference.key))
        self.plan.is_outdated |= their_revision != (current.revision if current else None)

    def _add_result(
        self,
        edit: Edit,
        name: str,
        my_revision: int,
        result: MergeResult,
        deleted_eval: Document[DocumentBody] | None = None,
    ) -> None:
        self.plan.edits.append(edit)
        self.plan.overlaps += [
            DocumentOverlap(
                f"{my_revision}-{edit.base or 0}-{overlap.index}",
                edit.kind,
                edit.key,
                name,
                overlap,
                self.eval_names,
                deleted_eval,
            )
            for overlap in result.overlaps
        ]

    async def merge_names(
        self, branch: int, differences: Sequence[Difference], other_edits: Sequence[Edit]
    ) -> None:
        """Add an overlap for each edit whose name another document has. No choice modifies that other document."""
        conflicts = await find_name_conflicts(self.connection, branch, [*other_edits, *self.plan.edits])
        for index, (difference, edit) in enumerate(zip(differences, self.plan.edits, strict=True)):
            if edit.body and (conflict := conflicts.get((edit.kind, edit.key))):
                name_holder = await documents.get_document(
                    self.connection, BODY_TYPES_BY_KIND[edit.kind], conflict.holder_key, branch
                )
                is_duplicate = edit.base is None and name_holder is not None and name_holder.body == edit.body
                body = (
                    None
                    if is_duplicate
                    else self._choose_name(difference.revision, edit, edit.body, conflict)
                )
                self.plan.edits[index] = replace(edit, body=body)

    def _choose_name(
        self, my_revision: int, edit: Edit, body: DocumentBody, conflict: NameConflict
    ) -> DocumentBody | None:
        """Return `body` with the chosen name, or record an overlap if there is no choice yet.

        The choice "theirs" keeps the current name, or returns None for a new document, which drops it.
        """
        current = self.current_documents.get((edit.kind, edit.key))
        current_name = current.name if current else MISSING
        overlap = Overlap(
            NAME_OVERLAP_INDEX, "value", ("name",), current_name, current_name, conflict.unused_name
        )
        choice = self.choices.get(my_revision, {}).get(edit.base or 0, {}).get(overlap.index)
        if choice is None:
            overlap_id = f"{my_revision}-{edit.base or 0}-{overlap.index}"
            self.plan.overlaps.append(
                DocumentOverlap(
                    overlap_id,
                    edit.kind,
                    edit.key,
                    body.name,
                    overlap,
                    self.eval_names,
                    is_name_conflict=True,
                )
            )
            return body
        names = overlap.apply_choice(choice)
        if not names and choice == "theirs":
            return None
        try:
            renamed = replace_fields(body, name=names[0] if names else "")
        except ValidationError:
            raise InvalidChoiceError(
                Translatable(
                    "A name has 1 to {maximum} characters; type another one.", maximum=MAX_NAME_LENGTH
                )
            ) from None
        if normalize_name(renamed.name) == normalize_name(conflict.name):
            raise InvalidChoiceError(
                Translatable("The name “{name}” is in use; type another one.", name=conflict.name)
            )
        return renamed

    async def merge_new_members(self, differences: Sequence[Difference]) -> None:
        """Add an overlap for each document that was added to an Eval after the Eval's deletion was proposed."""
        deleted_keys = [
            difference.key
            for difference in differences
            if difference.kind == "eval" and difference.after is None
        ]
        edited_keys = {difference.key for difference in differences}
        for member in await list_eval_members(self.connection, deleted_keys):
            if member.key not in edited_keys:
                choices = self.choices.get(0, {}).get(member.revision, {})
                result = resolve_whole_document(None, member.body, None, choices)
                self._add_result(
                    Edit(member.kind, member.key, member.revision, result.body), member.name, 0, result
                )

    async def keep_evals_in_use(self) -> None:
        """Keep or restore the Eval of each simulation and schedule that the merge keeps."""
        used_keys = {
            edit.body.eval for edit in self.plan.edits if isinstance(edit.body, Simulation | Schedule)
        }
        edits = [
            edit
            for edit in self.plan.edits
            if not (edit.kind == "eval" and edit.body is None and edit.key in used_keys)
        ]
        keys: dict[str, str] = {}
        if restored_keys := used_keys & self.deleted_evals.keys():
            keys_by_name = {normalize_name(name): key for key, name in self.eval_names.items()}
            for key in restored_keys:
                document = self.deleted_evals[key]
                if normalize_name(document.name) in keys_by_name:
                    keys[key] = keys_by_name[normalize_name(document.name)]
                else:
                    edits.insert(0, Edit.create_document(document.body, key))
        self.plan.edits = [replace(edit, body=replace_eval_key(edit.body, keys)) for edit in edits]


async def list_eval_members(
    connection: Connection, eval_keys: Collection[str]
) -> list[Document[DocumentBody]]:
    """Return the simulations and schedules of the Evals `eval_keys`."""
    if not eval_keys:
        return []
    return [
        *await documents.find_documents(connection, Simulation, eval_keys=eval_keys),
        *await documents.find_documents(connection, Schedule, eval_keys=eval_keys),
    ]
