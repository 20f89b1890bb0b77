"""Starts runs of several Evals with the same options."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.runs import lifecycle
from bot.services import lookup
from bot.services.context import Context
from storage import documents
from storage.domain.documents import Actor
from storage.domain.errors import UserError
from storage.domain.runs import Run


@dataclass(frozen=True)
class RunOptions:
    """The options of a batch of runs. An empty `evals` selects every Eval that has a simulation."""

    evals: Sequence[str]
    agent: str | None
    release: str | None
    repeat: int
    token_budget: int | None
    max_cost: float


async def start_batch(
    ctx: Context, actor: Actor, run_options: RunOptions, confirmed_cost: float
) -> list[Run]:
    """Start a run for each selected Eval in one transaction, so that either all start or none does."""
    async with ctx.db.transaction() as connection:
        release = (
            await lookup.resolve_release(connection, run_options.release) if run_options.release else None
        )
        eval_names = await documents.get_names_by_key(connection, "eval")
        requested_keys = [(await lookup.resolve_eval(connection, name)).key for name in run_options.evals]
        eval_keys = dict.fromkeys(
            requested_keys
            or sorted(await documents.count_simulations_by_eval(connection), key=eval_names.__getitem__)
        )
        if not eval_keys:
            raise UserError("There is no simulation on main to run; import or create one, and publish it.")
        run_requests = [
            lifecycle.RunRequest(
                eval=eval_key,
                agent=run_options.agent,
                release=release,
                repeat=run_options.repeat,
                token_budget=run_options.token_budget,
            )
            for eval_key in eval_keys
        ]
        return await lifecycle.start_runs(ctx, connection, actor, run_requests, confirmed_cost)
