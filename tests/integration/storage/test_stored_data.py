"""A database, a backup and workspace files that were written at schema 0001 load without data loss.

The fixture files must not be edited. A new column or JSON key needs no change here. A rename needs an entry
in RENAMED_PATHS, and a new table or type needs a case in tests/harness/stored_records.py.
"""

import hashlib
import json
import re
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from bot.changes import publishing
from bot.content import sync
from bot.intercom.links import ConversationReference
from bot.operator.thread_state import StartedWork
from bot.operator.thread_store import load_thread_state
from bot.replays import conversations
from bot.runs import reports
from bot.services.erasure_guard import ErasedError
from bot.workspace import exporter
from storage import fixes
from storage.database import MIGRATIONS_DIRECTORY, Database
from storage.embedded_postgres import EmbeddedPostgres, get_bin_directory
from tests.fakes.model import create_check_drafts
from tests.harness.app import ADMIN
from tests.harness.messages import has_message
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.harness.stored_records import read_records

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "schema_0001"
SCENARIO_JSON = (FIXTURE_DIRECTORY / "scenario.json").read_text(encoding="utf-8")
SCENARIO = json.loads(SCENARIO_JSON)
EXPECTED_RECORDS = json.loads((FIXTURE_DIRECTORY / "expected_records.json").read_text(encoding="utf-8"))
EXPECTED_WORKSPACE = json.loads((FIXTURE_DIRECTORY / "workspace.json").read_text(encoding="utf-8"))
# Maps the pattern of an object's path to its renamed keys. The entries apply in order.
RENAMED_PATHS = {
    r"procrastinate_jobs/\d+/args": {
        "subject": "card_reference",
        "progress": "is_progress_update",
        "run": "run_id",
        "ids": "trial_ids",
        "errand": "event",
        "workspace": "workspace_id",
        "tag": "eval_name",
        "part": "part_id",
        "after": "after_part_id",
    },
    r"bookmarks/\d+": {"at": "timestamp"},
    r"cards/\d+": {"subject": "card_reference"},
    r"fixes/\d+": {"trouble": "failure_reason"},
    r"runs/\d+": {"whole": "covers_all_simulations"},
    r"conversations/\d+/body": {"ours": "is_synthetic"},
    r"deliveries/\d+/payload": {
        "links": "inbox_links",
        "addressed": "is_addressed",
        "shared": "is_shared_channel",
        "view": "view_id",
        "posted": "sent_reply_count",
    },
    r"threads/\d+/state": {
        "drafts": "draft_count",
        "focus": "active_references",
        "started": "started_work",
        "log": "exchanges",
    },
    r"threads/\d+/state/active_references": {"latest": "latest_kind"},
    r"threads/\d+/state/draft": {
        "asking": "open_question",
        "conversation": "conversation_id",
        "part": "part_id",
        "ending": "expected_handoff",
        "request": "request_text",
    },
    r"threads/\d+/state/exchanges/\d+": {"request": "request_key", "said": "typed_text"},
    r"threads/\d+/state/exchanges/\d+/replies/\d+": {"subject": "card_reference"},
    r"procrastinate_jobs/3/args": {"number": "fix_id"},
    r"procrastinate_jobs/4/args": {"key": "delivery_key"},
    r"procrastinate_jobs/5/args": {"number": "intercom_id", "at": "tagged_at"},
    r"procrastinate_jobs/7/args": {"key": "simulation_key"},
    r"procrastinate_jobs/9/args": {"number": "conversation_id"},
    r"procrastinate_jobs/10/args": {"at": "changed_at"},
}
# Maps the pattern of a path, after renaming, to the values that a migration replaced there.
REPLACED_VALUES = {
    r"procrastinate_jobs/8/task_name": {"announce": "post_notice"},
    r"procrastinate_jobs/8/args/card_reference": {"notice:change:13": "change:13"},
    r"procrastinate_jobs/\d+/task_name": {
        "announce": "announce_update",
        "article_changed": "handle_article_change",
        "fix": "advance_fix",
        "inbox": "process_webhook",
        "inbox_note": "add_inbox_note",
        "play": "run_trials",
        "slack": "handle_slack_event",
        "slack_card": "refresh_slack_card",
    },
    r"procrastinate_jobs/\d+/args/event": {"gestures": "eval_commands"},
    r"threads/\d+/state/draft/kind": {"opening": "conversation"},
    r"threads/\d+/state/active_references/latest_kind": {"": None},
}


