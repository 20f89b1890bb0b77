"""Pairs each simulation's results before and after a change of content.

Pairs with equal counts are grouped in SQL, so that 10,000 simulations produce only a few rows.
"""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import text

from storage import documents
from storage.current_results import create_edited_condition
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID


@dataclass(frozen=True)
class PairGroup:
    """The simulations that have the same counts of passed and failed trials on each side.

    A result from before a simulation was edited counts as no result. `revisions` and `trials` are parallel,
    and list only the simulations that were run on the after side. `error_trial` is a trial of the group that
    ended in an error. A side is stale if its branch's content changed after the run.
    """

    before_passed: int
    before_failed: int
    after_passed: int
    after_failed: int
    revisions: list[int]
    trials: list[int]
    error_trial: int | None
    is_before_stale: bool = False
    is_after_stale: bool = False
    has_passed_on_main: bool = False


_GROUP_CURRENT = text(f"""
    WITH pairs AS (
        SELECT h.revision, coalesce(after.trial, ungraded.trial) AS trial,
               CASE WHEN ungraded.verdict = 'error' THEN ungraded.trial END AS error_trial,
               before.passed_count AS before_passed, before.failed_count AS before_failed,
               after.passed_count AS after_passed, after.failed_count AS after_failed,
               NOT {create_edited_condition("before.revision", "h.revision")} AS has_before,
               NOT {create_edited_condition("after.revision", "h.revision")} AS has_after,
               (before.configuration <> :main_configuration) IS TRUE AS is_before_stale,
               (after.configuration <> :release_configuration) IS TRUE AS is_after_stale
        FROM heads h
        LEFT JOIN current_results before ON before.key = h.key
             AND before.branch = {MAIN_BRANCH_ID} AND before.agent = :agent AND before.graded_only
        LEFT JOIN current_results after ON after.key = h.key
             AND after.branch = :release AND after.agent = :agent AND after.graded_only
        LEFT JOIN current_results ungraded ON ungraded.key = h.key
             AND ungraded.branch = :release AND ungraded.agent = :agent AND ungraded.verdict IN ('error', 'unverifiable')
        WHERE h.branch = {MAIN_BRANCH_ID} AND h.kind = 'simulation'
    )
    SELECT coalesce(before_passed * has_before::int, 0), coalesce(before_failed * has_before::int, 0),
           coalesce(after_passed * has_after::int, 0), coalesce(after_failed * has_after::int, 0),
           coalesce(array_agg(revision) FILTER (WHERE trial IS NOT NULL), '{{}}'),
           coalesce(array_agg(trial) FILTER (WHERE trial IS NOT NULL), '{{}}'),
           max(error_trial), is_before_stale, is_after_stale, (before_passed > 0) IS TRUE
    FROM pairs GROUP BY 1, 2, 3, 4, 8, 9, 10""")


async def group_current_results(connection: Connection, release_id: int, agent: str) -> list[PairGroup]:
    """Pair the last graded result on main with that on the Release, for every simulation on main."""
    parameters = {
        "release": release_id,
        "agent": agent,
        "main_configuration": await documents.pin_configuration(connection, MAIN_BRANCH_ID),
        "release_configuration": await documents.pin_configuration(connection, release_id),
    }
    return [PairGroup(*row) for row in await connection.execute(_GROUP_CURRENT, parameters)]


_GROUP_RUNS = text(f"""
    WITH sides AS (
        SELECT unnest(CAST(:before_ids AS bigint[])) AS id, false AS is_after
        UNION ALL SELECT unnest(CAST(:after_ids AS bigint[])), true
    ), side_runs AS (
        SELECT * FROM sides UNION ALL SELECT runs.id, is_after FROM runs JOIN sides ON runs.repeat_of = sides.id
    ), pairs AS (
        SELECT min(revision) FILTER (WHERE is_after) AS revision,
               min(revision) FILTER (WHERE NOT is_after) AS before_revision,
               count(*) FILTER (WHERE NOT is_after AND verdict = 'passed') AS before_passed,
               count(*) FILTER (WHERE NOT is_after AND verdict = 'failed') AS before_failed,
               count(*) FILTER (WHERE is_after AND verdict = 'passed') AS after_passed,
               count(*) FILTER (WHERE is_after AND verdict = 'failed') AS after_failed,
               coalesce(min(t.id) FILTER (WHERE is_after AND verdict = 'failed'), min(t.id) FILTER (WHERE is_after)) AS trial,
               min(t.id) FILTER (WHERE verdict = 'error') AS error_trial
        FROM side_runs JOIN trials t ON t.run = side_runs.id GROUP BY t.key HAVING bool_or(is_after)
    )
    SELECT coalesce(before_passed * has_before::int, 0), coalesce(before_failed * has_before::int, 0),
           after_passed, after_failed, array_agg(revision), array_agg(trial), min(error_trial)
    FROM pairs, LATERAL (SELECT NOT {create_edited_condition("before_revision", "revision")} AS has_before) edits
    GROUP BY 1, 2, 3, 4""")


async def group_run_results(
    connection: Connection, run_pairs: Collection[tuple[int, int]]
) -> list[PairGroup]:
    """Pair the trials of each (before, after) in `run_pairs`, with their confirming repeats."""
    parameters = {"before_ids": [pair[0] for pair in run_pairs], "after_ids": [pair[1] for pair in run_pairs]}
    return [PairGroup(*row) for row in await connection.execute(_GROUP_RUNS, parameters)]


async def filter_replay_revisions(connection: Connection, revision_ids: Collection[int]) -> list[int]:
    """Return those of `revision_ids` that are replays."""
    query = """SELECT id FROM revisions
               WHERE conversation IS NOT NULL AND id IN (SELECT unnest(CAST(:ids AS bigint[])))"""
    return list(await connection.scalars(text(query), {"ids": list(revision_ids)})) if revision_ids else []
