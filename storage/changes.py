"""Queries that store changes and their revisions, and apply them to a branch's heads."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Row, Select, case, delete, func, insert, select, text, true, update

from storage.change_state import IS_OUTDATED, REPLACED_BY, select_reverted_by
from storage.database import Connection, to_json
from storage.documents import load_revisions, match_any
from storage.domain.base import shorten_text
from storage.domain.card_references import CardReference
from storage.domain.documents import (
    MAIN_BRANCH_ID,
    UNIQUELY_NAMED_KINDS,
    Actor,
    Change,
    ChangeStatus,
    Difference,
    Document,
    DocumentBody,
    Edit,
)
from storage.domain.erased_names import restore_erased_name
from storage.domain.kind_names import describe_document, describe_edit
from storage.domain.messages import create_plural_message, dump_text
from storage.domain.schedules import Schedule
from storage.simulation_order import update_positions
from storage.tables import branches, changes, revisions

_DIFFERENCE_COLUMNS = (revisions.c.kind, revisions.c.key, revisions.c.name, revisions.c.base, revisions.c.id)
_IS_ON_OPEN_BRANCH = changes.c.branch.in_(select(branches.c.id).where(branches.c.status == "open"))
_BASE_REVISIONS = revisions.alias("base_revisions")
_BASE_BODY = select(_BASE_REVISIONS.c.body).where(_BASE_REVISIONS.c.id == revisions.c.base).scalar_subquery()
# A schedule's stored name is English, so its translatable name is derived from its body. NULL for other kinds.
_SCHEDULE_BODY = case((revisions.c.kind == Schedule.kind, func.coalesce(revisions.c.body, _BASE_BODY))).label(
    "schedule_body"
)


async def lock_writes(connection: Connection) -> None:
    """Lock main's branch row until the transaction ends.

    Every write takes this lock first, so that it validates against data that no other writer can change.
    """
    await connection.execute(
        select(branches.c.id).where(branches.c.id == MAIN_BRANCH_ID).with_for_update(key_share=True)
    )


async def lock_main_for_share(connection: Connection) -> None:
    """Take a shared lock on main's branch row, so that nothing is published until the transaction ends."""
    await connection.execute(
        select(branches.c.id).where(branches.c.id == MAIN_BRANCH_ID).with_for_update(read=True)
    )


_INSERT_REVISIONS = text("""
    INSERT INTO revisions (change, kind, key, base, body, name, eval, conversation)
    SELECT :change, e.kind, e.key, e.base, e.body, coalesce(e.name, old.name),
           coalesce(e.body ->> 'eval', old.eval), coalesce(e.body -> 'replay' ->> 'conversation', old.conversation)
    FROM jsonb_to_recordset(CAST(CAST(:edits AS text) AS jsonb))
         AS e(position int, kind text, key text, base bigint, body jsonb, name text)
    LEFT JOIN revisions old ON old.id = e.base
    ORDER BY e.position""")


async def insert_change(
    connection: Connection, edits: Sequence[Edit], warnings: Sequence[str], **columns: Any
) -> int:
    """Insert a pending change with `warnings` and `columns`, and one revision for each of `edits`. Return its id."""
    query = (
        insert(changes)
        .values(size=len(edits), warnings=dump_text(warnings), **columns)
        .returning(changes.c.id)
    )
    change_id: int = (await connection.execute(query)).scalar_one()
    await _insert_revisions(connection, change_id, edits)
    return change_id


async def replace_edits(
    connection: Connection, change_id: int, edits: Sequence[Edit], warnings: Sequence[str]
) -> None:
    """Replace the revisions and warnings of a change.

    The change must be pending, so that no head, run or other revision refers to its revisions.
    """
    await connection.execute(delete(revisions).where(revisions.c.change == change_id))
    await connection.execute(
        update(changes).filter_by(id=change_id).values(size=len(edits), warnings=dump_text(warnings))
    )
    await _insert_revisions(connection, change_id, edits)


async def _insert_revisions(connection: Connection, change_id: int, edits: Sequence[Edit]) -> None:
    for start in range(0, len(edits), 500):
        rows = [
            {
                **vars(edit),
                "position": index,
                "body": edit.body and edit.body.model_dump(mode="json", exclude_defaults=True),
                "name": edit.body and edit.body.name,
            }
            for index, edit in enumerate(edits[start : start + 500])
        ]
        await connection.execute(_INSERT_REVISIONS, {"change": change_id, "edits": to_json(rows)})