def flatten_json(value, path=""):
    """Yield (path, JSON text) for each scalar in `value`, and for the length of each list."""
    if isinstance(value, list):
        yield f"{path}length", str(len(value))
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, child in value.items():
            yield from flatten_json(child, f"{path}{key}/")
    else:
        yield path.removesuffix("/"), json.dumps(value)


def assert_contains_values(actual, expected, ignored_keys=()):
    """Assert that each value in `expected` is at the same path in `actual`, which may have more keys."""
    expected_values, actual_values = {}, dict(flatten_json(actual))
    for path, value in flatten_json(expected):
        for pattern, new_keys in RENAMED_PATHS.items():
            for old_key, new_key in new_keys.items():
                path = re.sub(rf"^({pattern})/{old_key}\b", rf"\1/{new_key}", path)
        for pattern, new_values in REPLACED_VALUES.items():
            if re.fullmatch(pattern, path) and json.loads(value) in new_values:
                value = json.dumps(new_values[json.loads(value)])
        if path.rpartition("/")[2] not in ignored_keys:
            expected_values[path] = value
    assert {path: actual_values.get(path) for path in expected_values} == expected_values


@pytest.fixture
async def unmigrated_harness(unstarted_harness, postgres):
    """The harness on a restored database at schema 0001, with the fakes in their state at the time of the backup."""
    harness, scenario = unstarted_harness, json.loads(SCENARIO_JSON)
    harness.database_url = harness.environment["DATABASE_URL"] = await postgres.create(template="template0")
    subprocess.run(
        [
            get_bin_directory() / "pg_restore",
            "--no-owner",
            "--dbname",
            harness.database_url,
            FIXTURE_DIRECTORY / "backup.dump",
        ],
        check=True,
    )
    harness.slack.messages += scenario["slack_messages"]
    while harness.slack.generate_ts() < scenario["last_slack_ts"]:
        pass
    harness.intercom.conversations |= {item["id"]: item for item in scenario["intercom_conversations"]}
    harness.intercom.lists |= scenario["intercom_lists"]
    return harness


@pytest.fixture
async def migrated_harness(unmigrated_harness):
    """The harness on the restored database, after all migrations.

    Timestamps are shifted to the present, so that no retention period has passed.
    """
    fixture_age = datetime.now(UTC) - datetime.fromisoformat(SCENARIO["generated_at"])
    # A bookmark is compared with times in job arguments and in Intercom's payloads, which are not shifted.
    statements = await unmigrated_harness.execute_sql("""
        SELECT format('UPDATE %I SET %s', table_name, string_agg(format('%1$I = %1$I + $1::interval', column_name), ', '))
        FROM information_schema.columns
        WHERE table_schema = 'public' AND udt_name = 'timestamptz' AND table_name <> 'bookmarks'
        GROUP BY table_name""")
    for (statement,) in statements:
        await unmigrated_harness.execute_sql(statement, fixture_age)
    database = Database(unmigrated_harness.database_url, None)
    await database.apply_migrations()
    await database.close()
    return unmigrated_harness


def test_migration_0001_is_unchanged():
    source = (MIGRATIONS_DIRECTORY / "versions" / "0001_start.py").read_text(encoding="utf-8")
    expected_digest = "b78b0b533f361eb3f2b475ab85b0ced7b59cea7e83dd8c8bc635d90d399f800a"
    assert hashlib.sha256(source.encode()).hexdigest() == expected_digest, "Add a new migration instead."


async def test_migrate_command_preserves_every_row(unmigrated_harness):
    assert all(EXPECTED_RECORDS.values()), "Every table in the fixture must have rows."
    command_result = await unmigrated_harness.run_cli("migrate")
    assert command_result.exit_code == 0, command_result.stderr
    harness = await unmigrated_harness.start_app(serve=False)
    assert_contains_values(await read_records(harness.ctx.db), EXPECTED_RECORDS)


async def test_migrate_command_changes_nothing_while_an_old_worker_is_running(unmigrated_harness):
    await unmigrated_harness.execute_sql("INSERT INTO procrastinate_workers DEFAULT VALUES")
    assert (await unmigrated_harness.run_cli("migrate")).exit_code == 2
    assert await unmigrated_harness.execute_sql("SELECT version_num FROM alembic_version") == [("0001",)]


