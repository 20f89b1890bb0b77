"""The job that processes a webhook."""

import structlog

from bot.inbox import eval_commands, event_store
from bot.intercom.conversations import EvalCommand
from bot.replays import erasure, erasure_jobs, erasure_review, suggestions
from bot.services.context import Context
from storage import jobs
from storage.domain.base import normalize_name
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import NotFoundError
from storage.job_types import ProcessWebhookJob, WebhookEvent

log = structlog.get_logger()


async def process_webhook(ctx: Context, job: ProcessWebhookJob) -> None:
    """Process the event in `job`, unless it is from another workspace or about one of Evaldesk's own tests."""
    if job.event.is_erasure:
        await erasure_jobs.handle_webhook(ctx, job)
        return
    # An app receives webhooks from every workspace that installed it.
    if (
        ctx.intercom.is_connected
        and job.workspace_id
        and job.workspace_id != (await ctx.intercom.get_workspace()).id_code
    ):
        return
    if not ctx.intercom.is_connected:
        log.warning("webhook_ignored", reason="INTERCOM_ACCESS_TOKEN is not set")
        return
    if job.event is WebhookEvent.CONTACT_UNARCHIVED:
        await erasure_review.recheck_contact(ctx, job.intercom_id)
        return
    try:
        raw_conversation = await ctx.intercom.fetch_conversation(job.intercom_id)
    except NotFoundError:
        log.info("conversation_missing", conversation=job.intercom_id)
        return
    if raw_conversation.is_synthetic:
        return
    if job.event is WebhookEvent.FEEDBACK:
        await suggestions.suggest_if_poorly_rated(ctx, raw_conversation)
        return
    await erasure.apply_redactions(ctx, raw_conversation.to_conversation())
    commands = raw_conversation.find_eval_commands()
    # The API lists no tags for the opening message. Use the webhook's tag, so that the teammate gets a note.
    if (
        job.eval_name is not None
        and raw_conversation.source
        and job.part_id in ("", raw_conversation.source.id)
        and not any(
            normalize_name(command.eval_name) == normalize_name(job.eval_name) for command in commands
        )
    ):
        commands.append(
            EvalCommand(raw_conversation.source.id, job.eval_name, raw_conversation.source.id, None)
        )
    for command in commands:
        is_webhook_tag = (
            command.trigger_part_id == job.part_id
            and job.eval_name is not None
            and normalize_name(command.eval_name) == normalize_name(job.eval_name)
        )
        await eval_commands.execute_command(
            ctx, raw_conversation, command, job.tagged_at if is_webhook_tag else 0
        )


async def handle_webhook_failure(ctx: Context, job: ProcessWebhookJob) -> None:
    """Post a notice that the eval tags and notes of the conversation in `job` could not be read.

    The notice goes to the team's channel, because no note can be added while Intercom is unavailable.
    """
    if job.event is WebhookEvent.EVAL_COMMANDS:
        card_reference = CardReference(CardKind.FETCH_FAILURE, job.intercom_id)
        await event_store.enqueue_job(ctx, jobs.PostNoticeJob(card_reference=card_reference))
