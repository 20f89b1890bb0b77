"""Commands that stop, back up and restore the embedded database."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from bot.cli import runtime
lazy from storage.embedded_postgres import EmbeddedPostgres

commands = typer.Typer()
BackupFileArgument = Annotated[Path, typer.Argument(metavar="file")]


def _run_on_database[T](operation: Callable[[EmbeddedPostgres], T]) -> T:
    async def run_operation() -> T:
        return operation(EmbeddedPostgres(runtime.load_settings().home))

    return runtime.run_coroutine(run_operation())


def _require_embedded(postgres_tool: str) -> None:
    """Exit with an error that recommends `postgres_tool` if DATABASE_URL is set."""
    if runtime.load_settings().database_url:
        runtime.exit_with_error(
            f"This is for the embedded database, and DATABASE_URL names another. Use {postgres_tool} on that."
        )


@commands.command("stop")
def stop_database() -> None:
    """Stop the embedded database."""
    was_running = _run_on_database(lambda database: database.stop_server())
    print("Stopped the embedded database." if was_running else "The embedded database is not running.")


@commands.command("backup")
def back_up_database(backup_path: BackupFileArgument) -> None:
    """Copy the embedded database to a file, also while it is in use."""
    _require_embedded("pg_dump")
    _run_on_database(lambda database: database.create_backup(backup_path))
    print(f"Wrote {backup_path}.")


@commands.command("restore")
def restore_database(backup_path: BackupFileArgument) -> None:
    """Make an embedded database from a backup, in an EVALDESK_HOME that has none."""
    _require_embedded("pg_restore")
    _run_on_database(lambda database: database.restore_backup(backup_path))
    print("Restored.")