def _select_changes() -> Select[*tuple[Any, ...]]:
    """Select changes with their first revision and their derived state, as `_parse_change_row` expects."""
    first_revision = (
        select(
            revisions.c.kind,
            revisions.c.name,
            revisions.c.base,
            revisions.c.body.is_(None).label("deletes"),
            _SCHEDULE_BODY,
        )
        .where(revisions.c.change == changes.c.id)
        .order_by(revisions.c.id)
        .limit(1)
        .lateral()
    )
    derived_columns = (IS_OUTDATED, REPLACED_BY, select_reverted_by("changes.id"))
    return select(changes, first_revision, *derived_columns).join_from(changes, first_revision, true())


def _parse_change_row(row: Row[*tuple[Any, ...]]) -> Change:
    name = (
        Schedule.model_validate(row.schedule_body).name
        if row.schedule_body
        else restore_erased_name(shorten_text(row.name, 80))
    )
    subject = describe_document(row.kind, name)
    summary = describe_edit("delete" if row.deletes else "add" if row.base is None else "edit", subject)
    if row.size > 1:
        summary = create_plural_message(
            "{first_edit}, and {count} more edit",
            "{first_edit}, and {count} more edits",
            row.size - 1,
            first_edit=summary,
        )
    fields = {name: value for name, value in row._mapping.items() if name in Change.model_fields}
    return Change(summary=summary, subject=subject, **fields)


async def get_change(connection: Connection, change_id: int) -> Change | None:
    """Return the change with `change_id`, or None."""
    row = (await connection.execute(_select_changes().where(changes.c.id == change_id))).first()
    return _parse_change_row(row) if row else None


async def get_change_by_request_key(connection: Connection, request_key: str) -> Change | None:
    """Return the change that was created with the idempotency key `request_key`, or None."""
    row = (await connection.execute(_select_changes().where(changes.c.request_key == request_key))).first()
    return _parse_change_row(row) if row else None


async def list_recent_changes(
    connection: Connection,
    status: ChangeStatus | None,
    *,
    branch: int | None = MAIN_BRANCH_ID,
    document_key: str | None = None,
    offset: int = 0,
    limit: int | None = None,
) -> list[Change]:
    """Return the changes of `branch`, newest first, filtered by `status` and `document_key` if they are
    given.

    If `branch` is None, return the changes of main and of every open Release.
    """
    query = _select_changes().where(_IS_ON_OPEN_BRANCH if branch is None else changes.c.branch == branch)
    if status:
        query = query.where(changes.c.status == status)
    if document_key:
        query = query.where(
            changes.c.id.in_(select(revisions.c.change).where(revisions.c.key == document_key))
        )
    query = query.order_by(changes.c.id.desc()).offset(offset).limit(limit)
    return [_parse_change_row(row) for row in await connection.execute(query)]


async def get_pending_revert_id(connection: Connection, change_id: int) -> int | None:
    """Return the id of the newest pending change that reverts `change_id`, or None."""
    query = select(func.max(changes.c.id)).where(
        changes.c.reverts == change_id, changes.c.status == "pending"
    )
    revert_id: int | None = await connection.scalar(query)
    return revert_id


async def get_simulation_order(connection: Connection, change_id: int) -> list[str] | None:
    """Return the simulation keys in the order that the change sets, or None if it sets no order."""
    keys: list[str] | None = await connection.scalar(
        select(changes.c.simulation_order).filter_by(id=change_id)
    )
    return keys


async def list_changes_by_origin(connection: Connection, origin: str, days: int) -> list[Change]:
    """Return the changes to main that `origin` created in the last `days` days, newest first."""
    is_recent = changes.c.created_at > func.now() - timedelta(days=days)
    query = _select_changes().where(changes.c.origin == origin, changes.c.branch == MAIN_BRANCH_ID, is_recent)
    return [_parse_change_row(row) for row in await connection.execute(query.order_by(changes.c.id.desc()))]


async def get_last_published_change(connection: Connection, key: str, branch: int) -> Change | None:
    """Return the most recently published change to the document `key` on main or `branch`, or None."""
    query = _select_changes().where(
        changes.c.branch.in_((MAIN_BRANCH_ID, branch)), changes.c.status == "published"
    )
    query = query.where(changes.c.id.in_(select(revisions.c.change).where(revisions.c.key == key)))
    row = (await connection.execute(query.order_by(changes.c.decided_at.desc()).limit(1))).first()
    return _parse_change_row(row) if row else None


