"""A fake of Slack's Web API and Socket Mode. It validates every payload against Block Kit's limits."""

import asyncio
import itertools
import time
import traceback

from aiohttp import web

from bot.slack.manifest import SCOPES
from tests.fakes import block_kit
from tests.fakes.server import FakeServer

TEAM_ID, BOT_USER_ID, TOKEN, SECRET = "T1", "UBOT", "xoxb-synthetic", "synthetic-signing-secret"
APP_TOKEN, USER_TOKEN = "xapp-synthetic", "xoxp-synthetic"
MAX_GROUP_REQUESTS_PER_MINUTE = 20
_METHOD_SCOPES = {
    "chat.postEphemeral": "chat:write",
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "usergroups.users.list": "usergroups:read",
    "users.info": "users:read",
    "users.list": "users:read",
}
_CONVERSATION_SCOPE_SUFFIXES = {"conversations.info": "read", "conversations.replies": "history"}


def _create_user(name, **flags):
    return {
        "team_id": TEAM_ID,
        "tz": "Europe/Paris",
        "profile": {"real_name": name, "email": f"{name.lower()}@lumen.example"},
        **flags,
    }


class FakeSlack(FakeServer):
    """Records the messages and views that Evaldesk sends to Slack.

    Each Web API method is implemented by the method of the same name, with underscores for dots. It returns
    the response's fields, or an error code as a string.
    """

    def __init__(self):
        super().__init__()
        self.users = {
            "UADMIN": _create_user("Admin", is_admin=True),
            "UOWNER": _create_user("Owner", is_owner=True),
            "UMEMBER": _create_user("Member"),
            "UOTHER": _create_user("Other"),
            "UGUEST": _create_user("Member", is_restricted=True),
            "USTRANGER": _create_user("Member", is_admin=True, team_id="T2"),
        }
        self.locales = {}  # by user id
        self.groups, self.is_free_plan, self._group_request_times = {}, False, []
        self.scopes, self.app_scopes, self.is_token_revoked = set(SCOPES), {"connections:write"}, False
        self.locked_threads, self.unthreadable_messages, self.socket_tickets = set(), set(), set()
        self.channels = {"C1": {}, "CNOTICES": {}, "CSHARED": {"is_ext_shared": True, "is_shared": True}}
        self.messages, self.history, self.views, self.home_views, self.block_kit_violations = (
            [],
            [],
            {},
            {},
            [],
        )
        self.sockets, self.acks = [], {}
        self._id_counter = itertools.count(1)
        self.app.middlewares.insert(0, self._expire_ticket)
        self.app.router.add_route("*", "/api/{method}", self._handle_api_call)
        self.app.router.add_get("/socket", self._handle_socket)

    def generate_ts(self):
        """Return a new message timestamp, later than all previous ones."""
        return f"1800000000.{next(self._id_counter):06}"

    @web.middleware
    async def _expire_ticket(self, request, handler):
        """A socket URL is consumed by its first handshake, even if that handshake fails."""
        try:
            return await handler(request)
        finally:
            self.socket_tickets.discard(request.query.get("ticket"))

    async def _handle_socket(self, request):
        if (ticket := request.query.get("ticket")) not in self.socket_tickets:
            raise web.HTTPUnauthorized
        self.socket_tickets.remove(ticket)
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self.sockets.append(socket)
        async for frame in socket:
            self.acks.setdefault(frame.json()["envelope_id"], asyncio.Future()).set_result(frame.json())
        return socket

    async def _handle_api_call(self, request):
        method = request.match_info["method"]
        args = {
            **request.query,
            **(await request.json() if "json" in request.content_type else await request.post()),
        }
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if error_code := self._check_token(method, token):
            return web.json_response({"ok": False, "error": error_code})
        scopes = self.app_scopes if token == APP_TOKEN else self.scopes
        headers = {"x-oauth-scopes": ",".join(sorted(scopes))}
        if (scope := self._get_required_scope(method, args)) and scope not in scopes:
            return web.json_response(
                {"ok": False, "error": "missing_scope", "needed": scope}, headers=headers
            )
        if method == "usergroups.users.list" and (wait_seconds := self._count_group_request()):
            return web.json_response(
                {"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": str(wait_seconds)}
            )
        try:
            result = getattr(self, method.replace(".", "_"))(args)
        except AssertionError:
            self.block_kit_violations.append(traceback.format_exc())
            result = "invalid_blocks"
        if method == "auth.test" and token == USER_TOKEN:
            del result["bot_id"]
        return web.json_response(
            {"ok": False, "error": result} if isinstance(result, str) else {"ok": True, **result},
            headers=headers,
        )

    def _check_token(self, method, token):
        """Return Slack's error code if `token` may not call `method`, otherwise None."""
        if token not in (TOKEN, APP_TOKEN, USER_TOKEN):
            return "invalid_auth"
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            return "not_allowed_token_type"
        return "token_revoked" if token == TOKEN and self.is_token_revoked else None

    def _get_required_scope(self, method, args):
        if method == "apps.connections.open":
            return "connections:write"
        if suffix := _CONVERSATION_SCOPE_SUFFIXES.get(method):
            channel = self.channels.get(args["channel"], {})
            if args["channel"].startswith("D"):
                return f"im:{suffix}"
            channel_type = (
                "mpim" if channel.get("is_mpim") else "groups" if channel.get("is_private") else "channels"
            )
            return f"{channel_type}:{suffix}"
        return _METHOD_SCOPES.get(method)

    def _count_group_request(self):
        """Return the seconds to wait if this request exceeds the rate limit, otherwise 0."""
        now = time.monotonic()
        self._group_request_times = [sent_at for sent_at in self._group_request_times if now - sent_at < 60]
        if len(self._group_request_times) >= MAX_GROUP_REQUESTS_PER_MINUTE:
            return int(self._group_request_times[0] + 61 - now)
        self._group_request_times.append(now)
        return 0

    def _check_destination(self, channel_id, thread_ts):
        """Return Slack's error code if the bot cannot post in this channel or thread, otherwise None."""
        channel = self.channels.get(channel_id, {})
        error_conditions = {
            "is_archived": channel.get("is_archived"),
            "channel_not_found": channel.get("is_member") is False and channel.get("is_private"),
            "not_in_channel": channel.get("is_member") is False,
            "restricted_action_read_only_channel": channel.get("is_read_only"),
            "restricted_action_thread_only_channel": channel.get("is_thread_only") and not thread_ts,
            "restricted_action_non_threadable_channel": channel.get("is_non_threadable") and thread_ts,
            "restricted_action_thread_locked": thread_ts in self.locked_threads,
            "cannot_reply_to_message": thread_ts in self.unthreadable_messages,
        }
        return next((error_code for error_code, applies in error_conditions.items() if applies), None)

    def _serialize_user(self, user_id):
        user = {"id": user_id, **self.users[user_id]}
        if "users:read.email" not in self.scopes:
            user["profile"] = {name: value for name, value in user["profile"].items() if name != "email"}
        return user

    def auth_test(self, args):
        return {"team_id": TEAM_ID, "user_id": BOT_USER_ID, "bot_id": "B1"}

    def apps_connections_open(self, args):
        self.socket_tickets.add(ticket := str(next(self._id_counter)))
        return {"url": f"{self.url.replace('http', 'ws')}/socket?ticket={ticket}"}

    def users_info(self, args):
        if args["user"] not in self.users:
            return "user_not_found"
        user = self._serialize_user(args["user"])
        if args.get("include_locale") in ("1", "true"):
            user["locale"] = self.locales.get(args["user"], "en-US")
        return {"user": user}

    def users_list(self, args):
        return {"members": [self._serialize_user(user_id) for user_id in self.users]}

    def usergroups_users_list(self, args):
        if self.is_free_plan:
            return "plan_upgrade_required"
        return (
            {"users": self.groups[args["usergroup"]]}
            if args["usergroup"] in self.groups
            else "no_such_subteam"
        )

    def conversations_info(self, args):
        channel = self.channels.get(args["channel"])
        if channel is None or (channel.get("is_private") and channel.get("is_member") is False):
            return "channel_not_found"
        return {"channel": {"is_member": True, **channel}}

    def conversations_replies(self, args):
        return {
            "messages": [
                message for message in self.history if args["ts"] in (message["ts"], message.get("thread_ts"))
            ]
        }

    def chat_postMessage(self, args, **extra_fields):
        block_kit.validate_message(args)
        channel = "D" + args["channel"][1:] if args["channel"].startswith("U") else args["channel"]
        if error_code := self._check_destination(channel, args.get("thread_ts")):
            return error_code
        self.messages.append(
            message := {
                **args,
                **extra_fields,
                "channel": channel,
                "ts": self.generate_ts(),
                "posted_at": time.perf_counter(),
                "updates": 0,
            }
        )
        return {"channel": channel, "ts": message["ts"]}

    def chat_postEphemeral(self, args):
        return self.chat_postMessage(args, ephemeral_user_id=args["user"])

    def chat_update(self, args):
        block_kit.validate_message(args)
        for message in self.messages:
            if (message["channel"], message["ts"]) == (args["channel"], args["ts"]):
                if error_code := self._check_destination(message["channel"], message.get("thread_ts")):
                    return error_code
                message.update(args, updates=message["updates"] + 1, updated_at=time.perf_counter())
                return {}
        return "message_not_found"

    def views_open(self, args):
        if args["trigger_id"].startswith("expired"):
            return "expired_trigger_id"
        return self.views_update({"view_id": f"V{next(self._id_counter)}", "view": args["view"]})

    def views_update(self, args):
        block_kit.validate_view(args["view"])
        self.views[args["view_id"]] = {**args["view"], "id": args["view_id"], "hash": self.generate_ts()}
        return {"view": self.views[args["view_id"]]}

    def views_publish(self, args):
        block_kit.validate_view(args["view"])
        self.home_views[args["user_id"]] = args["view"]
        return {}
