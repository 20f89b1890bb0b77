"""Queries for trials: their progress, results, model usage and history."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic_core import to_jsonable_python
from sqlalchemy import ColumnElement, func, literal, select, text, update

from storage.current_results import create_counted_trial_condition
from storage.database import Connection, to_json
from storage.documents import match_any
from storage.domain.messages import STORAGE_CONTEXT
from storage.domain.results import ModelRole, Result, Turn, Usage, Verdict
from storage.domain.runs import Trial, TrialSample
from storage.domain.simulations import Simulation
from storage.tables import Json, revisions, runs, trials

_INSERT_TRIALS = text("""
    INSERT INTO trials (run, key, revision)
    SELECT :run, key, id FROM unnest(CAST(:revisions AS bigint[])) WITH ORDINALITY AS planned(id, position)
    JOIN revisions USING (id) ORDER BY position RETURNING id""")


async def insert_trials(connection: Connection, run_id: int, revision_ids: Sequence[int]) -> list[int]:
    """Insert one trial for each simulation revision in `revision_ids`, and return their ids in that order."""
    return sorted(await connection.scalars(_INSERT_TRIALS, {"run": run_id, "revisions": list(revision_ids)}))


async def _load_trials(
    connection: Connection, *conditions: ColumnElement[bool], offset: int = 0, limit: int | None = None
) -> list[Trial]:
    query = select(trials, revisions.c.body).join_from(trials, revisions).where(*conditions)
    simulations: dict[int, Simulation] = {}
    loaded_trials = []
    for row in await connection.execute(query.order_by(trials.c.id).offset(offset).limit(limit)):
        if row.revision not in simulations:
            simulations[row.revision] = Simulation.model_validate(row.body)
        fields = {name: value for name, value in row._mapping.items() if name not in ("body", "verdict")}
        loaded_trials.append(Trial(simulation=simulations[row.revision], **fields))
    return loaded_trials


async def get_trial(connection: Connection, trial_id: int) -> Trial | None:
    """Return the trial with `trial_id`, or None."""
    return next(iter(await _load_trials(connection, trials.c.id == trial_id)), None)


async def list_trials_by_id(connection: Connection, trial_ids: Collection[int]) -> list[Trial]:
    """Return the trials with `trial_ids`, in id order."""
    return await _load_trials(connection, match_any(trials.c.id, trial_ids))


async def list_run_trials(
    connection: Connection, run_id: int, offset: int = 0, limit: int | None = None
) -> list[Trial]:
    """Return the trials of the run `run_id`, in id order."""
    return await _load_trials(connection, trials.c.run == run_id, offset=offset, limit=limit)


# The trials of the run :run_id, and the graded trials of the confirming repeats that count with it.
_COUNTED_TRIALS = f"""
    SELECT t.* FROM runs r JOIN trials t ON {create_counted_trial_condition("r", "t")} WHERE r.id = :run_id"""


async def list_with_repeats(connection: Connection, run_id: int) -> list[Trial]:
    """Return the trials that the current results of `run_id` are computed from."""
    trial_ids = await connection.scalars(
        text(f"SELECT id FROM ({_COUNTED_TRIALS}) counted"), {"run_id": run_id}
    )
    return await list_trials_by_id(connection, list(trial_ids))


async def get_corresponding_result(connection: Connection, trial_id: int, other_run_id: int) -> Result:
    """Return the result of the trial that corresponds to `trial_id` in `other_run_id` and its repeats.

    It has the same simulation, and the same index among that simulation's trials.
    """
    query = f"""
        SELECT result FROM ({_COUNTED_TRIALS}) counted WHERE key = (SELECT key FROM trials WHERE id = :id)
        ORDER BY id LIMIT 1 OFFSET (
            SELECT count(*) FROM trials WHERE id < :id AND (run, key) = (SELECT run, key FROM trials WHERE id = :id))"""
    return Result.model_validate(
        await connection.scalar(text(query), {"id": trial_id, "run_id": other_run_id})
    )


async def list_disputed_trials(connection: Connection, keys: Collection[str] | None = None) -> list[Trial]:
    """Return the trials that have a verdict marked as wrong, of the simulations in `keys` or of all."""
    is_marked = func.cardinality(trials.c.marked_wrong) > 0
    return await _load_trials(
        connection, is_marked if keys is None else is_marked & match_any(trials.c.key, keys)
    )


@dataclass(frozen=True)
class TrialProgress:
    """The turns and model usage of a trial so far, and its result once it has finished."""

    turns: Sequence[Turn]
    usage: Mapping[ModelRole, Usage]
    result: Result | None = None


# A finished trial is never updated here, so a stalled worker that resumes cannot overwrite its result.
_SAVE_PROGRESS = text("""
    UPDATE trials SET progress = new.turns, usage = new.usage, result = new.result,
           verdict = new.result ->> 'verdict', finished_at = CASE WHEN new.result IS NOT NULL THEN now() END
    FROM jsonb_to_recordset(CAST(CAST(:rows AS text) AS jsonb)) AS new(id bigint, turns jsonb, usage jsonb, result jsonb)
    WHERE trials.id = ANY(:ids) AND trials.id = new.id AND trials.verdict IS NULL""")


async def save_progress(connection: Connection, progress_by_trial: Mapping[int, TrialProgress]) -> None:
    """Store the progress of each trial id in `progress_by_trial`, skipping trials that already have a result."""
    rows = [
        {
            "id": trial_id,
            "turns": () if progress.result else progress.turns,
            "usage": progress.usage,
            "result": progress.result,
        }
        for trial_id, progress in progress_by_trial.items()
    ]
    await connection.execute(
        _SAVE_PROGRESS,
        {"ids": list(progress_by_trial), "rows": to_json(to_jsonable_python(rows, context=STORAGE_CONTEXT))},
    )


async def close_unfinished(
    connection: Connection, run_id: int, result: Result, trial_ids: Collection[int] | None = None
) -> None:
    """Give the run's unfinished trials, or only those in `trial_ids`, `result` with their turns so far."""
    query = update(trials).where(trials.c.run == run_id, trials.c.verdict.is_(None))
    result_with_turns = literal(result, Json).concat(func.jsonb_build_object("turns", trials.c.progress))
    query = query.values(
        verdict=result.verdict, result=result_with_turns, progress=[], finished_at=func.now()
    )
    await connection.execute(query if trial_ids is None else query.where(match_any(trials.c.id, trial_ids)))


