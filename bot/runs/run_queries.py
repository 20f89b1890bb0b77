"""Queries for runs and comparisons, and for their progress."""

from collections.abc import Iterable

from bot.runs import comparisons
from bot.services import lookup
from bot.services.context import Context
from storage import runs, trials
from storage.domain.card_references import CardReference
from storage.domain.runs import Run


async def list_runs(ctx: Context, agent: str | None, *, offset: int, limit: int) -> list[Run]:
    """Return a page of the runs, newest first. If `agent` is given, return only the runs on that agent."""
    filters = {} if agent is None else {"agent": agent}
    async with ctx.db.connection() as connection:
        return await runs.list_recent_runs(connection, offset, limit, **filters)


async def load_run(ctx: Context, run_id: int) -> Run:
    """Return the run `run_id`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        return lookup.require_record(await runs.get_run(connection, run_id), "run")


async def count_finished_trials(ctx: Context, run: Run) -> int:
    """Return the number of trials of `run` that have a result."""
    async with ctx.db.connection() as connection:
        return run.size - await trials.count_unfinished(connection, [run.id])


async def load_comparison_report(
    ctx: Context, comparison_id: int, offset: int = 0, limit: int | None = None
) -> comparisons.ComparisonReport:
    """Return the report of `comparison_id`. `offset` and `limit` select the simulations in its findings."""
    async with ctx.db.connection() as connection:
        return await comparisons.get_comparison_report(connection, comparison_id, offset, limit)


async def find_card_comparison_id(ctx: Context, card_reference: CardReference) -> int | None:
    """Return the id of the comparison that the card `card_reference` depends on, or None."""
    async with ctx.db.connection() as connection:
        return await runs.get_card_comparison_id(connection, card_reference)


async def load_runs(ctx: Context, run_ids: Iterable[int]) -> list[Run]:
    """Return the runs with `run_ids`. Raise NotFoundError if one does not exist."""
    async with ctx.db.connection() as connection:
        return [lookup.require_record(await runs.get_run(connection, run_id), "run") for run_id in run_ids]
