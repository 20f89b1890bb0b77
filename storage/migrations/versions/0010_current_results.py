"""Adds each simulation's current result, and each run's repeat count and source run."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"

_FILL_SOURCE_RUNS = """
    WITH RECURSIVE sources(id, source_run) AS (
        SELECT id, id FROM runs WHERE judged_from IS NULL
        UNION ALL SELECT runs.id, sources.source_run FROM runs JOIN sources ON runs.judged_from = sources.id)
    UPDATE runs SET source_run = sources.source_run FROM sources
    WHERE sources.id = runs.id AND runs.judged_from IS NOT NULL"""

_FILL_REPEATS = """
    UPDATE runs SET repeat = counts.repeat
    FROM (SELECT run, min(trial_count) AS repeat
          FROM (SELECT run, count(*) AS trial_count FROM trials GROUP BY run, key) by_key GROUP BY run) counts
    WHERE counts.run = runs.id AND counts.repeat > 1"""

_FILL_RESULTS = """
    WITH counts AS (
        SELECT coalesce(own.repeat_of, own.id) AS run, t.key, min(t.revision) AS revision, count(*) AS total,
               sum((t.verdict = 'passed')::int) AS passed, sum((t.verdict = 'failed')::int) AS failed,
               sum((t.verdict = 'error')::int) AS errors,
               (array_agg(t.id ORDER BY t.verdict <> 'failed', t.verdict = 'passed', t.id))[1] AS trial
        FROM trials t JOIN runs own ON own.id = t.run
        WHERE own.status <> 'running' AND (own.repeat_of IS NULL OR t.verdict IN ('passed', 'failed'))
        GROUP BY 1, 2
    ), results AS (
        SELECT counts.*, CASE WHEN passed >= needed THEN 'passed' WHEN total - failed < needed THEN 'failed'
                              WHEN errors > 0 THEN 'error' ELSE 'unverifiable' END AS verdict
        FROM counts JOIN revisions ON revisions.id = counts.revision, ceil(coalesce(
            (body #>> '{require,passes}')::numeric * total / (body #>> '{require,of}')::numeric, total)) AS needed
    )
    INSERT INTO current_results
    SELECT DISTINCT ON (1, 2, 3, 4)
           r.branch, r.agent, graded_only, key, r.id, r.configuration, revision, trial, verdict, passed, failed
    FROM results JOIN runs r ON r.id = results.run JOIN runs source ON source.id = coalesce(r.source_run, r.id),
         unnest(ARRAY[false, true]) AS graded_only
    WHERE source.repeat_of IS NULL
      AND (verdict IN ('passed', 'failed') OR NOT (graded_only OR 'cancelled' IN (r.status, source.status)))
    ORDER BY 1, 2, 3, 4, source.id DESC, r.id DESC"""


def upgrade() -> None:
    op.add_column("runs", sa.Column("source_run", sa.BigInteger, sa.ForeignKey("runs.id")))
    op.add_column("runs", sa.Column("repeat", sa.Integer, nullable=False, server_default="1"))
    op.create_index("ix_runs_source_run", "runs", ["source_run"])
    op.create_table(
        "current_results",
        sa.Column("branch", sa.BigInteger, primary_key=True),
        sa.Column("agent", sa.Text, primary_key=True),
        sa.Column("graded_only", sa.Boolean, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("run", sa.BigInteger, nullable=False),
        sa.Column("configuration", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("trial", sa.BigInteger, nullable=False),
        sa.Column("verdict", sa.Text, nullable=False),
        sa.Column("passed_count", sa.Integer, nullable=False),
        sa.Column("failed_count", sa.Integer, nullable=False),
    )
    for statement in (_FILL_SOURCE_RUNS, _FILL_REPEATS, _FILL_RESULTS):
        op.execute(statement)
