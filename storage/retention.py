"""Deletes the data whose retention period has ended."""

from sqlalchemy import text

from storage.database import Connection
from storage.domain.results import TRANSCRIPT_REMOVED_REASON
from storage.queue_sql import DELETE_OLD_FAILED_JOBS
from storage.threads import STALE_DIGEST

# A SQL condition that matches the predicate of the index trials_with_transcript. A trial that ended before the
# first reply has a customer but no turns.
HAS_TRANSCRIPT_DATA = "(result -> 'turns' <> '[]' OR result -> 'customer' <> 'null')"

# A SQL expression for `result` without its turns, its customer, and the judge's reasons and evidence.
# The digest of the turns remains, because a replay's status depends on whether two replies differ.
TRANSCRIPT_FREE_RESULT = """(result - 'turns' - 'customer') || jsonb_build_object(
    'reason', CAST(:transcript_removed AS text),
    'transcript_digest', md5(concat(result -> 'turns')),
    'checks', (SELECT coalesce(jsonb_agg(
                   (item - 'evidence') || jsonb_build_object('reason', CAST(:transcript_removed AS text))
                   ORDER BY index), '[]')
               FROM jsonb_array_elements(result -> 'checks') WITH ORDINALITY AS checks(item, index)))"""

_REMOVE_TRANSCRIPTS = text(f"""
    WITH batch AS (
        SELECT id FROM trials
        WHERE finished_at < now() - make_interval(days => :days) AND {HAS_TRANSCRIPT_DATA}
        ORDER BY finished_at LIMIT :batch_size FOR NO KEY UPDATE SKIP LOCKED
    ), updated AS (
        UPDATE trials SET result = {TRANSCRIPT_FREE_RESULT} WHERE id IN (SELECT id FROM batch) RETURNING id, run
    ), stale AS (
        UPDATE cards SET digest = :stale_digest
        WHERE card_reference IN (SELECT 'trial:' || id FROM updated UNION SELECT 'run:' || run FROM updated)
    )
    SELECT count(*) FROM updated""")


async def remove_transcripts(connection: Connection, days: int, batch_size: int) -> int:
    """Remove the transcripts of up to `batch_size` trials that ended over `days` ago, and return their count.

    The Slack cards that show them become stale, so they are redrawn.
    """
    parameters = {
        "days": days,
        "batch_size": batch_size,
        "transcript_removed": TRANSCRIPT_REMOVED_REASON,
        "stale_digest": STALE_DIGEST,
    }
    trial_count: int = (await connection.execute(_REMOVE_TRANSCRIPTS, parameters)).scalar_one()
    return trial_count


async def delete_expired_rows(connection: Connection, conversation_days: int) -> None:
    """Delete expired conversations, threads, deliveries, Fin events, credentials and failed jobs.

    Conversations and threads expire after `conversation_days`. A conversation is kept while it has a current
    replay.
    """
    statements = (
        """DELETE FROM conversations c WHERE stored_at < now() - make_interval(days => :days) AND NOT EXISTS (
               SELECT FROM revisions r JOIN heads ON heads.revision = r.id WHERE r.conversation = c.id)""",
        """DELETE FROM conversation_participants p
           WHERE NOT EXISTS (SELECT FROM conversations WHERE id = p.conversation)
             AND NOT EXISTS (SELECT FROM revisions WHERE conversation = p.conversation)""",
        "DELETE FROM threads WHERE updated_at < now() - make_interval(days => :days)",
        "DELETE FROM deliveries WHERE created_at < now() - interval '7 days'",
        "DELETE FROM fin_events WHERE created_at < now() - interval '1 day'",
        "DELETE FROM credentials WHERE expires_at < now()",
    )
    for statement in statements:
        await connection.execute(text(statement), {"days": conversation_days})
    await connection.execute(DELETE_OLD_FAILED_JOBS)


async def count_removed_transcripts(connection: Connection, run_id: int) -> int:
    """Return the number of trials of `run_id` whose transcript has been removed."""
    query = "SELECT count(*) FROM trials WHERE run = :run_id AND result ->> 'transcript_digest' IS NOT NULL"
    trial_count: int = (await connection.execute(text(query), {"run_id": run_id})).scalar_one()
    return trial_count
