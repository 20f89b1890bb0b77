"""Adds tombstones, the contacts behind conversations and chosen customers, and the content of Slack messages."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "tombstones", sa.Column("kind", sa.Text, primary_key=True), sa.Column("id", sa.Text, primary_key=True)
    )
    op.execute("""
        INSERT INTO tombstones (kind, id)
        SELECT 'contact', id FROM contact_states WHERE deleted
        UNION SELECT kind, intercom_id FROM erasure_requests WHERE status = 'erased'""")
    op.create_table(
        "conversation_participants",
        sa.Column("conversation", sa.Text, primary_key=True),
        sa.Column("contact", sa.Text, primary_key=True, index=True),
    )
    op.create_table(
        "contact_aliases",
        sa.Column("digest", sa.Text, primary_key=True),
        sa.Column("contact", sa.Text, nullable=False),
    )
    op.add_column("cards", sa.Column("content", JSONB))
    op.create_index(
        "trials_with_transcript",
        "trials",
        ["finished_at"],
        postgresql_where=sa.text("result -> 'turns' <> '[]'"),
    )
    # After a colon, a note says what Fin should have said, so these names may quote a conversation.
    op.execute("""
        UPDATE bookmarks
        SET name = substring(name FROM '^(([^:]*:){3})') || md5(regexp_replace(name, '^([^:]*:){3}', ''))
        WHERE name ~ '^gesture:([^:]*:){2}.*[:：]'""")
