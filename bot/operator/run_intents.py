"""Executes the intents that start, cancel, regrade or explain a run."""

import re

from bot.operator import intents, reference_resolution, run_commands
from bot.operator.session import Session
from bot.runs import lifecycle
from bot.services import lookup
from bot.views.action_payloads import RunPayload
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage.domain.agents import get_capabilities
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.errors import UserError
from storage.domain.messages import Translatable

_RERUN_WORDS = re.compile(r"(?i)\b(?:again|re-?run|relance[rz]?)\b")
_ON_MAIN_CLAUSE = re.compile(r"(?i)\b(?:(?:on|against) main|(?:sur|dans|contre) (?:main|le principal))\b")


async def start_run(session: Session, intent: intents.Run, text: str) -> list[Reply]:
    """Start the run or the Release comparison that `intent` requests.

    Without a name, the target is the item that the thread last showed. A rerun inherits the agent, repeat
    count and token budget of the thread's last run, unless `text` overrides them.
    """
    active_references = session.thread_state.active_references
    agent: str | None
    name, agent = await reference_resolution.resolve_agent_clause(session, intent.name, text)
    targets_release = intent.release or (active_references.latest_kind == CardKind.RELEASE and not name)
    release = await reference_resolution.resolve_release(session, intent.release) if targets_release else None
    if release and not name and active_references.eval is None:
        return await run_commands.start_comparison(session, release.id, agent)
    simulation_key = None
    if name:
        eval_key, simulation_key = await reference_resolution.resolve_eval_or_simulation(session, name)
    elif active_references.latest_kind == CardKind.SIMULATION:
        target = await reference_resolution.resolve_edit_target(session, "")
        if target.pending_change_id:
            raise lookup.create_pending_change_error(target.pending_change_id)
        eval_key, simulation_key = target.simulation.eval, target.edit.key
    else:
        eval_key = (await reference_resolution.resolve_eval(session, "")).key
    repeat_match = re.search(r"(?i)\b([0-9]{1,6}) ?(?:times|fois|x)\b", text)
    payload = RunPayload(
        eval=eval_key,
        agent=agent,
        only=simulation_key,
        release=release and release.id,
        repeat=int(repeat_match[1]) if repeat_match else None,
    )
    refers_to_last_run = not name and active_references.latest_kind == CardKind.RUN
    last_run = (
        await reference_resolution.get_active_run(session)
        if refers_to_last_run or _RERUN_WORDS.search(text)
        else None
    )
    if last_run and last_run.eval == eval_key:
        has_explicit_branch = (
            release
            or _ON_MAIN_CLAUSE.search(text)
            or (agent and not get_capabilities(agent).supports_releases)
        )
        if refers_to_last_run and not (
            has_explicit_branch and (release.id if release else MAIN_BRANCH_ID) != last_run.branch
        ):
            payload = payload.model_copy(update={"rerun": last_run.id})
        else:
            inherited_options = {
                "agent": agent or last_run.agent,
                "repeat": last_run.repeat if payload.repeat is None else payload.repeat,
                "token_budget": last_run.token_budget,
            }
            payload = payload.model_copy(update=inherited_options)
    return await run_commands.start_runs(session, payload)


async def cancel_run(session: Session, run_id: int | None) -> list[Reply]:
    """Cancel the run `run_id`, or else the thread's active run, and return its card."""
    run_id = _resolve_run_id(session, run_id)
    await lifecycle.cancel_run(session.ctx, session.actor, run_id)
    return [await session.show_card(CardReference(CardKind.RUN, run_id))]


async def regrade_run(session: Session, run_id: int | None) -> list[Reply]:
    """Grade the run `run_id` again, or else the thread's active run, and return the new run's card."""
    return await run_commands.start_regrading(session, _resolve_run_id(session, run_id))


def _resolve_run_id(session: Session, run_id: int | None) -> int:
    run_id = run_id or session.thread_state.active_references.run
    if run_id is None:
        raise UserError("Which run do you mean? Give its number.")
    return run_id


async def explain_failure(session: Session, name: str) -> list[Reply]:
    """Return the card of the worst current trial of `name`, preceded by a note if that trial passed."""
    trial_id, verdict = await reference_resolution.find_worst_trial(session, name)
    note = create_text_reply(
        session.translator, Translatable("It is not failing now. This is its current result.")
    )
    return [note] * (verdict == "passed") + [await session.show_card(CardReference(CardKind.TRIAL, trial_id))]


async def fix_failure(session: Session, name: str) -> list[Reply]:
    """Start drafting a fix for the worst current trial of `name`, and return the fix's card."""
    trial_id, _ = await reference_resolution.find_worst_trial(session, name)
    return await run_commands.start_fix(session, trial_id)
