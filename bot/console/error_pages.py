"""Renders HTTP errors and unhandled exceptions as console pages, instead of aiohttp's plain text."""

from collections.abc import Awaitable, Callable
from functools import partial

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from bot.console.page_request import PageRequest
from bot.console.rendering import render_template
from bot.formats.input_file import MAX_FILE_BYTES
from storage.database import OUTAGE_ERRORS
from storage.domain.messages import Translatable

log = structlog.get_logger()
# The clients of these paths are programs, which do not expect an HTML error page.
_NON_HTML_PATH_PREFIXES = ("/api/", "/slack/", "/intercom/", "/static/", "/metrics", "/healthz")
_ERROR_TEXTS_BY_STATUS = {
    400: (
        Translatable("That request could not be read"),
        Translatable("Go back, load the page again, and retry."),
    ),
    404: (
        Translatable("There is no such page"),
        Translatable("Check the address. What it showed may have been deleted."),
    ),
    405: (
        Translatable("That address cannot be opened this way"),
        Translatable("Go back, and use the page's own links and buttons."),
    ),
    413: (
        Translatable("That is too large to send"),
        Translatable(
            "It is over the limit of {megabytes} MB, and nothing was saved. Go back, and send a smaller file.",
            megabytes=MAX_FILE_BYTES // 1_000_000,
        ),
    ),
    500: (
        Translatable("Something went wrong"),
        Translatable(
            "The error is in the server's log. Go back, and check whether your change was saved before you retry."
        ),
    ),
    503: (Translatable("The database is not answering"), Translatable("Try again in a minute.")),
}


def create_error_middleware(
    find_page_request: Callable[[web.Request], Awaitable[PageRequest | None]],
) -> Middleware:
    """Return the middleware that renders error pages.

    `find_page_request` returns the signed-in user's request, which the sidebar needs, or None.
    """

    @web.middleware
    async def render_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith(_NON_HTML_PATH_PREFIXES):
            return await handler(request)
        headers = {}
        try:
            return await handler(request)
        except web.HTTPError as error:
            status = error.status
            headers = {name: value for name, value in error.headers.items() if name == "Allow"}
        except OUTAGE_ERRORS:
            status = 503
        except Exception:
            log.exception("console_page_failed", method=request.method, path=request.path)
            status = 500
        title, message = _ERROR_TEXTS_BY_STATUS.get(status, _ERROR_TEXTS_BY_STATUS[400])
        page_request = await find_page_request(request) if status < 500 else None
        response = (page_request.render_page if page_request else partial(render_template, request))(
            "error", status, title=title, message=message
        )
        response.headers.update(headers)
        return response

    return render_errors
