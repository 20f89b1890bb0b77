"""Handles clicks on the buttons in Operator's replies. Unlike `bot.operator`, this module may publish changes."""

import time
from typing import assert_never

from bot.changes import merging, proposals, publishing, releases, simulation_proposals
from bot.operator import (
    correction_dialog,
    general_intents,
    message_handler,
    run_commands,
    simulation_dialog,
    thread_store,
)
from bot.operator.session import OperatorRequest, Session, process_request
from bot.operator.thread_state import StartedWork
from bot.replays import erasure_review
from bot.runs import comparisons, lifecycle, regrading
from bot.services import agents, name_queries
from bot.services.context import Context
from bot.views import cards
from bot.views.action_payloads import (
    PAYLOAD_TYPES,
    ActionId,
    AnswerPayload,
    ButtonPayload,
    CancelComparisonPayload,
    CancelRunPayload,
    CompareReleasePayload,
    CorrectReplayPayload,
    DecideErasurePayload,
    DiscardChangePayload,
    DiscardReleasePayload,
    DropCheckPayload,
    LongRunningPayload,
    MarkVerdictPayload,
    ProposeAgainPayload,
    PublishChangePayload,
    PublishOriginalPayload,
    PublishReleasePayload,
    RegradeRunPayload,
    RevertChangePayload,
    RunPayload,
    ShowCardPayload,
    ShowPagePayload,
    SignInPayload,
    StartFixPayload,
    SyncContentPayload,
    UpdateReleasePayload,
)
from bot.views.blocks import Control, Controls, Reply
from bot.views.replies import create_error_reply, create_text_reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import ConfirmationRequiredError, NothingToChangeError, OutdatedError, UserError
from storage.domain.messages import Translatable

_DOUBLE_CLICK_SECONDS = 5  # A repeated click within this interval starts no new work.
_ACKNOWLEDGEMENTS = {
    "eval": Translatable("Eval: {answer}"),
    "ending": Translatable("Ending: {answer}"),
    "part": Translatable("Fin reply: {answer}"),
}


async def handle_action(ctx: Context, request: OperatorRequest, action: str, value: str) -> list[Reply]:
    """Run the handler of the button `action` with the button's `value`, once per `request.key`, and return
    the replies.

    A UserError becomes a reply that only the actor sees.
    """

    async def dispatch_action(session: Session) -> list[Reply]:
        if session.thread_state.correction and session.thread_state.correction.actor_id == request.actor.id:
            session.thread_state.correction = None  # Any click cancels the actor's open correction question.
        if action not in PAYLOAD_TYPES:
            raise _create_outdated_error()
        return await _perform_action(session, PAYLOAD_TYPES[action].parse_value(value))

    return await process_request(ctx, request, dispatch_action, is_error_private=True)


async def search_eval_options(ctx: Context, value_prefix: str, query: str) -> list[Control]:
    """Return the options of a searchable Eval picker that match `query`. Each value is `value_prefix` plus an
    Eval key.
    """
    matches = await name_queries.search_evals(ctx, query, simulation_dialog.MAX_LISTED_EVALS)
    return [
        Control(label=document.name, action=ActionId.ANSWER, value=value_prefix + document.key)
        for document in matches
    ]


def _create_outdated_error() -> UserError:
    return UserError(
        "That question was already answered or replaced; use the latest message, or ask me again."
    )


async def _perform_action(session: Session, payload: ButtonPayload) -> list[Reply]:
    """Perform the action that `payload` describes, and return the replies."""
    if isinstance(payload, LongRunningPayload):
        return await _start_work_once(session, payload)
    ctx, actor = session.ctx, session.actor
    match payload:
        case AnswerPayload():
            return await _answer_question(session, payload)
        case PublishChangePayload():
            return await _publish_change(session, payload.change_id, original_was_right=False)
        case PublishOriginalPayload():
            return await _publish_change(session, payload.change_id, original_was_right=True)
        case CorrectReplayPayload():
            return correction_dialog.ask_for_correction(session, payload)
        case DiscardChangePayload():
            return await _discard_change(session, payload.change_id)
        case ProposeAgainPayload():
            change = await merging.propose_again(ctx, actor, payload.change_id)
            return await _replace_card(session, CardKind.CHANGE, change.id)
        case RevertChangePayload():
            return await _revert_change(session, payload.change_id)
        case DropCheckPayload():
            return await _drop_check(session, payload.change_id, payload.check_number)
        case PublishReleasePayload():
            return await _publish_release(session, payload)
        case DiscardReleasePayload():
            await releases.discard_release(ctx, actor, payload.release_id)
            return await _replace_card(session, CardKind.RELEASE, payload.release_id)
        case UpdateReleasePayload():
            await releases.update_from_main(ctx, actor, payload.release_id)
            return await _replace_card(session, CardKind.RELEASE, payload.release_id)
        case CancelRunPayload():
            await lifecycle.cancel_run(ctx, actor, payload.run_id)
            return await _replace_card(session, CardKind.RUN, payload.run_id)
        case CancelComparisonPayload():
            await comparisons.cancel_comparison(ctx, actor, payload.comparison_id)
            return []  # The comparison's announcement refreshes the card that has the button.
        case MarkVerdictPayload():
            await regrading.mark_verdict(ctx, payload.trial_id, payload.check_index, payload.is_wrong)
            return await _replace_card(session, CardKind.TRIAL, payload.trial_id)
        case DecideErasurePayload():
            await erasure_review.decide_request(
                ctx, actor, payload.request_id, erase=payload.decision == "erase"
            )
            return await _replace_card(session, CardKind.ERASURE, payload.request_id)
        case ShowCardPayload():
            return [await session.show_card(payload.card_reference)]
        case ShowPagePayload():
            return [await session.show_card(payload.card_reference, max(0, payload.page), replaces=True)]
        case SignInPayload():
            return [await general_intents.create_sign_in_reply(session)]
        case _:
            assert_never(payload)


