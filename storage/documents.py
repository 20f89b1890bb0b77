"""Queries that read the documents of main or of a Release, and snapshots of their configuration."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Row, Select, Text, any_, cast, func, or_, select, text
from sqlalchemy.dialects.postgresql import ARRAY

from storage.database import Connection
from storage.domain.configuration import Configuration
from storage.domain.documents import (
    BODY_TYPES_BY_KIND,
    CONFIGURATION_KINDS,
    CONFIGURATION_TYPES,
    MAIN_BRANCH_ID,
    Document,
    DocumentBody,
)
from storage.domain.simulations import Simulation
from storage.tables import changes, configurations, heads, revisions, simulation_positions

_DOCUMENT_COLUMNS = (revisions.c.kind, revisions.c.key, revisions.c.id, revisions.c.body)


def match_any(column: ColumnElement[Any], values: Collection[Any]) -> ColumnElement[bool]:
    """Return the condition `column = ANY(values)`. Unlike IN, it binds one parameter for any number of values."""
    element_type = BigInteger if isinstance(column.type, BigInteger) else Text
    return column == any_(cast(list(values), ARRAY(element_type)))


def _select_current(branch: int, kind: str, *columns: Any) -> Select[*tuple[Any, ...]]:
    """Select `columns` of the current documents of `kind`. A Release inherits those it does not override."""
    query = select(*columns).join_from(heads, revisions).where(heads.c.kind == kind)
    if branch == MAIN_BRANCH_ID:
        return query.where(heads.c.branch == MAIN_BRANCH_ID)
    release_heads = heads.alias()
    overridden_keys = select(release_heads.c.key).where(
        release_heads.c.branch == branch, release_heads.c.kind == kind
    )
    is_inherited = (heads.c.branch == MAIN_BRANCH_ID) & heads.c.key.not_in(overridden_keys)
    return query.where(or_(heads.c.branch == branch, is_inherited), revisions.c.body.is_not(None))


def _parse_document_row(row: Row[*tuple[Any, ...]]) -> Document[Any]:
    return Document(row.key, row.id, BODY_TYPES_BY_KIND[row.kind].model_validate(row.body))


async def find_documents[B: DocumentBody](
    connection: Connection,
    body_type: type[B],
    branch: int = MAIN_BRANCH_ID,
    *,
    keys: Collection[str] | None = None,
    eval_keys: Collection[str] | None = None,
    conversation_id: str | None = None,
    search: str = "",
    offset: int = 0,
    limit: int | None = None,
) -> list[Document[B]]:
    """Return the current documents of `body_type` on `branch` that match every given filter.

    `search` matches a substring of the name. Simulations are ordered by position, and other documents by
    name.
    """
    query = _select_current(branch, body_type.kind, *_DOCUMENT_COLUMNS)
    if keys is not None:
        query = query.where(match_any(heads.c.key, keys))
    if eval_keys is not None:
        query = query.where(match_any(revisions.c.eval, eval_keys))
    if conversation_id is not None:
        query = query.where(revisions.c.conversation == conversation_id)
    if search:
        normalize = func.normalize_for_search
        query = query.where(func.strpos(normalize(revisions.c.name), normalize(search)) > 0)
    if body_type is Simulation:
        query = query.outerjoin(simulation_positions, simulation_positions.c.key == heads.c.key)
        query = query.order_by(simulation_positions.c.position)
    query = query.order_by(func.lower(revisions.c.name), revisions.c.key).offset(offset).limit(limit)
    return [_parse_document_row(row) for row in await connection.execute(query)]


async def get_document[B: DocumentBody](
    connection: Connection, body_type: type[B], key: str, branch: int = MAIN_BRANCH_ID
) -> Document[B] | None:
    """Return the current revision of the document `key` on `branch`, or None."""
    return next(iter(await find_documents(connection, body_type, branch, keys=[key])), None)


async def get_names_by_key(connection: Connection, kind: str, branch: int = MAIN_BRANCH_ID) -> dict[str, str]:
    """Return the name of each current document of `kind` on `branch`, by key."""
    return {
        row[0]: row[1]
        for row in await connection.execute(_select_current(branch, kind, revisions.c.key, revisions.c.name))
    }


async def get_head_revisions(
    connection: Connection, kind: str, keys: Collection[str], branch: int
) -> dict[str, int]:
    """Return the current revision id of each of `keys` that exists on `branch`, by key."""
    query = _select_current(branch, kind, heads.c.key, heads.c.revision).where(match_any(heads.c.key, keys))
    return {row[0]: row[1] for row in await connection.execute(query)}


async def list_eval_members(
    connection: Connection, kind: str, eval_keys: Collection[str]
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return a row (key, eval, conversation, part) for each document of `kind` in `eval_keys` on main.

    `conversation` and `part` identify the replayed reply, and are None unless the document is a replay.
    """
    part_id = revisions.c.body["replay"]["part"].astext.label("part")
    query = _select_current(
        MAIN_BRANCH_ID, kind, revisions.c.key, revisions.c.eval, revisions.c.conversation, part_id
    )
    return (await connection.execute(query.where(match_any(revisions.c.eval, eval_keys)))).all()


