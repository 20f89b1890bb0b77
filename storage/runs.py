"""Queries for runs and comparisons."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Row, Text, cast, func, insert, select, true, update
from sqlalchemy.dialects.postgresql import ARRAY

from storage.database import Connection
from storage.documents import match_any
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID, Actor
from storage.domain.results import Verdict
from storage.domain.runs import Comparison, Run, RunSetup
from storage.tables import comparisons, fixes, runs


def _parse_run_row(row: Row[*tuple[Any, ...]]) -> Run:
    return Run(**{name: value for name, value in row._mapping.items() if name != "request_key"})


async def insert_run(
    connection: Connection, setup: RunSetup, trial_count: int, actor: Actor, request_key: str | None
) -> Run:
    """Insert a run with the status "running", and return it. Its trials are inserted separately."""
    query = insert(runs).values(**dict(setup), size=trial_count, requested_by=actor, request_key=request_key)
    return _parse_run_row((await connection.execute(query.returning(runs))).one())


async def get_run(connection: Connection, run_id: int, *, for_update: bool = False) -> Run | None:
    """Return the run with `run_id`, or None. With `for_update`, lock its row until the transaction ends."""
    query = select(runs).where(runs.c.id == run_id)
    row = (await connection.execute(query.with_for_update(key_share=True) if for_update else query)).first()
    return _parse_run_row(row) if row else None


async def lock_active_runs(connection: Connection, run_ids: Collection[int]) -> list[Run]:
    """Lock and return those of `run_ids` that are still running, in id order."""
    query = select(runs).where(match_any(runs.c.id, run_ids), runs.c.status == "running").order_by(runs.c.id)
    return [_parse_run_row(row) for row in await connection.execute(query.with_for_update(key_share=True))]


async def is_running(connection: Connection, run_id: int) -> bool:
    """Return whether the run `run_id` exists and has neither finished nor been cancelled."""
    return bool(await connection.scalar(select(runs.c.status == "running").where(runs.c.id == run_id)))


async def get_run_by_request_key(connection: Connection, request_key: str) -> Run | None:
    """Return the run that was created with the idempotency key `request_key`, or None."""
    row = (await connection.execute(select(runs).where(runs.c.request_key == request_key))).first()
    return _parse_run_row(row) if row else None


@dataclass(frozen=True)
class RunSummary:
    """A subset of a run's columns. `last_active_at` is its end time, or its start time while it is running."""

    id: int
    repeat_of: int | None
    status: str
    size: int
    agent: str
    judge_model: str | None
    request_key: str | None
    last_active_at: datetime


async def summarize_with_repeats(connection: Connection, run_ids: Collection[int]) -> list[RunSummary]:
    """Return the runs in `run_ids` and their confirming repeats, without the columns that are slow to parse."""
    columns = (
        runs.c.id,
        runs.c.repeat_of,
        runs.c.status,
        runs.c.size,
        runs.c.agent,
        runs.c.models["judge"].astext,
        runs.c.request_key,
    )
    query = select(*columns, func.coalesce(runs.c.finished_at, runs.c.created_at))
    requested_ids = select(func.unnest(cast(list(run_ids), ARRAY(BigInteger))))
    union_query = query.where(runs.c.id.in_(requested_ids)).union_all(
        query.where(runs.c.repeat_of.in_(requested_ids))
    )
    return [RunSummary(*row) for row in await connection.execute(union_query)]


async def list_recent_runs(
    connection: Connection, offset: int = 0, limit: int = 20, **filters: Any
) -> list[Run]:
    """Return the runs whose columns equal `filters`, newest first, excluding confirming repeats."""
    query = (
        select(runs)
        .filter_by(repeat_of=None, **filters)
        .order_by(runs.c.id.desc())
        .offset(offset)
        .limit(limit)
    )
    return [_parse_run_row(row) for row in await connection.execute(query)]


async def list_agents(connection: Connection, **filters: Any) -> list[str]:
    """Return the agents of the runs whose columns equal `filters`, most recently used first."""
    query = select(runs.c.agent).filter_by(**filters).group_by(runs.c.agent)
    return list(await connection.scalars(query.order_by(func.max(runs.c.id).desc())))