async def _replace_card(session: Session, kind: CardKind, row_id: int) -> list[Reply]:
    """Return the card of the item `row_id`, as a reply that replaces the message whose button was clicked."""
    return [await session.show_card(CardReference(kind, row_id), replaces=True)]


async def _answer_question(session: Session, payload: AnswerPayload) -> list[Reply]:
    """Apply a click on a dialog control."""
    question, answer = payload.question, payload.answer
    draft, translator = session.thread_state.draft, session.translator
    if draft is None or (draft.number, draft.open_question) != (payload.draft_number, question):
        raise _create_outdated_error()
    if draft.kind == "confirmation":
        return await message_handler.execute_confirmed_intent(session)
    if answer == simulation_dialog.NEW_EVAL_VALUE:
        return [
            create_text_reply(translator, Translatable("What should the new Eval be called? Type its name."))
        ]
    answer_text = await simulation_dialog.apply_clicked_answer(session, draft, answer)
    message = _ACKNOWLEDGEMENTS[question].replace_parameters(answer=answer_text)
    acknowledgement = create_text_reply(translator, message).model_copy(update={"replaces": True})
    return [acknowledgement, *await simulation_dialog.advance_dialog(session, draft)]


async def _publish_change(session: Session, change_id: int, *, original_was_right: bool) -> list[Reply]:
    await publishing.publish_change(
        session.ctx,
        session.actor,
        change_id,
        original_was_right=original_was_right,
        grades_original=bool(session.ctx.queue),
    )
    return await _replace_card(session, CardKind.CHANGE, change_id)


async def _discard_change(session: Session, change_id: int) -> list[Reply]:
    await proposals.discard_change(session.ctx, session.actor, change_id)
    return await _replace_card(session, CardKind.CHANGE, change_id)


async def _revert_change(session: Session, change_id: int) -> list[Reply]:
    """Propose reverting the change `change_id`, and publish the revert if the actor may publish their own
    changes.
    """
    change = await publishing.undo_change(
        session.ctx, session.actor, change_id, origin=session.request.origin, request_key=session.request.key
    )
    return [await session.show_card(CardReference(CardKind.CHANGE, change.id))]


async def _drop_check(session: Session, change_id: int, check_number: int) -> list[Reply]:
    """Replace a pending change with one that omits the check `check_number`, counted from 1."""
    request = session.request
    try:
        change = await simulation_proposals.drop_check(
            session.ctx,
            request.actor,
            change_id,
            check_number,
            origin=request.origin,
            request_key=request.key,
        )
    except NothingToChangeError:  # The dropped check was the only difference in the change.
        return await _discard_change(session, change_id)
    if change is None:
        raise _create_outdated_error()
    return await _replace_card(session, CardKind.CHANGE, change.id)


async def _publish_release(session: Session, payload: PublishReleasePayload) -> list[Reply]:
    release_id = payload.release_id
    translator = session.translator
    try:
        await publishing.publish_release(
            session.ctx, session.actor, release_id, payload.version, is_confirmed=payload.is_confirmed
        )
    except ConfirmationRequiredError as confirmation_error:
        confirm_button = Control.from_payload(
            translator.translate("Publish anyway"),
            payload.model_copy(update={"is_confirmed": True}),
            style="danger",
        )
        return [create_error_reply(translator, confirmation_error, Controls(controls=(confirm_button,)))]
    except OutdatedError as outdated_error:
        return [
            create_error_reply(translator, outdated_error),
            await session.show_card(CardReference(CardKind.RELEASE, release_id)),
        ]
    return await _replace_card(session, CardKind.RELEASE, release_id)


async def _start_work_once(session: Session, payload: LongRunningPayload) -> list[Reply]:
    """Start the long-running work of `payload`, and return its replies.

    Raise UserError if the same button was clicked within _DOUBLE_CLICK_SECONDS, or its work is still running.
    """
    click_key = await thread_store.create_click_key(session.ctx, payload)
    thread_state = session.thread_state
    if (
        (started_work := thread_state.started_work)
        and started_work.click_key == click_key
        and (
            time.time() - started_work.started_at < _DOUBLE_CLICK_SECONDS
            or (await cards.render_card(session.ctx, started_work.card_reference)).live
        )
    ):
        raise UserError("That has just been started; its result comes in this thread.")
    replies = await _start_work(session, payload)
    if replies[-1].card_reference:
        thread_state.started_work = StartedWork(
            click_key=click_key, card_reference=replies[-1].card_reference, started_at=time.time()
        )
    return replies


async def _start_work(session: Session, payload: LongRunningPayload) -> list[Reply]:
    match payload:
        case RunPayload():
            return await run_commands.start_runs(session, payload)
        case CompareReleasePayload():
            agent = agents.get_release_agent(session.ctx.settings)
            return await run_commands.start_comparison(session, payload.release_id, agent)
        case StartFixPayload():
            return await run_commands.start_fix(session, payload.trial_id)
        case SyncContentPayload():
            return await run_commands.sync_content(session)
        case RegradeRunPayload():
            return await run_commands.start_regrading(session, payload.run_id)
        case _:
            assert_never(payload)
