"""The database schema. A test checks that the migrations produce exactly this schema.

A new table, or a new text, JSON or binary column, also needs a rule in `erasure_policies`.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    Computed,
    DateTime,
    Dialect,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

from storage.domain.card_references import CardReference

metadata = MetaData()
Json = JSONB(none_as_null=True)
Timestamp = DateTime(timezone=True)


class _CardReferenceType(TypeDecorator[CardReference]):
    """A text column that holds a card reference."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: CardReference | None, dialect: Dialect) -> str | None:
        return None if value is None else str(value)

    def process_result_value(self, value: str | None, dialect: Dialect) -> CardReference | None:
        return None if value is None else CardReference.parse_text(value)


def _create_id_column() -> Column[int]:
    return Column("id", BigInteger, Identity(), primary_key=True)


def _create_required_column(name: str, *args: Any, **options: Any) -> Column[Any]:
    return Column(name, *args, nullable=False, **options)


def _create_timestamp_column(name: str = "created_at") -> Column[Any]:
    return _create_required_column(name, Timestamp, server_default=func.now())


def _create_status_column(
    table_name: str, default_status: str, *other_statuses: str
) -> tuple[Column[Any], CheckConstraint]:
    """Return a `status` column, and the constraint that limits it to the given statuses."""
    allowed = ", ".join(f"'{status}'" for status in (default_status, *other_statuses))
    return _create_required_column("status", Text, server_default=default_status), CheckConstraint(
        f"status IN ({allowed})", f"{table_name}_status"
    )


# Main is the first row. Every other row is a Release.
branches = Table(
    "branches",
    metadata,
    _create_id_column(),
    _create_required_column("name", Text),
    _create_required_column("version", Integer, server_default="0"),
    *_create_status_column("branches", "open", "published", "discarded"),
    _create_required_column("author", Json),
    _create_timestamp_column(),
    Column("change", BigInteger),
)

changes = Table(
    "changes",
    metadata,
    _create_id_column(),
    _create_required_column("branch", BigInteger, ForeignKey("branches.id")),
    *_create_status_column("changes", "pending", "published", "discarded", "superseded"),
    _create_required_column("author", Json),
    _create_required_column("origin", Text),
    Column("request_key", Text, unique=True),
    _create_required_column("size", Integer),
    _create_required_column("warnings", JSONB),
    Column("reverts", BigInteger, ForeignKey("changes.id"), index=True),
    Column("replaces", BigInteger, ForeignKey("changes.id"), index=True),
    _create_timestamp_column(),
    Column("decided_by", Json),
    Column("decided_at", Timestamp),
    Column("simulation_order", ARRAY(Text)),  # simulation keys, in the order that publishing gives them
    Index("changes_by_status", "status", "id"),
)

# A published revision is immutable, except for erasure. A NULL `body` is a deletion.
# The columns after `body` are denormalized from it.
revisions = Table(
    "revisions",
    metadata,
    _create_id_column(),
    _create_required_column("change", BigInteger, ForeignKey("changes.id")),
    _create_required_column("kind", Text),
    _create_required_column("key", Text),
    Column("base", BigInteger),
    Column("body", Json),
    _create_required_column("name", Text),
    Column("eval", Text),
    Column("conversation", Text),
    # PostgreSQL recomputes this whenever `body` is updated, so erasing the body erases it too.
    Column("search_text", Text, Computed("build_search_text(kind, body)", persisted=True)),
    Index("revisions_by_change", "change", "id"),
    Index("revisions_by_key", "key"),
    Index("revisions_by_eval", "eval"),
    Index("revisions_by_conversation", "conversation", postgresql_where=text("conversation IS NOT NULL")),
)

