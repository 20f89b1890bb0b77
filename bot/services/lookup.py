"""Looks up records by the name or id that a user entered, and raises user-facing errors for missing ones."""

import hashlib
from collections.abc import Iterable

lazy from rapidfuzz import fuzz, process

from storage import changes, documents, releases
from storage.database import Connection
from storage.domain.base import generate_key, normalize_name, shorten_text
from storage.domain.documents import MAIN_BRANCH_ID, Document, DocumentBody, Edit, Release
from storage.domain.errors import NotFoundError, UserError
from storage.domain.kind_names import get_kind_name
from storage.domain.messages import Translatable, join_messages
from storage.domain.simulations import Eval


def find_closest_name(name: str, valid_names: Iterable[str], cutoff: int = 60) -> str | None:
    """Return the most similar of `valid_names` to `name`, or None if its score (0 to 100) is below `cutoff`."""
    match = process.extractOne(
        name, list(valid_names), scorer=fuzz.WRatio, processor=normalize_name, score_cutoff=cutoff
    )
    return match[0] if match else None


def require_record[T](record: T | None, kind: str, identifier: int | str | None = None) -> T:
    """Return `record`. If it is None, raise NotFoundError naming `kind`, a key of KIND_NAMES, and `identifier`."""
    if record is None:
        resource = get_kind_name(kind)
        if identifier is not None:
            resource = Translatable("{name} ({details})", name=resource, details=identifier)
        raise NotFoundError("There is no such {resource}; it may have been deleted.", resource=resource)
    return record


async def require_document[B: DocumentBody](
    connection: Connection, body_type: type[B], key: str, branch: int = MAIN_BRANCH_ID
) -> Document[B]:
    """Return the `body_type` document `key` on `branch`. Raise NotFoundError if it does not exist."""
    kind = Translatable("{kind} on main", kind=get_kind_name(body_type.kind))
    return require_record(await documents.get_document(connection, body_type, key, branch), kind)


def _find_key_by_name(eval_names: dict[str, str], name: str) -> str | None:
    return next(
        (key for key, eval_name in eval_names.items() if normalize_name(eval_name) == normalize_name(name)),
        None,
    )


def create_pending_change_error(change_id: int) -> UserError:
    """Return the error for an attempt to run the simulations of the pending change `change_id`."""
    return UserError(
        "Change {change_id} is still pending, so it cannot run; publish it to main first.",
        change_id=change_id,
    )


def _create_unknown_name_error(problem: str, closest_name: str | None, advice: str) -> NotFoundError:
    """Return an error that states `problem`, and suggests `closest_name` or, without one, gives `advice`."""
    if closest_name:
        advice = Translatable("Did you mean “{name}”?", name=closest_name)
    return NotFoundError(join_messages(" ", [problem, advice]))


async def resolve_eval(connection: Connection, name: str) -> Document[Eval]:
    """Return the Eval on main whose name or key is `name`.

    Raise UserError if only a pending change has it, and otherwise NotFoundError, which suggests the closest
    name.
    """
    eval_names = await documents.get_names_by_key(connection, "eval")
    if key := _find_key_by_name(eval_names, name) or (name if name in eval_names else None):
        return await require_document(connection, Eval, key)
    if pending_change_id := await changes.find_pending_change_for_eval(
        connection, normalize_name(name), None
    ):
        raise create_pending_change_error(pending_change_id)
    closest_name, name = find_closest_name(name, eval_names.values()), shorten_text(name, 80)
    raise _create_unknown_name_error(
        Translatable("There is no Eval called “{name}”.", name=name),
        closest_name,
        Translatable("Create it, or check the name."),
    )


def find_or_plan_eval(eval_names: dict[str, str], name: str) -> tuple[str, list[Edit]]:
    """Return the key of the Eval called `name`, and the edits that create it: none if it is in `eval_names`.

    The key of a new Eval is derived from its name, so two pending changes that both create it can both be
    published.
    """
    if key := _find_key_by_name(eval_names, name):
        return key, []
    key = "k" + hashlib.sha256(normalize_name(name).encode(errors="replace")).hexdigest()[:12]
    edit = Edit.create_document(Eval(name=name), generate_key() if key in eval_names else key)
    return edit.key, [edit]


async def resolve_release(connection: Connection, name: str) -> Release:
    """Return the open Release whose name or id is `name`. Raise NotFoundError, which suggests the closest name."""
    candidates = await releases.list_recent_releases(connection)
    for is_match in (
        lambda candidate: normalize_name(candidate.name) == normalize_name(name),
        lambda candidate: str(candidate.id) == name,
    ):
        if release := next(filter(is_match, candidates), None):
            return release
    closest_name, name = (
        find_closest_name(name, (release.name for release in candidates)),
        shorten_text(name, 80),
    )
    raise _create_unknown_name_error(
        Translatable("There is no open Release called “{name}”.", name=name),
        closest_name,
        Translatable("Create it first."),
    )


async def get_release_change_id(connection: Connection, name: str) -> int:
    """Return the id of the change that published the Release called `name`. Raise NotFoundError if there is none."""
    published_releases = await releases.list_recent_releases(connection, "published")
    return require_record(
        next(
            (
                release.change
                for release in published_releases
                if normalize_name(release.name) == normalize_name(name)
            ),
            None,
        ),
        "published Release",
    )
