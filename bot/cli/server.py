"""Commands that run the web server and the workers, and migrate their database."""

import logging
from typing import Annotated

import typer

from bot.cli import runtime
lazy from bot.app import run_services
lazy from bot.services.context import Context
lazy from bot.settings import Settings

commands = typer.Typer()
RequireDatabaseUrlOption = Annotated[
    bool, typer.Option("--require-database-url", help="Refuse to use the embedded database.")
]


def _load_settings(require_database_url: bool) -> Settings:
    settings = runtime.load_settings()
    if require_database_url and settings.database_url is None:
        runtime.exit_with_error(
            "DATABASE_URL is not set. A dyno's disk does not last, so attach a PostgreSQL database and set it."
        )
    return settings


def _run_service(settings: Settings, *, web: bool, worker: bool, port: int | None) -> None:
    async def serve_until_stopped(ctx: Context) -> None:
        async with run_services(ctx, with_web=web, with_worker=worker, port=port):
            await runtime.wait_for_stop_signal()

    runtime.run_with_context(serve_until_stopped, settings, logging.INFO)


@commands.command("serve")
def run_server(
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Leave the jobs to `evaldesk work`.")
    ] = False,
    require_database_url: RequireDatabaseUrlOption = False,
) -> None:
    """Run the web server and a worker."""
    settings = _load_settings(require_database_url)
    _run_service(settings, web=True, worker=not no_worker, port=settings.port)


@commands.command("work")
def run_worker(
    port: Annotated[
        int | None, typer.Option("--port", help="Serve this worker's /healthz and /metrics there.")
    ] = None,
    require_database_url: RequireDatabaseUrlOption = False,
) -> None:
    """Run a worker."""
    _run_service(_load_settings(require_database_url), web=False, worker=True, port=port)


@commands.command("migrate")
def migrate_database(require_database_url: RequireDatabaseUrlOption = False) -> None:
    """Bring the database's tables up to date."""
    runtime.run_with_context(
        lambda ctx: ctx.db.apply_migrations(), _load_settings(require_database_url), prepare_database=False
    )
    print("The database is up to date.")