async def get_last_revision(connection: Connection, kind: str, key: str) -> Document[DocumentBody] | None:
    """Return the document's last published revision with a body on main, even if it was since deleted."""
    query = select(func.max(revisions.c.id)).join_from(revisions, changes)
    query = query.where(revisions.c.kind == kind, revisions.c.key == key, revisions.c.body.is_not(None))
    revision_id = await connection.scalar(
        query.where(changes.c.status == "published", changes.c.branch == MAIN_BRANCH_ID)
    )
    return (await load_revisions(connection, [revision_id]))[revision_id] if revision_id else None


async def list_affected_card_references(connection: Connection, change_id: int) -> list[CardReference]:
    """Return the references of the other changes and Releases whose state publishing `change_id` can alter."""
    query = """
        WITH RECURSIVE reverted(id) AS (
            SELECT reverts FROM changes WHERE id = :change
            UNION SELECT reverts FROM changes JOIN reverted USING (id)
        ), edited AS (SELECT kind, key, eval, name FROM revisions WHERE change = :change),
        edited_names AS (SELECT kind, lower(name) FROM edited WHERE kind = ANY(:named_kinds))
        SELECT 'change:' || id FROM reverted WHERE id IS NOT NULL
        UNION SELECT 'release:' || id FROM branches WHERE change IN (SELECT id FROM reverted)
        UNION SELECT 'change:' || c.id FROM changes c JOIN revisions r ON r.change = c.id
        WHERE c.status = 'pending' AND (
            r.key IN (SELECT key FROM edited) OR r.key IN (SELECT eval FROM edited) OR r.eval IN (SELECT key FROM edited)
            OR (r.kind, lower(r.name)) IN (SELECT * FROM edited_names))
        UNION SELECT 'release:' || b.id FROM branches b JOIN heads h ON h.branch = b.id
        JOIN revisions r ON r.id = h.revision WHERE b.id <> :main AND b.status = 'open' AND (
            (r.kind, r.key) IN (SELECT kind, key FROM edited) OR (r.kind, lower(r.name)) IN (SELECT * FROM edited_names))"""
    parameters = {"change": change_id, "main": MAIN_BRANCH_ID, "named_kinds": list(UNIQUELY_NAMED_KINDS)}
    return list(map(CardReference.parse_text, await connection.scalars(text(query), parameters)))


async def load_merge_bases(
    connection: Connection, revision_ids: Collection[int], branch: int
) -> dict[int, Document[DocumentBody]]:
    """Return the merge base of each of `revision_ids`: the nearest of itself and its bases that `branch` has
    held.

    For a revision of another, unpublished Release, that is the revision on main that the Release started
    from.
    """
    query = """
        WITH RECURSIVE ancestors(revision, id, base, is_shared) AS (
            SELECT id, CAST(NULL AS bigint), id, false FROM unnest(CAST(:ids AS bigint[])) AS id
            UNION ALL
            SELECT a.revision, r.id, r.base, b.id IN (:main, :branch) OR b.status = 'published'
            FROM ancestors a JOIN revisions r ON r.id = a.base JOIN changes c ON c.id = r.change
            JOIN branches b ON b.id = c.branch WHERE NOT a.is_shared
        ) SELECT revision, id FROM ancestors WHERE is_shared"""
    rows = (
        await connection.execute(
            text(query), {"ids": list(revision_ids), "main": MAIN_BRANCH_ID, "branch": branch}
        )
    ).all()
    bases = await load_revisions(connection, [base_id for _, base_id in rows])
    return {revision: bases[base_id] for revision, base_id in rows if base_id in bases}


async def find_pending_change_for_eval(
    connection: Connection, normalized_name: str, eval_key: str | None
) -> int | None:
    """Return the id of the newest pending change that edits a document in the Eval `eval_key`, or None.

    If `eval_key` is None, look for a change to an Eval named `normalized_name` instead.
    """
    creates_eval = (revisions.c.kind == "eval") & (func.lower(revisions.c.name) == normalized_name)
    query = select(func.max(changes.c.id)).join_from(changes, revisions).where(changes.c.status == "pending")
    change_id: int | None = await connection.scalar(
        query.where((revisions.c.eval == eval_key) if eval_key else creates_eval)
    )
    return change_id


