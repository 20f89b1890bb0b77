"""Registers the console's routes, and applies sign-in, sessions, CSRF checks and security headers to every page."""

import asyncio
import hashlib
import hmac
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib import import_module
from operator import attrgetter
from pkgutil import iter_modules

from aiohttp import web
from async_lru import alru_cache
from multidict import MultiDict

from bot.changes.errors import ActionableError
from bot.console import error_pages, language, pages, return_path
from bot.console.page_request import ROUTES, PageHandler, PageRequest, clean_fields
from bot.console.pages.setup import SETUP_PATH, register_probes
from bot.console.rendering import render_template
from bot.console.static_files import STATIC_DIRECTORY, get_cache_control
from bot.diagnostics.findings import Probe
from bot.formats.input_file import MAX_FILE_BYTES
from bot.services import authorization
from bot.services.context import Context
from storage import credentials
from storage.database import OUTAGE_ERRORS
from storage.domain.documents import Actor
from storage.domain.errors import ForbiddenError, MissingSettingError, NotFoundError, UserError
from storage.domain.messages import Translatable
from storage.domain.setup_hints import has_setup_hint

_SESSION_COOKIE = "evaldesk_session"
_SAVED_DRAFT_COOKIE = "evaldesk_saved_draft"  # read by drafts.js
_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}
_MAX_REQUEST_BYTES = MAX_FILE_BYTES + 100_000  # an uploaded file plus the other fields of its form
_POLL_ACTOR_TTL_SECONDS = 15  # how long polling requests reuse the permissions fetched from Slack
_SETUP_REFRESH_TIMEOUT_SECONDS = 0.5


