"""Resolves a name in a request, or a pronoun such as "it", to an Eval, simulation, Release, run or trial."""

import re
from contextlib import suppress

from bot.changes import release_queries
from bot.changes.simulation_proposals import EditTarget, load_edit_target
from bot.operator.agent_patterns import find_agent_clause
from bot.operator.session import Session
from bot.runs import run_queries, simulation_search, worst_trials
from bot.services import name_queries
from storage.domain.base import normalize_name
from storage.domain.card_references import CardKind
from storage.domain.documents import MAIN_BRANCH_ID, Document, Edit, Release
from storage.domain.errors import NotFoundError, UserError
from storage.domain.results import AgentKind, Verdict
from storage.domain.runs import Run
from storage.domain.simulations import Eval, Simulation

_KIND_WORDS = re.compile(
    r"(?i)^(?:the |l'|la )?(?:eval|simulation|release) |^the | (?:eval|simulation|release)$"
)


def strip_kind_words(name: str) -> str:
    """Return `name` without quotes, article or kind word: "the Refunds eval" becomes "Refunds"."""
    return _KIND_WORDS.sub("", name).strip(' "“”«»')


async def resolve_eval(session: Session, name: str) -> Document[Eval]:
    """Return the Eval on main called `name`, or the thread's active Eval if `name` is empty. Raise UserError
    if none.
    """
    if name:
        return await name_queries.resolve_eval(session.ctx, name, strip_kind_words(name))
    if (eval_key := session.thread_state.active_references.eval) is None:
        raise UserError("Which Eval do you mean? Name it, as in “run Refunds”.")
    return await name_queries.load_published_eval(session.ctx, eval_key)


async def resolve_agent_clause(session: Session, name: str, text: str) -> tuple[str, AgentKind | None]:
    """Return the target's name and the agent that `text` selects, if any.

    In "run Questions on Fin", the clause is part of the name if an Eval or simulation is called "Questions on
    Fin".
    """
    if (agent_clause := find_agent_clause(text)) is None:
        return name, None
    agent, clause = agent_clause
    full_name = name if normalize_name(name).endswith(normalize_name(clause)) else name + clause
    if await name_queries.is_document_name(session.ctx, strip_kind_words(full_name)):
        return full_name, None
    return name, agent


async def resolve_release(session: Session, name: str) -> Release:
    """Return the Release called `name`, or the thread's active Release if `name` is empty. Raise UserError if none."""
    if name:
        return await release_queries.resolve_release(session.ctx, strip_kind_words(name))
    if (release_id := session.thread_state.active_references.release) is None:
        raise UserError("Which Release do you mean? Name it.")
    return await name_queries.load_release(session.ctx, release_id)


async def resolve_simulation(session: Session, name: str) -> Document[Simulation]:
    """Return the simulation that matches `name`, preferring the thread's active Eval. Raise UserError unless one does."""
    return await simulation_search.resolve_simulation(
        session.ctx, strip_kind_words(name), session.thread_state.active_references.eval
    )


async def resolve_edit_target(session: Session, name: str) -> EditTarget:
    """Return the simulation called `name`, or else the thread's active simulation, which may still be pending."""
    active_references = session.thread_state.active_references
    if name:
        document = await resolve_simulation(session, name)
        return EditTarget(Edit.update_document(document, document.body), document.body)
    if active_references.simulation is None:
        raise UserError("Which simulation do you mean? Name it, or show it first.")
    return await load_edit_target(session.ctx, active_references.simulation, active_references.change)


async def resolve_eval_or_simulation(session: Session, name: str) -> tuple[str, str | None]:
    """Return the key of the Eval that `name` refers to, and the simulation's key if it names a simulation."""
    try:
        return (await resolve_eval(session, name)).key, None
    except NotFoundError as eval_error:
        try:
            simulation = await resolve_simulation(session, name)
        except NotFoundError:
            raise eval_error from None
        return simulation.body.eval, simulation.key


async def get_active_run(session: Session) -> Run | None:
    """Return the run that the thread last showed, or None."""
    run_id = session.thread_state.active_references.run
    with suppress(NotFoundError):
        return await run_queries.load_run(session.ctx, run_id) if run_id else None
    return None


async def _resolve_simulation_keys(session: Session, name: str, run: Run | None) -> list[str]:
    """Return the keys of the simulations that `name` refers to, or else of those that the thread last showed."""
    active_references = session.thread_state.active_references
    eval_key, simulation_key = (
        await resolve_eval_or_simulation(session, name) if name else (active_references.eval, None)
    )
    if simulation_key := simulation_key or (
        active_references.simulation
        if not name and active_references.latest_kind == CardKind.SIMULATION
        else None
    ):
        return [simulation_key]
    if not name and active_references.latest_kind == CardKind.RELEASE:
        return await worst_trials.list_simulation_keys(session.ctx)
    if not name and active_references.latest_kind == CardKind.RUN and run:
        return await worst_trials.list_simulation_keys(session.ctx, run_id=run.id)
    return await worst_trials.list_simulation_keys(session.ctx, eval_key=eval_key) if eval_key else []


async def find_worst_trial(session: Session, name: str) -> tuple[int, Verdict]:
    """Return the trial id and verdict of the worst current result among the simulations that `name` refers
    to.

    Results from the agent and branch of the thread's active run take priority if that run included any of
    those simulations. Raise UserError if there is no result.
    """
    active_references, run = session.thread_state.active_references, await get_active_run(session)
    simulation_keys = await _resolve_simulation_keys(session, name, run)
    latest_kind = active_references.latest_kind
    release_id = active_references.release if latest_kind == CardKind.RELEASE else None
    preferred_run = run if latest_kind in (CardKind.RUN, CardKind.SIMULATION) else None
    if worst_trial := await worst_trials.find_worst_trial(
        session.ctx, simulation_keys, release_id or MAIN_BRANCH_ID, preferred_run
    ):
        return worst_trial
    raise UserError("Which result do you mean? Run a simulation first, or name one.")
