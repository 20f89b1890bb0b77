"""The job that handles one stored Slack event and sends the replies."""

import asyncio
from contextlib import suppress
from functools import partial

from slack_sdk.errors import SlackApiError

from bot import actions
from bot.i18n.detection import detect_language
from bot.i18n.translator import Translator
from bot.operator import message_handler, session
from bot.slack import blocks, event_store, fallback, shortcut
from bot.slack.client import SlackClient, SlackUser
from bot.slack.events import SlackEvent, extract_inbox_links, get_dm_thread_key, strip_markup
from bot.slack.message_sync import HOME_TS, MessageSync
from bot.slack.web_client import SlackUnavailableError, get_error_code
from bot.views.action_payloads import ActionId, ShowPagePayload
from bot.views.blocks import Reply
from bot.views.cards.home import render_home_card
from bot.views.replies import create_error_reply, create_text_reply
from storage.domain.card_references import CardKind
from storage.domain.errors import UserError
from storage.domain.messages import Translatable

_SHARED_CHANNEL_MESSAGE = Translatable(
    "This channel is, or may be, shared with another organisation, so I keep customers' conversations out of it; send me a direct message."
)
_MISSING_SCOPE_MESSAGE = Translatable(
    "The Slack app lacks the scope to read this conversation's details (mpim:read for a group DM). Send me a direct message, or ask an admin to test the settings on the console's Set-up page."
)
_MAX_HOME_CHARACTERS = 60_000


def _find_home_page(slack_event: SlackEvent) -> int | None:
    """Return the index of the App Home page that `slack_event` requests, or None if it requests none."""
    if slack_event.kind == "home":
        return 0
    if slack_event.action == ActionId.SHOW_PAGE:
        with suppress(UserError):  # `actions.handle_action` reports a malformed value
            payload = ShowPagePayload.parse_value(slack_event.value)
            if payload.card_reference.kind is CardKind.HOME:
                return payload.page
    return None


