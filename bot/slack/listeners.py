"""Bolt listeners, which store each event and enqueue its job before Slack receives the acknowledgement."""

import re
from typing import Any

from slack_bolt.async_app import AsyncAck, AsyncApp
from slack_bolt.authorization import AuthorizeResult
from slack_sdk.errors import SlackApiError

from bot import actions
from bot.i18n.translator import Translator
from bot.slack import blocks, event_store, shortcut
from bot.slack.client import SlackClient
from bot.slack.events import SlackEvent, extract_inbox_links
from bot.slack.manifest import SHORTCUT_CALLBACK_ID
from bot.slack.web_client import SlackUnavailableError
from storage.domain.base import sanitize_text
from storage.domain.errors import UserError
from storage.job_types import HideSharedChannelJob

Json = dict[str, Any]
_USER_MESSAGE_SUBTYPES = (None, "file_share", "thread_broadcast")


class Listeners:
    """The Bolt listeners. Bolt injects their arguments by parameter name, such as `ack` and `body`."""

    def __init__(self, slack_client: SlackClient) -> None:
        self._slack_client, self._ctx = slack_client, slack_client.ctx

    def create_bolt_app(self) -> AsyncApp:
        """Return a Bolt app with these listeners registered."""

        async def authorize_request(enterprise_id: str | None, team_id: str | None) -> AuthorizeResult:
            return AuthorizeResult(
                enterprise_id=enterprise_id, team_id=team_id, bot_token=self._slack_client.no_retry_api.token
            )

        app = AsyncApp(
            name="evaldesk",  # without a name, Bolt inspects the call stack for one
            client=self._slack_client.no_retry_api,
            authorize=authorize_request,
            process_before_response=True,  # by default, Bolt acknowledges before the event is stored
            request_verification_enabled=False,  # the route verifies, so a malformed signature is not a 500
            ignoring_self_events_enabled=False,
        )
        app.event("app_mention")(self.handle_message)
        app.event("message")(self.handle_message)
        app.event("app_home_opened")(self.handle_home_opened)
        app.event("channel_shared")(self.handle_channel_change)
        app.event("channel_id_changed")(self.handle_channel_change)
        app.event(re.compile(".*"))(self.ignore_request)
        app.action(re.compile(".*"))(self.handle_action)
        app.shortcut(SHORTCUT_CALLBACK_ID)(self.handle_shortcut)
        app.shortcut(re.compile(".*"))(self.ignore_request)
        app.view(SHORTCUT_CALLBACK_ID)(self.handle_submission)
        app.view(re.compile(".*"))(self.ignore_request)
        app.view_closed(re.compile(".*"))(self.ignore_request)
        app.options(re.compile(".*"))(self.handle_options_request)
        return app

    async def ignore_request(self, ack: AsyncAck) -> None:
        """Acknowledge a request that no other listener handles."""
        await ack()

    async def handle_message(self, body: Json, event: Json) -> None:
        """Enqueue a user's message if it is a mention, a direct message or a reply in an Operator thread."""
        if (
            event.get("subtype") not in _USER_MESSAGE_SUBTYPES
            or event.get("bot_id")
            or not all(map(event.get, ("user", "ts", "channel")))
        ):
            return
        is_addressed = event["type"] == "app_mention" or event.get("channel_type") == "im"
        if not is_addressed and not event.get("thread_ts"):
            return
        slack_event = SlackEvent(
            kind="message",
            user=event["user"],
            channel=event["channel"],
            thread_ts=event.get("thread_ts") or event["ts"],
            ts=event["ts"],
            text=sanitize_text(event.get("text") or ""),
            inbox_links=extract_inbox_links([event.get("blocks"), event.get("attachments")]),
            is_addressed=is_addressed,
            is_shared_channel=bool(body.get("is_ext_shared_channel")),
        )
        # A mention arrives as two events with different ids, so deduplicate by channel and timestamp.
        await event_store.enqueue_event(self._ctx, f"{event['channel']}:{event['ts']}", slack_event)

    async def handle_home_opened(self, body: Json, event: Json) -> None:
        """Enqueue the rendering of App Home when a user opens its Home tab."""
        if event.get("tab") == "home":
            await event_store.enqueue_event(
                self._ctx,
                body["event_id"],
                SlackEvent(kind="home", user=event["user"], channel=event["user"]),
            )

    async def handle_channel_change(self, body: Json, event: Json) -> None:
        """Enqueue a check of a channel that was shared or whose id changed."""
        channel = event.get("new_channel_id") or event.get("channel")
        if isinstance(channel, str):
            job = HideSharedChannelJob(channel=channel, old_channel=event.get("old_channel_id"))
            await event_store.enqueue_job_once(self._ctx, f"slack:{body['event_id']}", job)

    async def handle_action(self, ack: AsyncAck, body: Json, action: Json) -> None:
        """Enqueue a button click or a menu selection."""
        action_name, separator, _ = action.get("action_id", "").partition("|")
        if separator:  # every action_id that Evaldesk renders contains the separator
            user_id, message, container = (
                body["user"]["id"],
                body.get("message") or {},
                body.get("container") or {},
            )
            ts = message.get("ts") or container.get("message_ts")
            slack_event = SlackEvent(
                kind="click",
                user=user_id,
                channel=(body.get("channel") or {}).get("id") or container.get("channel_id") or user_id,
                thread_ts=message.get("thread_ts") or container.get("thread_ts") or ts,
                ts=ts,
                action=action_name,
                value=action.get("value") or (action.get("selected_option") or {}).get("value") or "",
            )
            await event_store.enqueue_event(
                self._ctx,
                f"click:{user_id}:{ts}:{action.get('action_ts')}:{action_name}:{slack_event.value}",
                slack_event,
            )
        await ack()

    async def handle_shortcut(self, ack: AsyncAck, body: Json) -> None:
        """Open the loading modal, and enqueue the job that replaces it with the form."""
        message = body.get("message") or {}
        slack_event = SlackEvent(
            kind="shortcut",
            user=body["user"]["id"],
            channel=body["channel"]["id"],
            thread_ts=message.get("thread_ts") or body["message_ts"],
            ts=body["message_ts"],
            inbox_links=extract_inbox_links(message),
        )
        translator = Translator(await self._slack_client.fetch_user_language(slack_event.user))
        try:
            response = await self._slack_client.no_retry_api.views_open(
                trigger_id=body["trigger_id"], view=shortcut.build_loading_modal(translator)
            )
            slack_event.view_id = response["view"]["id"]
        except SlackApiError, SlackUnavailableError:
            pass  # usually an expired trigger_id; the job asks the user to try again
        await event_store.enqueue_event(self._ctx, f"shortcut:{body['trigger_id']}", slack_event)
        await ack()

    async def handle_submission(self, ack: AsyncAck, body: Json, view: Json) -> None:
        """Enqueue a submission of the shortcut's form, or respond with its validation errors."""
        translator = Translator(shortcut.get_form_language(view) or self._ctx.settings.language)
        slack_event, errors = shortcut.parse_submission(translator, body["user"]["id"], view)
        if errors:
            await ack(response_action="errors", errors=errors)
            return
        await event_store.enqueue_event(self._ctx, f"view:{view['id']}:{view.get('hash')}", slack_event)
        await (
            ack(response_action="update", view=shortcut.build_loading_modal(translator))
            if slack_event.kind == "shortcut"
            else ack()
        )

    async def handle_options_request(self, ack: AsyncAck, body: Json) -> None:
        """Respond with the Evals that match the text typed in a menu, or with none for an unauthorized user."""
        try:
            await self._slack_client.authorize_user(body["user"]["id"])
            controls = await actions.search_eval_options(
                self._ctx, body["action_id"].partition("|")[2], sanitize_text(body.get("value") or "")
            )
        except UserError:
            controls = []
        await ack({"options": [blocks.build_option(control.label, control.value) for control in controls]})
