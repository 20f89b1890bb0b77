"""The first schema."""

from importlib.resources import files
from operator import methodcaller
from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_tables()
    op.execute(
        """INSERT INTO branches (name, author) VALUES ('main', '{"id": "evaldesk", "name": "Evaldesk"}')"""
    )
    _create_job_queue()


def _create_job_queue() -> None:
    """procrastinate's schema as of 3.10, from its own migration files, which later versions keep unchanged."""
    steps = sorted(files("procrastinate").joinpath("sql/migrations").iterdir(), key=lambda file: file.name)
    driver: Any = op.get_bind().connection.dbapi_connection
    for step in steps:
        if step.name.endswith(".sql") and step.name < "03.11":
            # asyncpg runs several statements at once only outside SQLAlchemy.
            driver.run_async(methodcaller("execute", step.read_text(encoding="utf-8")))


def _create_tables() -> None:
    op.create_table(
        "bookmarks",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "branches",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Integer(), server_default="0", nullable=False),
        sa.Column("status", sa.Text(), server_default="open", nullable=False),
        sa.Column("author", JSONB(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=True),
        sa.CheckConstraint("status IN ('open', 'published', 'discarded')", name="branches_status"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "cards",
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("ts", sa.Text(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("page", sa.Integer(), server_default="0", nullable=False),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("thread_ts", sa.Text(), nullable=True),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("channel", "ts"),
    )
    op.create_index(op.f("ix_cards_subject"), "cards", ["subject"])
    op.create_table(
        "comparisons",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("pairs", JSONB(), nullable=False),
        sa.Column("budget", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), server_default="running", nullable=False),
        sa.Column("request_key", sa.Text(), nullable=True),
        sa.CheckConstraint("status IN ('running', 'confirming', 'finished')", name="comparisons_status"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("request_key"),
    )
    op.create_table(
        "configurations",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("revisions", ARRAY(sa.BigInteger()), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "conversations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("body", JSONB(), nullable=False),
        sa.Column("contact", sa.Text(), nullable=True),
        sa.Column("imported", sa.Boolean(), nullable=False),
        sa.Column("stored_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(op.f("ix_conversations_contact"), "conversations", ["contact"])
    op.create_table(
        "credentials",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("hash", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("actor", JSONB(), nullable=False),
        sa.Column("scopes", ARRAY(sa.Text()), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("hash"),
    )
    op.create_table(
        "deliveries",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("payload", JSONB(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "fin_events",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("body", JSONB(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("conversation", "identity"),
    )
    op.create_table(
        "fin_turns",
        sa.Column("conversation", sa.Text(), nullable=False),
        sa.Column("turn", sa.Integer(), nullable=False),
        sa.Column("sent_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("conversation", "turn"),
    )
    op.create_table(
        "threads",
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("state", JSONB(), nullable=False),
        sa.Column("updated_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_table(
        "changes",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("branch", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), server_default="pending", nullable=False),
        sa.Column("author", JSONB(), nullable=False),
        sa.Column("origin", sa.Text(), nullable=False),
        sa.Column("request_key", sa.Text(), nullable=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("warnings", ARRAY(sa.Text()), nullable=False),
        sa.Column("reverts", sa.BigInteger(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("decided_by", JSONB(), nullable=True),
        sa.Column("decided_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint(
            "status IN ('pending', 'published', 'discarded', 'superseded')", name="changes_status"
        ),
        sa.ForeignKeyConstraint(
            ["branch"],
            ["branches.id"],
        ),
        sa.ForeignKeyConstraint(
            ["reverts"],
            ["changes.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("request_key"),
    )
    op.create_index("changes_by_status", "changes", ["status", "id"])
    op.create_index(op.f("ix_changes_reverts"), "changes", ["reverts"])
    op.create_table(
        "runs",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("eval", sa.Text(), nullable=False),
        sa.Column("eval_name", sa.Text(), nullable=False),
        sa.Column("branch", sa.BigInteger(), nullable=False),
        sa.Column("release", sa.Text(), nullable=True),
        sa.Column("configuration", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("models", JSONB(), nullable=False),
        sa.Column("prompts", JSONB(), nullable=False),
        sa.Column("whole", sa.Boolean(), nullable=False),
        sa.Column("token_budget", sa.BigInteger(), nullable=True),
        sa.Column("repeat_of", sa.BigInteger(), nullable=True),
        sa.Column("judged_from", sa.BigInteger(), nullable=True),
        sa.Column("status", sa.Text(), server_default="running", nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("requested_by", JSONB(), nullable=False),
        sa.Column("request_key", sa.Text(), nullable=True),
        sa.Column("created_at", sa.DateTime(timezone=True), server_default=sa.text("now()"), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("totals", JSONB(), nullable=True),
        sa.CheckConstraint("status IN ('running', 'finished', 'cancelled')", name="runs_status"),
        sa.ForeignKeyConstraint(
            ["branch"],
            ["branches.id"],
        ),
        sa.ForeignKeyConstraint(
            ["configuration"],
            ["configurations.digest"],
        ),
        sa.ForeignKeyConstraint(
            ["judged_from"],
            ["runs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["repeat_of"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("request_key"),
    )
    op.create_index(op.f("ix_runs_repeat_of"), "runs", ["repeat_of"])
    op.create_index("runs_by_eval", "runs", ["eval", "id"])
    op.create_table(
        "revisions",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("change", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("base", sa.BigInteger(), nullable=True),
        sa.Column("body", JSONB(), nullable=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("eval", sa.Text(), nullable=True),
        sa.Column("conversation", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["change"],
            ["changes.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("revisions_by_change", "revisions", ["change", "id"])
    op.create_index(
        "revisions_by_conversation",
        "revisions",
        ["conversation"],
        postgresql_where=sa.text("conversation IS NOT NULL"),
    )
    op.create_index("revisions_by_eval", "revisions", ["eval"])
    op.create_index("revisions_by_key", "revisions", ["key"])
    op.create_table(
        "heads",
        sa.Column("branch", sa.BigInteger(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("main_base", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(
            ["branch"],
            ["branches.id"],
        ),
        sa.ForeignKeyConstraint(
            ["revision"],
            ["revisions.id"],
        ),
        sa.PrimaryKeyConstraint("branch", "kind", "key"),
    )
    op.create_index(op.f("ix_heads_revision"), "heads", ["revision"])
    op.create_table(
        "trials",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("run", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("progress", JSONB(), server_default="[]", nullable=False),
        sa.Column("verdict", sa.Text(), nullable=True),
        sa.Column("result", JSONB(), nullable=True),
        sa.Column("usage", JSONB(), server_default="{}", nullable=False),
        sa.Column("marked_wrong", ARRAY(sa.Integer()), server_default="{}", nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.CheckConstraint("(verdict IS NULL) = (result IS NULL)", name="trials_verdict_has_result"),
        sa.ForeignKeyConstraint(
            ["revision"],
            ["revisions.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run"],
            ["runs.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("trials_by_run", "trials", ["run", "key"])
    op.create_index("trials_by_simulation", "trials", ["key", "id"])
    op.create_index("trials_passed", "trials", ["run"], postgresql_where=sa.text("verdict = 'passed'"))
    op.create_table(
        "fixes",
        sa.Column("id", sa.BigInteger(), sa.Identity(), nullable=False),
        sa.Column("trial", sa.BigInteger(), nullable=False),
        sa.Column("requested_by", JSONB(), nullable=False),
        sa.Column("request_key", sa.Text(), nullable=True),
        sa.Column("status", sa.Text(), server_default="working", nullable=False),
        sa.Column("attempts", sa.Integer(), server_default="0", nullable=False),
        sa.Column("release", sa.BigInteger(), nullable=True),
        sa.Column("run", sa.BigInteger(), nullable=True),
        sa.Column("comparison", sa.BigInteger(), nullable=True),
        sa.Column("trouble", sa.Text(), server_default="", nullable=False),
        sa.CheckConstraint("status IN ('working', 'compared', 'untested', 'gave_up')", name="fixes_status"),
        sa.ForeignKeyConstraint(
            ["comparison"],
            ["comparisons.id"],
        ),
        sa.ForeignKeyConstraint(
            ["release"],
            ["branches.id"],
        ),
        sa.ForeignKeyConstraint(
            ["run"],
            ["runs.id"],
        ),
        sa.ForeignKeyConstraint(
            ["trial"],
            ["trials.id"],
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("request_key"),
    )
