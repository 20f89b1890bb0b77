"""The Hypothesis profile, and the PostgreSQL and application fixtures that all test tiers share."""

import asyncio
import itertools
from urllib.parse import urlsplit

import asyncpg
import pytest
from hypothesis import HealthCheck, settings

from storage.database import Database
from storage.embedded_postgres import EmbeddedPostgres
from tests.harness.lifecycle import open_harness

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class PostgresServer:
    """An embedded PostgreSQL server that gives each test its own copy of a migrated database."""

    def __init__(self, home_directory):
        self.embedded, self._serial = EmbeddedPostgres(home_directory), itertools.count()
        self._url = self.embedded.start_server()

    async def _execute(self, *statements):
        connection = await asyncpg.connect(self._url)
        for statement in statements:
            await connection.execute(statement)
        await connection.close()

    async def prepare(self):
        """Turn off durability and autovacuum for speed, and create the `migrated` template database."""
        await self._execute(
            "ALTER SYSTEM SET fsync = off",
            "ALTER SYSTEM SET autovacuum = off",
            "ALTER SYSTEM SET synchronous_commit = off",
            "ALTER SYSTEM SET checkpoint_flush_after = 0",
            "SELECT pg_reload_conf()",
        )
        database = Database(await self.create("migrated", "template0"), None)
        await database.apply_migrations()
        await database.close()

    async def create(self, name=None, template="migrated"):
        """Create a database from `template` and return its URL. `name` defaults to a unique name."""
        name = name or f"test{next(self._serial)}"
        await self._execute(f"CREATE DATABASE {name} TEMPLATE {template} STRATEGY file_copy")
        return self._url.replace("/postgres?", f"/{name}?")

    async def drop(self, url):
        """Drop the database at `url`.

        Call this right after the test: files that have not been flushed to disk are much faster to delete.
        """
        await self._execute(f"DROP DATABASE {urlsplit(url).path.removeprefix('/')} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    """Yield the PostgreSQL server that all tests in this process share."""
    server = PostgresServer(tmp_path_factory.mktemp("home"))
    asyncio.run(server.prepare())
    yield server
    server.embedded.delete_cluster()


@pytest.fixture
async def unstarted_harness(postgres, tmp_path):
    """Yield an AppHarness with a new database, without starting the application."""
    async with open_harness(postgres, tmp_path) as harness:
        yield harness


@pytest.fixture
async def harness(unstarted_harness):
    """Return an AppHarness with the application started."""
    return await unstarted_harness.start_app()


@pytest.fixture
async def service_harness(unstarted_harness):
    """Return a started AppHarness that runs neither the web server nor a worker."""
    return await unstarted_harness.start_app(serve=False)
