"""The periodic jobs that find what lost webhooks would have reported."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from bot.inbox import event_store
from bot.intercom.conversations import RawConversation
from bot.replays import erasure_jobs, erasure_review
from bot.services.context import Context
from storage.domain.errors import ForbiddenError, NotFoundError
from storage.job_types import ProcessWebhookJob, WebhookEvent

_SEARCH_OVERLAP = timedelta(minutes=10)  # Intercom's search index lags behind conversation updates
_BOOKMARK_NAME = "sweep"  # the start of the last completed reconciliation


async def reconcile_conversations(ctx: Context) -> None:
    """Find and process the tags, notes, ratings and deletions since the previous reconciliation.

    Webhooks can be lost, because Intercom retries a failed delivery only once.
    """
    if not ctx.intercom.is_connected:
        return
    started_at = datetime.now(UTC)
    await erasure_jobs.record_workspace(ctx)
    previous_started_at = await event_store.get_bookmark(ctx, _BOOKMARK_NAME) or started_at
    since_timestamp = int((previous_started_at - _SEARCH_OVERLAP).timestamp())
    await _enqueue_updated_conversations(ctx, since_timestamp)
    await erasure_jobs.erase_stored_conversations(ctx, await _list_deleted_ids(ctx, since_timestamp))
    await event_store.set_bookmark(ctx, _BOOKMARK_NAME, started_at)


async def _enqueue_updated_conversations(ctx: Context, since_timestamp: int) -> None:
    """Enqueue the webhook jobs for each of Fin's conversations that was updated after `since_timestamp`."""
    query = {
        "operator": "AND",
        "value": [
            {"field": "updated_at", "operator": ">", "value": since_timestamp},
            {"field": "ai_agent_participated", "operator": "=", "value": True},
        ],
    }
    async for item in ctx.intercom.search_records("conversations", query):
        conversation_id = str(item["id"])
        events = [WebhookEvent.EVAL_COMMANDS]
        if RawConversation.parse_payload(item).complaint_score:
            events.append(WebhookEvent.FEEDBACK)
        jobs_by_key = {
            f"sweep:{event}:{conversation_id}:{item.get('updated_at')}": ProcessWebhookJob(
                event=event, intercom_id=conversation_id, priority=-1
            )
            for event in events
        }
        await event_store.record_deliveries(ctx, jobs_by_key)


async def _list_deleted_ids(ctx: Context, since_timestamp: int) -> list[str]:
    """Return the ids of the conversations deleted since `since_timestamp`, or none if Intercom does not list them."""
    deleted_ids = []
    with suppress(ForbiddenError, NotFoundError):
        async for item in ctx.intercom.iterate_items(
            "/conversations/deleted", "conversations", order="desc", per_page=60
        ):
            if (item.get("deleted_at") or since_timestamp) < since_timestamp:
                break
            deleted_ids.append(str(item["id"]))
    return deleted_ids


async def reconcile_contacts(ctx: Context) -> None:
    """Recheck in Intercom each contact and conversation whose text is stored.

    This runs daily, because Intercom has no endpoint that lists deleted contacts.
    """
    if ctx.intercom.is_connected:
        await erasure_review.review_contacts(ctx)
        await erasure_review.recheck_conversations(ctx)
