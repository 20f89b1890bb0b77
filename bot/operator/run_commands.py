"""Starts long-running work for a message or a button click, and replies with the card that shows it."""

from dataclasses import replace

from bot.content import fixes, sync
from bot.operator.session import Session
from bot.runs import comparisons, lifecycle, regrading, run_requests
from bot.services import name_queries
from bot.views.action_payloads import RunPayload
from bot.views.blocks import Control, Controls, Reply
from bot.views.replies import create_error_reply, create_text_reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.messages import Translatable, create_plural_message, join_messages

MAX_RUN_CARDS = 5


async def _create_run_requests(session: Session, payload: RunPayload) -> list[lifecycle.RunRequest]:
    """Return the run requests that `payload` selects, with its agent, token budget and repeat count applied."""
    requests = await run_requests.load_target_requests(
        session.ctx,
        eval_key=payload.eval,
        simulation_key=payload.only,
        release_id=payload.release,
        rerun_id=payload.rerun,
        change_id=payload.change,
    )
    return [
        replace(
            run_request,
            agent=payload.agent or run_request.agent,
            token_budget=payload.token_budget or run_request.token_budget,
            repeat=run_request.repeat if payload.repeat is None else payload.repeat,
        )
        for run_request in requests
    ]


async def start_runs(session: Session, payload: RunPayload) -> list[Reply]:
    """Start the runs that `payload` selects, and return their cards, or the list of runs above MAX_RUN_CARDS.

    If the cost needs confirmation, start nothing and return a reply with a confirmation button.
    """
    requests = await _create_run_requests(session, payload)
    # The nonce is the idempotency key, so repeated clicks on one confirmation button start the runs only once.
    request_key = f"confirmed:{payload.nonce}" if payload.nonce else session.request.key
    try:
        started_runs = await run_requests.start_requested_runs(
            session.ctx, session.actor, requests, payload.cost, request_key
        )
    except lifecycle.UnconfirmedCostError as error:
        label = session.translator.translate("Run for up to ${cost:.2f}", cost=error.cost)
        button = Control.from_payload(label, payload.confirm_cost(error.cost), style="danger")
        return [create_error_reply(session.translator, error, Controls(controls=(button,)))]
    if len(started_runs) > MAX_RUN_CARDS:
        note = create_text_reply(
            session.translator,
            create_plural_message(
                "I started {count} run, one for each Eval.",
                "I started {count} runs, one for each Eval.",
                len(started_runs),
            ),
        )
        return [note, await session.show_card(CardReference(CardKind.RUN_LIST))]
    return [await session.show_card(CardReference(CardKind.RUN, run.id)) for run in started_runs]


async def start_comparison(session: Session, release_id: int, agent: str | None) -> list[Reply]:
    """Start comparing the Release `release_id` with main, and return the comparison's card."""
    run_request = lifecycle.RunRequest(
        eval="",
        agent=agent,
        release=await name_queries.load_release(session.ctx, release_id),
        request_key=session.request.key,
    )
    comparison_id = await comparisons.compare_release(session.ctx, session.actor, run_request)
    await session.set_active_reference(CardReference(CardKind.RELEASE, release_id))
    return [await session.show_card(CardReference(CardKind.COMPARISON, comparison_id))]


async def start_fix(session: Session, trial_id: int) -> list[Reply]:
    """Start drafting a fix for the trial `trial_id`, and return the fix's card."""
    return [
        await session.show_card(
            CardReference(
                CardKind.FIX, await fixes.start_fix(session.ctx, session.actor, trial_id, session.request.key)
            )
        )
    ]


async def sync_content(session: Session) -> list[Reply]:
    """Propose Intercom's content as a pending change to main, and return its card, or a note if nothing is new."""
    sync_result = await sync.sync_content(session.ctx, session.actor)
    if sync_result.change:
        return [await session.show_card(CardReference(CardKind.CHANGE, sync_result.change.id))]
    note = join_messages(" ", [Translatable("Intercom has nothing new to sync."), *sync_result.skipped])
    return [create_text_reply(session.translator, note)]


async def start_regrading(session: Session, run_id: int) -> list[Reply]:
    """Start grading the transcripts of the run `run_id` again, and return the new run's card."""
    regrading_run = await regrading.regrade_run(session.ctx, session.actor, run_id, session.request.key)
    return [await session.show_card(CardReference(CardKind.RUN, regrading_run.id))]