async def list_trend_runs(
    connection: Connection, eval_keys: Collection[str], agent: str, run_count: int
) -> dict[str, list[Run]]:
    """Return each Eval's last `run_count` finished, complete runs on main against `agent`, oldest first.

    A run that was regraded is replaced by its newest regrading.
    """
    requested_evals = func.unnest(cast(list(eval_keys), ARRAY(Text))).table_valued("key").render_derived()
    eligible_runs = select(runs).where(
        runs.c.eval == requested_evals.c.key,
        runs.c.agent == agent,
        runs.c.branch == MAIN_BRANCH_ID,
        runs.c.covers_all_simulations,
        runs.c.source_run.is_(None),
        runs.c.status == "finished",
    )
    latest_runs = eligible_runs.order_by(runs.c.id.desc()).limit(run_count).lateral()
    runs_by_eval: dict[str, list[Run]] = {key: [] for key in eval_keys}
    rows = (
        await connection.execute(
            select(latest_runs).join_from(requested_evals, latest_runs, true()).order_by(latest_runs.c.id)
        )
    ).all()
    regradings = select(runs).where(
        match_any(runs.c.source_run, [row.id for row in rows]), runs.c.status == "finished"
    )
    newest_regradings = {
        row.source_run: row for row in await connection.execute(regradings.order_by(runs.c.id))
    }
    for row in rows:
        runs_by_eval[row.eval].append(_parse_run_row(newest_regradings.get(row.id, row)))
    return runs_by_eval


async def finish_run(connection: Connection, run_id: int, status: str, totals: Mapping[Verdict, int]) -> None:
    """Set the run's final `status`, its `totals` and its end time."""
    query = update(runs).where(runs.c.id == run_id)
    await connection.execute(query.values(status=status, totals=totals, finished_at=func.clock_timestamp()))


async def set_totals(connection: Connection, run_id: int, totals: Mapping[Verdict, int]) -> None:
    """Replace the run's counts of simulations by verdict."""
    await connection.execute(update(runs).where(runs.c.id == run_id).values(totals=totals))


_SELECT_COMPARISONS = select(
    comparisons.c.id, comparisons.c.pairs, comparisons.c.budget, comparisons.c.status
)


async def insert_comparison(
    connection: Connection, pairs: Collection[tuple[int, int]], budget: int, request_key: str | None
) -> int:
    """Insert a comparison of `pairs` of (before, after) run ids, and return its id."""
    query = insert(comparisons).values(pairs=list(pairs), budget=budget, request_key=request_key)
    comparison_id: int = (await connection.execute(query.returning(comparisons.c.id))).scalar_one()
    return comparison_id


async def find_comparison(connection: Connection, **filters: Any) -> Comparison | None:
    """Return a comparison whose columns equal `filters`, or None."""
    row = (await connection.execute(_SELECT_COMPARISONS.filter_by(**filters))).first()
    return Comparison(**row._mapping) if row else None


async def get_card_comparison_id(connection: Connection, card_reference: CardReference) -> int | None:
    """Return the id of the comparison that `card_reference`, such as comparison:7 or fix:3, shows, or None."""
    if card_reference.kind is CardKind.FIX:
        comparison_id: int | None = await connection.scalar(
            select(fixes.c.comparison).where(fixes.c.id == card_reference.row_id)
        )
        return comparison_id
    return card_reference.row_id if card_reference.kind is CardKind.COMPARISON else None


async def lock_open_comparisons(connection: Connection, comparison_id: int | None) -> list[Comparison]:
    """Lock and return the unfinished comparisons, or only `comparison_id` if it is given."""
    query = (
        _SELECT_COMPARISONS.where(comparisons.c.status != "finished")
        .order_by(comparisons.c.id)
        .with_for_update()
    )
    query = query.where(comparisons.c.id == comparison_id) if comparison_id else query
    return [Comparison(**row._mapping) for row in await connection.execute(query)]


async def set_comparison_status(connection: Connection, comparison_id: int, status: str) -> None:
    """Set the `status` of the comparison `comparison_id`."""
    await connection.execute(
        update(comparisons).where(comparisons.c.id == comparison_id).values(status=status)
    )