# The current revision of each document on each branch. A Release has rows only for its overrides.
# `main_base` is the revision on main that an override is based on.
heads = Table(
    "heads",
    metadata,
    Column("branch", BigInteger, ForeignKey("branches.id"), primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    _create_required_column("revision", BigInteger, ForeignKey("revisions.id"), index=True),
    Column("main_base", BigInteger),
)

simulation_positions = Table(
    "simulation_positions",
    metadata,
    Column("key", Text, primary_key=True),
    _create_required_column("position", BigInteger),
)

configurations = Table(
    "configurations",
    metadata,
    Column("digest", Text, primary_key=True),
    _create_required_column("revisions", ARRAY(BigInteger)),
)

article_postings = Table(
    "article_postings",
    metadata,
    Column("digest", Text, primary_key=True),
    _create_required_column("postings", LargeBinary),
)

runs = Table(
    "runs",
    metadata,
    _create_id_column(),
    _create_required_column("eval", Text),
    _create_required_column("eval_name", Text),
    _create_required_column("branch", BigInteger, ForeignKey("branches.id")),
    Column("release", Text),
    _create_required_column("configuration", Text, ForeignKey("configurations.digest")),
    _create_required_column("agent", Text),
    _create_required_column("models", Json),
    _create_required_column("prompts", Json),
    _create_required_column("judge_version", Text, server_default="1"),
    _create_required_column("covers_all_simulations", Boolean),
    _create_required_column("lacks_content", Boolean, server_default="false"),
    Column("token_budget", BigInteger),
    Column("repeat_of", BigInteger, ForeignKey("runs.id"), index=True),
    Column("judged_from", BigInteger, ForeignKey("runs.id")),
    Column("source_run", BigInteger, ForeignKey("runs.id"), index=True),
    _create_required_column("repeat", Integer, server_default="1"),
    *_create_status_column("runs", "running", "finished", "cancelled"),
    _create_required_column("size", Integer),
    _create_required_column("requested_by", Json),
    Column("request_key", Text, unique=True),
    _create_timestamp_column(),
    Column("finished_at", Timestamp),
    Column("totals", Json),
    Index("runs_by_eval", "eval", "id"),
)

trials = Table(
    "trials",
    metadata,
    _create_id_column(),
    _create_required_column("run", BigInteger, ForeignKey("runs.id")),
    _create_required_column("key", Text),
    _create_required_column("revision", BigInteger, ForeignKey("revisions.id")),
    _create_required_column("progress", Json, server_default="[]"),
    Column("verdict", Text),
    Column("result", Json),
    _create_required_column("usage", Json, server_default="{}"),
    _create_required_column("marked_wrong", ARRAY(Integer), server_default="{}"),
    Column("finished_at", Timestamp),
    CheckConstraint("(verdict IS NULL) = (result IS NULL)", "trials_verdict_has_result"),
    Index("trials_by_run", "run", "key"),
    Index("trials_by_simulation", "key", "id"),
    Index(
        "trials_with_transcript",
        "finished_at",
        postgresql_where=text("result -> 'turns' <> '[]' OR result -> 'customer' <> 'null'"),
    ),
    Index("trials_passed", "run", postgresql_where=text("verdict = 'passed'")),
)

# Derived from runs and trials by storage/current_results.py. A `graded_only` row skips results without a grade.
current_results = Table(
    "current_results",
    metadata,
    Column("branch", BigInteger, primary_key=True),
    Column("agent", Text, primary_key=True),
    Column("graded_only", Boolean, primary_key=True),
    Column("key", Text, primary_key=True),
    _create_required_column("run", BigInteger),
    _create_required_column("configuration", Text),
    _create_required_column("revision", BigInteger),
    _create_required_column("trial", BigInteger),
    _create_required_column("verdict", Text),
    _create_required_column("passed_count", Integer),
    _create_required_column("failed_count", Integer),
)

# `key` is a digest of the judge model, its prompt and the criterion. Erasure finds a row by `criterion_md5`.
criterion_analyses = Table(
    "criterion_analyses",
    metadata,
    Column("key", Text, primary_key=True),
    _create_required_column("criterion_md5", Text, index=True),
    _create_required_column("analysis", Json),
)

# The judge's result for one criterion on the original reply of the replay `key`. `digest` covers both texts.
original_verdicts = Table(
    "original_verdicts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    _create_required_column("result", Json),
    _create_required_column("attempt_count", Integer, server_default="1"),
    _create_timestamp_column("graded_at"),
)

comparisons = Table(
    "comparisons",
    metadata,
    _create_id_column(),
    _create_required_column("pairs", Json),
    _create_required_column("budget", Integer),
    *_create_status_column("comparisons", "running", "confirming", "finished"),
    Column("request_key", Text, unique=True),
)

# Operator's attempts to make one failed trial pass.
fixes = Table(
    "fixes",
    metadata,
    _create_id_column(),
    _create_required_column("trial", BigInteger, ForeignKey("trials.id")),
    _create_required_column("requested_by", Json),
    Column("request_key", Text, unique=True),
    *_create_status_column("fixes", "working", "compared", "untested", "abandoned"),
    _create_required_column("attempts", Integer, server_default="0"),
    Column("release", BigInteger, ForeignKey("branches.id")),
    Column("run", BigInteger, ForeignKey("runs.id")),
    Column("comparison", BigInteger, ForeignKey("comparisons.id")),
    _create_required_column("failure_reason", JSONB, server_default='""'),
)

conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    _create_required_column("body", Json),
    Column("contact", Text, index=True),
    _create_required_column("imported", Boolean),
    _create_timestamp_column("stored_at"),
)

