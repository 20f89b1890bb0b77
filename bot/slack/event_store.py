"""Stores Slack events until their jobs have handled them, and the state of the threads that they belong to."""

from bot.operator.thread_store import load_thread_state
from bot.services.context import Context
from bot.slack.events import SlackEvent
from storage import deliveries, threads, tombstones
from storage.domain.base import sanitize_text
from storage.domain.errors import Language
from storage.job_types import HandleSlackEventJob
from storage.jobs import Job


async def enqueue_job_once(ctx: Context, delivery_key: str, job: Job) -> None:
    """Enqueue `job`, unless `delivery_key` has been recorded before."""
    async with ctx.db.connection() as connection:
        await deliveries.record_delivery(connection, sanitize_text(delivery_key), job)


async def enqueue_event(ctx: Context, delivery_key: str, slack_event: SlackEvent) -> None:
    """Store `slack_event` and enqueue its job, once for each `delivery_key`.

    A message that is not addressed to Operator is dropped, unless Operator already takes part in its thread.
    """
    delivery_key = sanitize_text(f"slack:{delivery_key}")
    job = HandleSlackEventJob(delivery_key=delivery_key, thread_key=slack_event.thread_key)
    async with ctx.db.connection() as connection:
        if slack_event.kind == "message":
            if slack_event.is_addressed:
                await threads.ensure_thread(connection, slack_event.thread_key)
            elif await threads.get_state(connection, slack_event.thread_key) is None:
                return
        await deliveries.record_delivery(connection, delivery_key, job, slack_event)


async def load_event(ctx: Context, delivery_key: str) -> SlackEvent | None:
    """Return the event stored under `delivery_key`, with the current erasure version, or None if it was handled."""
    async with ctx.db.connection() as connection:
        if not (payload := await deliveries.get_payload(connection, delivery_key)):
            return None
        slack_event = SlackEvent.model_validate(payload)
        slack_event.erasure_version = await tombstones.get_erasure_version(connection)
    return slack_event


async def save_event(ctx: Context, delivery_key: str, slack_event: SlackEvent | None) -> None:
    """Store `slack_event` under `delivery_key`. None marks the event as handled."""
    async with ctx.db.connection() as connection:
        await deliveries.set_payload(connection, delivery_key, slack_event)


async def ensure_thread_language(ctx: Context, slack_event: SlackEvent, default_language: Language) -> None:
    """Set the language of the thread of `slack_event`, if the thread is new or its state has expired.

    The language is that of the card that was clicked or, without one, `default_language`.
    """
    async with ctx.db.connection() as connection:
        if await threads.get_state(connection, slack_event.thread_key) is None:
            cards = await threads.find_cards(connection, channel=slack_event.channel, ts=slack_event.ts or "")
            language = cards[0].language if cards else default_language
            await threads.set_state(connection, slack_event.thread_key, {"language": language})


async def copy_thread_state(ctx: Context, source_thread: str, target_thread: str) -> None:
    """Copy the language, the active references and the draft from `source_thread` to `target_thread`.

    Buttons and typed answers to the open question then work in `target_thread`.
    """
    source_state, target_state = (
        await load_thread_state(ctx, source_thread),
        await load_thread_state(ctx, target_thread),
    )
    target_state.language, target_state.active_references = (
        source_state.language,
        source_state.active_references,
    )
    target_state.draft, target_state.draft_count = (
        source_state.draft or target_state.draft,
        max(source_state.draft_count, target_state.draft_count),
    )
    async with ctx.db.connection() as connection:
        await threads.set_state(connection, target_thread, target_state)
