"""Defines and stores the current result of a simulation, for each branch and agent.

`_SELECT_RESULTS` is the only definition; docs/verdicts.md explains it. The table `current_results`
materializes it, so that a page of 10,000 simulations does not read their histories. Staleness is computed on
each read.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import text

from storage import documents
from storage.database import Connection, acquire_advisory_lock
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.results import Verdict
from storage.domain.runs import CurrentResult, Run


def create_counted_trial_condition(run_alias: str, trial_alias: str) -> str:
    """Return a SQL condition that the trial row `trial_alias` counts toward the run row `run_alias`.

    A trial counts if it belongs to the run, or is a graded trial of a confirming repeat on the same revision.
    A regrading has its own copies of the earlier repeats, so only later repeats are added to it.
    """
    return f"""{trial_alias}.run = ANY({run_alias}.id || ARRAY(
            SELECT id FROM runs WHERE repeat_of = coalesce({run_alias}.source_run, {run_alias}.id) AND id > {run_alias}.id AND status <> 'running'))
        AND ({trial_alias}.run = {run_alias}.id OR {trial_alias}.verdict IN ('passed', 'failed') AND EXISTS (
            SELECT FROM trials original WHERE original.run = {run_alias}.id AND original.key = {trial_alias}.key AND original.revision = {trial_alias}.revision))"""


# The outer LATERAL scans the runs that executed the simulation, newest first. The inner one selects the newest
# grading of that run's transcripts. The verdict rule must match `TrialStatistics.verdict`.
_SELECT_RESULTS = f"""
    SELECT scope.branch, scope.agent, scope.graded_only, scope.key, result.* FROM scope CROSS JOIN LATERAL (
        SELECT grading.* FROM trials executed JOIN runs source ON source.id = executed.run CROSS JOIN LATERAL (
            SELECT r.id AS run, r.configuration, counts.revision, counts.trial, decided.verdict,
                   counts.passed_count, counts.failed_count
            FROM runs r CROSS JOIN LATERAL (
                SELECT min(t.revision) AS revision, count(*) AS trial_count, bool_or(t.verdict = 'error') AS has_error,
                       count(*) FILTER (WHERE t.verdict = 'passed') AS passed_count,
                       count(*) FILTER (WHERE t.verdict = 'failed') AS failed_count,
                       (array_agg(t.id ORDER BY t.verdict <> 'failed', t.verdict = 'passed', t.id))[1] AS trial
                FROM trials t
                WHERE t.key = scope.key AND {create_counted_trial_condition("r", "t")}
            ) counts CROSS JOIN LATERAL (
                SELECT CASE WHEN passed_count >= needed THEN 'passed'
                            WHEN trial_count - failed_count < needed THEN 'failed'
                            WHEN has_error THEN 'error' ELSE 'unverifiable' END AS verdict
                FROM (SELECT ceil(coalesce((body #>> '{{require,passes}}')::numeric * trial_count
                                           / (body #>> '{{require,of}}')::numeric, trial_count)) AS needed
                      FROM revisions WHERE id = counts.revision) requirement
            ) decided
            WHERE (r.id = source.id OR r.source_run = source.id) AND r.status <> 'running'
              AND r.id < coalesce(scope.before_run, r.id + 1)
              AND (decided.verdict IN ('passed', 'failed')
                   OR NOT (scope.graded_only OR 'cancelled' IN (r.status, source.status)))
            ORDER BY r.id DESC LIMIT 1
        ) grading
        WHERE executed.key = scope.key AND source.branch = scope.branch AND source.agent = scope.agent
          AND source.repeat_of IS NULL AND source.source_run IS NULL
          AND source.id <= coalesce(scope.last_source_run, source.id)
        ORDER BY executed.id DESC LIMIT 1
    ) result"""


def create_edited_condition(revision_column: str, other_revision_column: str) -> str:
    """Return SQL that is true if two revisions of a simulation differ in more than their title and Eval."""
    body, other_body = (
        f"(SELECT body - '{{title,eval}}'::text[] FROM revisions WHERE id = {column})"
        for column in (revision_column, other_revision_column)
    )
    return f"({revision_column} <> {other_revision_column} AND {body} IS DISTINCT FROM {other_body})"


_REFRESH_RESULTS = text(f"""
    WITH scope AS (
        SELECT *, NULL::bigint AS before_run, NULL::bigint AS last_source_run
        FROM (SELECT DISTINCT r.branch, r.agent, t.key FROM trials t JOIN runs r ON r.id = t.run
              WHERE t.run = ANY(:run_ids) OR t.id = ANY(:trial_ids)) executed,
             unnest(ARRAY[false, true]) AS graded_only
    )
    MERGE INTO current_results stored
    USING (SELECT * FROM scope LEFT JOIN ({_SELECT_RESULTS}) results USING (branch, agent, graded_only, key)) new
    ON (stored.branch, stored.agent, stored.graded_only, stored.key) = (new.branch, new.agent, new.graded_only, new.key)
    WHEN MATCHED AND new.run IS NULL THEN DELETE
    WHEN MATCHED THEN UPDATE SET run = new.run, configuration = new.configuration, revision = new.revision,
        trial = new.trial, verdict = new.verdict, passed_count = new.passed_count, failed_count = new.failed_count
    WHEN NOT MATCHED AND new.run IS NOT NULL THEN
        INSERT (branch, agent, graded_only, key, run, configuration, revision, trial, verdict, passed_count, failed_count)
        VALUES (new.branch, new.agent, new.graded_only, new.key, new.run, new.configuration, new.revision, new.trial,
                new.verdict, new.passed_count, new.failed_count)""")


async def refresh_results(
    connection: Connection, *, run_ids: Collection[int] = (), trial_ids: Collection[int] = ()
) -> None:
    """Recompute the current results that `run_ids` and `trial_ids` affect.

    Call it in the transaction that finishes a run, or that changes the verdict of a finished run's trial. An
    advisory lock serializes these transactions, so the second reads what the first wrote.
    """
    await acquire_advisory_lock(connection, "current_results")
    await connection.execute(_REFRESH_RESULTS, {"run_ids": list(run_ids), "trial_ids": list(trial_ids)})


_COLUMNS = "c.key, c.run, c.trial, c.verdict"
_STALENESS_COLUMNS = f"""{create_edited_condition("c.revision", "h.revision")} AS is_simulation_edited,
                 c.configuration <> :configuration AS is_configuration_changed"""
_JOIN_HEADS = f"JOIN heads h ON h.branch = {MAIN_BRANCH_ID} AND h.kind = 'simulation' AND h.key = c.key"
_LOAD_RESULTS = text(f"""
    SELECT {_COLUMNS}, {_STALENESS_COLUMNS} FROM current_results c {_JOIN_HEADS}
    WHERE c.branch = :branch AND c.agent = :agent AND NOT c.graded_only AND c.key = ANY(:keys)""")


async def load_results(
    connection: Connection, keys: Collection[str], agent: str, branch: int = MAIN_BRANCH_ID
) -> dict[str, CurrentResult]:
    """Return the current result of each simulation in `keys` that has one and is still on main."""
    configuration = await documents.pin_configuration(connection, branch)
    parameters = {"keys": list(keys), "agent": agent, "branch": branch, "configuration": configuration}
    return {
        row.key: CurrentResult(**row._mapping) for row in await connection.execute(_LOAD_RESULTS, parameters)
    }


_LOAD_PREVIOUS_RESULTS = text(f"""
    WITH scope AS (
        SELECT *, {MAIN_BRANCH_ID} AS branch, CAST(:agent AS text) AS agent, CAST(:run_id AS bigint) AS before_run,
               CAST(:source_run AS bigint) AS last_source_run
        FROM (SELECT key, min(revision) AS revision, key = ANY(:graded_keys) AS graded_only
              FROM trials WHERE run = :current_run_id GROUP BY key) executed
    )
    SELECT {_COLUMNS}, {_STALENESS_COLUMNS} FROM ({_SELECT_RESULTS}) c JOIN scope h USING (key)""")


async def load_previous_results(
    connection: Connection, run: Run, graded_keys: Collection[str]
) -> dict[str, CurrentResult]:
    """Return the results on main that precede `run`, with their staleness relative to `run`.

    A simulation in `graded_keys` gets its last graded result, so that an outage hides no regression.
    """
    run_id = run.repeat_of or run.id
    parameters = {
        "agent": run.agent,
        "current_run_id": run.id,
        "run_id": run_id,
        "source_run": run.source_run or run_id,
        "graded_keys": list(graded_keys),
        "configuration": run.configuration,
    }
    rows = await connection.execute(_LOAD_PREVIOUS_RESULTS, parameters)
    return {row.key: CurrentResult(**row._mapping) for row in rows}


@dataclass(frozen=True)
class ResultCount:
    """The number of an Eval's simulations whose current result has this verdict and staleness."""

    verdict: Verdict
    is_simulation_edited: bool
    is_configuration_changed: bool
    simulation_count: int


_COUNT_BY_EVAL = text(f"""
    SELECT head.eval, c.verdict, {_STALENESS_COLUMNS}, count(*)
    FROM current_results c {_JOIN_HEADS} JOIN revisions head ON head.id = h.revision
    WHERE c.branch = {MAIN_BRANCH_ID} AND c.agent = :agent AND NOT c.graded_only AND head.eval = ANY(:evals)
    GROUP BY 1, 2, 3, 4""")


async def count_by_eval(
    connection: Connection, eval_keys: Collection[str], agent: str
) -> dict[str, list[ResultCount]]:
    """Return the counts of the current results on main, for each of `eval_keys` that has any."""
    configuration = await documents.pin_configuration(connection, MAIN_BRANCH_ID)
    parameters = {"evals": list(eval_keys), "agent": agent, "configuration": configuration}
    counts = defaultdict(list)
    for eval_key, *columns in await connection.execute(_COUNT_BY_EVAL, parameters):
        counts[eval_key].append(ResultCount(*columns))
    return dict(counts)