async def test_restored_embedded_database_migrates_itself_and_preserves_every_row(unstarted_harness):
    unstarted_harness.callback(
        EmbeddedPostgres(Path(unstarted_harness.environment["EVALDESK_HOME"])).delete_cluster
    )
    command_result = await unstarted_harness.run_cli(
        "restore", FIXTURE_DIRECTORY / "backup.dump", DATABASE_URL=""
    )
    assert command_result.exit_code == 0, command_result.stderr
    harness = await unstarted_harness.start_app(serve=False, DATABASE_URL="")
    assert await harness.ctx.db.is_schema_current()
    assert_contains_values(await read_records(harness.ctx.db), EXPECTED_RECORDS)


async def test_migration_backfills_tombstones_and_removes_note_text_from_keys(unmigrated_harness):
    """The fixture's erased conversation still exists in Intercom, so it needs a tombstone.

    At schema 0001, a note's text was stored in a bookmark name and in a request key.
    """
    raw_conversation = next(
        conversation
        for conversation in unmigrated_harness.intercom.conversations.values()
        if "Forget" in conversation["source"]["body"]
    )
    note = "delivery: say zanzibar é"
    await unmigrated_harness.execute_sql(
        "INSERT INTO bookmarks (name, at) VALUES ($1, now())", f"gesture:1:2:{note}"
    )
    await unmigrated_harness.execute_sql(
        "UPDATE changes SET request_key = $1 WHERE id = 6", f"gesture:1:2:{note}:"
    )
    database = Database(unmigrated_harness.database_url, None)
    await database.apply_migrations()
    await database.close()
    harness = await unmigrated_harness.start_app(serve=False)
    assert await harness.execute_sql("SELECT request_key FROM changes WHERE id = 6") == [(None,)]
    assert await harness.execute_sql("SELECT name FROM bookmarks WHERE name LIKE 'gesture:1:%'") == [
        (f"gesture:1:2:{hashlib.md5(note.encode(), usedforsecurity=False).hexdigest()}",)
    ]
    assert await harness.execute_sql("SELECT kind, id FROM tombstones") == [
        ("conversation", raw_conversation["id"])
    ]
    with pytest.raises(ErasedError):
        await conversations.fetch_conversation(harness.ctx, ConversationReference(raw_conversation["id"]))


async def test_migration_converts_retry_state_periodic_defers_abandoned_fixes_and_started_work(
    unmigrated_harness,
):
    """The fixture has none of these, so they are added before the migration."""
    execute_sql = unmigrated_harness.execute_sql
    for statement in (
        """UPDATE procrastinate_jobs SET args = args || '{"_retry": {"crash_count": 2}}' WHERE task_name = 'fix'""",
        "SELECT procrastinate_defer_periodic_job_v2('default', NULL, NULL, 'expire', 0, 'test', 1, '{}')",
        "INSERT INTO deliveries (key) VALUES ('sweep:gestures:1:2')",
        "UPDATE fixes SET status = 'gave_up' WHERE id = 2",
        """INSERT INTO threads (key, state) VALUES ('test', '{"started": ["fix:7:3", "fix:2", 1.5]}')""",
    ):
        await execute_sql(statement)
    database = Database(unmigrated_harness.database_url, None)
    await database.apply_migrations()
    await database.close()
    assert await execute_sql(
        """SELECT lock FROM procrastinate_jobs WHERE args = '{"fix_id": 2, "_retry": {"crash_count": 2}}'"""
    ) == [("fix:2",)]
    assert await execute_sql("""
        SELECT defer.task_name, job.task_name FROM procrastinate_periodic_defers defer
        JOIN procrastinate_jobs job ON job.id = job_id WHERE periodic_id = 'test'""") == [
        ("apply_retention", "apply_retention")
    ]
    assert await execute_sql("SELECT FROM deliveries WHERE key = 'sweep:eval_commands:1:2'")
    assert await execute_sql("SELECT status FROM fixes WHERE id = 2") == [("abandoned",)]
    harness = await unmigrated_harness.start_app(serve=False)
    assert (await load_thread_state(harness.ctx, "test")).started_work == StartedWork(
        click_key="fix:7:3", card_reference="fix:2", started_at=1.5
    )


