"""Posts Operator's replies to Slack, and updates posted messages when the data that they show changes."""

import hashlib
import random
import time
from dataclasses import replace

import structlog
from slack_sdk.errors import SlackApiError

from bot.i18n.translator import Translator
from bot.services.context import Context
from bot.slack import blocks
from bot.slack.client import SHARED_CHANNEL, SlackClient
from bot.slack.web_client import get_error_code
from bot.views import cards
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage import jobs, threads, tombstones
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import UnavailableError
from storage.domain.messages import Translatable
from storage.erasure_matching import ERASED_NOTICE, iterate_strings, may_quote_customer
from storage.job_types import RefreshSlackCardJob
from storage.threads import MESSAGE_CARD_REFERENCE, STALE_DIGEST, Card

log = structlog.get_logger()
PROGRESS_INTERVAL_SECONDS = 3
# Applies across all cards. chat.update allows 50 calls a minute, and final results need some of them.
_MIN_PROGRESS_GAP_SECONDS = 2
HOME_TS = "home"  # the `ts` stored for a user's App Home, which has no message timestamp
_DELETED_MESSAGE_CODES = ("message_not_found", "cant_update_message")


def _compute_digest(reply: Reply) -> str:
    return hashlib.sha256(reply.model_dump_json(include={"blocks"}).encode()).hexdigest()[:16]


def _create_refresh_job(card: Card, delay_seconds: float = 0) -> jobs.Job:
    """Return the job that refreshes `card`. With `delay_seconds`, it is a progress update."""
    return RefreshSlackCardJob(
        channel=card.channel,
        ts=card.ts,
        is_progress_update=bool(delay_seconds),
        delay_seconds=delay_seconds,
        priority=0 if delay_seconds else jobs.URGENT_PRIORITY,
    )


async def list_stale_cards(ctx: Context) -> list[Card]:
    """Return the cards that wait for an update, usually because Slack rejected the previous one."""
    async with ctx.db.connection() as connection:
        return await threads.find_cards(connection, digest=STALE_DIGEST)


