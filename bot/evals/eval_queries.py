"""Queries for the Evals and simulations on main, and for a simulation's current result."""

from bot.runs.eval_status import SimulationStatus, list_simulation_statuses
from bot.runs.replay_status import ReplayState, load_replay_states
from bot.services import agents, lookup
from bot.services.context import Context
from storage import current_results, documents
from storage.domain.documents import MAIN_BRANCH_ID, Document
from storage.domain.runs import CurrentResult
from storage.domain.simulations import Eval, Simulation

type SimulationWithState = tuple[Document[Simulation], ReplayState | None]


async def list_evals(ctx: Context, *, offset: int, limit: int) -> list[Document[Eval]]:
    """Return a page of the Evals, ordered by name."""
    async with ctx.db.connection() as connection:
        return await documents.find_documents(connection, Eval, offset=offset, limit=limit)


async def list_conversation_replays(ctx: Context, conversation_id: str) -> list[tuple[str, SimulationStatus]]:
    """Return the Eval name and the status, for EVALDESK_AGENT, of each replay of the conversation."""
    async with ctx.db.connection() as connection:
        eval_names = await documents.get_names_by_key(connection, "eval")
        statuses = await list_simulation_statuses(
            connection, ctx.settings.agent_name, conversation_id=conversation_id
        )
    return [(eval_names[status.simulation.body.eval], status) for status in statuses]


async def resolve_eval(ctx: Context, name: str) -> Document[Eval]:
    """Return the Eval whose name or key is `name`. Raise UserError if main has none."""
    async with ctx.db.connection() as connection:
        return await lookup.resolve_eval(connection, name)


async def list_simulations(
    ctx: Context, eval_name: str, *, offset: int, limit: int
) -> list[SimulationWithState]:
    """Return a page of the simulations of the Eval whose name or key is `eval_name`, with their replay states."""
    async with ctx.db.connection() as connection:
        eval_document = await lookup.resolve_eval(connection, eval_name)
        simulations = await documents.find_documents(
            connection, Simulation, eval_keys=[eval_document.key], offset=offset, limit=limit
        )
        replay_states = await load_replay_states(connection, simulations)
    return [(document, replay_states.get(document.key)) for document in simulations]


async def load_simulation(ctx: Context, key: str) -> SimulationWithState:
    """Return the simulation `key` and its replay state. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        document = await lookup.require_document(connection, Simulation, key)
        return document, (await load_replay_states(connection, [document])).get(key)


async def load_current_result(
    ctx: Context, key: str, agent_name: str | None, release_name: str | None
) -> CurrentResult | None:
    """Return the current result of the simulation `key`, or None if it has none.

    `agent_name` defaults to EVALDESK_AGENT, and `release_name` to main.
    """
    agent = agents.resolve_agent(ctx.settings, agent_name)
    async with ctx.db.connection() as connection:
        await lookup.require_document(connection, Simulation, key)
        branch = (
            (await lookup.resolve_release(connection, release_name)).id if release_name else MAIN_BRANCH_ID
        )
        return (await current_results.load_results(connection, [key], agent, branch)).get(key)
