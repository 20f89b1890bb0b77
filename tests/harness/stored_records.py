"""Reads every row of a database through the storage layer's types."""

from pydantic_core import to_jsonable_python
from sqlalchemy import text

from bot.operator.thread_state import ThreadState
from bot.slack.events import SlackEvent
from storage import changes, conversations, documents, fixes, releases, runs, threads, trials
from storage.domain.documents import MAIN_BRANCH_ID, Actor
from storage.domain.fin import FinEvent
from storage.tables import metadata


async def _read_typed_fields(connection, table_name, row):
    """Return the application's object for `row`, or its parsed JSON columns by name."""
    match table_name:
        case "branches" if row["id"] != MAIN_BRANCH_ID:
            return await releases.get_release(connection, row["id"])
        case "changes":
            return await changes.get_change(connection, row["id"])
        case "revisions" if row["body"] is not None:
            return (await documents.load_revisions(connection, [row["id"]]))[row["id"]]
        case "configurations":
            return await documents.load_configuration(connection, row["digest"])
        case "runs":
            return await runs.get_run(connection, row["id"])
        case "trials":
            return await trials.get_trial(connection, row["id"])
        case "comparisons":
            return await runs.find_comparison(connection, id=row["id"])
        case "fixes":
            return await fixes.get_fix(connection, row["id"])
        case "conversations":
            return {"body": await conversations.get_conversation(connection, row["id"])}
        case "deliveries" if row["payload"] and row["key"].startswith("slack:"):
            return {"payload": SlackEvent.model_validate(row["payload"])}
        case "threads":
            return {"state": ThreadState.model_validate(await threads.get_state(connection, row["key"]))}
        case "cards":
            (card,) = await threads.find_cards(connection, channel=row["channel"], ts=row["ts"])
            return vars(card) | {"card_reference": str(card.card_reference)}
        case "fin_events":
            return {"body": FinEvent.model_validate(row["body"])}
        case "credentials":
            return {"actor": Actor.model_validate(row["actor"])}
    return {}


async def read_records(database):
    """Return each table's rows as JSON values, in primary key order. Typed fields replace raw columns."""
    primary_keys = {name: table.primary_key.columns.keys() for name, table in metadata.tables.items()}
    records = {}
    async with database.connection() as connection:
        for table_name, key_columns in (primary_keys | {"procrastinate_jobs": ["id"]}).items():
            result = await connection.execute(text(f"SELECT * FROM {table_name}"))
            # Sorted here, because the order of text in SQL depends on the database's collation.
            rows = sorted(result.mappings(), key=lambda row: [row[column] for column in key_columns])
            records[table_name] = [
                to_jsonable_python(dict(row))
                | to_jsonable_python(await _read_typed_fields(connection, table_name, row))
                for row in rows
            ]
    return records
