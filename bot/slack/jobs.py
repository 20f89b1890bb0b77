"""Registers Slack's jobs with the worker."""

from bot.slack.client import SlackClient
from bot.slack.event_handler import EventHandler
from bot.slack.message_sync import MessageSync
from bot.slack.notices import NoticeSender
from storage.job_types import (
    HandleSlackEventJob,
    HideSharedChannelJob,
    HideSharedChannelsJob,
    RefreshSlackCardJob,
    RefreshStaleSlackCardsJob,
    SendNoticeDmJob,
)
from storage.jobs import JobRegistry


def register_jobs(slack_client: SlackClient, registry: JobRegistry) -> None:
    """Register the Slack job handlers, periodic jobs, and listeners for updates and notices."""
    message_sync = MessageSync(slack_client)
    event_handler = EventHandler(slack_client, message_sync)
    notice_sender = NoticeSender(slack_client, message_sync)
    registry.register_task(
        HandleSlackEventJob,
        lambda job: event_handler.handle_event(job.delivery_key),
        lambda job: event_handler.handle_failure(job.delivery_key),
    )
    registry.register_task(
        RefreshSlackCardJob,
        lambda job: message_sync.refresh_card(job.channel, job.ts, job.is_progress_update),
        lambda job: message_sync.mark_card_stale(job.channel, job.ts),
    )
    registry.register_task(
        SendNoticeDmJob, lambda job: notice_sender.send_by_dm(job.card_reference, job.user_id, job.error_code)
    )
    registry.register_task(
        HideSharedChannelJob, lambda job: message_sync.hide_shared_channel(job.channel, job.old_channel)
    )
    registry.register_periodic_task(RefreshStaleSlackCardsJob, message_sync.refresh_stale_cards)
    registry.register_periodic_task(HideSharedChannelsJob, message_sync.hide_shared_channels)
    registry.update_listeners.append(message_sync.handle_announcement)
    registry.notice_listeners.append(notice_sender.post_notice)