class EventHandler:
    """Authorizes the user of a stored event, dispatches the event by kind, and sends the replies."""

    def __init__(self, slack_client: SlackClient, message_sync: MessageSync) -> None:
        self._slack_client, self._message_sync, self._ctx = slack_client, message_sync, slack_client.ctx

    async def handle_event(self, key: str) -> None:
        """Handle the event stored under `key`, unless it has been handled already.

        Progress is saved after each reply, so that a retry skips the replies that were sent.
        """
        if (slack_event := await event_store.load_event(self._ctx, key)) is None:
            return
        replies = await self._dispatch_event(key, slack_event)
        for reply in replies[slack_event.sent_reply_count :]:
            try:
                await self._send_reply(slack_event, reply)
            except SlackUnavailableError:
                if slack_event.is_fallback_explained:
                    await event_store.save_event(self._ctx, key, slack_event)
                raise
            slack_event.sent_reply_count += 1
            if slack_event.sent_reply_count < len(replies):
                await event_store.save_event(self._ctx, key, slack_event)
        await event_store.save_event(self._ctx, key, None)

    async def handle_failure(self, key: str) -> None:
        """Discard the event stored under `key` after its job's last attempt, and tell the user."""
        if slack_event := await event_store.load_event(self._ctx, key):
            await event_store.save_event(self._ctx, key, None)
            failure_reply = create_text_reply(
                await self._create_translator(slack_event),
                Translatable(
                    "Something kept going wrong on my side, so that may not have been done; please try again."
                ),
            )
            await self._send_reply(slack_event, failure_reply)

    async def _dispatch_event(self, key: str, slack_event: SlackEvent) -> list[Reply]:
        """Check the user and the channel, act on `slack_event`, and return the replies to send."""
        slack_client, ctx = self._slack_client, self._ctx
        if slack_event.kind == "message" and not slack_event.is_addressed:
            slack_event.is_addressed = (
                f"<@{(await slack_client.get_bot_identity()).user_id}" in slack_event.text
            )
            if not slack_event.is_addressed and slack_event.text.lstrip().startswith("<@"):
                return []  # the message is addressed to another user
        try:
            slack_user, restriction = await asyncio.gather(
                slack_client.authorize_user(slack_event.user),
                slack_client.find_channel_restriction(slack_event.channel),
            )
            if slack_event.kind == "submission" and restriction:
                slack_event.channel, slack_event.thread_ts = slack_event.user, None
            elif slack_event.kind != "shortcut" and (slack_event.is_shared_channel or restriction):
                slack_event.is_channel_restricted = True
                await self._message_sync.hide_shared_channel(slack_event.channel)
                is_scope_missing = restriction == "missing_scope" and not slack_event.is_shared_channel
                raise UserError(_MISSING_SCOPE_MESSAGE if is_scope_missing else _SHARED_CHANNEL_MESSAGE)
        except SlackUnavailableError:
            raise
        except UserError as error:
            return await self._report_error(slack_event, error)
        request = session.OperatorRequest(
            actor=slack_user.actor, thread_key=slack_event.thread_key, key=key, origin="Slack"
        )
        if slack_event.kind == "message":
            incoming_message = message_handler.IncomingMessage(
                strip_markup(slack_event.text),
                slack_event.is_addressed,
                partial(self._find_nearest_links, slack_event),
                slack_user.time_zone,
            )
            return await message_handler.handle_message(ctx, request, incoming_message)
        if slack_event.kind == "submission":
            await event_store.ensure_thread_language(ctx, slack_event, slack_user.language)
            return await session.process_request(
                ctx, request, partial(shortcut.add_replay, slack_event=slack_event)
            )
        if slack_event.kind == "shortcut":
            translator = Translator(slack_user.language)
            if slack_event.view_id is None:
                text = Translatable(
                    "Slack did not let me open the form in time; please try the shortcut again."
                )
                return [create_text_reply(translator, text, private=True)]
            await self._update_modal(
                slack_event.view_id,
                await shortcut.build_form_modal(
                    ctx, translator, slack_event, await self._find_nearest_links(slack_event)
                ),
            )
            return []
        if (page := _find_home_page(slack_event)) is not None:
            await self._show_home(slack_event, slack_user, page)
            return []
        await event_store.ensure_thread_language(ctx, slack_event, slack_user.language)
        return await actions.handle_action(ctx, request, slack_event.action, slack_event.value)

    async def _create_translator(self, slack_event: SlackEvent) -> Translator:
        """Return a translator for the language of the message in `slack_event`, or else for its user's."""
        language = await self._slack_client.fetch_user_language(slack_event.user)
        if slack_event.kind == "message":
            language = await detect_language(strip_markup(slack_event.text), language)
        return Translator(language)

    async def _report_error(self, slack_event: SlackEvent, error: UserError) -> list[Reply]:
        """Show `error` in App Home or in the open modal, or return it as a reply if Operator was addressed."""
        if not slack_event.is_addressed:
            return []
        translator = await self._create_translator(slack_event)
        reply = create_error_reply(translator, error, private=slack_event.kind != "message")
        if slack_event.kind == "home":
            await self._publish_home(slack_event.user, reply)
        elif slack_event.view_id:
            await self._update_modal(slack_event.view_id, shortcut.build_error_modal(translator, error))
        else:
            return [reply]
        return []

    async def _update_modal(self, view_id: str, modal: blocks.Json) -> None:
        try:
            await self._slack_client.api.views_update(view_id=view_id, view=modal)
        except SlackApiError as error:
            if get_error_code(error) != "not_found":  # not_found means that the user has closed the modal
                raise

    async def _show_home(self, slack_event: SlackEvent, slack_user: SlackUser, page: int) -> None:
        reply = await render_home_card(self._ctx, slack_user.actor, Translator(slack_user.language), page)
        await self._publish_home(slack_event.user, reply)
        await self._message_sync.track_message(reply, slack_event.user, HOME_TS, slack_event.erasure_version)

    async def _publish_home(self, user_id: str, reply: Reply) -> None:
        view = {
            "type": "home",
            "blocks": blocks.render_blocks(reply, blocks.MAX_VIEW_BLOCKS, _MAX_HOME_CHARACTERS),
        }
        await self._slack_client.api.views_publish(user_id=user_id, view=view)

    async def _find_nearest_links(self, slack_event: SlackEvent) -> str:
        """Return the message's Inbox links or, if it has none, those of the nearest earlier one in its thread."""
        if (
            slack_event.inbox_links
            or slack_event.thread_ts == slack_event.ts
            or not (slack_event.ts and slack_event.thread_ts)
        ):
            return slack_event.inbox_links
        try:
            response = await self._slack_client.api.conversations_replies(
                channel=slack_event.channel, ts=slack_event.thread_ts, latest=slack_event.ts, limit=200
            )
            bot_user_id = (await self._slack_client.get_bot_identity()).user_id
            earlier_messages = [
                message
                for message in response["messages"]
                if message.get("user") != bot_user_id
                and float(message.get("ts") or 0) < float(slack_event.ts)
            ]
            return next(filter(None, map(extract_inbox_links, reversed(earlier_messages))), "")
        except SlackApiError:
            return ""
        except SlackUnavailableError as error:
            # The session would store a UserError as its reply. ConnectionError makes the worker retry the job.
            raise ConnectionError(error.message) from None

    async def _send_reply(self, slack_event: SlackEvent, reply: Reply) -> None:
        """Send `reply` as an update, an ephemeral message or a new message. Fall back to a direct message."""
        try:
            if reply.replaces and slack_event.ts:
                await self._message_sync.replace_message(
                    reply, slack_event.channel, slack_event.ts, slack_event.thread_ts
                )
                await self._track_message(slack_event, reply, slack_event.channel, slack_event.ts)
            elif reply.private and not slack_event.is_direct:
                # Slack does not display an ephemeral message in a thread that has no replies yet.
                thread_ts = None if slack_event.thread_ts == slack_event.ts else slack_event.thread_ts
                await self._slack_client.api.chat_postEphemeral(
                    channel=slack_event.channel,
                    user=slack_event.user,
                    thread_ts=thread_ts,
                    **blocks.render_message(reply),
                )
            else:
                await self._track_message(
                    slack_event,
                    reply,
                    *await self._message_sync.post_reply(reply, slack_event.channel, slack_event.thread_ts),
                )
        except SlackApiError as error:
            if not fallback.is_posting_refused(code := get_error_code(error)):
                raise
            await self._send_by_dm(slack_event, reply, code)

    async def _send_by_dm(self, slack_event: SlackEvent, reply: Reply, error_code: str) -> None:
        if not (slack_event.is_direct or reply.private):
            await event_store.copy_thread_state(
                self._ctx, slack_event.thread_key, get_dm_thread_key(slack_event.user)
            )
        if not slack_event.is_fallback_explained:
            await self._message_sync.post_reply(
                fallback.explain_reply_fallback(error_code, reply.language), slack_event.user, None
            )
            slack_event.is_fallback_explained = True
        await self._track_message(
            slack_event, reply, *await self._message_sync.post_reply(reply, slack_event.user, None)
        )

    async def _track_message(self, slack_event: SlackEvent, reply: Reply, channel: str, ts: str) -> None:
        """Track a sent message so that its text can be erased.

        Cards are skipped, because MessageSync tracks them when it posts them. So is the error in a restricted
        channel, which has to stay visible.
        """
        if reply.card_reference is None and not slack_event.is_channel_restricted:
            await self._message_sync.track_message(reply, channel, ts, slack_event.erasure_version)