# Every contact who took part in a stored or replayed conversation.
conversation_participants = Table(
    "conversation_participants",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("contact", Text, primary_key=True, index=True),
)

contact_aliases = Table(
    "contact_aliases",
    metadata,
    Column("digest", Text, primary_key=True),
    _create_required_column("contact", Text),
)

tombstones = Table(
    "tombstones", metadata, Column("kind", Text, primary_key=True), Column("id", Text, primary_key=True)
)

# Incoming events, stored so that each is handled once. `payload` is cleared after handling.
deliveries = Table(
    "deliveries",
    metadata,
    Column("key", Text, primary_key=True),
    Column("payload", Json),
    _create_timestamp_column(),
)

# Named timestamps that are kept longer than deliveries, such as handled Inbox commands and polling cursors.
bookmarks = Table(
    "bookmarks",
    metadata,
    Column("name", Text, primary_key=True),
    _create_required_column("timestamp", Timestamp),
)

# Merges and deletions of Intercom contacts. Intercom stops reporting them once the contact is gone.
contact_states = Table(
    "contact_states",
    metadata,
    Column("id", Text, primary_key=True),
    Column("merged_into", Text, index=True),
    _create_required_column("deleted", Boolean, server_default="false"),
)

# Erasures that Intercom's responses suggest but do not prove, and that a publisher has to confirm.
erasure_requests = Table(
    "erasure_requests",
    metadata,
    _create_id_column(),
    _create_required_column("kind", Text),
    _create_required_column("intercom_id", Text),
    *_create_status_column("erasure_requests", "open", "kept", "erased", "withdrawn"),
    _create_timestamp_column(),
    Index(
        "erasure_requests_active",
        "kind",
        "intercom_id",
        unique=True,
        postgresql_where=text("status IN ('open', 'kept')"),
    ),
)

threads = Table(
    "threads",
    metadata,
    Column("key", Text, primary_key=True),
    _create_required_column("state", Json),
    _create_timestamp_column("updated_at"),
)

# Slack messages that show the record in `card_reference`, such as change:12, and are redrawn when it changes.
cards = Table(
    "cards",
    metadata,
    Column("channel", Text, primary_key=True),
    Column("ts", Text, primary_key=True),
    _create_required_column("card_reference", _CardReferenceType, index=True),
    _create_required_column("page", Integer, server_default="0"),
    _create_required_column("language", Text),
    Column("thread_ts", Text),
    _create_required_column("digest", Text),
    Column("content", Json),  # the strings of a message that shows no record; NULL once erased
)

# Image files, which the revisions of replays refer to by digest.
images = Table(
    "images",
    metadata,
    Column("sha256", Text, primary_key=True),
    _create_required_column("media_type", Text),
    _create_required_column("data", LargeBinary),
)

fin_turns = Table(
    "fin_turns",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("turn", Integer, primary_key=True),
    _create_timestamp_column("sent_at"),
)

fin_events = Table(
    "fin_events",
    metadata,
    Column("conversation", Text, primary_key=True),
    Column("identity", Text, primary_key=True),
    _create_required_column("body", Json),
    _create_timestamp_column(),
)

# Sign-in links, console sessions and API tokens. Only the hash of each secret is stored.
credentials = Table(
    "credentials",
    metadata,
    _create_id_column(),
    _create_required_column("hash", Text, unique=True),
    _create_required_column("kind", Text),
    _create_required_column("actor", Json),
    _create_required_column("scopes", ARRAY(Text)),
    _create_timestamp_column(),
    Column("expires_at", Timestamp),
)
