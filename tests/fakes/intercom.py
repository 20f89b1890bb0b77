"""A fake of Intercom's REST API and the Fin Agent API."""

import asyncio
import copy
import hashlib
import hmac
import itertools
import json
import re
from datetime import UTC, datetime, timedelta
from functools import partial

import aiohttp
from aiohttp import web

from tests.fakes import conversations
from tests.fakes.server import FakeServer

TOKEN, SECRET, FIN_KEY, FIN_SECRET = (
    "synthetic-token",
    "synthetic-client-secret",
    "synthetic-fin-key",
    "synthetic-fin-secret",
)
# The pagination style of each list endpoint that does not use a cursor. None means no pagination.
_PAGINATION_STYLES = {
    "audiences": "number",
    "content_snippets": "number",
    "ai/external_pages": "url",
    "brands": None,
}
# Maps each list endpoint to the name of its id parameter in Intercom's OpenAPI description.
_LIST_ID_PARAMETERS = {
    "articles": "article_id",
    "internal_articles": "internal_article_id",
    "content_snippets": "id",
    "ai/external_pages": "page_id",
    "audiences": "id",
    "brands": "id",
    "data_connectors": "id",
}


def _format_timestamp(timestamp):
    return timestamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")


# The first matching path pattern gives the scope that a request needs.
_SCOPES_BY_PATH = {
    "/admins": "read_admins",
    "/conversations/.+/reply": "write_conversations",
    "/conversations": "read_conversations",
    "/contacts/.+/tags": "read_tags",
    "/contacts": "read_contacts",
    "/(internal_)?articles": "read_articles",
    "/content_snippets": "read_content_snippets",
    "/ai/": "ai_content",
    "/audiences": "read_audiences",
    "/brands": "read_brands",
    "/data_connectors": "read_data_connectors",
    "/fin/": "fin_agent",
}
SCOPES = tuple(_SCOPES_BY_PATH.values())
_ERRORS = {
    400: (web.HTTPBadRequest, "parameter_invalid"),
    401: (web.HTTPUnauthorized, "unauthorized"),
    403: (web.HTTPForbidden, "api_plan_restricted"),
    404: (web.HTTPNotFound, "not_found"),
    410: (web.HTTPGone, "contact_merged"),
    429: (web.HTTPTooManyRequests, "rate_limit_exceeded"),
}


def _create_error(status, code=None, headers=None):
    exception_type, default_code = _ERRORS[status]
    error = {"code": code or default_code, "message": "Synthetic error"}
    body = {"type": "error.list", "request_id": "synthetic", "errors": [error]}
    return exception_type(text=json.dumps(body), content_type="application/json", headers=headers)


@web.middleware
async def _use_error_bodies(request, handler):
    """Give an injected 4xx fault Intercom's error body. A 5xx fault simulates a gateway, so it has none."""
    response = await handler(request)
    if response.status in _ERRORS:
        raise _create_error(response.status)
    return response


