"""A client for Intercom's REST API. The only thing that it can write to a conversation is a private note."""

import asyncio
import html
import json
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import parse_qsl, quote, urlsplit

import aiohttp
from pydantic import SecretStr, ValidationError
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from bot.intercom.conversations import RawConversation
from bot.intercom.errors import NotProcessedError, create_outage_error, create_response_error
from bot.settings import Settings
from storage.domain.errors import MissingSettingError, NotFoundError, UnavailableError
from storage.domain.fin import FinReceipt
from storage.domain.messages import Translatable

JsonObject = dict[str, Any]
_HOSTS = {"us": "api.intercom.io", "eu": "api.eu.intercom.io", "au": "api.au.intercom.io"}
_REGIONS = {"us": "us", "eu": "eu", "europe": "eu", "au": "au", "australia": "au"}
_REQUEST_TIMEOUT = aiohttp.ClientTimeout(total=15)
MAX_ATTEMPTS = 4
RETRY_BACKOFF = wait_exponential(multiplier=0.2, exp_base=3, max=1.5)
_MAX_RATE_LIMIT_WAIT_SECONDS = 11  # Intercom counts requests in 10-second windows


@dataclass(frozen=True)
class Workspace:
    """The workspace of the access token. `id_code` is its id in URLs and webhooks, and `admin_id` is the
    token's admin.
    """

    id_code: str
    name: str
    admin_id: str
    region: str | None  # an INTERCOM_REGION value, if Intercom reports a known region


