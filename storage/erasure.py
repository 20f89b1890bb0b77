"""Applies the erasure policies to every table."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Text, cast, or_, select, text, update

from storage import erasure_scope, tombstones
from storage.database import Connection, to_json
from storage.domain.card_references import CardKind, CardReference
from storage.domain.erased_names import ERASED_CUSTOMER, ERASED_DRAFT, ERASED_TITLE
from storage.domain.messages import Translatable, dump_text
from storage.domain.results import TRANSCRIPT_REMOVED_REASON, Result
from storage.erasure_matching import TextMatcher
from storage.erasure_policies import POLICIES
from storage.erasure_rules import DeleteRows, Overwrite, Redact
from storage.erasure_scope import ErasureScope
from storage.tables import metadata
from storage.threads import MESSAGE_CARD_REFERENCE


def _create_erased_result(reason: str) -> Result:
    return Result(verdict="unverifiable", ending="not_played", reason=reason)


ERASED_REPLAY_RESULT = _create_erased_result(Translatable("This replay's conversation was erased."))
_PLACEHOLDERS = {
    "erased_title": ERASED_TITLE,
    "erased_customer": ERASED_CUSTOMER,
    "erased_replay_result": to_json(ERASED_REPLAY_RESULT),
    "erased_customer_result": to_json(
        _create_erased_result(Translatable("This trial's customer was erased."))
    ),
    "erased_draft_result": to_json(
        _create_erased_result(Translatable("The draft that this trial tested was erased."))
    ),
    "erased_draft_name": ERASED_DRAFT,
    "erased_fix_reason": to_json(
        dump_text(Translatable("The trial was erased, and so was any edit drafted from it."))
    ),
    "transcript_removed": TRANSCRIPT_REMOVED_REASON,
}
# A card of a kind that the regular expression does not name, such as a list, may show any row.
_LIST_AFFECTED_CARD_REFERENCES = text("""
    SELECT DISTINCT card_reference FROM cards
    WHERE card_reference = ANY(:card_references) OR card_reference IN (SELECT 'run:' || unnest(CAST(:run_ids AS bigint[])))
       OR card_reference IN (SELECT 'eval:' || eval FROM revisions WHERE change = ANY(:change_ids))
       OR card_reference !~ '^(change|simulation|eval|run|trial|erasure|unread|message):'""")


async def apply_policies(
    connection: Connection, scope: ErasureScope, notices: Mapping[str, str]
) -> list[CardReference]:
    """Erase `scope`, and return the references of the cards to redraw. Call `tombstones.begin_erasure` first.

    `notices` holds the translation of ERASED_NOTICE for each language code.
    """
    await erasure_scope.resolve_scope(connection, scope)
    await tombstones.add_tombstones(connection, "conversation", scope.conversation_ids)
    await tombstones.add_tombstones(connection, "contact", scope.contact_ids)
    await tombstones.add_tombstones(connection, "criterion", scope.criterion_digests)
    matcher = await erasure_scope.create_matcher(connection, scope, notices)
    parameters = vars(scope) | _PLACEHOLDERS
    redacted_keys: dict[str, list[Any]] = {}
    for table_name, rules in POLICIES.items():
        for rule in rules:
            match rule:
                case DeleteRows(condition):
                    await connection.execute(text(f"DELETE FROM {table_name} WHERE {condition}"), parameters)
                case Overwrite(condition, values):
                    assignments = ", ".join(f"{column} = {value}" for column, value in values.items())
                    statement = f"UPDATE {table_name} SET {assignments} WHERE {condition}"
                    await connection.execute(text(statement), parameters)
                case Redact():
                    redacted_keys[table_name] = await _redact_column(connection, table_name, rule, matcher)
    card_references = [MESSAGE_CARD_REFERENCE] if redacted_keys["cards"] else []
    if scope.texts or scope.card_references:
        scope.card_references += [
            str(CardReference(CardKind.CHANGE, key["id"])) for key in redacted_keys["changes"]
        ]
        reference_texts = await connection.scalars(_LIST_AFFECTED_CARD_REFERENCES, vars(scope))
        card_references += map(CardReference.parse_text, reference_texts)
    return card_references


async def _redact_column(
    connection: Connection, table_name: str, rule: Redact, matcher: TextMatcher
) -> list[dict[str, Any]]:
    """Apply `rule` to every row, and return the primary keys of those that it changed."""
    if not (matcher.texts or matcher.references):
        return []
    table = metadata.tables[table_name]
    column = table.c[rule.column]
    query = select(column, *table.primary_key).where(cast(column, Text).not_in(('""', "[]", "{}")))
    # Most deleted contacts were never stored. Filtering in SQL then avoids loading every row.
    if not matcher.texts:
        query = query.where(
            or_(*(cast(column, Text).contains(item, autoescape=True) for item in matcher.references))
        )
    primary_keys = []
    for row in await connection.execute(query):
        if (redacted := rule.redact(row[0], matcher)) != row[0]:
            primary_keys.append(key := {item.name: row._mapping[item] for item in table.primary_key})
            await connection.execute(update(table).filter_by(**key).values({column: redacted}))
    return primary_keys