async def list_differences(
    connection: Connection, change_id: int, offset: int = 0, limit: int | None = None
) -> list[Difference]:
    """Return the difference of each document that the change edits, in the order of its edits."""
    query = select(*_DIFFERENCE_COLUMNS)
    query = query.where(revisions.c.change == change_id).order_by(revisions.c.id).offset(offset).limit(limit)
    return await load_differences(connection, (await connection.execute(query)).all())


async def list_differences_by_change(
    connection: Connection, change_ids: Collection[int]
) -> dict[int, list[Difference]]:
    """Return all the differences of each of `change_ids`. It is not paginated, so pass only small changes."""
    query = (
        select(*_DIFFERENCE_COLUMNS, revisions.c.change)
        .where(match_any(revisions.c.change, change_ids))
        .order_by(revisions.c.id)
    )
    rows = (await connection.execute(query)).all()
    differences_by_change: dict[int, list[Difference]] = {change_id: [] for change_id in change_ids}
    for row, difference in zip(
        rows, await load_differences(connection, [row[:-1] for row in rows]), strict=True
    ):
        differences_by_change[row.change].append(difference)
    return differences_by_change


async def count_pending_changes(connection: Connection) -> int:
    """Return the number of pending changes on main and in open Releases."""
    query = select(func.count()).where(changes.c.status == "pending", _IS_ON_OPEN_BRANCH)
    return (await connection.execute(query)).scalar_one()


async def count_applied_changes(connection: Connection) -> int:
    """Return the number of changes that were applied to main or to any Release."""
    return await connection.scalar(select(func.sum(branches.c.version))) or 0


async def load_differences(connection: Connection, rows: Sequence[Sequence[Any]]) -> list[Difference]:
    """Load the bodies for `rows` of (kind, key, name, base id, revision id), and return their differences."""
    documents = await load_revisions(
        connection, [revision_id for row in rows for revision_id in row[3:] if revision_id]
    )
    bodies = {revision_id: document.body for revision_id, document in documents.items()}
    return [
        Difference(
            kind, key, restore_erased_name(name), base, revision, bodies.get(base), bodies.get(revision)
        )
        for kind, key, name, base, revision in rows
    ]


async def record_decision(connection: Connection, change_id: int, status: ChangeStatus, actor: Actor) -> bool:
    """Set the `status` of a pending change on behalf of `actor`. Return False if it was no longer pending."""
    query = update(changes).where(changes.c.id == change_id, changes.c.status == "pending")
    query = query.values(status=status, decided_by=actor, decided_at=func.clock_timestamp())
    return (await connection.execute(query)).rowcount == 1


_UPDATE_HEADS = text("""
    WITH deleted AS (
        DELETE FROM heads USING revisions r
        WHERE r.change = :change AND r.body IS NULL AND heads.branch = :branch AND heads.kind = r.kind
          AND heads.key = r.key AND heads.main_base IS NULL
        RETURNING heads.kind, heads.key
    )
    INSERT INTO heads (branch, kind, key, revision, main_base)
    SELECT :branch, kind, key, id, CASE WHEN :in_release THEN base END FROM revisions
    WHERE change = :change AND (kind, key) NOT IN (SELECT kind, key FROM deleted)
    ON CONFLICT (branch, kind, key) DO UPDATE SET revision = excluded.revision""")


async def apply_change(connection: Connection, change: Change, actor: Actor) -> None:
    """Point the branch's heads at the revisions of `change`, and mark it as published by `actor`.

    When a Release deletes one of main's documents, a head without a body remains. Any other deletion removes
    the head.
    """
    parameters = {"change": change.id, "branch": change.branch, "in_release": change.branch != MAIN_BRANCH_ID}
    await connection.execute(_UPDATE_HEADS, parameters)
    await update_positions(connection, change.id)
    await connection.execute(
        update(branches).where(branches.c.id == change.branch).values(version=branches.c.version + 1)
    )
    await record_decision(connection, change.id, "published", actor)
    if change.size >= 500:
        # Otherwise the planner keeps the statistics of nearly empty tables until autovacuum runs.
        await connection.execute(text("ANALYZE heads, revisions (id, change, kind, key, eval)"))
