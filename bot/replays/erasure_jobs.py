"""Jobs for deletion, merge and redaction webhooks.

The first job erases from stored data alone, so an Intercom outage does not delay it. It enqueues a second job
for whatever needs Intercom, or has to run after the jobs that are in progress for the same conversation.
"""

from datetime import UTC, datetime

from bot.intercom.links import find_links
from bot.replays import erasure, erasure_review
from bot.services.context import Context
from storage import contact_states, deliveries, erasure_lookup, erasure_requests, jobs
from storage import conversations as stored_conversations
from storage.job_types import (
    EraseConversationJob,
    ProcessWebhookJob,
    ReviewContactsJob,
    VerifyRedactionJob,
    WebhookEvent,
)

_REVIEW_BOOKMARK = "review_contacts"


async def handle_webhook(ctx: Context, job: ProcessWebhookJob) -> None:
    """Apply the deletion, merge or redaction in `job` to the stored data, and enqueue any follow-up job."""
    intercom_id = job.intercom_id
    is_contact = job.event in (WebhookEvent.CONTACT_DELETED, WebhookEvent.CONTACT_MERGED)
    if not await _is_connected_workspace(ctx, job.workspace_id, intercom_id, is_contact):
        return
    if job.event is WebhookEvent.CONTACT_MERGED:
        await _handle_contact_merge(ctx, job.merged_id, intercom_id)
        return
    next_job: jobs.Job
    if job.event is WebhookEvent.CONTACT_DELETED:
        async with ctx.db.connection() as connection:
            await contact_states.record_deletion(connection, intercom_id)
        await erasure.erase_contact(ctx, intercom_id)
        next_job = ReviewContactsJob(requested_at=datetime.now(UTC))
    elif job.event is WebhookEvent.CONVERSATION_DELETED:
        await erasure.erase_conversation(ctx, intercom_id)
        next_job = EraseConversationJob(conversation_id=intercom_id)
    else:
        is_applied = await erasure.apply_stored_redaction(ctx, intercom_id, job.part_id)
        next_job = VerifyRedactionJob(conversation_id=intercom_id, part_id=job.part_id, is_applied=is_applied)
    async with ctx.db.connection() as connection:
        await jobs.enqueue_jobs(connection, next_job)


async def record_workspace(ctx: Context) -> None:
    """Store the token's workspace, so that its webhooks are recognised during an outage."""
    workspace = await ctx.intercom.get_workspace()
    async with ctx.db.connection() as connection:
        await deliveries.set_bookmark(connection, f"workspace:{workspace.id_code}")


async def _is_connected_workspace(ctx: Context, workspace: str, intercom_id: str, is_contact: bool) -> bool:
    """Return whether a webhook from `workspace` concerns the workspace that Evaldesk is connected to.

    An app receives webhooks from every workspace that installed it. Stored data is consulted before Intercom.
    """
    if not (workspace and ctx.intercom.is_connected):
        return True
    async with ctx.db.connection() as connection:
        conversation_ids = {intercom_id}
        if is_contact:
            contact_ids = await contact_states.list_merged_ids(connection, intercom_id)
            conversation_ids = await erasure_lookup.list_contact_conversations(connection, contact_ids)
        urls = await erasure_lookup.list_inbox_urls(connection, conversation_ids)
        if workspaces := {link.workspace_id for url in urls for link in find_links(url) if link.workspace_id}:
            return workspace in workspaces
        if await deliveries.get_bookmark(connection, f"workspace:{workspace}"):
            return True
        if await erasure_lookup.list_replayed_contacts(connection, workspace):
            return True
    return workspace == (await ctx.intercom.get_workspace()).id_code


async def _handle_contact_merge(ctx: Context, merged_id: str, target_id: str) -> None:
    async with ctx.db.connection() as connection:
        await contact_states.record_merge(connection, merged_id, target_id)
        survivor_id = await contact_states.get_survivor_id(connection, merged_id)
        is_deleted = await contact_states.is_deleted(connection, survivor_id)
    if is_deleted:  # the webhooks arrived out of order
        await erasure.erase_contact(ctx, survivor_id)


async def erase_stored_conversations(ctx: Context, deleted_ids: list[str]) -> None:
    """Erase each conversation in `deleted_ids` of which Evaldesk has stored anything."""
    async with ctx.db.connection() as connection:
        stored_ids = await erasure_lookup.filter_stored_conversations(connection, deleted_ids)
    for conversation_id in stored_ids:
        await erasure.erase_conversation(ctx, conversation_id)


async def repeat_erasure(ctx: Context, conversation_id: str) -> None:
    """Erase the conversation again, in case a job that fetched it before its deletion has stored it since."""
    await erasure.erase_conversation(ctx, conversation_id)


async def review_contacts_once(ctx: Context, requested_at: datetime) -> None:
    """Review the contacts, unless a review that started after `requested_at` has finished."""
    started_at = datetime.now(UTC)
    async with ctx.db.connection() as connection:
        reviewed_at = await deliveries.get_bookmark(connection, _REVIEW_BOOKMARK)
    if not ctx.intercom.is_connected or (reviewed_at and reviewed_at > requested_at):
        return
    await erasure_review.review_contacts(ctx)
    async with ctx.db.connection() as connection:
        await deliveries.set_bookmark(connection, _REVIEW_BOOKMARK, started_at)


async def verify_redaction(ctx: Context, conversation_id: str, part_id: str, is_applied: bool) -> None:
    """Apply the redaction of `part_id` from Intercom's copy of the conversation.

    `is_applied` is whether the first job could already apply it from the stored data.
    """
    await erasure.apply_stored_redaction(ctx, conversation_id, part_id)
    if not (
        ctx.intercom.is_connected and await erasure_review.recheck_conversation(ctx, conversation_id, part_id)
    ):
        await handle_unverified_redaction(ctx, conversation_id, part_id, is_applied)


async def handle_unverified_redaction(
    ctx: Context, conversation_id: str, part_id: str, is_applied: bool
) -> None:
    """Handle a redaction that Intercom cannot confirm, unless `is_applied` is true.

    If a replay may contain the redacted part, open an erasure request for a publisher to decide. Otherwise
    delete the stored conversation.
    """
    if is_applied:
        return
    async with ctx.db.transaction() as connection:
        revisions = await erasure_lookup.list_replay_revisions(connection, conversation_id)
        if any(not body["replay"].get("erased") for _, body in revisions):
            await erasure_requests.open_request(connection, "conversation", conversation_id)
        else:
            await stored_conversations.delete_conversation(connection, conversation_id)
