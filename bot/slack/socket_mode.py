"""The Socket Mode connection to Slack.

slack_sdk's client is not used, because after a failed handshake it retries the same single-use URL.
"""

import asyncio
import json
import secrets
import time
from contextlib import suppress
from typing import Any

import aiohttp
import structlog
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest
from slack_sdk.errors import SlackApiError

from bot.services.context import Context
from bot.slack.client import SlackClient
from bot.slack.web_client import get_error_code
from storage import socket_status

log = structlog.get_logger()
MIN_RECONNECT_DELAY_SECONDS = 0.5
MAX_RECONNECT_DELAY_SECONDS = 30.0
STABLE_CONNECTION_SECONDS = 30  # a connection that lasted this long resets the backoff
PING_INTERVAL_SECONDS = 10
HELLO_TIMEOUT_SECONDS = 15


async def count_processes(ctx: Context) -> dict[socket_status.SocketState, int]:
    """Return the number of running web processes in each connection state."""
    async with ctx.db.connection() as connection:
        return await socket_status.count_processes(connection)


class SocketConnection:
    """A WebSocket connection that passes Slack's events to Bolt, and reconnects with backoff."""

    def __init__(self, slack_client: SlackClient, bolt_app: AsyncApp, app_token: str) -> None:
        self._slack_client, self._bolt_app, self._app_token = slack_client, bolt_app, app_token
        self._process_id = secrets.token_hex(8)
        self._state: socket_status.SocketState = "disconnected"
        self._state_changed = asyncio.Event()

    async def run_forever(self) -> None:
        """Stay connected, and report the connection state, until cancelled."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._send_heartbeats())
                tasks.create_task(self._maintain_connection())
        finally:
            await self._save_state(None)

    async def _maintain_connection(self) -> None:
        delay_seconds = MIN_RECONNECT_DELAY_SECONDS
        while True:
            started_at = time.monotonic()
            try:
                await self._receive_envelopes()
            except SlackApiError as error:
                log.error("slack_socket_refused", setting="SLACK_APP_TOKEN", code=get_error_code(error))
            except Exception as error:
                log.warning("slack_socket_failed", exc_info=error)
            was_connected = self._state == "connected"
            self._set_state("disconnected")
            if was_connected and time.monotonic() - started_at >= STABLE_CONNECTION_SECONDS:
                delay_seconds = MIN_RECONNECT_DELAY_SECONDS
                continue
            await asyncio.sleep(delay_seconds)
            delay_seconds = min(2 * delay_seconds, MAX_RECONNECT_DELAY_SECONDS)

    async def _receive_envelopes(self) -> None:
        """Connect to a new single-use URL, and return when the connection ends."""
        api = self._slack_client.api
        url = (await api.apps_connections_open(app_token=self._app_token))["url"]
        async with (
            self._slack_client.ctx.http.ws_connect(
                url, heartbeat=PING_INTERVAL_SECONDS, proxy=api.proxy
            ) as socket,
            asyncio.TaskGroup() as dispatch_tasks,
            asyncio.timeout(HELLO_TIMEOUT_SECONDS) as hello_timeout,
        ):
            async for frame in socket:
                if frame.type is not aiohttp.WSMsgType.TEXT:
                    continue
                envelope = frame.json()
                if envelope.get("type") == "hello":
                    hello_timeout.reschedule(None)
                    self._set_state("connected")
                elif envelope.get("type") == "disconnect":
                    log.info("slack_socket_closing", reason=envelope.get("reason"))
                    return
                elif "envelope_id" in envelope:
                    dispatch_tasks.create_task(self._dispatch_envelope(socket, envelope))

    async def _dispatch_envelope(
        self, socket: aiohttp.ClientWebSocketResponse, envelope: dict[str, Any]
    ) -> None:
        """Acknowledge `envelope` only after its listener has stored it. Slack resends unacknowledged events."""
        try:
            request = AsyncBoltRequest(mode="socket_mode", body=envelope["payload"])
            response = await self._bolt_app.async_dispatch(request)
            if response.status == 200:
                payload = {"payload": json.loads(response.body)} if response.body else {}
                await socket.send_json({"envelope_id": envelope["envelope_id"], **payload})
        except Exception:
            log.exception("slack_envelope_failed", envelope=envelope["envelope_id"])

    def _set_state(self, state: socket_status.SocketState) -> None:
        self._state = state
        self._state_changed.set()

    async def _send_heartbeats(self) -> None:
        while True:
            self._state_changed.clear()
            await self._save_state(self._state)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._state_changed.wait(), socket_status.HEARTBEAT_SECONDS)

    async def _save_state(self, state: socket_status.SocketState | None) -> None:
        """Store this process's connection `state`, or None at shutdown. A failure is only logged."""
        try:
            async with (
                asyncio.timeout(socket_status.HEARTBEAT_SECONDS),
                self._slack_client.ctx.db.transaction() as connection,
            ):
                await socket_status.save_state(connection, self._process_id, state)
        except Exception as error:
            log.warning("slack_socket_state_not_saved", exc_info=error)
