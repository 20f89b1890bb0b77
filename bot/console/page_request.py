"""The authenticated request that a page handler receives, with route registration and template rendering."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web
from multidict import MultiDict
from yarl import URL

from bot.changes import publishing
from bot.changes.idempotency import derive_request_key
from bot.console.language import select_language
from bot.console.rendering import render_template
from bot.i18n.translator import Translator
from bot.services import agents
from bot.services.context import Context
from storage.domain.agents import get_capabilities
from storage.domain.base import sanitize_text
from storage.domain.documents import Actor
from storage.domain.messages import Translatable

ORIGIN = "console"
_AGENT_LABELS = {"builtin": Translatable("Built-in agent"), "fin": Translatable("Real Fin")}
_FLASH_COOKIES = {"success": "evaldesk_flash", "warning": "evaldesk_warning"}
_MAX_FLASH_BYTES = 1200  # percent-encoding can triple the size, and a cookie holds at most 4,096 bytes
PageHandler = Callable[["PageRequest"], Awaitable[web.StreamResponse]]
ROUTES: list[tuple[str, str, PageHandler]] = []


def register_route(method: str, path: str) -> Callable[[PageHandler], PageHandler]:
    """Return a decorator that adds a page handler to `ROUTES`.

    In `path`, `{id}` matches an integer id and `{key}` matches a document key.
    """

    def register_handler(handler: PageHandler) -> PageHandler:
        ROUTES.append(
            (
                method,
                path.replace("{id}", "{id:[0-9]{1,15}}").replace("{key}", r"{key:[^/\x00]{1,200}}"),
                handler,
            )
        )
        return handler

    return register_handler


def clean_fields(values: Mapping[str, object]) -> MultiDict[str]:
    """Return the text values in a storable form, with LF line endings. File uploads are left out."""
    return MultiDict(
        (name, sanitize_text(value).replace("\r\n", "\n"))
        for name, value in values.items()
        if isinstance(value, str)
    )


@dataclass(frozen=True)
class PageRequest:
    """A request from a signed-in user. `fields` holds the form values on a POST, and the query on a GET."""

    ctx: Context
    request: web.Request
    actor: Actor
    csrf_token: str
    fields: MultiDict[str]

    @property
    def translator(self) -> Translator:
        """The translator for the language of this request."""
        return Translator(select_language(self.request))

    @property
    def query(self) -> MultiDict[str]:
        """The values of the query string, on a POST too."""
        return clean_fields(self.request.query)

    @property
    def id(self) -> int:
        """The `{id}` segment of the path."""
        return int(self.request.match_info["id"])

    @property
    def key(self) -> str:
        """The `{key}` segment of the path."""
        return self.request.match_info["key"]

    @property
    def form_key(self) -> str | None:
        """The idempotency key of one rendering of a form, whatever its values. None without a `nonce` field."""
        token = self.fields.get("nonce", "").strip()
        return f"console:{self.actor.id}:{token[:40]}" if token else None

    @property
    def request_key(self) -> str | None:
        """The idempotency key of one rendering of a form together with its submitted values.

        It does not cover an uploaded file: add the file with `derive_request_key`.
        """
        values = (part for field in self.fields.items() if field[0] != "csrf" for part in field)
        return derive_request_key(self.form_key, self.request.path, *values)

    @property
    def can_publish_directly(self) -> bool:
        """Whether the actor's own changes are published without another person's review."""
        return publishing.can_publish_immediately(self.ctx, self.actor)

    def get_agent_label(self, agent: str) -> str:
        """Return the display label of `agent`, or `agent` itself if it is a URL."""
        return self.translator.localize(_AGENT_LABELS.get(agent, agent))

    @property
    def agent_options(self) -> list[tuple[str, str]]:
        """The kind and the label of each configured agent, with the default first."""
        return [
            (
                agents.get_agent_kind(agent),
                self.translator.translate("{agent} (billed)", agent=self.get_agent_label(agent))
                if get_capabilities(agent).is_billed
                else self.get_agent_label(agent),
            )
            for agent in agents.list_agents(self.ctx.settings)
        ]

    def render_page(self, template_name: str, status: int = 200, /, **template_values: Any) -> web.Response:
        """Render `<template_name>.html` for the signed-in user, showing and clearing any flash messages."""
        cookies = self.request.cookies
        flashes = {kind: unquote(cookies[name]) for kind, name in _FLASH_COOKIES.items() if cookies.get(name)}
        response = render_template(
            self.request, template_name, status, page_request=self, flashes=flashes, **template_values
        )
        for kind in flashes:
            response.del_cookie(_FLASH_COOKIES[kind])
        return response

    def redirect_to(self, path: str | URL, message: str = "", *, warning: str = "") -> web.Response:
        """Return a 303 redirect to `path`, which shows `message` as a success and `warning` in a second banner."""
        location = str(path) if isinstance(path, URL) else quote(path, safe="/?=&")
        response = web.Response(status=303, headers={"Location": location})
        for kind, text in (("success", message), ("warning", warning)):
            if text:
                value = quote(
                    self.translator.localize(text).encode()[:_MAX_FLASH_BYTES].decode(errors="ignore")
                )
                response.set_cookie(_FLASH_COOKIES[kind], value, max_age=30, httponly=True, samesite="Lax")
        return response
