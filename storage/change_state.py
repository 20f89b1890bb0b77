"""The parts of a change's state that are derived from other rows, as SQL expressions."""

from sqlalchemy import BigInteger, Boolean, Label, literal_column

from storage.domain.documents import MAIN_BRANCH_ID, UNIQUELY_NAMED_KINDS

# The key of the document on main with the same kind and name as the revision `proposed`.
# The subquery runs once per statement.
_NAME_HOLDER_KEY = f"""((
    SELECT jsonb_object_agg(h.kind || ' ' || lower(r.name), h.key) FROM heads h JOIN revisions r ON r.id = h.revision
    WHERE h.branch = {MAIN_BRANCH_ID} AND h.kind IN {UNIQUELY_NAMED_KINDS}
) ->> (proposed.kind || ' ' || lower(proposed.name)))"""

# A pending change in a Release is always outdated: it is pending only while it has overlaps.
# A new Eval is merged into an existing Eval of the same name, so only their descriptions can conflict.
_IS_OUTDATED = f"""(changes.status = 'pending' AND (changes.branch <> {MAIN_BRANCH_ID} OR EXISTS (
    SELECT FROM revisions proposed WHERE proposed.change = changes.id AND CASE
        WHEN proposed.kind = 'eval' AND proposed.base IS NULL THEN proposed.body ->> 'description' <> (
            SELECT jsonb_object_agg(lower(r.name), r.body ->> 'description')
            FROM heads h JOIN revisions r ON r.id = h.revision WHERE h.branch = {MAIN_BRANCH_ID} AND h.kind = 'eval'
        ) ->> lower(proposed.name)
        WHEN proposed.base IS DISTINCT FROM (
            SELECT h.revision FROM heads h WHERE h.branch = {MAIN_BRANCH_ID} AND h.kind = proposed.kind AND h.key = proposed.key
        ) THEN true
        WHEN proposed.kind IN {UNIQUELY_NAMED_KINDS} AND proposed.body IS NOT NULL THEN
            {_NAME_HOLDER_KEY} <> proposed.key AND NOT EXISTS (
                SELECT FROM revisions s WHERE s.change = proposed.change AND s.kind = proposed.kind AND s.key = {_NAME_HOLDER_KEY})
        WHEN proposed.kind = 'eval' AND proposed.body IS NULL THEN EXISTS (
            SELECT FROM revisions r JOIN heads h ON h.revision = r.id AND h.branch = {MAIN_BRANCH_ID}
            WHERE r.eval = proposed.key
              AND NOT EXISTS (SELECT FROM revisions s WHERE s.change = proposed.change AND s.key = r.key))
        WHEN proposed.eval IS NOT NULL AND proposed.body IS NOT NULL THEN
            NOT EXISTS (SELECT FROM heads h WHERE h.branch = {MAIN_BRANCH_ID} AND h.kind = 'eval' AND h.key = proposed.eval)
            AND NOT EXISTS (SELECT FROM revisions s WHERE s.key = proposed.eval AND s.change = proposed.change)
    END)))"""

IS_OUTDATED = literal_column(_IS_OUTDATED, Boolean).label("outdated")
REPLACED_BY = literal_column(
    "(SELECT max(later.id) FROM changes later WHERE later.replaces = changes.id)", BigInteger
).label("replaced_by")


def select_reverted_by(change_column: str) -> Label[int]:
    """Return a column with the id of the revert that is in effect for the change in `change_column`.

    The column is NULL if there is no revert, or if the revert was itself reverted.
    """
    return literal_column(
        f"""(WITH RECURSIVE chain(id, is_revert) AS (
            SELECT c.id, true FROM changes c WHERE c.reverts = {change_column} AND c.status = 'published'
            UNION ALL
            SELECT c.id, NOT is_revert FROM chain JOIN changes c ON c.reverts = chain.id AND c.status = 'published'
        ) SELECT CASE WHEN is_revert THEN id END FROM chain ORDER BY id DESC LIMIT 1)""",
        BigInteger,
    ).label("reverted_by")
