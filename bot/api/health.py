"""The /healthz and /metrics endpoints."""

import asyncio
from dataclasses import asdict

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, Gauge, generate_latest

from bot.api.routes import authorize_request
from bot.diagnostics.service_status import load_service_status
from bot.services.context import Context

_BACKLOG_GAUGES = {
    "waiting": Gauge("evaldesk_jobs_waiting", "Jobs that are due and not started"),
    "oldest_seconds": Gauge("evaldesk_jobs_oldest_seconds", "How long the oldest of them has waited"),
    "running": Gauge("evaldesk_jobs_running", "Jobs under way"),
    "failed": Gauge("evaldesk_jobs_failed", "Jobs that failed for good in the last week"),
    "workers": Gauge("evaldesk_worker_loops", "Worker loops with a recent heartbeat; a worker has two"),
    "postponed": Gauge("evaldesk_jobs_postponed", "Jobs whose last attempt ended in an outage"),
    "outage_seconds": Gauge("evaldesk_jobs_outage_seconds", "The longest time that a job has been postponed"),
}
_SLACK_SOCKETS_GAUGE = Gauge(
    "evaldesk_slack_sockets", "Web processes in Socket Mode, by connection state", ["state"]
)
_STALE_CARDS_GAUGE = Gauge(
    "evaldesk_slack_stale_cards", "Slack cards whose redraw failed and is being retried"
)


def register_routes(ctx: Context, app: web.Application) -> None:
    """Add /healthz, which is public, and /metrics, which needs the `metrics` or `read` scope, to `app`."""

    async def check_health(request: web.Request) -> web.Response:
        # A separate task, so that the timeout does not wait for a connection to a hung database to close.
        ping_task = asyncio.ensure_future(ctx.db.is_reachable())
        await asyncio.wait([ping_task], timeout=3)
        if ping_task.done() and ping_task.result():
            return web.Response(text="ok")
        ping_task.cancel()
        return web.Response(status=503, text="The database is not answering.")

    async def get_metrics(request: web.Request) -> web.Response:
        await authorize_request(ctx, request, "metrics", "read")
        status = await load_service_status(ctx)
        for name, value in asdict(status.backlog).items():
            _BACKLOG_GAUGES[name].set(value)
        for state, process_count in status.socket_counts_by_state.items():
            _SLACK_SOCKETS_GAUGE.labels(state).set(process_count)
        _STALE_CARDS_GAUGE.set(status.stale_card_count)
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    app.router.add_get("/healthz", check_health)
    app.router.add_get("/metrics", get_metrics)