class MessageSync:
    """Posts messages, records them in the database, and keeps their content current."""

    def __init__(self, slack_client: SlackClient) -> None:
        self._slack_client, self._ctx = slack_client, slack_client.ctx
        self._last_progress_at = 0.0

    async def is_card_posted(self, card_reference: CardReference, channel: str) -> bool:
        """Return whether a tracked message in `channel` shows the card `card_reference`."""
        async with self._ctx.db.connection() as connection:
            return bool(await threads.find_cards(connection, card_reference=card_reference, channel=channel))

    async def post_reply(self, reply: Reply, channel: str, thread_ts: str | None) -> tuple[str, str]:
        """Post `reply`, and track it if it is a card. Return the message's channel id and timestamp."""
        response = await self._slack_client.api.chat_postMessage(
            channel=channel,
            thread_ts=thread_ts,
            unfurl_links=False,
            unfurl_media=False,
            **blocks.render_message(reply),
        )
        await self._track_card(reply, response["channel"], response["ts"], thread_ts)
        return response["channel"], response["ts"]

    async def replace_message(self, reply: Reply, channel: str, ts: str, thread_ts: str | None) -> None:
        """Replace the message at `ts` with `reply`, and track it if it is a card."""
        await self._slack_client.api.chat_update(channel=channel, ts=ts, **blocks.render_message(reply))
        await self._track_card(reply, channel, ts, thread_ts)

    async def _track_card(self, reply: Reply, channel: str, ts: str, thread_ts: str | None) -> None:
        """Record that the message at `ts` shows the card `reply`, or stop tracking it if `reply` is no card."""
        async with self._ctx.db.connection() as connection:
            if reply.card_reference is None:
                await threads.delete_card(connection, channel, ts)
                return
            card = Card(
                channel,
                ts,
                reply.card_reference,
                reply.page,
                reply.language,
                thread_ts,
                _compute_digest(reply),
            )
            await threads.upsert_card(connection, card)
            # The card's data may have changed while the message was being sent.
            await jobs.enqueue_jobs(
                connection,
                _create_refresh_job(card),
                *[_create_refresh_job(card, PROGRESS_INTERVAL_SECONDS)] * reply.live,
            )

    async def track_message(
        self, reply: Reply, channel: str, ts: str, erasure_version: tombstones.ErasureVersion
    ) -> None:
        """Record the text of a message that is not a card, so that a later erasure can find it.

        `erasure_version` is the version read before `reply` was composed. If an erasure has happened since,
        and `reply` may quote a customer, the message is queued for replacement.
        """
        serialized = (
            reply.model_copy(update={"card_reference": None})
            .to_storable("")
            .model_dump(include={"summary", "blocks", "references"})
        )
        async with self._ctx.db.transaction() as connection:
            is_current = await tombstones.get_erasure_version(connection) == erasure_version
            content = (
                list(iterate_strings(serialized))
                if is_current or not may_quote_customer(serialized)
                else None
            )
            card = Card(
                channel, ts, MESSAGE_CARD_REFERENCE, 0, reply.language, None, _compute_digest(reply), content
            )
            await threads.upsert_card(connection, card)
            if content is None:
                await jobs.enqueue_jobs(connection, _create_refresh_job(card))

    async def _refresh_message(self, card: Card) -> None:
        """Replace and stop tracking a message that quotes erased text or is in a restricted channel."""
        if card.content is None or await self._slack_client.find_channel_restriction(card.channel):
            notice = create_text_reply(Translator(card.language), ERASED_NOTICE)
            await self._update_message(card, notice)
        else:
            async with self._ctx.db.connection() as connection:
                await threads.set_digest(connection, replace(card, digest=str(MESSAGE_CARD_REFERENCE)))

    async def hide_shared_channel(self, channel: str, old_channel: str | None = None) -> None:
        """Hide the messages in `channel` if it is shared. Sharing may change a channel's id from `old_channel`."""
        if old_channel:
            async with self._ctx.db.connection() as connection:
                await threads.move_cards(connection, old_channel, channel)
        if await self._slack_client.find_channel_restriction(channel) == SHARED_CHANNEL:
            async with self._ctx.db.transaction() as connection:
                await jobs.enqueue_jobs(
                    connection,
                    *map(_create_refresh_job, await threads.mark_channel_stale(connection, channel)),
                )

    async def hide_shared_channels(self) -> None:
        """Hide the tracked messages in every channel that is shared.

        This runs periodically, because Slack sends no event for a pending invitation to share a channel.
        """
        async with self._ctx.db.connection() as connection:
            channels = await threads.list_channels(connection)
        for channel in channels:
            await self.hide_shared_channel(channel)

    async def refresh_card(self, channel: str, ts: str, is_progress_update: bool) -> None:
        """Update the message at `ts` until it matches the database, so that concurrent jobs converge.

        A card whose work is in progress is updated only if `is_progress_update` is true, and at most once; the next
        progress update is then scheduled.
        """
        sent_digest = None
        while True:
            async with self._ctx.db.connection() as connection:
                card = next(iter(await threads.find_cards(connection, channel=channel, ts=ts)), None)
            if card is None:
                return
            if card.card_reference == MESSAGE_CARD_REFERENCE:
                await self._refresh_message(card)
                return
            reply = await cards.render_card(self._ctx, card.card_reference, card.language, card.page)
            is_throttled = reply.live and (
                not is_progress_update
                or sent_digest
                or time.monotonic() - self._last_progress_at < _MIN_PROGRESS_GAP_SECONDS
            )
            if _compute_digest(reply) == (sent_digest or card.digest) or is_throttled:
                break
            if reply.live:
                self._last_progress_at = time.monotonic()
            sent_digest = _compute_digest(reply)
            if not await self._update_message(replace(card, digest=sent_digest), reply):
                return
        if is_progress_update and reply.live:
            async with self._ctx.db.connection() as connection:
                await jobs.enqueue_jobs(connection, _create_refresh_job(card, PROGRESS_INTERVAL_SECONDS))

    async def _update_message(self, card: Card, reply: Reply) -> bool:
        """Update the message of `card` to show `reply`, and return whether it is still tracked and current.

        In a restricted channel, a placeholder is shown instead. If Slack rejects the update, the card is
        marked stale.
        """
        try:
            is_tracked = await self._slack_client.find_channel_restriction(card.channel) is None
            if not is_tracked:
                reply = create_text_reply(
                    Translator(card.language),
                    Translatable("This channel is now shared, so this card is hidden."),
                )
            if card.ts == HOME_TS:
                view = {"type": "home", "blocks": blocks.render_message(reply)["blocks"]}
                await self._slack_client.api.views_publish(user_id=card.channel, view=view)
            else:
                await self._slack_client.api.chat_update(
                    channel=card.channel, ts=card.ts, **blocks.render_message(reply)
                )
            is_tracked &= card.card_reference != MESSAGE_CARD_REFERENCE
        except SlackApiError as error:
            if (code := get_error_code(error)) not in _DELETED_MESSAGE_CODES:
                log.warning("card_update_refused", channel=card.channel, ts=card.ts, code=code)
                await self.mark_card_stale(card.channel, card.ts)
                return False
            is_tracked = False
        async with self._ctx.db.connection() as connection:
            await (
                threads.set_digest(connection, card)
                if is_tracked
                else threads.delete_card(connection, card.channel, card.ts)
            )
        return is_tracked

    async def mark_card_stale(self, channel: str, ts: str) -> None:
        """Mark a card for `refresh_stale_cards` to retry. This is also the refresh job's failure handler."""
        async with self._ctx.db.connection() as connection:
            for card in await threads.find_cards(connection, channel=channel, ts=ts):
                await threads.set_digest(connection, replace(card, digest=STALE_DIGEST))

    async def refresh_stale_cards(self) -> None:
        """Refresh the stale cards. To spare the rate limit, skip a channel after its first rejected update."""
        stale_cards = await list_stale_cards(self._ctx)
        random.shuffle(stale_cards)  # so that one locked thread cannot block its channel on every run
        refused_channels = set()
        for card in stale_cards:
            if card.channel in refused_channels:
                continue
            try:
                await self.refresh_card(card.channel, card.ts, is_progress_update=True)
            except UnavailableError:
                raise
            except Exception:
                log.exception("card_redraw_failed", channel=card.channel, ts=card.ts)
                continue
            async with self._ctx.db.connection() as connection:
                if await threads.find_cards(
                    connection, channel=card.channel, ts=card.ts, digest=STALE_DIGEST
                ):
                    refused_channels.add(card.channel)

    async def handle_announcement(self, card_reference: CardReference) -> None:
        """Enqueue a refresh of every message that shows `card_reference`, such as `change:12`."""
        async with self._ctx.db.connection() as connection:
            affected_cards = await (
                threads.find_erased_messages(connection)
                if card_reference == MESSAGE_CARD_REFERENCE
                else threads.find_cards(connection, card_reference=card_reference)
            )
            if card_reference.kind is CardKind.RELEASE:  # the card of a fix shows the buttons of its Release
                affected_cards += await threads.list_fix_cards(connection, card_reference.row_id)
            await jobs.enqueue_jobs(connection, *map(_create_refresh_job, affected_cards))