class SessionAuthenticator:
    """Signs users in and out, and checks the session and the CSRF token before a page handler runs."""

    def __init__(self, ctx: Context, fetch_slack_actor: authorization.ActorRefresher | None) -> None:
        self._ctx = ctx
        cache_by_actor_id = alru_cache(maxsize=None, ttl=_POLL_ACTOR_TTL_SECONDS, key=attrgetter("id"))
        self._get_slack_actor = cache_by_actor_id(fetch_slack_actor) if fetch_slack_actor else None

    async def show_sign_in_page(self, request: web.Request) -> web.Response:
        """Show the sign-in button. Only its POST consumes the token, so a link preview cannot invalidate the link."""
        return render_template(
            request,
            "sign_in",
            token=request.query.get("token", ""),
            error="",
            has_return_path=bool(return_path.get_path(request)),
        )

    async def sign_in(self, request: web.Request) -> web.Response:
        """Exchange a sign-in link's token for a session cookie, and redirect to the page first requested."""
        if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            return render_template(
                request,
                "sign_in",
                403,
                token="",
                error=Translatable("Open the sign-in link itself, and press its button."),
            )
        fields = clean_fields(await request.post())
        async with self._ctx.db.transaction() as connection:
            session_token = await credentials.exchange_link(
                connection, fields.get("token", ""), fields.get("nonce", ""), authorization.SESSION_LIFETIME
            )
        if session_token is None:
            return render_template(
                request,
                "sign_in",
                401,
                token="",
                error=Translatable("That link has expired, or was already used."),
            )
        response = web.Response(status=303, headers={"Location": return_path.get_path(request) or "/"})
        return_path.clear_path(response)
        is_https = self._ctx.settings.base_url.startswith("https:")
        response.set_cookie(
            _SESSION_COOKIE,
            session_token,
            max_age=int(authorization.SESSION_LIFETIME.total_seconds()),
            httponly=True,
            samesite="Lax",
            secure=is_https,
        )
        return response

    async def sign_out(self, page_request: PageRequest) -> web.Response:
        """Revoke the session, delete its cookie and redirect to the sign-in page."""
        async with self._ctx.db.connection() as connection:
            await credentials.consume_credential(
                connection, "session", page_request.request.cookies[_SESSION_COOKIE]
            )
        response = page_request.redirect_to("/sign-in")
        response.del_cookie(_SESSION_COOKIE)
        return response

    async def _refresh_slack_actor(self, actor: Actor, is_poll: bool) -> Actor:
        """Return `actor` with their current permissions in Slack. An actor from elsewhere is returned
        unchanged.

        If `is_poll`, a result cached within `_POLL_ACTOR_TTL_SECONDS` is reused.
        """
        if not actor.id.startswith("slack:"):
            return actor
        if self._get_slack_actor is None:
            raise ForbiddenError("Slack is no longer connected, so your rights cannot be checked.")
        if not is_poll:
            self._get_slack_actor.cache_invalidate(actor)
        return await self._get_slack_actor(actor)

    async def _get_current_actor(self, actor: Actor, request: web.Request) -> Actor:
        """Return `actor` with the permissions that apply to `request`.

        The Set-up page has to load during an outage and shows no document, so it falls back to the
        permissions stored in the session if Slack is slow or unavailable.
        """
        is_get = request.method == "GET"
        if not (is_get and request.path == SETUP_PATH):
            return await self._refresh_slack_actor(actor, is_get and "X-Poll" in request.headers)
        try:
            async with asyncio.timeout(_SETUP_REFRESH_TIMEOUT_SECONDS):
                return await self._refresh_slack_actor(actor, is_poll=False)
        except (TimeoutError, *OUTAGE_ERRORS):
            return actor

    async def _authenticate_request(self, request: web.Request) -> PageRequest | None:
        """Return a `PageRequest` with empty `fields`, or None if `request` has no valid session."""
        session_token = request.cookies.get(_SESSION_COOKIE, "")
        async with self._ctx.db.connection() as connection:
            session = await credentials.find_credential(connection, "session", session_token)
        if session is None:
            return None
        actor = await self._get_current_actor(session.actor, request)
        csrf_token = hmac.new(session_token.encode(), b"csrf", hashlib.sha256).hexdigest()
        return PageRequest(self._ctx, request, actor, csrf_token, MultiDict())

    async def find_page_request(self, request: web.Request) -> PageRequest | None:
        """Return the authenticated request, or None if there is no valid session or it cannot be verified."""
        with suppress(ForbiddenError, *OUTAGE_ERRORS):
            return await self._authenticate_request(request)
        return None

    async def handle_page_request(self, handler: PageHandler, request: web.Request) -> web.StreamResponse:
        """Authenticate `request`, check the CSRF token of a POST, and call `handler`.

        A request without a session is redirected to the sign-in page. A UserError is rendered as an error
        page.
        """
        try:
            authenticated_request = await self._authenticate_request(request)
        except ForbiddenError as error:
            return render_template(request, "sign_in", 403, token="", error=error.message)
        except OUTAGE_ERRORS:
            return render_template(
                request,
                "sign_in",
                503,
                token="",
                error=Translatable("Slack or the database is not answering. Try again in a minute."),
            )
        if authenticated_request is None:
            redirect = web.Response(status=303, headers={"Location": "/sign-in"})
            return_path.store_path(request, redirect)
            return redirect
        if (request.content_length or 0) > _MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(_MAX_REQUEST_BYTES)
        request = request.clone(client_max_size=_MAX_REQUEST_BYTES)
        try:
            raw_fields = await request.post() if request.method == "POST" else request.query
        except ValueError, LookupError:  # a malformed body, or an unknown character set
            raise web.HTTPBadRequest from None
        page_request = replace(authenticated_request, request=request, fields=clean_fields(raw_fields))
        try:
            if request.method == "POST" and not hmac.compare_digest(
                page_request.fields.get("csrf", "").encode(), page_request.csrf_token.encode()
            ):
                raise ForbiddenError(
                    "This form is from an earlier session or another site. Go back, load the page again, and retry."
                )
            response = await handler(page_request)
            if response.status == 303 and re.fullmatch(
                r"\w{1,32}", draft_id := page_request.fields.get("draft", ""), re.ASCII
            ):
                response.set_cookie(_SAVED_DRAFT_COOKIE, draft_id, samesite="Lax")
            return response
        except UserError as error:
            status = (
                404 if isinstance(error, NotFoundError) else 403 if isinstance(error, ForbiddenError) else 409
            )
            needs_setup = isinstance(error, MissingSettingError) or has_setup_hint(error.message)
            actionable_error = error if isinstance(error, ActionableError) else None
            return page_request.render_page(
                "user_error",
                status,
                message=error.message,
                actionable_error=actionable_error,
                needs_setup=needs_setup,
            )
        finally:
            # aiohttp closes the uploads of the original request, but not those of a clone.
            for value in raw_fields.values():
                if isinstance(value, web.FileField):
                    value.file.close()


async def _add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)
    response.headers["Cache-Control"] = get_cache_control(request)


def register_routes(
    ctx: Context,
    app: web.Application,
    fetch_slack_actor: authorization.ActorRefresher | None,
    probes: Sequence[Probe],
) -> None:
    """Add the console's pages, static files, error middleware and security headers to `app`.

    `fetch_slack_actor` is None if Slack is not configured. `probes` are run from the Set-up page.
    """
    # Importing a page module adds its routes to ROUTES.
    for module in iter_modules(pages.__path__):
        import_module(f"{pages.__name__}.{module.name}")
    authenticator = SessionAuthenticator(ctx, fetch_slack_actor)
    register_probes(app, ctx, probes)
    app.middlewares.append(error_pages.create_error_middleware(authenticator.find_page_request))
    app.on_response_prepare.append(_add_security_headers)
    app.router.add_static("/static", STATIC_DIRECTORY)
    app.router.add_get("/sign-in", authenticator.show_sign_in_page)
    app.router.add_post("/sign-in", authenticator.sign_in)
    app.router.add_post("/language", language.set_language)
    for method, path, handler in (*ROUTES, ("POST", "/sign-out", authenticator.sign_out)):
        app.router.add_route(method, path, partial(authenticator.handle_page_request, handler))