class IntercomClient:
    """Sends requests to Intercom, with retries and rate limiting. A failed request raises a UserError."""

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self._settings, self._http = settings, http
        self._base_url = (settings.intercom_api_url or f"https://{_HOSTS[settings.intercom_region]}").rstrip(
            "/"
        )
        self._resume_at = 0.0
        self._workspace: Workspace | None = None

    @property
    def is_connected(self) -> bool:
        """Whether an access token is set. This does not show that the token is valid."""
        return self._settings.intercom_access_token is not None

    async def get_workspace(self) -> Workspace:
        """Return the workspace of the access token. It is fetched once and then cached."""
        if self._workspace is None:
            admin = await self.get_json("/me")
            app = admin.get("app") or {}
            if not app.get("id_code"):
                raise create_outage_error()
            region = _REGIONS.get(str(app.get("region")).lower())
            self._workspace = Workspace(app["id_code"], app.get("name") or "", str(admin.get("id")), region)
        return self._workspace

    async def fetch_conversation(self, conversation_id: str) -> RawConversation:
        """Fetch the conversation with its parts. Raise NotFoundError if Intercom does not have it."""
        try:
            return RawConversation.parse_payload(
                await self.get_json(f"/conversations/{quote(conversation_id, safe='')}")
            )
        except NotFoundError:
            raise NotFoundError(
                "Intercom has no conversation {conversation_id}; copy its link from the Inbox and try again.",
                conversation_id=conversation_id,
            ) from None

    async def add_note(self, conversation_id: str, text: str) -> None:
        """Add `text` to the conversation as a private note, which the customer cannot see."""
        # With message_type "comment", this endpoint writes to the customer, so the type must never be a parameter.
        note = {"message_type": "note", "type": "admin", "admin_id": (await self.get_workspace()).admin_id}
        path = f"/conversations/{quote(conversation_id, safe='')}/reply"
        await self._request_with_retries(
            "POST", path, body={**note, "body": f"<p>{html.escape(text)}</p>"}, is_idempotent=False
        )

    async def send_to_fin(self, action: Literal["start", "reply"], body: JsonObject) -> FinReceipt:
        """Post `body` to the Fin Agent API and return its receipt.

        NotProcessedError means that Fin did not receive the request. After any other UnavailableError, it may
        have.
        """
        credential = ("FIN_API_KEY", self._settings.fin_api_key)
        try:
            return FinReceipt.model_validate(
                await self._request_with_retries(
                    "POST", f"/fin/{action}", body=body, credential=credential, is_idempotent=False
                )
            )
        except ValidationError:
            raise create_outage_error() from None

    async def get_json(self, path: str, **query: Any) -> JsonObject:
        """Send a GET request to `path` with the `query` parameters, and return the JSON response."""
        return await self._request_with_retries("GET", path, query=query)

    async def iterate_items(
        self, path: str, list_key: str = "data", /, **query: Any
    ) -> AsyncIterator[JsonObject]:
        """Yield each item under `list_key` on every page of `path`."""
        async for page in self.iterate_pages(path, list_key, **query):
            for item in page:
                yield item

    async def iterate_pages(
        self, path: str, list_key: str = "data", /, **query: Any
    ) -> AsyncIterator[list[JsonObject]]:
        """Yield the items under `list_key`, one page at a time. All three of Intercom's pagination styles are
        supported.
        """
        sent_queries: list[JsonObject] = []
        while query not in sent_queries:  # the last page leaves the query unchanged
            sent_queries.append(query)
            page = await self.get_json(path, **query)
            yield _get_page_items(page, list_key)
            query = {**query, **_get_next_page_query(page)}

    async def search_records(
        self, resource_name: Literal["contacts", "conversations"], query: JsonObject
    ) -> AsyncIterator[JsonObject]:
        """Yield each contact or conversation that matches the search `query`, from every page."""
        pagination: JsonObject = {"per_page": 150}
        while True:
            page = await self._request_with_retries(
                "POST", f"/{resource_name}/search", body={"query": query, "pagination": pagination}
            )
            for item in _get_page_items(page, "data" if resource_name == "contacts" else resource_name):
                yield item
            cursor = _get_next_page_query(page).get("starting_after")
            if cursor in (None, pagination.get("starting_after")):
                return
            pagination = {**pagination, "starting_after": cursor}

    async def _request_with_retries(
        self,
        method: str,
        path: str,
        *,
        query: JsonObject | None = None,
        body: JsonObject | None = None,
        credential: tuple[str, SecretStr | None] | None = None,
        is_idempotent: bool = True,
    ) -> JsonObject:
        """Send a request, in at most MAX_ATTEMPTS attempts, and return the JSON response.

        `credential` is a variable name and a token to use instead of the access token. Unless
        `is_idempotent`, the request is retried only if Intercom did not process it.
        """
        token_variable, token = credential or ("INTERCOM_ACCESS_TOKEN", self._settings.intercom_access_token)
        if token is None:
            raise MissingSettingError(
                Translatable("Intercom is not connected"),
                Translatable("Intercom is not connected; set {variable}.", variable=token_variable),
            )
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(UnavailableError if is_idempotent else NotProcessedError),
            stop=stop_after_attempt(MAX_ATTEMPTS),
            wait=RETRY_BACKOFF,
            reraise=True,
        )
        return await retrying(self._send_request, method, path, query, body, token_variable, token)

    async def _send_request(
        self,
        method: str,
        path: str,
        query: JsonObject | None,
        body: JsonObject | None,
        token_variable: str,
        token: SecretStr,
    ) -> JsonObject:
        await asyncio.sleep(max(0.0, self._resume_at - time.monotonic()))
        headers = {
            "Authorization": f"Bearer {token.get_secret_value()}",
            "Intercom-Version": self._settings.intercom_version,
            "Accept": "application/json",
        }
        try:
            async with self._http.request(
                method,
                self._base_url + path,
                params=query,
                json=body,
                headers=headers,
                timeout=_REQUEST_TIMEOUT,
                allow_redirects=False,
            ) as response:
                status, response_body = response.status, await response.read()
        except aiohttp.ClientConnectorError:
            raise create_outage_error(error_type=NotProcessedError) from None
        except aiohttp.ClientError, TimeoutError:
            raise create_outage_error() from None
        reset_time = response.headers.get("X-RateLimit-Reset", "")
        if reset_time.isdecimal() and (status == 429 or response.headers.get("X-RateLimit-Remaining") == "0"):
            self._resume_at = time.monotonic() + min(
                int(reset_time) - time.time(), _MAX_RATE_LIMIT_WAIT_SECONDS
            )
        if status >= 300:
            raise create_response_error(
                status, response_body, path, token_variable, _get_canonical_path(response)
            )
        try:
            payload = json.loads(response_body)
        except ValueError:
            raise create_outage_error() from None
        if not isinstance(payload, dict):
            raise create_outage_error()
        return payload


def _get_canonical_path(response: aiohttp.ClientResponse) -> str:
    """Return the path of the canonical Link, or "". Its host is discarded, so the token is never sent there."""
    try:
        return urlsplit(str(response.links["canonical"]["url"])).path
    except KeyError, ValueError:
        return ""


def _get_page_items(page: JsonObject, list_key: str) -> list[JsonObject]:
    # A missing list must not be treated as an empty one, or a sync would propose to delete everything.
    items = page.get(list_key, page.get("data"))
    if not isinstance(items, list):
        raise create_outage_error()
    return items


def _get_next_page_query(page: JsonObject) -> JsonObject:
    """Return the query parameters of the page after `page`, or {} if it is the last."""
    next_page = (page.get("pages") or {}).get("next")
    if isinstance(next_page, dict):
        return {name: next_page[name] for name in ("starting_after", "page") if next_page.get(name)}
    if isinstance(next_page, str):
        return dict(parse_qsl(urlsplit(next_page).query))  # the URL's host is ignored, to protect the token
    if (page.get("page") or 1) < (page.get("total_pages") or 1):
        return {"page": page["page"] + 1}
    return {}