class FakeIntercom(FakeServer):
    """Serves the conversations, contacts and content that a test puts in its attributes.

    `exchanges` records up to 500 requests with their responses, so that a test can validate them against
    Intercom's OpenAPI description.
    """

    def __init__(self):
        super().__init__()
        self.app.middlewares.insert(0, _use_error_bodies)
        self.missing_scopes, self.plan_restricted_scopes = set(), set()
        self.region, self.import_sources = "US", []
        self.archived_contacts, self.merge_links = {}, {}
        self.after_page = {}  # by list name: a callback to run once, after the next page is rendered
        self.conversations, self.deleted_conversations, self.notes, self.executions = {}, [], [], []
        self.contacts = {
            "c1": {
                "type": "contact",
                "id": "c1",
                "role": "user",
                "external_id": "u-1",
                "name": "Customer One",
                "email": "one@shop.example",
                "custom_attributes": {},
            }
        }
        self.admins = [{"type": "admin", "id": "2", "name": "Member", "email": "Member@lumen.example"}]
        self.lists = {name: [] for name in _LIST_ID_PARAMETERS}
        self.page_size = 2
        self.exchanges, self.fin_events = [], []
        # `fin_turns` queues one (replies, statuses) pair per turn. When it is empty, Fin gives a default reply.
        self.fin_turns, self.fin_requests, self.fin_callbacks, self.fin_errors = [], [], [], None
        self._id_counter, self._tasks = itertools.count(1), set()
        routes = [
            (
                "GET",
                "/me",
                lambda request, _: {
                    "type": "admin",
                    "id": "1",
                    "app": {
                        "type": "app",
                        "id_code": conversations.WORKSPACE_ID,
                        "name": "Lumen",
                        "region": self.region,
                    },
                },
            ),
            ("GET", "/admins", lambda request, _: {"type": "admin.list", "admins": self.admins}),
            ("GET", "/conversations", self._list_conversations),
            (
                "GET",
                "/conversations/deleted",
                lambda request, _: {
                    "type": "conversations.list",
                    "conversations": self.deleted_conversations,
                },
            ),
            ("POST", "/conversations/search", self._search_conversations),
            ("GET", "/conversations/{conversation_id}", self._get_conversation),
            ("POST", "/conversations/{conversation_id}/reply", self._add_reply),
            ("POST", "/contacts/search", self._search_contacts),
            ("GET", "/contacts/{contact_id}", self._get_contact),
            ("GET", "/contacts/{contact_id}/tags", partial(self._list_related, "tag", "vip")),
            ("GET", "/contacts/{contact_id}/companies", partial(self._list_related, "company", "Acme Ltd")),
            (
                "GET",
                "/ai/content_import_sources",
                lambda request, _: {"type": "list", "data": self.import_sources},
            ),
            (
                "GET",
                "/data_connectors/{data_connector_id}/execution_results",
                lambda request, _: self._render_page(self.executions, request.query, "cursor"),
            ),
            *(("GET", f"/{name}", partial(self._list_content, name)) for name in _LIST_ID_PARAMETERS),
            *(
                ("GET", f"/{name}/{{{parameter}}}", partial(self._get_content, name))
                for name, parameter in _LIST_ID_PARAMETERS.items()
            ),
            ("POST", "/fin/start", self._handle_fin_turn),
            ("POST", "/fin/reply", self._handle_fin_turn),
        ]
        for method, path, create_body in routes:
            self.app.router.add_route(method, path, self._create_handler(method, path, create_body))

        self.files, self.file_requests = {}, []
        self.app.router.add_get("/files/{name}", self._serve_file)

    def host_file(self, name, content):
        """Return a signed URL. `content` is the file's bytes, or a URL to redirect to."""
        self.files[name] = content
        return f"{self.url}/files/{name}?expires=1900000000&signature=a%2Fb%3D"

    async def _serve_file(self, request):
        self.file_requests.append(request)
        content = self.files.get(request.match_info["name"])
        if content is None or not request.raw_path.endswith("signature=a%2Fb%3D"):
            return web.Response(status=403)
        if isinstance(content, str):
            return web.Response(status=302, headers={"Location": content})
        return web.Response(body=content, content_type="image/png")

    def add_conversation(self, initial_message, *parts, **extra_fields):
        """Create a conversation, serve it from this fake, and return it."""
        raw_conversation = conversations.create_raw_conversation(initial_message, *parts, **extra_fields)
        self.conversations[raw_conversation["id"]] = raw_conversation
        return raw_conversation

    def archive_contact(self, contact_id):
        """Hide the contact, so that requests for it return 404 until it is unarchived."""
        self.archived_contacts[contact_id] = self.contacts.pop(contact_id)

    def unarchive_contact(self, contact_id):
        """Restore a contact that `archive_contact` hid."""
        self.contacts[contact_id] = self.archived_contacts.pop(contact_id)

    def merge_contact(self, merged_id, target_id):
        """Make requests for `merged_id` return 410 with a link to `target_id`, which is created if missing."""
        contact = self.contacts.pop(merged_id)
        self.contacts.setdefault(target_id, {**contact, "id": target_id})
        self.merge_links[merged_id] = f"/contacts/{target_id}"

    def _create_handler(self, method, path, create_body):
        """Return a handler that checks the token, API version and scope, then responds with `create_body`."""
        scope = next((scope for pattern, scope in _SCOPES_BY_PATH.items() if re.match(pattern, path)), None)

        async def handle_request(request):
            expected_token = FIN_KEY if path.startswith("/fin") else TOKEN
            if request.headers.get("Authorization") != f"Bearer {expected_token}":
                raise _create_error(401)
            if request.headers.get("Intercom-Version") != "2.16":
                raise _create_error(400, "intercom_version_invalid")
            if scope in self.missing_scopes:
                raise _create_error(401, "token_unauthorized")
            if scope in self.plan_restricted_scopes:
                raise _create_error(403)
            body = await request.json() if request.can_read_body else None
            response_text = json.dumps(create_body(request, body))
            if len(self.exchanges) < 500:
                self.exchanges.append((method, path, body, response_text))
            return web.Response(text=response_text, content_type="application/json")

        return handle_request

    def _render_page(self, items, query, style, items_key="data", list_type="list"):
        if style is None:
            return {"type": list_type, items_key: items}
        page_size = self.page_size
        start = (
            (int(query.get("page", 1)) - 1) * page_size
            if style == "number"
            else int(query.get("starting_after", 0))
        )
        page = {"type": list_type, items_key: items[start : start + page_size]}
        if style == "number":
            return {**page, "page": start // page_size + 1, "total_pages": -(-len(items) // page_size)}
        next_page = (
            {"starting_after": str(start + page_size)}
            if style == "cursor"
            else f"https://api.intercom.invalid/list?starting_after={start + page_size}"
        )
        return {
            **page,
            "pages": {"type": "pages", **({"next": next_page} if start + page_size < len(items) else {})},
        }

    def _list_content(self, name, request, body):
        items = sorted(self.lists[name], key=lambda item: item.get("updated_at", 0), reverse=True)
        page = copy.deepcopy(self._render_page(items, request.query, _PAGINATION_STYLES.get(name, "cursor")))
        if callback := self.after_page.pop(name, None):
            callback()
        return page

    def _get_content(self, name, request, body):
        for item in self.lists[name]:
            if str(item["id"]) == request.match_info[_LIST_ID_PARAMETERS[name]]:
                return item
        raise _create_error(404)

    def _list_conversations(self, request, body):
        summaries = [
            {"type": "conversation", "id": conversation_id} for conversation_id in self.conversations
        ]
        return self._render_page(summaries, request.query, "cursor", "conversations", "conversation.list")

    def _list_related(self, kind, name, request, body):
        self._get_contact(request, body)
        return {"type": "list", "data": [{"type": kind, "id": "1", "name": name}]}

    def _get_conversation(self, request, body):
        if request.match_info["conversation_id"] not in self.conversations:
            raise _create_error(404)
        return self.conversations[request.match_info["conversation_id"]]

    def _add_reply(self, request, body):
        raw_conversation = self._get_conversation(request, None)
        self.notes.append({"conversation": raw_conversation["id"], **body})
        conversations.get_raw_parts(raw_conversation).append(
            conversations.create_part("teammate", body["body"], body["message_type"])
        )
        return raw_conversation

    def _search_conversations(self, request, body):
        updated_after = int(re.search(r'"updated_at", "operator": ">", "value": (\d+)', json.dumps(body))[1])
        summaries = [
            {key: value for key, value in raw_conversation.items() if key != "conversation_parts"}
            for raw_conversation in self.conversations.values()
            if raw_conversation["updated_at"] > updated_after
        ]
        return self._render_page(
            summaries, body["pagination"], "cursor", "conversations", "conversation.list"
        )

    def _get_contact(self, request, body):
        if link := self.merge_links.get(request.match_info["contact_id"]):
            raise _create_error(410, headers={"Link": f'<{link}>; rel="canonical"'})
        if request.match_info["contact_id"] not in self.contacts:
            raise _create_error(404)
        return self.contacts[request.match_info["contact_id"]]

    def _search_contacts(self, request, body):
        def matches_condition(contact, condition):
            value = str(contact.get(condition["field"]) or "").lower()
            return (
                condition["value"].lower() in value
                if condition["operator"] == "~"
                else condition["value"] == value
            )

        matching_contacts = [
            contact
            for contact in self.contacts.values()
            if any(matches_condition(contact, condition) for condition in body["query"]["value"])
        ]
        return self._render_page(matching_contacts, body["pagination"], "cursor")

    def _handle_fin_turn(self, request, body):
        history = body.get("conversation_metadata", {}).get("history", [])
        if len(history) > 10 or not body.keys() >= {"conversation_id", "message", "user"}:
            raise _create_error(400)
        attachments = body.get("attachments", [])
        required_keys = {"url": {"url"}, "file": {"name", "content_type", "data"}}
        if len(attachments) > 10 or not all(
            attachment.keys() >= required_keys[attachment["type"]] for attachment in attachments
        ):
            raise _create_error(400)
        self.fin_requests.append({"path": request.path, **body})
        now = datetime.now(UTC)
        common_fields = {"conversation_id": body["conversation_id"], "user_id": body["user"]["id"]}
        replies, statuses = (
            self.fin_turns.pop(0)
            if self.fin_turns
            else (["<p>Refunds take 5 days.</p>"], ["awaiting_user_reply"])
        )
        events = []
        for event_number, reply_or_status in enumerate([*replies, *statuses], 1):
            timestamp = _format_timestamp(now + timedelta(milliseconds=event_number))
            if event_number <= len(replies):
                message = {
                    "id": str(next(self._id_counter)),
                    "author": "fin",
                    "body": reply_or_status,
                    "timestamp_ms": timestamp,
                }
                events.append(
                    {
                        **common_fields,
                        "event_name": "fin_replied",
                        "created_at_ms": timestamp,
                        "message": message,
                        "status": "replying",
                    }
                )
            else:
                status, _, reason = reply_or_status.partition(": ")
                events.append(
                    {
                        **common_fields,
                        "event_name": "fin_status_updated",
                        "created_at_ms": timestamp,
                        "status": status,
                        **({"reason": reason} if reason else {}),
                    }
                )
        self.fin_events += events
        self._tasks.add(asyncio.create_task(self._send_fin_webhooks(events)))
        return {
            **common_fields,
            "status": "thinking",
            "created_at_ms": _format_timestamp(now),
            **({"errors": self.fin_errors} if self.fin_errors else {}),
        }

    async def _send_fin_webhooks(self, events):
        """Deliver `events` in reverse order and twice, rotating through the URLs in `fin_callbacks`.

        This is the worst delivery behaviour known of Intercom.
        """
        async with aiohttp.ClientSession() as session:
            for event, url in zip(events[::-1] * 2, itertools.cycle(self.fin_callbacks)):
                body = json.dumps(event).encode()
                signature = "sha256=" + hmac.new(FIN_SECRET.encode(), body, hashlib.sha256).hexdigest()
                try:
                    await session.post(
                        url, data=body, headers={"X-Fin-Agent-API-Webhook-Signature": signature}
                    )
                except aiohttp.ClientError:
                    return
