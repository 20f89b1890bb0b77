"""Suggests replays of the Fin replies that customers rated poorly. A suggestion is always a pending change."""

from datetime import UTC, datetime, timedelta

lazy from rapidfuzz import fuzz, utils

from bot.changes.publish_guard import SUGGESTION_ORIGIN
from bot.intercom.conversations import RawConversation
from bot.intercom.ratings import POOR_RATING_FILTER
from bot.replays import conversations, replay_proposals
from bot.replays.reply_selection import choose_faulty_reply
from bot.services.authorization import EVALDESK_ACTOR
from bot.services.context import Context
from bot.text.quote_matching import find_numbers
from storage import changes, deliveries, documents, jobs
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Actor, Change
from storage.domain.errors import UnavailableError, UserError
from storage.domain.simulations import Simulation

SUGGESTED_EVAL_NAME = "Suggested"
_MIN_SIMILARITY_PERCENT = 85
_DEDUPLICATION_DAYS = 30
_MAX_REQUESTED_SUGGESTIONS = 5


async def suggest_if_poorly_rated(ctx: Context, raw_conversation: RawConversation) -> None:
    """Suggest a replay if `raw_conversation` was rated poorly, and enqueue a notification.

    Once the `suggestions_per_day` limit is reached, the conversation can only be grouped with an existing
    suggestion.
    """
    if not raw_conversation.complaint_score:
        return
    async with ctx.db.connection() as connection:
        recent_changes = await changes.list_changes_by_origin(connection, SUGGESTION_ORIGIN, days=1)
    automatic_count = sum(change.author.id == EVALDESK_ACTOR.id for change in recent_changes)
    if change := await _suggest_replay(
        ctx, EVALDESK_ACTOR, raw_conversation, may_propose=automatic_count < ctx.settings.suggestions_per_day
    ):
        async with ctx.db.connection() as connection:
            await jobs.enqueue_jobs(
                connection, jobs.PostNoticeJob(card_reference=CardReference(CardKind.CHANGE, change.id))
            )


async def suggest_from_past_week(ctx: Context, actor: Actor) -> list[Change]:
    """Suggest replays for the worst-rated conversations of the last 7 days, and return the pending changes."""
    start_timestamp = int((datetime.now(UTC) - timedelta(days=7)).timestamp())
    scope_filters = [
        {"field": "ai_agent_participated", "operator": "=", "value": True},
        {"field": "updated_at", "operator": ">", "value": start_timestamp},
    ]
    query = {
        "operator": "AND",
        "value": [{"operator": "AND", "value": scope_filters}, POOR_RATING_FILTER],
    }
    search_results = [
        RawConversation.parse_payload(payload)
        async for payload in ctx.intercom.search_records("conversations", query)
    ]
    changes_by_id: dict[int, Change] = {}
    poorly_rated = sorted(
        (raw_conversation for raw_conversation in search_results if raw_conversation.complaint_score),
        key=lambda raw_conversation: -raw_conversation.complaint_score,
    )
    for summary in poorly_rated[: 4 * _MAX_REQUESTED_SUGGESTIONS]:
        try:
            change = await _suggest_replay(
                ctx, actor, await ctx.intercom.fetch_conversation(summary.id), may_propose=True
            )
        except UnavailableError:
            raise
        except UserError:  # the conversation was deleted after the search
            continue
        if change and change.status == "pending":
            changes_by_id[change.id] = change
        if len(changes_by_id) == _MAX_REQUESTED_SUGGESTIONS:
            break
    return list(changes_by_id.values())


async def _suggest_replay(
    ctx: Context, actor: Actor, raw_conversation: RawConversation, may_propose: bool
) -> Change | None:
    """Return the change that covers `raw_conversation`: an existing one for a similar question, or a new one.

    Return None if the conversation cannot be replayed or has a replay on main, or if a new change is needed
    and `may_propose` is False.
    """
    try:
        candidates = conversations.require_replayable_replies(
            await conversations.store_conversation(ctx, raw_conversation)
        )
    except UnavailableError:
        raise
    except UserError:
        return None
    async with ctx.db.connection() as connection:
        if await documents.find_documents(connection, Simulation, conversation_id=raw_conversation.id):
            return None
        if existing_change := await changes.get_change_by_request_key(
            connection, f"suggestion:{raw_conversation.id}"
        ):
            return existing_change
    replay_point = await choose_faulty_reply(ctx, candidates)
    async with ctx.db.connection() as connection:
        question = _extract_question(replay_proposals.create_replay(replay_point, "any"))
        for change in await changes.list_changes_by_origin(
            connection, SUGGESTION_ORIGIN, _DEDUPLICATION_DAYS
        ):
            existing_replay = (await changes.list_differences(connection, change.id))[-1].after
            if isinstance(existing_replay, Simulation) and _is_similar(
                question, _extract_question(existing_replay)
            ):
                await deliveries.set_bookmark(
                    connection, _get_similar_prefix(change.id) + raw_conversation.id
                )
                await jobs.announce_updates(connection, CardReference(CardKind.CHANGE, change.id))
                return change
    if not may_propose:
        return None
    eval_name = await replay_proposals.choose_available_eval_name(ctx, SUGGESTED_EVAL_NAME)
    replay_proposal = await replay_proposals.propose_replay(
        ctx,
        actor,
        replay_point,
        eval_name,
        origin=SUGGESTION_ORIGIN,
        request_key=f"suggestion:{raw_conversation.id}",
        suggest_checks=True,
    )
    return replay_proposal.change


def _get_similar_prefix(change_id: int) -> str:
    """Return the prefix of the bookmarks that record the conversations similar to the suggestion `change_id`."""
    return f"folded:{change_id}:"


async def count_similar_conversations(ctx: Context, change_id: int) -> int:
    """Return how many other poorly rated conversations asked the same question as the suggestion `change_id`."""
    async with ctx.db.connection() as connection:
        return await deliveries.count_bookmarks(connection, _get_similar_prefix(change_id))


def _extract_question(replay: Simulation) -> str:
    """Return the customer's messages without numbers, since order numbers differ between identical questions."""
    text = " ".join(message.text for message in replay.initial_messages if message.role == "customer")
    for number_text in find_numbers(text).values():
        text = text.replace(number_text, "")
    return text


def _is_similar(question: str, other_question: str) -> bool:
    return (
        fuzz.token_sort_ratio(question, other_question, processor=utils.default_process)
        >= _MIN_SIMILARITY_PERCENT
    )
