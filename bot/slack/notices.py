"""Posts notices in EVALDESK_CHANNEL, or sends them to publishers if that channel cannot be used."""

import structlog
from slack_sdk.errors import SlackApiError

from bot.operator.session import OperatorRequest, Session, process_request
from bot.services.authorization import EVALDESK_ACTOR
from bot.slack import event_store, fallback
from bot.slack.client import SlackClient
from bot.slack.events import get_channel_thread_key
from bot.slack.message_sync import MessageSync
from bot.slack.web_client import get_error_code
from bot.views import cards
from bot.views.blocks import Reply
from storage.domain.card_references import CardReference
from storage.job_types import SendNoticeDmJob

log = structlog.get_logger()


class NoticeSender:
    """Delivers notices: cards that Evaldesk posts without a request from a Slack user."""

    def __init__(self, slack_client: SlackClient, message_sync: MessageSync) -> None:
        self._slack_client, self._message_sync, self._ctx = slack_client, message_sync, slack_client.ctx

    async def post_notice(self, card_reference: CardReference) -> None:
        """Post the card `card_reference` in EVALDESK_CHANNEL, unless that is unset or already has the card."""
        if (channel := self._ctx.settings.channel) is None:
            return
        if await self._message_sync.is_card_posted(card_reference, channel):
            return
        if restriction := await self._slack_client.find_channel_restriction(channel):
            await self._enqueue_dms(card_reference, restriction)
            return
        try:
            _, ts = await self._message_sync.post_reply(
                await cards.render_card(self._ctx, card_reference, self._ctx.settings.language), channel, None
            )
        except SlackApiError as error:
            if not fallback.is_posting_refused(code := get_error_code(error)):
                raise
            await self._enqueue_dms(card_reference, code)
            return

        async def set_active_reference(session: Session) -> list[Reply]:
            return [await session.show_card(card_reference)]

        # Make this card the active reference, so that "it" in a reply to its thread resolves to it.
        await process_request(
            self._ctx,
            OperatorRequest(
                actor=EVALDESK_ACTOR,
                thread_key=get_channel_thread_key(channel, ts),
                key=str(card_reference),
                origin="Slack",
                language=self._ctx.settings.language,
            ),
            set_active_reference,
        )

    async def _enqueue_dms(self, card_reference: CardReference, error_code: str) -> None:
        """Enqueue one direct message for each recipient, because `error_code` ruled out the channel."""
        log.warning(
            "notice_withheld", card_reference=str(card_reference), setting="EVALDESK_CHANNEL", code=error_code
        )
        for user_id in await self._slack_client.list_notice_recipients():
            job = SendNoticeDmJob(card_reference=card_reference, user_id=user_id, error_code=error_code)
            await event_store.enqueue_job_once(self._ctx, f"notice:{card_reference}:{user_id}", job)

    async def send_by_dm(self, card_reference: CardReference, user_id: str, error_code: str) -> None:
        """Send `user_id` an explanation of `error_code`, then the card `card_reference`, in their language."""
        language = await self._slack_client.fetch_user_language(user_id)
        await self._message_sync.post_reply(
            fallback.explain_notice_fallback(error_code, language), user_id, None
        )
        await self._message_sync.post_reply(
            await cards.render_card(self._ctx, card_reference, language), user_id, None
        )
