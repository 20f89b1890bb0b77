"""Tests of the embedded database, the migrations and the Procfile."""

import asyncio
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage.embedded_postgres import EmbeddedPostgres
from storage.tables import metadata
from tests.harness.app import create_clean_environment
from tests.harness.commands import run_command
from tests.harness.messages import has_message

ROOT = Path(__file__).parents[2]
BIN_DIRECTORY = Path(sys.executable).parent


@pytest.fixture
def home(tmp_path):
    (home := tmp_path / "private" / "a home").parent.mkdir(mode=0o700)
    yield home
    EmbeddedPostgres(home).delete_cluster()


async def test_the_embedded_database_is_shared_survives_kill_9_and_keeps_permissions(home, tmp_path):
    def run_cli(*arguments):
        return run_command(
            create_clean_environment() | {"EVALDESK_HOME": str(home)}, *arguments, cwd=tmp_path
        )

    def read_permissions():
        return {
            directory: (directory.stat().st_mode, directory.stat().st_uid)
            for directory in (*home.parents, *Path(sys.prefix).parents, Path(sys.prefix))
        }

    original_permissions = read_permissions()
    for name in "abc":
        (tmp_path / f"{name}.csv").write_text("Where is my order?")
    assert [
        result.exit_code
        for result in await asyncio.gather(*(run_cli("import", f"{name}.csv") for name in "abc"))
    ] == [0, 0, 0]
    server = psutil.Process(int((home / "postgres/data/postmaster.pid").read_text().split()[0]))
    assert server.net_connections("inet") == []
    for process in (*server.children(), server):
        with suppress(psutil.NoSuchProcess):
            process.kill()
    assert len((await run_cli("changes", "--json")).json) == 3
    assert (await run_cli("stop")).stdout == "Stopped the embedded database.\n"
    assert read_permissions() == original_permissions


async def test_the_migrations_produce_the_declared_schema(service_harness):
    def list_schema_differences(connection):
        comparison_options = {
            "include_name": lambda name, kind, _: kind != "table" or not name.startswith("procrastinate_"),
            "compare_server_default": True,
        }
        return compare_metadata(MigrationContext.configure(connection, opts=comparison_options), metadata)

    async with service_harness.ctx.db.connection() as connection:
        assert await connection.run_sync(list_schema_differences) == []


@pytest.mark.slow
async def test_the_procfile_processes_start_only_with_a_database_url(service_harness, postgres):
    harness = service_harness
    harness.database_url = await postgres.create(template="template0")
    environment = harness.environment | {
        "PATH": f"{BIN_DIRECTORY}:{os.defpath}",
        "EVALDESK_HOST": "127.0.0.1",
        "DATABASE_URL": harness.database_url.replace("postgresql:", "postgres:"),
    }

    def start_honcho(*process_types, **extra_environment):
        arguments = ("--procfile", ROOT / "Procfile", "start", "--port", str(harness.port), *process_types)
        return asyncio.create_subprocess_exec(
            BIN_DIRECTORY / "honcho",
            *arguments,
            env=environment | extra_environment,
            cwd=harness.directory,
            stdout=asyncio.subprocess.PIPE,
        )

    for process in [await start_honcho(name, DATABASE_URL="") for name in ("release", "web", "worker")]:
        assert b"DATABASE_URL is not set" in (await process.communicate())[0] and process.returncode == 2
    assert b"up to date" in (await (await start_honcho("release")).communicate())[0]

    honcho_process = await start_honcho("web", "worker")
    try:
        for _ in range(2):
            await asyncio.wait_for(honcho_process.stdout.readuntil(b'"started"'), 90)
        assert has_message(
            await harness.slack_driver.open_thread().send_message("help"),
            "I am Operator. I turn Fin's bad answers into tests, and run them. I only propose: a person publishes.",
        )
    finally:
        honcho_process.terminate()
        await honcho_process.communicate()
