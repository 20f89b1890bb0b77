"""Builds and starts run requests for an Eval, a simulation, an earlier run or a published change."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from bot.runs import lifecycle
from bot.services import lookup, name_queries
from bot.services.context import Context
from storage import change_simulations, changes, documents, releases, trials
from storage import runs as stored_runs
from storage.database import Connection
from storage.domain.documents import Actor, Document
from storage.domain.errors import UserError
from storage.domain.runs import Run
from storage.domain.simulations import Simulation


def split_by_eval(
    base_request: lifecycle.RunRequest, simulations: Iterable[Document[Simulation]]
) -> list[lifecycle.RunRequest]:
    """Return a copy of `base_request` for each Eval of `simulations`, restricted to those simulations."""
    keys_by_eval = defaultdict(list)
    for simulation in simulations:
        keys_by_eval[simulation.body.eval].append(simulation.key)
    return [replace(base_request, eval=eval_key, only=keys) for eval_key, keys in keys_by_eval.items()]


def _require_nonempty(run_requests: list[lifecycle.RunRequest]) -> list[lifecycle.RunRequest]:
    if not run_requests:
        raise UserError(
            "None of those simulations can run: they were deleted or erased, or are not published yet.",
        )
    return run_requests


async def load_rerun_requests(ctx: Context, run_id: int) -> list[lifecycle.RunRequest]:
    """Return the requests that repeat `run_id` with its simulations, branch, agent, repeat count and token budget."""
    async with ctx.db.connection() as connection:
        run = lookup.require_record(await stored_runs.get_run(connection, run_id), "run")
        source_run = lookup.require_record(
            await stored_runs.get_run(connection, run.source_run or run.id), "run"
        )
        run_request = lifecycle.RunRequest(
            eval=run.eval,
            agent=run.agent,
            release=await releases.get_release(connection, run.branch),
            repeat=source_run.repeat,
            token_budget=source_run.token_budget,
        )
        if run.covers_all_simulations:
            return [run_request]
        keys = list(await trials.load_samples(connection, [run.id]))
        return _require_nonempty(
            split_by_eval(run_request, await documents.find_documents(connection, Simulation, keys=keys))
        )


async def can_run_change(connection: Connection, change_id: int) -> bool:
    """Return whether `change_id` contains a simulation that can be run."""
    return bool(await change_simulations.list_runnable_keys(connection, change_id, limit=1))


async def load_change_requests(ctx: Context, change_id: int) -> list[lifecycle.RunRequest]:
    """Return the requests that test the published change `change_id`.

    If it has one simulation, only that one runs. Otherwise each Eval that holds any of its simulations runs
    in full.
    """
    async with ctx.db.connection() as connection:
        change = lookup.require_record(await changes.get_change(connection, change_id), "change")
        if change.status == "pending":
            raise lookup.create_pending_change_error(change_id)
        keys = await change_simulations.list_runnable_keys(connection, change_id)
        simulations = await documents.find_documents(connection, Simulation, keys=keys)
        run_requests = _require_nonempty(split_by_eval(lifecycle.RunRequest(eval=""), simulations))
        return (
            run_requests
            if len(simulations) == 1
            else [replace(run_request, only=None) for run_request in run_requests]
        )


async def load_target_requests(
    ctx: Context,
    *,
    eval_key: str,
    simulation_key: str | None,
    release_id: int | None,
    rerun_id: int | None,
    change_id: int | None,
) -> list[lifecycle.RunRequest]:
    """Return the requests that repeat the run `rerun_id`, or else test `change_id`, or else run `eval_key`.

    `simulation_key` and `release_id` apply only to `eval_key`.
    """
    release = await name_queries.load_release(ctx, release_id) if release_id else None
    if rerun_id:
        return await load_rerun_requests(ctx, rerun_id)
    if change_id:
        return await load_change_requests(ctx, change_id)
    return [
        lifecycle.RunRequest(
            eval=eval_key, only=[simulation_key] if simulation_key else None, release=release
        )
    ]


async def start_requested_runs(
    ctx: Context,
    actor: Actor,
    run_requests: Sequence[lifecycle.RunRequest],
    confirmed_cost: float,
    request_key: str | None,
) -> list[Run]:
    """Start all of `run_requests` or none, with `confirmed_cost` as the limit on their total cost.

    A repeated `request_key` returns the existing runs.
    """
    keyed_requests = [
        replace(
            run_request,
            request_key=request_key and request_key + f":{run_request.eval}" * (len(run_requests) > 1),
        )
        for run_request in run_requests
    ]
    async with ctx.db.transaction() as connection:
        return await lifecycle.start_runs(ctx, connection, actor, keyed_requests, confirmed_cost)
