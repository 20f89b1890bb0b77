"""Registers the jobs for Intercom's webhooks and the Inbox with the worker."""

from functools import partial

from bot.inbox import notes, reconciliation, webhook_jobs
from bot.replays import erasure_jobs, erasure_review
from bot.services.context import Context
from storage.job_types import (
    AddInboxNoteJob,
    EraseConversationJob,
    EraseMergedContactsJob,
    ProcessWebhookJob,
    ReconcileContactsJob,
    ReconcileConversationsJob,
    ReviewContactsJob,
    VerifyRedactionJob,
)
from storage.jobs import JobRegistry


def register_jobs(ctx: Context, registry: JobRegistry) -> None:
    """Register the handlers of the webhook, erasure and reconciliation jobs."""
    registry.register_task(
        ProcessWebhookJob,
        lambda job: webhook_jobs.process_webhook(ctx, job),
        lambda job: webhook_jobs.handle_webhook_failure(ctx, job),
    )
    registry.register_task(AddInboxNoteJob, lambda job: notes.add_queued_note(ctx, job))
    registry.register_task(
        EraseConversationJob, lambda job: erasure_jobs.repeat_erasure(ctx, job.conversation_id)
    )
    registry.register_task(
        EraseMergedContactsJob, lambda job: erasure_review.erase_merged_contacts(ctx, job.contact_id)
    )
    registry.register_task(
        ReviewContactsJob, lambda job: erasure_jobs.review_contacts_once(ctx, job.requested_at)
    )
    registry.register_task(
        VerifyRedactionJob,
        lambda job: erasure_jobs.verify_redaction(ctx, job.conversation_id, job.part_id, job.is_applied),
        lambda job: erasure_jobs.handle_unverified_redaction(
            ctx, job.conversation_id, job.part_id, job.is_applied
        ),
    )
    registry.register_periodic_task(
        ReconcileConversationsJob, partial(reconciliation.reconcile_conversations, ctx)
    )
    registry.register_periodic_task(ReconcileContactsJob, partial(reconciliation.reconcile_contacts, ctx))