async def count_simulations_by_eval(
    connection: Connection, eval_keys: Collection[str] | None = None
) -> dict[str, int]:
    """Return the number of simulations on main by Eval key, for `eval_keys` or all Evals. Empty Evals are omitted."""
    query = _select_current(MAIN_BRANCH_ID, "simulation", revisions.c.eval, func.count()).group_by(
        revisions.c.eval
    )
    query = query if eval_keys is None else query.where(match_any(revisions.c.eval, eval_keys))
    return {row[0]: row[1] for row in await connection.execute(query)}


async def list_audience_targets(
    connection: Connection, kind: str, branch: int
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return a row (key, name, audiences) for each document of `kind` on `branch` that targets an audience."""
    query = _select_current(
        branch, kind, revisions.c.key, revisions.c.name, revisions.c.body["audiences"].label("audiences")
    )
    return (await connection.execute(query.where(revisions.c.body.has_key("audiences")))).all()


async def load_revisions(
    connection: Connection, revision_ids: Collection[int]
) -> dict[int, Document[DocumentBody]]:
    """Return the document at each of `revision_ids`, by revision id. Deletions are omitted."""
    if not revision_ids:
        return {}
    query = select(*_DOCUMENT_COLUMNS).where(
        match_any(revisions.c.id, revision_ids), revisions.c.body.is_not(None)
    )
    return {
        row.id: _parse_document_row(row) for row in await connection.execute(query.order_by(revisions.c.id))
    }


async def list_pending_replays(
    connection: Connection, conversation_id: str
) -> list[tuple[int, Document[Simulation]]]:
    """Return (change id, document) for each new replay of the conversation that a pending change proposes."""
    query = select(*_DOCUMENT_COLUMNS, revisions.c.change).join_from(revisions, changes)
    query = query.where(
        revisions.c.conversation == conversation_id, revisions.c.base.is_(None), changes.c.status == "pending"
    )
    return [(row.change, _parse_document_row(row)) for row in await connection.execute(query)]


_PIN_CONFIGURATION = """
    WITH visible AS (
        SELECT DISTINCT ON (kind, key) revision FROM heads
        WHERE branch IN (:main, :branch) AND kind = ANY(:kinds) ORDER BY kind, key, branch DESC
    ), pinned AS (
        SELECT md5(ids::text) AS digest, ids
        FROM (SELECT coalesce(array_agg(revision ORDER BY revision), '{}') AS ids FROM visible) listed
    ), inserted AS (
        INSERT INTO configurations SELECT digest, ids FROM pinned ON CONFLICT DO NOTHING
    )
    SELECT digest FROM pinned"""


async def pin_configuration(connection: Connection, branch: int) -> str:
    """Store a snapshot of the current content revisions of `branch`, and return its permanent digest."""
    parameters = {"main": MAIN_BRANCH_ID, "branch": branch, "kinds": list(CONFIGURATION_KINDS)}
    digest: str = (await connection.execute(text(_PIN_CONFIGURATION), parameters)).scalar_one()
    return digest


async def has_content(connection: Connection, digest: str) -> bool:
    """Return whether the configuration `digest` holds anything that an agent could answer from."""
    revision_ids = select(func.unnest(configurations.c.revisions)).where(configurations.c.digest == digest)
    content = select(revisions.c.id).where(
        revisions.c.id.in_(revision_ids), revisions.c.kind != "audience", revisions.c.body.is_not(None)
    )
    return bool(await connection.scalar(select(content.exists())))


async def load_configuration(connection: Connection, digest: str) -> Configuration:
    """Return the configuration that `pin_configuration` stored under `digest`."""
    revision_ids = await connection.scalar(
        select(configurations.c.revisions).where(configurations.c.digest == digest)
    )
    bodies = [document.body for document in (await load_revisions(connection, revision_ids or ())).values()]
    bodies_by_type: list[Any] = [
        tuple(body for body in bodies if type(body) is body_type) for body_type in CONFIGURATION_TYPES
    ]
    return Configuration(*bodies_by_type)


async def get_latest_revision_id(connection: Connection) -> int:
    """Return the highest revision id, or 0 if there are no revisions."""
    return await connection.scalar(select(func.max(revisions.c.id))) or 0


async def list_erased_keys(connection: Connection, keys: Collection[str]) -> list[str]:
    """Return those of `keys` that are erased replays, deleted ones included."""
    is_erased = revisions.c.body["replay"].has_key("erased")
    query = select(revisions.c.key).distinct().where(match_any(revisions.c.key, keys), is_erased)
    return list(await connection.scalars(query))
