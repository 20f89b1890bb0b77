"""Loads the summaries that cards show: of the workspace, an Eval or a simulation, with current results."""

from dataclasses import dataclass

from bot.runs import eval_status
from bot.runs.display_names import load_display_name
from bot.runs.replay_status import ReplayState, load_replay_state
from bot.services import agents, lookup
from bot.services.context import Context
from storage import changes, documents, runs, trials
from storage.domain.documents import Change, Document
from storage.domain.runs import Run
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation

_MAX_PENDING_CHANGES = 500
_MAX_RECENT_RUNS = 5
_MAX_TRIALS_PER_AGENT = 3


@dataclass(frozen=True)
class WorkspaceSummary:
    """The pending changes to main, the status of each Eval for the default agent, and the most recent runs."""

    pending_changes: list[Change]
    eval_statuses: list[eval_status.EvalStatus]
    recent_runs: list[Run]


@dataclass(frozen=True)
class EvalSummary:
    """An Eval with the results of the default `agent`, the last run of each other agent, and its schedules."""

    name: str
    agent: str
    simulation_statuses: list[eval_status.SimulationStatus]
    other_agent_runs: list[Run]
    schedules: list[Document[Schedule]]


@dataclass(frozen=True)
class SimulationSummary:
    """A simulation on main with its most recent trials, and the names of all Evals by key."""

    simulation: Simulation
    display_name: str
    replay_state: ReplayState | None
    trial_history: list[trials.TrialHistoryEntry]
    eval_names: dict[str, str]


async def load_workspace_summary(ctx: Context) -> WorkspaceSummary:
    """Return the summary of main."""
    async with ctx.db.connection() as connection:
        return WorkspaceSummary(
            await changes.list_recent_changes(connection, "pending", limit=_MAX_PENDING_CHANGES),
            await eval_status.list_eval_statuses(connection, ctx.settings.agent_name, trend_length=1),
            await runs.list_recent_runs(connection, limit=_MAX_RECENT_RUNS),
        )


async def load_eval_statuses(ctx: Context) -> list[eval_status.EvalStatus]:
    """Return the status of each Eval for the default agent."""
    async with ctx.db.connection() as connection:
        return await eval_status.list_eval_statuses(connection, ctx.settings.agent_name, trend_length=1)


async def load_eval_summary(ctx: Context, key: str) -> EvalSummary:
    """Return the summary of the Eval `key`. Raise NotFoundError if it is not on main."""
    default_agent, *other_agents = agents.list_agents(ctx.settings)
    async with ctx.db.connection() as connection:
        return EvalSummary(
            name=(await lookup.require_document(connection, Eval, key)).name,
            agent=default_agent,
            simulation_statuses=await eval_status.list_simulation_statuses(
                connection, default_agent, eval_key=key
            ),
            other_agent_runs=[
                run
                for agent in other_agents
                for run in (await runs.list_trend_runs(connection, [key], agent, 1))[key]
            ],
            schedules=await documents.find_documents(connection, Schedule, eval_keys=[key]),
        )


async def load_simulation_summary(ctx: Context, key: str) -> SimulationSummary:
    """Return the summary of the simulation `key`. Raise NotFoundError if it is not on main."""
    async with ctx.db.connection() as connection:
        document = await lookup.require_document(connection, Simulation, key)
        return SimulationSummary(
            simulation=document.body,
            display_name=await load_display_name(connection, key, document.body),
            replay_state=await load_replay_state(connection, document),
            trial_history=await trials.list_history(connection, key, limit=_MAX_TRIALS_PER_AGENT),
            eval_names=await documents.get_names_by_key(connection, "eval"),
        )
