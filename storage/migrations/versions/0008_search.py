"""Adds the normalized text of each simulation, for search."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# The embedded PostgreSQL has no unaccent extension. Unicode decomposition separates most accents from their
# letters; translate() and replace() handle the letters that have no decomposition.
NORMALIZE_FOR_SEARCH = r"""
    CREATE FUNCTION normalize_for_search(source text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN octet_length(source) = length(source) THEN lower(source COLLATE "C") ELSE
        replace(replace(replace(translate(
            lower(normalize(regexp_replace(normalize(source, NFKD), '[\u0300-\u036f]', '', 'g'), NFC)),
            'øłđıς’', 'oldiσ'''), 'ß', 'ss'), 'œ', 'oe'), 'æ', 'ae')
    END"""

LIST_SEARCH_PASSAGES = """
    CREATE FUNCTION list_search_passages(body jsonb) RETURNS text[] LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN ARRAY(
        SELECT passage #>> '{}'
        FROM unnest(ARRAY['$.title', '$.first_message', '$.replay.history[*].text', '$.follow_up',
                          'strict $.checks.**']::jsonpath[]) path,
             jsonb_path_query(body, path, silent => true) passage
        WHERE jsonb_typeof(passage) = 'string')"""

BUILD_SEARCH_TEXT = r"""
    CREATE FUNCTION build_search_text(kind text, body jsonb) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN CASE WHEN kind = 'simulation' THEN (
        SELECT string_agg(normalize_for_search(passage), E'\n') FROM unnest(list_search_passages(body)) passage)
    END"""


def upgrade() -> None:
    for statement in (NORMALIZE_FOR_SEARCH, LIST_SEARCH_PASSAGES, BUILD_SEARCH_TEXT):
        op.execute(statement)
    op.add_column(
        "revisions",
        sa.Column("search_text", sa.Text, sa.Computed("build_search_text(kind, body)", persisted=True)),
    )
