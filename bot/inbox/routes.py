"""Registers Intercom's routes with the web app."""

from functools import partial

from aiohttp import web

from bot.inbox import canvas_kit, webhooks
from bot.services.context import Context


async def _handle_head_request(request: web.Request) -> web.Response:
    """Respond with 200 to the HEAD request with which Intercom tests a URL before saving it."""
    return web.Response()


def register_routes(ctx: Context, app: web.Application) -> None:
    """Add the webhook, Fin Agent API and Canvas Kit routes to `app`."""
    for path, handler in (
        ("/intercom/webhooks", webhooks.receive_webhook),
        ("/intercom/fin", webhooks.receive_fin_event),
        ("/intercom/canvas/initialize", canvas_kit.handle_canvas_request),
        ("/intercom/canvas/submit", canvas_kit.handle_canvas_request),
    ):
        app.router.add_post(path, partial(handler, ctx))
        app.router.add_head(path, _handle_head_request)
