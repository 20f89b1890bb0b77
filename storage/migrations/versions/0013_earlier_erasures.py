"""Gives the erasures that preceded migration 0011 their tombstones, and clears the request keys that they left."""

from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    # A redaction left the same rows as a deletion, so both count, unless a part's tombstone tells them apart.
    op.execute("""
        INSERT INTO tombstones (kind, id)
        SELECT 'conversation', conversation FROM revisions
        WHERE conversation IS NOT NULL AND body IS NOT NULL
          AND conversation NOT IN (SELECT id FROM conversations)
          AND conversation NOT IN (SELECT split_part(id, '/', 1) FROM tombstones WHERE kind = 'part')
        GROUP BY conversation HAVING bool_and(body -> 'replay' ? 'erased')
        ON CONFLICT DO NOTHING""")
    # As in migration 0011, a note with a colon may quote the conversation.
    op.execute("""
        UPDATE changes SET request_key = NULL
        WHERE request_key ~ '^gesture:([^:]*:){2}.*[:：].*:'
          AND id IN (SELECT change FROM revisions WHERE body -> 'replay' ? 'erased')""")
