"""Registers Slack's routes with the web app."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import structlog
from aiohttp import web
from slack_bolt.adapter.aiohttp import to_aiohttp_response, to_bolt_request
from slack_sdk.errors import SlackApiError
from slack_sdk.signature import SignatureVerifier

from bot.slack.client import SlackClient
from bot.slack.listeners import Listeners
from bot.slack.socket_mode import SocketConnection
from storage.domain.errors import UnavailableError

log = structlog.get_logger()


def register_routes(slack_client: SlackClient | None, app: web.Application) -> None:
    """Add POST /slack/events to `app`, and run Socket Mode with it if SLACK_APP_TOKEN is set.

    Without a `slack_client` or SLACK_SIGNING_SECRET, the route responds with 401.
    """
    settings = slack_client and slack_client.ctx.settings
    bolt_app = slack_client and Listeners(slack_client).create_bolt_app()

    async def handle_request(request: web.Request) -> web.Response:
        if not (bolt_app and settings and settings.slack_signing_secret) or not await _has_valid_signature(
            request, settings.slack_signing_secret.get_secret_value()
        ):
            return web.Response(status=401, text="Bad or missing signature.")
        try:
            bolt_request = await to_bolt_request(request)
        except ValueError, TypeError, AttributeError, RecursionError:
            return web.Response(status=400, text="This is not a payload that Slack sends.")
        return await to_aiohttp_response(await bolt_app.async_dispatch(bolt_request))

    async def manage_connection(_: web.Application) -> AsyncIterator[None]:
        assert slack_client and bolt_app and settings
        try:
            async with asyncio.timeout(5):
                await slack_client.get_bot_identity()
        except UnavailableError, TimeoutError, SlackApiError:
            log.warning("slack_unreachable")
        if settings.slack_app_token is None:
            yield
            return
        socket = SocketConnection(slack_client, bolt_app, settings.slack_app_token.get_secret_value())
        task = asyncio.create_task(socket.run_forever())
        yield
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    app.router.add_post("/slack/events", handle_request)
    if slack_client:
        app.cleanup_ctx.append(manage_connection)


async def _has_valid_signature(request: web.Request, secret: str) -> bool:
    try:
        return SignatureVerifier(secret).is_valid_request(await request.read(), dict(request.headers))
    except ValueError, TypeError, OverflowError:
        return False
