"""Loads the list of Evals, and one Eval with its results or its documents."""

from dataclasses import dataclass

from bot import schedules
from bot.changes import bulk_edits
from bot.diagnostics.checklist import Checklist, load_checklist
from bot.i18n.translator import Translator
from bot.runs import eval_status
from bot.services import lookup
from bot.services.context import Context
from storage import changes, documents, releases, runs, search
from storage.database import Connection
from storage.domain.documents import Document, Release
from storage.domain.runs import Run
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation

MAX_RECENT_RUNS = 8


@dataclass(frozen=True)
class EvalList:
    """One page of Evals and of matching simulations, with the results of `agent`.

    `excerpts` holds the matching text by simulation key. `checklist` is set only if there is neither an Eval
    on the page nor a search text.
    """

    agent: str
    agents: list[str]
    eval_statuses: list[eval_status.EvalStatus]
    simulation_statuses: list[eval_status.SimulationStatus]
    excerpts: dict[str, str | None]
    eval_names: dict[str, str]
    has_next_page: bool
    pending_count: int
    checklist: Checklist | None


@dataclass(frozen=True)
class EvalOverview:
    """An Eval with the results of `agent`, its recent runs, its schedules and the open Releases."""

    eval: Document[Eval]
    agent: str
    agents: list[str]
    simulation_statuses: list[eval_status.SimulationStatus]
    runs: list[Run]
    releases: list[Release]
    schedules: list[schedules.ScheduleStatus]


@dataclass(frozen=True)
class DuplicationPreview:
    """An Eval with its simulations, and an unused name for its copy."""

    eval: Document[Eval]
    simulations: list[Document[Simulation]]
    copy_name: str


@dataclass(frozen=True)
class DeletionPreview:
    """The documents that are deleted with an Eval."""

    eval: Document[Eval]
    simulations: list[Document[Simulation]]
    schedules: list[Document[Schedule]]


async def _select_agent(
    ctx: Context, connection: Connection, requested_agent: str, **run_filters: str
) -> tuple[str, list[str]]:
    """Return `requested_agent`, or the default if it has no run, and all selectable agents, the default first."""
    agents = list(
        dict.fromkeys([ctx.settings.agent_name, *await runs.list_agents(connection, **run_filters)])
    )
    return (requested_agent if requested_agent in agents else agents[0]), agents


async def load_eval_list(
    ctx: Context, requested_agent: str, search_text: str, offset: int, limit: int
) -> EvalList:
    """Return up to `limit` Evals from `offset`. With `search_text`, return the matching Evals and simulations."""
    async with ctx.db.connection() as connection:
        agent, agents = await _select_agent(ctx, connection, requested_agent)
        eval_statuses = await eval_status.list_eval_statuses(
            connection, agent, search_text, offset, limit + 1
        )
        matches = await search.search_simulations(connection, search_text, offset, limit + 1)
        excerpts = {match.key: match.excerpt for match in matches[:limit]}
        simulation_statuses = (
            await eval_status.list_simulation_statuses(connection, agent, keys=excerpts) if excerpts else []
        )
        return EvalList(
            agent=agent,
            agents=agents,
            eval_statuses=eval_statuses[:limit],
            simulation_statuses=simulation_statuses,
            excerpts=excerpts,
            eval_names=await documents.get_names_by_key(connection, "eval") if simulation_statuses else {},
            has_next_page=max(len(eval_statuses), len(matches)) > limit,
            pending_count=await changes.count_pending_changes(connection),
            checklist=None if eval_statuses or search_text else await load_checklist(ctx, connection),
        )


async def load_eval_overview(ctx: Context, eval_key: str, requested_agent: str) -> EvalOverview:
    """Return the overview of the Eval `eval_key`. Raise NotFoundError if it is not on main."""
    async with ctx.db.connection() as connection:
        document = await lookup.require_document(connection, Eval, eval_key)
        agent, agents = await _select_agent(ctx, connection, requested_agent, eval=eval_key)
        return EvalOverview(
            eval=document,
            agent=agent,
            agents=agents,
            simulation_statuses=await eval_status.list_simulation_statuses(
                connection, agent, eval_key=eval_key
            ),
            runs=await runs.list_recent_runs(connection, limit=MAX_RECENT_RUNS, eval=eval_key),
            releases=await releases.list_recent_releases(connection),
            schedules=await schedules.list_schedules(ctx, connection, eval_key),
        )


async def preview_duplication(ctx: Context, eval_key: str, translator: Translator) -> DuplicationPreview:
    """Return what duplicating the Eval `eval_key` starts from. Raise NotFoundError if it is not on main."""
    async with ctx.db.connection() as connection:
        document = await lookup.require_document(connection, Eval, eval_key)
        return DuplicationPreview(
            document,
            await documents.find_documents(connection, Simulation, eval_keys=[eval_key]),
            await bulk_edits.suggest_copy_name(connection, document.name, translator),
        )


async def preview_deletion(ctx: Context, eval_key: str) -> DeletionPreview:
    """Return what deleting the Eval `eval_key` would delete. Raise NotFoundError if it is not on main."""
    async with ctx.db.connection() as connection:
        return DeletionPreview(
            await lookup.require_document(connection, Eval, eval_key),
            await documents.find_documents(connection, Simulation, eval_keys=[eval_key]),
            await documents.find_documents(connection, Schedule, eval_keys=[eval_key]),
        )
