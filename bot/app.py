"""Dependency wiring: builds the context, the job worker and the web application.

The interfaces and the worker are imported lazily, so that a CLI command loads only the modules it uses.
"""

import asyncio
import gc
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from types import LazyImportType

import aiohttp
import structlog
lazy from aiohttp import web

from bot.intercom.client import IntercomClient
from bot.llm.client import ModelRegistry
from bot.services.context import Context
from bot.settings import Settings
from storage import jobs
from storage.database import Database
from storage.domain.errors import UserError
lazy from bot import jobs as background_jobs
lazy from bot.api import health
lazy from bot.api import routes as api_routes
lazy from bot.console import routes as console_routes
lazy from bot.diagnostics.findings import Probe
lazy from bot.inbox import jobs as inbox_jobs
lazy from bot.inbox import routes as inbox_routes
lazy from bot.slack import jobs as slack_jobs
lazy from bot.slack import routes as slack_routes
lazy from bot.slack.client import SlackClient
lazy from bot.slack.diagnostics import probe_slack
lazy from storage.worker import CONCURRENCY_BY_QUEUE, SHUTDOWN_GRACE_SECONDS, Worker, cancel_tasks

log = structlog.get_logger()
MAX_REQUEST_BYTES = 5_000_000


@asynccontextmanager
async def open_context(
    settings: Settings, *, with_private_worker: bool = False, prepare_database: bool = True
) -> AsyncIterator[Context]:
    """Yield a `Context` with the database, HTTP, Intercom and model clients, and close them on exit.

    With `with_private_worker`, this process also runs a worker on a private queue, so the runs that it starts
    use its own `settings` whether or not a server is running. With `prepare_database`, the schema is checked
    first: an outdated embedded database is migrated, and an outdated external one raises UnavailableError.
    """
    async with AsyncExitStack() as stack:
        database = Database(
            settings.database_url.get_secret_value() if settings.database_url else None, settings.home
        )
        stack.push_async_callback(database.close)
        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=15),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        http = await stack.enter_async_context(session)
        models = ModelRegistry(settings)
        stack.push_async_callback(models.close)
        if prepare_database:
            await database.ensure_schema()
        private_queue = jobs.PRIVATE_QUEUE_PREFIX + secrets.token_hex(8) if with_private_worker else None
        ctx = Context(settings, database, http, IntercomClient(settings, http), models, private_queue)
        if private_queue:
            await stack.enter_async_context(_run_worker(ctx, None))
        yield ctx


def _create_slack_client(ctx: Context) -> SlackClient | None:
    """Return the Slack client, or None if SLACK_BOT_TOKEN is not set."""
    if ctx.settings.slack_bot_token is None:
        return None
    return SlackClient(ctx)


def create_probes(ctx: Context) -> list[Probe]:
    """Return the `evaldesk doctor` probes of the interfaces."""
    return [partial(probe_slack, _create_slack_client(ctx))]


@asynccontextmanager
async def _run_worker(ctx: Context, slack_client: SlackClient | None) -> AsyncIterator[None]:
    """Run a job worker for the duration of the block. If `ctx.queue` is set, it serves only that queue."""
    registry = jobs.JobRegistry()
    background_jobs.register_jobs(ctx, registry)
    if ctx.queue is None:
        inbox_jobs.register_jobs(ctx, registry)
    if slack_client:
        slack_jobs.register_jobs(slack_client, registry)
    slots_by_queue = (
        {ctx.queue: CONCURRENCY_BY_QUEUE[jobs.TRIALS_QUEUE]} if ctx.queue else CONCURRENCY_BY_QUEUE
    )
    worker_task = asyncio.create_task(Worker(ctx.db, registry).run_until_cancelled(slots_by_queue))
    try:
        yield
    finally:
        await cancel_tasks([worker_task], timeout_seconds=3 * SHUTDOWN_GRACE_SECONDS)


def create_web_app(
    ctx: Context, slack_client: SlackClient | None, *, monitoring_only: bool = False
) -> web.Application:
    """Return the aiohttp application. With `monitoring_only`, it serves only /healthz and /metrics."""
    app = web.Application(middlewares=[api_routes.handle_errors], client_max_size=MAX_REQUEST_BYTES)
    health.register_routes(ctx, app)
    if not monitoring_only:
        api_routes.register_routes(ctx, app)
        inbox_routes.register_routes(ctx, app)
        slack_routes.register_routes(slack_client, app)
        console_routes.register_routes(
            ctx, app, slack_client.refresh_actor if slack_client else None, create_probes(ctx)
        )
    return app


def resolve_lazy_imports() -> None:
    """Import what the loaded modules of `bot` import lazily, so that no request or job blocks on an import.

    This skips `bot.cli` and `bot.app`, which have already loaded the components that this process uses, and
    `bot.llm`, which imports only the configured providers' libraries and does so in a thread.
    """
    visited_names: set[str] = set()
    while module_names := sys.modules.keys() - visited_names:
        visited_names |= module_names
        for module_name in module_names:
            if module_name.startswith("bot.") and not module_name.startswith(
                ("bot.cli", "bot.app", "bot.llm")
            ):
                module = sys.modules[module_name]
                for name, value in list(vars(module).items()):
                    if isinstance(value, LazyImportType):
                        getattr(module, name)


@asynccontextmanager
async def run_services(
    ctx: Context, *, with_web: bool, with_worker: bool, port: int | None
) -> AsyncIterator[None]:
    """Run the job worker (if `with_worker`) and an HTTP server (if `port` is set) for the duration of the
    block.

    Without `with_web`, the server has only /healthz and /metrics. Raise UserError if `port` cannot be bound.
    """

    slack_client = _create_slack_client(ctx)
    async with AsyncExitStack() as stack:
        if with_worker:
            await ctx.models.preload_providers()
            await stack.enter_async_context(_run_worker(ctx, slack_client))
        if port is not None:
            # The access log is disabled because the URL of a sign-in link contains its token.
            runner = web.AppRunner(
                create_web_app(ctx, slack_client, monitoring_only=not with_web),
                access_log=None,
                shutdown_timeout=3,
            )
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            try:
                await web.TCPSite(runner, ctx.settings.host, port, backlog=1024).start()
            except OSError as error:
                raise UserError(
                    "Cannot listen on {address} ({cause}); set another PORT.",
                    address=f"{ctx.settings.host}:{port}",
                    cause=error.strerror,
                ) from None
        resolve_lazy_imports()
        # Objects created at start-up are never freed. Freezing them excludes them from garbage collections,
        # whose pauses would otherwise delay every request.
        gc.freeze()
        log.info("started", web=with_web, worker=with_worker, port=port)
        yield
