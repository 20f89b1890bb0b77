"""Renames columns, JSON keys, tasks and job arguments, and drops procrastinate's superseded defer functions.

Processes of the previous release cannot use the new schema. Without those functions, they also cannot enqueue
a job under a name that no worker handles.
"""

from collections.abc import Mapping
from importlib.resources import files
from operator import methodcaller
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0014"
down_revision = "0013"

# Maps an old task name to its new name, and to the new names of its arguments.
_TASKS: dict[str, tuple[str, dict[str, str]]] = {
    "announce": ("announce_update", {"subject": "card_reference"}),
    "article_changed": ("handle_article_change", {"at": "changed_at"}),
    "expire": ("apply_retention", {}),
    "fix": ("advance_fix", {"number": "fix_id"}),
    "inbox": (
        "process_webhook",
        {
            "errand": "event",
            "workspace": "workspace_id",
            "number": "intercom_id",
            "tag": "eval_name",
            "part": "part_id",
            "at": "tagged_at",
        },
    ),
    "inbox_note": ("add_inbox_note", {"number": "conversation_id", "after": "after_part_id"}),
    "play": ("run_trials", {"run": "run_id", "ids": "trial_ids"}),
    "slack": ("handle_slack_event", {"key": "delivery_key"}),
    "slack_card": ("refresh_slack_card", {"progress": "is_progress_update"}),
    "slack_notice_dm": ("send_notice_dm", {"subject": "card_reference"}),
    "slack_shared_channel": ("hide_shared_channel", {}),
    "slack_shared_channels": ("hide_shared_channels", {}),
    "slack_stale_cards": ("refresh_stale_slack_cards", {}),
    "start_due": ("start_due_runs", {}),
    "suggest_checks": ("suggest_checks", {"key": "simulation_key"}),
    "sweep": ("reconcile_conversations", {}),
    "sweep_contacts": ("reconcile_contacts", {}),
    "sweep_originals": ("grade_remaining_originals", {}),
}
_SLACK_EVENT_KEYS = {
    "links": "inbox_links",
    "addressed": "is_addressed",
    "shared": "is_shared_channel",
    "view": "view_id",
    "posted": "sent_reply_count",
}
_THREAD_KEYS = {
    "drafts": "draft_count",
    "focus": "active_references",
    "started": "started_work",
    "log": "exchanges",
}
_DRAFT_KEYS = {
    "asking": "open_question",
    "conversation": "conversation_id",
    "part": "part_id",
    "ending": "expected_handoff",
    "request": "request_text",
}


def upgrade() -> None:
    _migrate_jobs()
    _rename_columns()
    _rename_stored_keys("conversations", "body", {"ours": "is_synthetic"})
    _rename_stored_keys("deliveries", "payload", _SLACK_EVENT_KEYS)
    threads = sa.table("threads", sa.column("key", sa.Text), sa.column("state", JSONB))
    for key, state in op.get_bind().execute(sa.select(threads)).all():
        op.execute(sa.update(threads).where(threads.c.key == key).values(state=_convert_thread_state(state)))


def _migrate_jobs() -> None:
    """Rename tasks and arguments in place, which keeps each job's order, lock, schedule and retry state."""
    # The lock waits for the transactions that are enqueuing, and blocks new ones until the commit.
    op.execute("LOCK TABLE procrastinate_jobs IN EXCLUSIVE MODE")
    script_path = files("procrastinate").joinpath("sql/migrations", "03.12.00_50_post_add_lock_mode.sql")
    driver: Any = op.get_bind().connection.dbapi_connection
    # The script has several statements, which asyncpg accepts only outside SQLAlchemy.
    driver.run_async(methodcaller("execute", script_path.read_text(encoding="utf-8")))
    for old_name, (new_name, argument_names) in _TASKS.items():
        condition = f"task_name = '{old_name}'"
        _rename_stored_keys("procrastinate_jobs", "args", argument_names, condition)
        for table_name in ("procrastinate_jobs", "procrastinate_periodic_defers"):
            op.execute(f"UPDATE {table_name} SET task_name = '{new_name}' WHERE {condition}")
    op.execute("""
        UPDATE procrastinate_jobs SET task_name = 'post_notice',
            args = args || jsonb_build_object('card_reference', substr(args ->> 'card_reference', length('notice:') + 1))
        WHERE task_name = 'announce_update' AND args ->> 'card_reference' LIKE 'notice:%'""")
    op.execute("""
        UPDATE procrastinate_jobs SET args = args || jsonb_build_object('thread_key', lock)
        WHERE task_name = 'handle_slack_event'""")
    op.execute("""
        UPDATE procrastinate_jobs SET args = args || jsonb_build_object('event', 'eval_commands')
        WHERE task_name = 'process_webhook' AND args ->> 'event' = 'gestures'""")
    # These keys contain the event's name. Left unchanged, they would not deduplicate the next reconciliation.
    op.execute(
        "UPDATE deliveries SET key = replace(key, 'gestures', 'eval_commands') WHERE key ^@ 'sweep:gestures:'"
    )


def _rename_columns() -> None:
    op.alter_column("bookmarks", "at", new_column_name="timestamp")
    op.alter_column("runs", "whole", new_column_name="covers_all_simulations")
    op.alter_column("cards", "subject", new_column_name="card_reference")
    op.execute("ALTER INDEX ix_cards_subject RENAME TO ix_cards_card_reference")
    op.alter_column("fixes", "trouble", new_column_name="failure_reason")
    op.drop_constraint("fixes_status", "fixes")
    op.execute("UPDATE fixes SET status = 'abandoned' WHERE status = 'gave_up'")
    op.create_check_constraint(
        "fixes_status", "fixes", "status IN ('working', 'compared', 'untested', 'abandoned')"
    )


def _rename_stored_keys(
    table_name: str, column: str, new_names: Mapping[str, str], condition: str = "true"
) -> None:
    """Rename top-level keys of the JSON `column`, in the rows that match the SQL `condition`."""
    for old_name, new_name in new_names.items():
        op.execute(f"""
            UPDATE {table_name}
            SET {column} = ({column} - '{old_name}') || jsonb_build_object('{new_name}', {column} -> '{old_name}')
            WHERE {column} ? '{old_name}' AND {condition}""")


def _rename_keys(value: dict[str, Any], new_names: Mapping[str, str]) -> dict[str, Any]:
    return {new_names.get(key, key): child for key, child in value.items()}


def _convert_thread_state(old_state: dict[str, Any]) -> dict[str, Any]:
    """Return `old_state` with the new keys. Any key may be absent, because defaults are not stored."""
    state = _rename_keys(old_state, _THREAD_KEYS)
    if draft := state.get("draft"):
        state["draft"] = _rename_keys(draft, _DRAFT_KEYS)
        if draft["kind"] == "opening":
            state["draft"]["kind"] = "conversation"
    if active_references := state.get("active_references"):
        active_references["latest_kind"] = active_references.pop("latest", None) or None
    if started_work := state.get("started_work"):
        state["started_work"] = dict(
            zip(("click_key", "card_reference", "started_at"), started_work, strict=True)
        )
    if exchanges := state.get("exchanges"):
        state["exchanges"] = [
            _rename_keys(exchange, {"request": "request_key", "said": "typed_text"})
            | {
                "replies": [
                    _rename_keys(reply, {"subject": "card_reference"}) for reply in exchange["replies"]
                ]
            }
            for exchange in exchanges
        ]
    return state
