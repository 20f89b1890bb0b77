"""The SQL that depends on procrastinate's tables and functions, which are not part of its public API.

Review these statements, and the rules for the same tables in `erasure_policies`, when upgrading procrastinate.
"""

from dataclasses import dataclass

from sqlalchemy import text

from storage.database import Connection

RETRY_STATE_KEY = "_retry"  # the argument that holds a RetryState; handlers do not receive it

# Calls procrastinate's SQL function directly, so that enqueuing imports neither procrastinate nor psycopg.
DEFER_JOB_SQL = """procrastinate_defer_jobs_v2(ARRAY[ROW(
    CAST(:queue AS varchar), CAST(:task AS varchar), CAST(:priority AS integer), CAST(:lock AS text), NULL,
    CAST(CAST(:args AS text) AS jsonb), now() + make_interval(secs => nullif(CAST(:delay_seconds AS float8), 0)),
    CAST(CAST(:lock_mode AS text) AS procrastinate_lock_mode)
)::procrastinate_job_to_defer_v2])"""
SAVE_RETRY_STATE = text("""
    UPDATE procrastinate_jobs SET args = args || CAST(CAST(:state AS text) AS jsonb)
    WHERE id = :id AND attempts = :attempts AND status = 'doing'""")
# `timestamp` is the argument that procrastinate gives to each run of a periodic task.
FIND_DUPLICATE_JOB = text(f"""
    SELECT other.id FROM procrastinate_jobs job JOIN procrastinate_jobs other USING (task_name, queue_name)
    WHERE job.id = :id AND other.id <> job.id AND other.status = 'todo' AND job.lock IS NULL
      AND other.args - 'timestamp' - '{RETRY_STATE_KEY}' = job.args - 'timestamp' - '{RETRY_STATE_KEY}'
    LIMIT 1""")
LIST_RUNNING_JOBS = text(
    "SELECT id, attempts FROM procrastinate_jobs WHERE id = ANY(:ids) AND status = 'doing'"
)
# Moves the jobs of a private queue to a shared one after its command has exited, or they would never run.
# A live command always has a running job or a recent job event.
REQUEUE_ORPHANED_JOBS = text("""
    UPDATE procrastinate_jobs job SET queue_name = :queue
    WHERE status = 'todo' AND queue_name LIKE :queue_pattern
      AND NOT EXISTS (SELECT FROM procrastinate_jobs WHERE queue_name = job.queue_name AND status = 'doing')
      AND NOT EXISTS (SELECT FROM procrastinate_events WHERE job_id = job.id
                      AND at > now() - make_interval(secs => :stall_timeout_seconds))
""")
DELETE_OLD_FAILED_JOBS = text("""
    DELETE FROM procrastinate_jobs job WHERE status IN ('failed', 'aborted') AND NOT EXISTS (
        SELECT FROM procrastinate_events WHERE job_id = job.id AND at > now() - interval '7 days')""")


@dataclass(frozen=True)
class Backlog:
    """The counts of jobs by state and of live workers. `oldest_seconds` is the longest wait of a due job."""

    waiting: int
    oldest_seconds: float
    running: int
    failed: int
    workers: int
    postponed: int  # jobs whose last attempt ended in an outage
    outage_seconds: float  # the longest time for which a job has been postponed


async def get_backlog(connection: Connection) -> Backlog:
    """Return the current statistics of all job queues."""
    query = f"""
        SELECT count(*) FILTER (WHERE due),
               coalesce(extract(epoch FROM now() - min(since) FILTER (WHERE due)), 0)::float8,
               count(*) FILTER (WHERE status = 'doing'),
               count(*) FILTER (WHERE status = 'failed'),
               (SELECT count(*) FROM procrastinate_workers WHERE last_heartbeat > now() - interval '30 s'),
               count(outage_started_at),
               greatest(extract(epoch FROM now())::float8 - min(outage_started_at), 0)
        FROM (SELECT CASE WHEN status IN ('todo', 'doing')
                          THEN (args -> '{RETRY_STATE_KEY}' ->> 'outage_started_at')::float8 END AS outage_started_at,
                     status, status = 'todo' AND coalesce(scheduled_at <= now(), true) AS due,
                     coalesce(scheduled_at, (SELECT min(at) FROM procrastinate_events WHERE job_id = job.id)) AS since
              FROM procrastinate_jobs job) jobs"""
    return Backlog(*(await connection.execute(text(query))).one())
