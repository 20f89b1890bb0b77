"""Upgrade the job queue's schema from procrastinate 3.10 to 3.12.

03.12.00_50_post_add_lock_mode.sql is omitted. It drops procrastinate_defer_jobs_v1 and
procrastinate_defer_periodic_job_v2, which processes of the previous release call until the deploy replaces
them. A migration in a later release can apply it.
"""

from importlib.resources import files
from operator import methodcaller
from typing import Any

from alembic import op

revision = "0002"
down_revision = "0001"

_SCRIPT_NAMES = (
    "03.11.00_01_pre_fetch_job_skip_null_lock.sql",
    "03.12.00_01_pre_add_lock_mode.sql",
    "03.12.00_02_pre_retry_job_fail_on_queueing_lock_conflict.sql",
    "03.12.00_03_pre_add_todo_doing_lock_index.sql",
    "03.12.00_51_post_drop_id_lock_index.sql",
)


def upgrade() -> None:
    driver: Any = op.get_bind().connection.dbapi_connection
    for script_name in _SCRIPT_NAMES:
        script = files("procrastinate").joinpath("sql/migrations", script_name).read_text(encoding="utf-8")
        # CONCURRENTLY is not allowed in a transaction. It would gain nothing here: adding the lock_mode column
        # locks the table until the commit, and the table holds only unfinished and failed jobs.
        script = script.replace("INDEX CONCURRENTLY", "INDEX")
        # A script has several statements, which asyncpg accepts only outside SQLAlchemy.
        driver.run_async(methodcaller("execute", script))