async def count_unfinished(connection: Connection, run_ids: Collection[int]) -> int:
    """Return the number of trials without a result in the runs `run_ids`."""
    query = select(func.count()).where(match_any(trials.c.run, run_ids), trials.c.verdict.is_(None))
    return (await connection.execute(query)).scalar_one()


async def sum_usage(connection: Connection, run_id: int) -> dict[ModelRole, Usage]:
    """Return the total model usage of the run's trials, by model role."""
    query = """
        SELECT used.key, sum((value ->> 'calls')::int), sum((value ->> 'input_tokens')::int), sum((value ->> 'output_tokens')::int)
        FROM trials, jsonb_each(usage) used WHERE run = :run GROUP BY 1 ORDER BY 1"""
    rows = await connection.execute(text(query), {"run": run_id})
    return {
        role: Usage(calls=calls, input_tokens=input_tokens, output_tokens=output_tokens)
        for role, calls, input_tokens, output_tokens in rows
    }


_LOAD_SAMPLES = text("""
    SELECT key, min(revision) AS revision,
           (array_agg(id ORDER BY verdict = 'failed' DESC NULLS LAST, verdict = 'passed', id))[1] AS trial,
           array_agg(id ORDER BY id) AS trials, array_agg(verdict ORDER BY id) AS verdicts,
           coalesce(array_agg(id ORDER BY id) FILTER (WHERE cardinality(marked_wrong) > 0), '{}') AS disputed_trials
    FROM trials WHERE run = ANY(:ids) GROUP BY key ORDER BY min(id)""")


async def load_samples(connection: Connection, run_ids: Collection[int]) -> dict[str, TrialSample]:
    """Return the trials of the runs `run_ids`, grouped by simulation key. Repeats are not added."""
    return {
        row.key: TrialSample(**row._mapping)
        for row in await connection.execute(_LOAD_SAMPLES, {"ids": list(run_ids)})
    }


@dataclass(frozen=True)
class TrialHistoryEntry:
    """One trial in a simulation's run history."""

    trial: int
    run: int
    verdict: Verdict | None
    release: str | None
    agent: str
    created_at: datetime
    source_run: int | None


async def list_history(
    connection: Connection, simulation_key: str, limit: int = 50
) -> list[TrialHistoryEntry]:
    """Return the simulation's last `limit` trials for each agent, the most recently executed first."""
    sort_columns = (func.coalesce(runs.c.source_run, runs.c.id).desc(), trials.c.id.desc())
    rank = func.row_number().over(partition_by=runs.c.agent, order_by=sort_columns).label("rank")
    run_columns = (runs.c.release, runs.c.agent, runs.c.created_at, runs.c.source_run)
    entries = select(trials.c.id, trials.c.run, trials.c.verdict, *run_columns, rank).join_from(trials, runs)
    ranked = entries.where(trials.c.key == simulation_key).subquery()
    query = select(ranked).where(ranked.c.rank <= limit)
    query = query.order_by(func.coalesce(ranked.c.source_run, ranked.c.run).desc(), ranked.c.id.desc())
    return [TrialHistoryEntry(*row[:-1]) for row in await connection.execute(query)]


async def set_verdict_mark(connection: Connection, trial_id: int, check_index: int, is_wrong: bool) -> None:
    """Mark the verdict of the trial's check at `check_index` as wrong, or remove the mark."""
    other_marks = func.array_remove(trials.c.marked_wrong, check_index)
    marks = func.array_append(other_marks, check_index) if is_wrong else other_marks
    await connection.execute(update(trials).where(trials.c.id == trial_id).values(marked_wrong=marks))