async def test_queued_jobs_buttons_and_api_token_work_after_migration(migrated_harness):
    harness = migrated_harness
    threads = {name: harness.slack_driver.open_thread(ts=ts) for name, ts in SCENARIO["threads"].items()}
    harness.model.script_responses(
        "fix", {"target": "article 1", "old_text": "10 days", "new_text": "5 days"}
    )
    harness.model.script_responses("drafts", create_check_drafts(("2 years", "Says 2 years")))
    job_ids = [job["id"] for job in EXPECTED_RECORDS["procrastinate_jobs"]]
    await harness.execute_sql("UPDATE procrastinate_jobs SET scheduled_at = NULL")
    await harness.start_app()
    await wait_for_jobs(harness, job_ids)
    await harness.wait_until_idle()

    # Verify the effect of each restored job.
    async with harness.ctx.db.connection() as connection:
        report = await reports.load_report(connection, SCENARIO["waiting_run_id"])
        assert (report.run.status, report.run.verdict) == ("finished", "failed")
        assert (await fixes.get_fix(connection, SCENARIO["waiting_fix_id"])).status == "compared"
    assert await harness.execute_sql(
        "SELECT FROM runs WHERE request_key LIKE 'schedule:%' AND release IS NOT NULL"
    )
    assert "Delivery" in get_message_text(threads["unanswered_message"].messages[-1])
    for name in ("announced_change", "refreshed_change"):
        assert has_message(get_message_text(threads[name].messages[0]), "Discarded change {change_id}")
    assert {note["conversation"] for note in harness.intercom.notes} == {
        SCENARIO["tagged_conversation_id"],
        SCENARIO["sidebar_conversation_id"],
    }
    assert any(
        has_message(get_message_text(message), "{check} (suggested)", check="Says 2 years")
        for message in harness.slack.messages
    )

    card_text = await threads["open_dialog"].click_control("Hands off to a workflow")
    assert has_message(card_text, "Pending change {change_id}") and "Do you ship to Peru?" in card_text
    await threads["open_dialog"].click_control("Publish to main")
    await threads["pending_change"].click_control("Publish to main")

    headers = {"Authorization": f"Bearer {SCENARIO['api_token']}"}
    async with harness.http.get(f"{harness.url}/api/v1/evals", headers=headers) as response:
        assert response.status == 200 and "Billing" in await response.text()
    evals = {item["name"]: item for item in (await exporter.export_workspace(harness.ctx))["evals"]}
    assert "Do you ship to Peru?" in json.dumps(evals["Delivery"])
    assert "Can I pay by cheque?" in json.dumps(evals["Damage"])


async def wait_for_jobs(harness, job_ids):
    """Wait until the worker has deleted `job_ids`, which it does only after success."""

    async def are_jobs_deleted():
        return not await harness.execute_sql("SELECT FROM procrastinate_jobs WHERE id = ANY($1)", job_ids)

    await wait_until(are_jobs_deleted, "the restored jobs succeed")


@pytest.mark.parametrize("file_name", ["workspace.yaml", "workspace.json"])
async def test_exported_file_imports_into_an_empty_database(service_harness, file_name):
    await service_harness.import_workspace(
        (FIXTURE_DIRECTORY / file_name).read_text(encoding="utf-8"), file_name
    )
    assert_contains_values(
        await exporter.export_workspace(service_harness.ctx), EXPECTED_WORKSPACE, ignored_keys=["revision"]
    )


async def test_importing_exported_files_into_the_migrated_database_changes_nothing(migrated_harness):
    harness = await migrated_harness.start_app(serve=False)
    assert_contains_values(await exporter.export_workspace(harness.ctx), EXPECTED_WORKSPACE)
    for file_name in ("workspace.yaml", "workspace.json"):
        import_result = await harness.import_workspace(
            (FIXTURE_DIRECTORY / file_name).read_text(encoding="utf-8"), file_name, prune=True
        )
        assert import_result.change is None


async def test_sync_proposes_reconverted_articles_without_reporting_local_edits(migrated_harness):
    harness = await migrated_harness.start_app(serve=False)
    sync_result = await sync.sync_content(harness.ctx, ADMIN)
    assert (sync_result.change.size, sync_result.overwritten, sync_result.change.warnings) == (1, [], ())
    await publishing.publish_change(harness.ctx, ADMIN, sync_result.change.id)
    assert "| Europe | Express | €15 |" in str(await exporter.export_workspace(harness.ctx))
