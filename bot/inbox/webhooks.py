"""Receives Intercom's webhooks and the Fin Agent API's events.

A webhook's content is not stored. Its ids go into a job, which fetches the conversation from Intercom.
"""

import hashlib
from datetime import UTC, datetime
from typing import Any

from aiohttp import web
from pydantic import ValidationError

from bot.inbox import event_store
from bot.inbox.signatures import read_signed_json
from bot.intercom.conversations import parse_eval_tag
from bot.intercom.ratings import compute_complaint_score
from bot.schedules import ARTICLE_DEBOUNCE_SECONDS
from bot.services.context import Context
from storage.domain.base import sanitize_text
from storage.domain.fin import FinEvent
from storage.fin_events import FinEventStore
from storage.job_types import HandleArticleChangeJob, ProcessWebhookJob, WebhookEvent
from storage.jobs import Job

_FEEDBACK_TOPICS = ("conversation.rating.added", "conversation.admin.closed")


def _get_nested(node: Any, *path: str | int) -> Any:
    """Return the value at `path` in nested JSON, or None if the path does not exist."""
    for key in path:
        try:
            node = node[key]
        except LookupError, TypeError:
            return None
    return node


def _sanitize_id(value: Any) -> str:
    """Return `value` as a storable string of at most 200 characters, or "" unless it is a str or an int."""
    return sanitize_text(str(value))[:200] if isinstance(value, str | int) else ""


def _get_redacted_part_id(conversation: Any) -> str:
    """Return the id of the earliest part flagged as redacted, else of the only part, else ""."""
    parts = _get_nested(conversation, "conversation_parts", "conversation_parts")
    parts = parts if isinstance(parts, list) else []
    redacted_parts = [
        part
        for part in (_get_nested(conversation, "source"), *parts)
        if _get_nested(part, "redacted") is True
    ]
    return _sanitize_id(_get_nested(redacted_parts or (parts if len(parts) == 1 else []), 0, "id"))


def build_webhook_job(payload: dict[str, Any]) -> Job | None:
    """Return the job that handles the webhook `payload`, or None if the webhook needs no action."""
    topic, item = _sanitize_id(payload.get("topic")), _get_nested(payload, "data", "item")
    conversation = _get_nested(item, "conversation") or item
    intercom_id = _sanitize_id(_get_nested(conversation, "id") or _get_nested(item, "conversation_id"))
    part = _get_nested(conversation, "conversation_parts", "conversation_parts", 0)

    def build_inbox_job(
        event: WebhookEvent,
        *,
        eval_name: str | None = None,
        part_id: str = "",
        tagged_at: int = 0,
        merged_id: str = "",
    ) -> Job | None:
        if not intercom_id:
            return None
        return ProcessWebhookJob(
            event=event,
            intercom_id=intercom_id,
            workspace_id=_sanitize_id(payload.get("app_id")),
            eval_name=eval_name,
            part_id=part_id,
            tagged_at=tagged_at,
            merged_id=merged_id,
        )

    if topic == "conversation_part.tag.created":
        tags = _get_nested(item, "tags_added", "tags") or [_get_nested(item, "tag")]
        eval_names = (
            [
                eval_name
                for tag in tags
                if (eval_name := parse_eval_tag(_sanitize_id(_get_nested(tag, "name")))) is not None
            ]
            if isinstance(tags, list)
            else []
        )
        created_at = payload.get("created_at")
        return (
            build_inbox_job(
                WebhookEvent.EVAL_COMMANDS,
                eval_name=eval_names[0],
                part_id=_sanitize_id(_get_nested(part, "id")),
                tagged_at=created_at if isinstance(created_at, int) and 0 < created_at < 2**33 else 0,
            )
            if eval_names
            else None
        )
    if topic == "conversation.admin.noted":
        return (
            build_inbox_job(WebhookEvent.EVAL_COMMANDS)
            if part is None or "/eval" in str(_get_nested(part, "body")).lower()
            else None
        )
    if topic in _FEEDBACK_TOPICS:
        is_possible_complaint = topic == _FEEDBACK_TOPICS[0] or compute_complaint_score(
            [_get_nested(item, "ai_agent", "rating")], _get_nested(item, "ai_agent", "resolution_state")
        )
        return build_inbox_job(WebhookEvent.FEEDBACK) if is_possible_complaint else None
    if topic == "conversation_part.redacted":
        return build_inbox_job(WebhookEvent.PART_REDACTED, part_id=_get_redacted_part_id(conversation))
    if topic == "conversation.deleted":
        return build_inbox_job(WebhookEvent.CONVERSATION_DELETED)
    if topic == "contact.deleted":
        is_deleted = _get_nested(item, "deleted")
        return (
            None
            if is_deleted is False or (_get_nested(item, "archived") and not is_deleted)
            else build_inbox_job(WebhookEvent.CONTACT_DELETED)
        )
    if topic == "contact.merged":
        merged_id = _sanitize_id(_get_nested(item, "merged_from", "id"))
        return build_inbox_job(WebhookEvent.CONTACT_MERGED, merged_id=merged_id) if merged_id else None
    if topic in ("contact.unarchive", "contact.unarchived"):
        return build_inbox_job(WebhookEvent.CONTACT_UNARCHIVED)
    if topic.startswith(("article.", "content_snippet.")):
        return HandleArticleChangeJob(changed_at=datetime.now(UTC), delay_seconds=ARTICLE_DEBOUNCE_SECONDS)
    return None


async def receive_webhook(ctx: Context, request: web.Request) -> web.Response:
    """Verify a webhook's signature and enqueue its job. A repeated delivery is ignored."""
    payload = await read_signed_json(request, "X-Hub-Signature", "sha1", ctx.settings.intercom_client_secret)
    delivery_key = _sanitize_id(payload.get("id")) or hashlib.sha256(await request.read()).hexdigest()
    await event_store.record_deliveries(ctx, {f"intercom:{delivery_key}": build_webhook_job(payload)})
    return web.Response(text="ok")


async def receive_fin_event(ctx: Context, request: web.Request) -> web.Response:
    """Verify a Fin Agent API event's signature, and store the event if it is a reply or a status update."""
    payload = await read_signed_json(
        request, "X-Fin-Agent-API-Webhook-Signature", "sha256", ctx.settings.fin_webhook_secret
    )
    if payload.get("event_name") in ("fin_replied", "fin_status_updated"):
        try:
            event = FinEvent.model_validate(payload)
        except ValidationError:
            raise web.HTTPBadRequest(
                text="This is not an event as the Fin Agent API describes them."
            ) from None
        await FinEventStore(ctx.db).record_event(event)
    return web.Response(text="ok")
