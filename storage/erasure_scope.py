"""Resolves the conversations, replays and contacts of an erasure to the rows that derive from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import text

from storage import contact_aliases
from storage.database import Connection
from storage.domain.base import normalize_name
from storage.domain.erased_names import ERASED_CUSTOMER
from storage.erasure_matching import TextMatcher, format_contact_reference, iterate_strings

_ALIAS_FIELDS = ("name", "email", "customer_id", "intercom_id")


@dataclass
class ErasureScope:
    """The rows that one erasure affects. The caller sets the first four fields; `resolve_scope` sets the rest."""

    conversation_ids: list[str] = field(default_factory=list)  # erased entirely
    replay_keys: list[str] = field(default_factory=list)
    contact_ids: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)  # erased text, which Operator may have quoted

    affected_conversation_ids: list[str] = field(default_factory=list)  # erased entirely or in part
    image_digests: list[str] = field(default_factory=list)
    criterion_digests: list[str] = field(default_factory=list)
    customer_revision_ids: list[int] = field(default_factory=list)  # revisions that name an erased contact
    trial_ids: list[int] = field(default_factory=list)
    fix_ids: list[int] = field(default_factory=list)
    # Unpublished edits that a model drafted from an erased trial, their Releases, and the trials run on them.
    draft_revision_ids: list[int] = field(default_factory=list)
    draft_branch_ids: list[int] = field(default_factory=list)
    draft_trial_ids: list[int] = field(default_factory=list)
    change_ids: list[int] = field(default_factory=list)
    run_ids: list[int] = field(default_factory=list)
    card_references: list[str] = field(default_factory=list)  # cards that show one of these rows


_SELECT_FROM_REPLAYS = "SELECT {} FROM revisions WHERE kind = 'simulation' AND key = ANY(:replay_keys)"
_ERASED_REVISIONS = """SELECT * FROM revisions WHERE kind = 'simulation' AND key = ANY(:replay_keys)
                       OR id = ANY(:customer_revision_ids) OR id = ANY(:draft_revision_ids)"""
# The query that computes each field of ErasureScope. A query may use the fields that precede it.
_QUERIES_BY_FIELD = {
    "affected_conversation_ids": _SELECT_FROM_REPLAYS.format("conversation")
    + " UNION SELECT unnest(CAST(:conversation_ids AS text[]))",
    "image_digests": _SELECT_FROM_REPLAYS.format(
        "jsonb_array_elements(body -> 'replay' -> 'images') ->> 'sha256'"
    ),
    "criterion_digests": _SELECT_FROM_REPLAYS.format(
        "md5(jsonb_array_elements(body -> 'checks') ->> 'reply')"
    ),
    "trial_ids": """
        SELECT id FROM trials WHERE key = ANY(:replay_keys)
        UNION SELECT trials.id FROM trials JOIN revisions USING (key)
              WHERE revisions.id = ANY(:customer_revision_ids) AND trials.revision = revisions.id
        UNION SELECT id FROM trials WHERE cardinality(CAST(:contact_ids AS text[])) > 0
              AND result -> 'customer' ->> 'intercom_id' = ANY(:contact_ids)""",
    "fix_ids": """
        SELECT fixes.id FROM fixes LEFT JOIN branches ON branches.id = fixes.release
        WHERE trial = ANY(:trial_ids) AND branches.status IS DISTINCT FROM 'published'""",
    "draft_revision_ids": """
        SELECT edited.id FROM fixes
        JOIN changes draft ON draft.origin = 'fix it' AND draft.request_key LIKE 'fix:' || fixes.id || '\\:%'
        JOIN branches ON branches.id = draft.branch AND branches.status <> 'published'
        JOIN revisions drafted ON drafted.change = draft.id
        JOIN revisions edited USING (kind, key)
        JOIN changes edit ON edit.id = edited.change AND edit.branch = draft.branch
        WHERE fixes.trial = ANY(:trial_ids) AND edited.body IS NOT NULL""",
    "draft_branch_ids": """
        SELECT branch FROM changes JOIN revisions ON revisions.change = changes.id
        WHERE revisions.id = ANY(:draft_revision_ids)""",
    "draft_trial_ids": """
        SELECT trials.id FROM trials JOIN runs ON runs.id = trials.run
        JOIN configurations ON digest = runs.configuration
        WHERE runs.branch = ANY(:draft_branch_ids) AND revisions && CAST(:draft_revision_ids AS bigint[])""",
    "change_ids": f"SELECT change FROM ({_ERASED_REVISIONS}) erased",
    "run_ids": "SELECT run FROM trials WHERE id = ANY(:trial_ids) OR id = ANY(:draft_trial_ids)",
    "card_references": f"""
        SELECT unnest(ARRAY['change:' || change, 'simulation:' || key, 'history:' || key])
        FROM ({_ERASED_REVISIONS}) erased
        UNION SELECT 'trial:' || unnest(CAST(:trial_ids AS bigint[]) || CAST(:draft_trial_ids AS bigint[]))""",
}


async def _fetch_scalars(connection: Connection, query: str, scope: ErasureScope) -> list[Any]:
    return list(await connection.scalars(text(query), vars(scope)))


async def resolve_scope(connection: Connection, scope: ErasureScope) -> None:
    """Fill in the computed fields of `scope`. Call it under the write lock, before any row is erased."""
    if scope.contact_ids:
        await _resolve_contacts(connection, scope)
    for field_name, query in _QUERIES_BY_FIELD.items():
        setattr(scope, field_name, sorted(set(await _fetch_scalars(connection, query, scope)) - {None}))
    for body in await _fetch_scalars(
        connection, _SELECT_FROM_REPLAYS.format("body || jsonb_build_object('name', name)"), scope
    ):
        scope.texts += _iterate_replay_texts(body) if body else ()
    query = """SELECT jsonb_array_elements(body -> 'parts') ->> 'text' FROM conversations
               WHERE id = ANY(:conversation_ids)
               UNION SELECT name FROM revisions WHERE id = ANY(:draft_revision_ids) AND base IS NULL"""
    scope.texts += await _fetch_scalars(connection, query, scope)


def _iterate_replay_texts(body: dict[str, Any]) -> Iterator[str]:
    replay = body["replay"]
    if not replay.get("erased"):
        yield from (message["text"] for message in replay.get("history", ()))
        yield from iterate_strings([replay.get("original"), *map(body.get, ("name", "follow_up", "checks"))])


async def _resolve_contacts(connection: Connection, scope: ErasureScope) -> None:
    """Add to `scope` the customer documents of the erased contacts, and the simulations that refer to one."""
    query = """SELECT DISTINCT (result -> 'customer') - 'attributes' FROM trials
               WHERE result -> 'customer' ->> 'intercom_id' = ANY(:contact_ids)"""
    customers = await _fetch_scalars(connection, query, scope)
    query = """SELECT id, key, body FROM revisions WHERE kind = 'customer' AND key IN (
                   SELECT key FROM revisions WHERE kind = 'customer' AND body ->> 'intercom_id' = ANY(:contact_ids))"""
    customer_rows = (await connection.execute(text(query), vars(scope))).all()
    customers += [row.body for row in customer_rows if row.body]
    scope.texts += [
        customer[field_name]
        for customer in customers
        for field_name in _ALIAS_FIELDS
        if customer.get(field_name)
    ]

    # Names are not unique, so a name counts as an alias only where it was resolved to the contact.
    aliases = {normalize_name(alias) for alias in (*scope.contact_ids, *(row.key for row in customer_rows))}
    aliases |= {normalize_name(row.body["name"]) for row in customer_rows if row.body}
    aliases |= {
        normalize_name(customer[field_name])
        for customer in customers
        for field_name in ("email", "customer_id")
        if customer.get(field_name)
    }
    query = """SELECT revision FROM trials WHERE result -> 'customer' ->> 'intercom_id' = ANY(:contact_ids)"""
    executed_revision_ids = set(await _fetch_scalars(connection, query, scope))
    query = """SELECT id, body ->> 'customer' AS alias FROM revisions
               WHERE kind = 'simulation' AND conversation IS NULL AND body ? 'customer'"""
    simulation_rows = (await connection.execute(text(query))).all()
    contact_ids = await contact_aliases.find_contact_ids(connection, {row.alias for row in simulation_rows})
    aliases |= {
        normalize_name(row.alias)
        for row in simulation_rows
        if contact_ids.get(row.alias) in scope.contact_ids
        or (row.id in executed_revision_ids and row.alias not in contact_ids)
    }
    matching_rows = [
        row
        for row in simulation_rows
        if normalize_name(row.alias) in aliases and row.alias != ERASED_CUSTOMER
    ]
    for alias in {row.alias for row in matching_rows} - contact_ids.keys():
        await contact_aliases.record_alias(connection, alias, scope.contact_ids[0])
    scope.texts += [row.alias for row in matching_rows]
    scope.customer_revision_ids = [row.id for row in (*customer_rows, *matching_rows)]


async def create_matcher(
    connection: Connection, scope: ErasureScope, notices: Mapping[str, str]
) -> TextMatcher:
    """Return a matcher for the texts and references in the resolved `scope`, with the erasure `notices`."""
    references = [*scope.card_references, *map(format_contact_reference, scope.contact_ids)]
    query = f"""SELECT name FROM heads JOIN revisions ON revisions.id = heads.revision
                WHERE body IS NOT NULL AND revisions.id NOT IN (SELECT id FROM ({_ERASED_REVISIONS}) erased)"""
    return TextMatcher(
        scope.texts,
        references,
        await _fetch_scalars(connection, query, scope) if scope.texts else (),
        notices,
    )
