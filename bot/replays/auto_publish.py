"""The "Add Fin reply to Eval" action shared by all interfaces: proposes a replay, and publishes it if allowed."""

from dataclasses import replace

from bot.changes import publishing
from bot.intercom.links import ConversationReference
from bot.replays import check_suggestions, conversations, corrections, replay_proposals
from bot.services.authorization import EVALDESK_ACTOR
from bot.services.context import Context
from storage import documents, jobs
from storage.domain.base import normalize_name
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Actor
from storage.domain.errors import NothingToChangeError, UnavailableError, UserError
from storage.job_types import SuggestChecksJob


async def add_reply(
    ctx: Context,
    actor: Actor,
    replay_point: conversations.ReplayPoint,
    eval_name: str,
    *,
    origin: str,
    request_key: str | None = None,
    is_eval_name_confirmed: bool = False,
    correction: str = "",
    may_wait_for_model: bool = True,
) -> replay_proposals.ReplayProposal:
    """Propose a replay of `replay_point` in the Eval `eval_name`, and publish it if `actor` may.

    `correction` states what Fin should have said. It is converted into checks, even if the replay already
    exists. Without one, checks are drafted: during this call if the change stays pending and
    `may_wait_for_model`, and otherwise by a job.
    """
    async with ctx.db.connection() as connection:
        is_new_eval = normalize_name(eval_name) not in map(
            normalize_name, (await documents.get_names_by_key(connection, "eval")).values()
        )
    # A pending change includes the drafted checks. For a published replay, a job proposes them separately.
    stays_pending = not publishing.can_publish_immediately(ctx, actor) or (
        is_new_eval and not is_eval_name_confirmed
    )
    should_draft_now = stays_pending and may_wait_for_model
    replay_proposal = await replay_proposals.propose_replay(
        ctx,
        actor,
        replay_point,
        eval_name,
        origin=origin,
        request_key=request_key,
        suggest_checks=should_draft_now,
        correction=correction,
    )
    if correction and not replay_proposal.is_new:
        return await _correct_existing_replay(ctx, actor, replay_proposal, correction, origin, request_key)
    replay_proposal = await publish_if_allowed(ctx, actor, replay_proposal, is_eval_name_confirmed)
    has_evidence = replay_point.later_parts or replay_point.conversation.is_poorly_rated
    if (
        replay_proposal.is_new
        and replay_proposal.change
        and has_evidence
        and not (correction or should_draft_now)
        and ctx.settings.get_model_name("operator")
    ):
        async with ctx.db.connection() as connection:
            await jobs.enqueue_jobs(
                connection,
                SuggestChecksJob(simulation_key=replay_proposal.key, change_id=replay_proposal.change.id),
            )
    return replay_proposal


async def _correct_existing_replay(
    ctx: Context,
    actor: Actor,
    replay_proposal: replay_proposals.ReplayProposal,
    correction: str,
    origin: str,
    request_key: str | None,
) -> replay_proposals.ReplayProposal:
    """Add the checks for `correction` to an existing replay.

    A pending replay stays pending, because its change may contain other people's edits.
    """
    pending_change_id = replay_proposal.change.id if replay_proposal.change else None
    try:
        change = await corrections.propose_correction(
            ctx,
            actor,
            replay_proposal.key,
            pending_change_id,
            correction,
            origin=origin,
            request_key=request_key and f"{request_key}:correction",
        )
    except NothingToChangeError:
        return replay_proposal
    if pending_change_id is None:
        change = await publishing.publish_if_permitted(ctx, actor, change)
    return replace(replay_proposal, change=change, is_new=True, is_correction=True)


async def publish_if_allowed(
    ctx: Context,
    actor: Actor,
    replay_proposal: replay_proposals.ReplayProposal,
    is_eval_name_confirmed: bool = False,
) -> replay_proposals.ReplayProposal:
    """Publish a new `replay_proposal` if `actor` may publish without review, and return the updated proposal.

    A proposal that creates its Eval stays pending, in case the name is a typo. `is_eval_name_confirmed`
    overrides that, for a name entered in a field for a new Eval.
    """
    if (
        replay_proposal.change is None
        or not replay_proposal.is_new
        or (replay_proposal.creates_eval and not is_eval_name_confirmed)
    ):
        return replay_proposal
    return replace(
        replay_proposal, change=await publishing.publish_if_permitted(ctx, actor, replay_proposal.change)
    )


async def suggest_checks(ctx: Context, key: str, change_id: int | None = None) -> None:
    """Draft and propose checks for the replay `key`, unless it has checks. This is a job handler.

    If the change `change_id` is still pending, the new proposal supersedes it.
    """
    try:
        target = await corrections.load_target(ctx, key, change_id)
        if target.simulation.checks:
            return
        conversation = await conversations.fetch_conversation(
            ctx, ConversationReference(target.replay.conversation)
        )
        replay_point = conversations.get_replay_point(conversation, target.replay.part)
        if not (
            drafted_checks := await check_suggestions.draft_checks(ctx, replay_point, target.simulation)
        ).checks:
            return
        author = target.pending_change.author if target.pending_change else EVALDESK_ACTOR
        change = await corrections.propose_checks(
            ctx, author, target, drafted_checks, origin="suggested checks", request_key=f"checks:{key}"
        )
    except UnavailableError:
        raise
    except UserError:
        return
    async with ctx.db.connection() as connection:
        await jobs.enqueue_jobs(
            connection, jobs.PostNoticeJob(card_reference=CardReference(CardKind.CHANGE, change.id))
        )
