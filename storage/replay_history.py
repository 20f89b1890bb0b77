"""Queries for the run history from which a replay's status is computed."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import text

from storage.database import Connection
from storage.domain.card_references import CardReference
from storage.domain.results import Verdict


@dataclass(frozen=True)
class RunRecord:
    """The trials of one simulation in one run, including that run's confirming repeats.

    `verdicts` holds None for a running trial, and "error" for one whose verdict a user marked as wrong.
    `reply_digests` is parallel to it. `inputs_digest` covers the configuration, and the model and prompts
    with which the agent replied.
    """

    key: str
    run_id: int
    revision: int
    agent: str
    branch: int
    judged_from: int | None
    configuration: str
    inputs_digest: str
    verdicts: list[Verdict | None]
    reply_digests: list[str]


_LIST_RUNS = text("""
    SELECT t.key, r.id AS run_id, min(t.revision) AS revision, r.agent, r.branch, r.judged_from, r.configuration,
           md5(concat(r.configuration, r.models ->> 'agent', (
               SELECT jsonb_object_agg(prompt.key, prompt.value) FROM runs source, jsonb_each(source.prompts) prompt
               WHERE source.id = coalesce(r.source_run, r.id) AND (prompt.key LIKE 'agent%' OR prompt.key = 'search_query')
           ))) AS inputs_digest,
           array_agg(CASE WHEN cardinality(t.marked_wrong) > 0 THEN 'error' ELSE t.verdict END ORDER BY t.id) AS verdicts,
           array_agg(coalesce(t.result ->> 'transcript_digest', md5(concat(t.result -> 'turns'))) ORDER BY t.id) AS reply_digests
    FROM trials t JOIN runs trial_run ON trial_run.id = t.run JOIN runs r ON r.id = coalesce(trial_run.repeat_of, trial_run.id)
    WHERE t.key = ANY(:keys) GROUP BY t.key, r.id ORDER BY r.id""")


async def list_runs(connection: Connection, keys: Collection[str]) -> list[RunRecord]:
    """Return the records of the simulations in `keys`, oldest first."""
    return [RunRecord(**row._mapping) for row in await connection.execute(_LIST_RUNS, {"keys": list(keys)})]


async def list_replay_revisions(connection: Connection, run_id: int) -> list[int]:
    """Return the revision ids of the replays that the run `run_id` has trials for."""
    query = """SELECT DISTINCT r.id FROM trials t JOIN revisions r ON r.id = t.revision
               WHERE t.run = :run AND r.conversation IS NOT NULL"""
    return list(await connection.scalars(text(query), {"run": run_id}))


_LIST_SUGGESTED = text("""
    SELECT r.id FROM revisions r JOIN revisions other USING (key) JOIN changes c ON c.id = other.change
    WHERE r.change = :change AND r.conversation IS NOT NULL AND r.base IS NULL
    GROUP BY r.id HAVING bool_or(c.origin = :origin) AND NOT bool_or(c.status = 'published')""")


async def list_suggested_revisions(connection: Connection, change_id: int, origin: str) -> list[int]:
    """Return the replays in `change_id` that were first proposed by `origin` and have never been published."""
    return list(await connection.scalars(_LIST_SUGGESTED, {"change": change_id, "origin": origin}))


_LIST_CARD_REFERENCES = text("""
    WITH replays AS (SELECT change, key, eval FROM revisions WHERE key = ANY(:keys) AND conversation IS NOT NULL),
         replay_trials AS (SELECT id, run FROM trials WHERE :include_results AND key IN (SELECT key FROM replays))
    SELECT DISTINCT card_reference FROM cards WHERE card_reference IN (
        SELECT 'change:' || change FROM replays UNION SELECT 'simulation:' || key FROM replays
        UNION SELECT 'eval:' || eval FROM replays
        UNION SELECT 'run:' || run FROM replay_trials UNION SELECT 'trial:' || id FROM replay_trials)""")


async def list_card_references(
    connection: Connection, keys: Collection[str], *, include_results: bool
) -> list[CardReference]:
    """Return the references of the posted cards that show the status of a replay in `keys`.

    Run and trial cards are returned only with `include_results`.
    """
    reference_texts = await connection.scalars(
        _LIST_CARD_REFERENCES, {"keys": list(keys), "include_results": include_results}
    )
    return list(map(CardReference.parse_text, reference_texts))
