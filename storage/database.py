"""The connection pool, transactions, schema migration and advisory locks."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import asyncpg
from pydantic_core import from_json, to_jsonable_python
from sqlalchemy import exc, text
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
lazy from alembic import command
lazy from alembic.config import Config

from storage.domain.errors import UnavailableError
from storage.domain.messages import STORAGE_CONTEXT, Translatable
from storage.domain.setup_hints import create_setup_hint
from storage.embedded_postgres import EmbeddedPostgres

Connection = AsyncConnection
MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
# The exceptions that are raised while the server is down or restarting.
OUTAGE_ERRORS = (
    UnavailableError,
    exc.InterfaceError,
    exc.OperationalError,
    exc.TimeoutError,
    ConnectionError,
)
_IDLE_TRANSACTION_TIMEOUT = "30s"
_JOB_FORMAT_VERSION = "0014"  # the latest migration that renames jobs or their arguments
_HAS_LIVE_WORKER = text(
    "SELECT EXISTS (SELECT FROM procrastinate_workers WHERE last_heartbeat > now() - interval '15 s')"
)
_ESCAPED_NUL = re.compile(r"(\\\\)|\\u0000")
_to_stored_value = partial(to_jsonable_python, context=STORAGE_CONTEXT)


def to_json(value: Any) -> str:
    """Serialize `value` as JSON that jsonb accepts: NUL is removed, and lone surrogates are replaced."""
    serialized = (
        json.dumps(value, ensure_ascii=False, default=_to_stored_value).encode(errors="replace").decode()
    )
    return (
        _ESCAPED_NUL.sub(lambda match: match[1] or "", serialized) if "\\u0000" in serialized else serialized
    )


class Database:
    """A connection pool for `url`, or for the embedded server in `home_directory` if `url` is unset."""

    def __init__(self, url: str | None, home_directory: Path) -> None:
        self._embedded_server = None if url else EmbeddedPostgres(home_directory)
        self._url = re.sub(r"^postgres(ql)?(\+\w+)?://", "postgresql://", url or "")
        self.engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._open_connection,
            json_serializer=to_json,
            json_deserializer=from_json,
            pool_size=8,
            max_overflow=2,
            pool_pre_ping=True,
            hide_parameters=True,
        )
        self._autocommit_engine = self.engine.execution_options(isolation_level="AUTOCOMMIT")

    async def get_url(self) -> str:
        """Return the connection URL. Start the embedded server if it is not running, also after a crash."""
        return (
            await asyncio.to_thread(self._embedded_server.start_server)
            if self._embedded_server
            else self._url
        )

    async def _open_connection(self) -> Any:
        try:
            connection = await asyncpg.connect(
                await self.get_url(), timeout=5, server_settings={"application_name": "evaldesk"}
            )
            # Otherwise a process that hangs in a transaction would block the others with its locks.
            await connection.execute(
                f"SET idle_in_transaction_session_timeout = '{_IDLE_TRANSACTION_TIMEOUT}'"
            )
            # The planner overestimates rarely executed subqueries, and JIT then takes longer than the query.
            await connection.execute("SET jit = off")
            return connection
        except (OSError, ValueError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
            cause = str(error) if isinstance(error, asyncpg.PostgresError) else type(error).__name__
            raise UnavailableError(
                "The database cannot be reached. {hint}.",
                hint=create_setup_hint(
                    Translatable("Check DATABASE_URL, and that PostgreSQL is up ({cause})", cause=cause)
                ),
            ) from None

    def transaction(self) -> AbstractAsyncContextManager[Connection]:
        """Return a context manager whose connection commits on exit, or rolls back on an exception."""
        return self.engine.begin()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        """Yield a connection in autocommit mode, for reads and single statements."""
        async with self._autocommit_engine.connect() as connection:
            yield connection

    async def is_reachable(self) -> bool:
        """Return whether the database responds to a query."""
        try:
            async with self.connection() as connection:
                return bool(await connection.scalar(text("SELECT true")))
        except Exception:
            return False

    async def is_schema_current(self) -> bool:
        """Return whether every migration of this version was applied. A newer schema passes, for rolling deploys."""
        latest_version = max(path.name[:4] for path in (MIGRATIONS_DIRECTORY / "versions").glob("[0-9]*.py"))
        async with self.connection() as connection:
            return await _get_schema_version(connection) >= latest_version

    async def apply_migrations(self) -> None:
        """Apply the pending migrations in one transaction, under an advisory lock.

        Raise UnavailableError if a running worker would not understand the migrated jobs.
        """
        config = Config()
        config.set_main_option("script_location", str(MIGRATIONS_DIRECTORY).replace("%", "%%"))

        def upgrade_schema(connection: object) -> None:
            config.attributes["connection"] = connection
            command.upgrade(config, "head")

        async with self.transaction() as connection:
            await acquire_advisory_lock(connection, "migrate")
            is_job_format_outdated = "" < await _get_schema_version(connection) < _JOB_FORMAT_VERSION
            if is_job_format_outdated and await connection.scalar(_HAS_LIVE_WORKER):
                raise UnavailableError(
                    "A worker of the previous version is running, and would fail the jobs that this upgrade renames. Stop it, wait 15 seconds, and try again."
                )
            await connection.run_sync(upgrade_schema)

    async def ensure_schema(self) -> None:
        """Migrate an outdated embedded database. Raise UnavailableError if an external one is outdated."""
        if await self.is_schema_current():
            return
        if self._embedded_server is None:
            raise UnavailableError(
                "The database's tables are missing or out of date. Run `evaldesk migrate`."
            )
        await self.apply_migrations()

    async def close(self) -> None:
        """Close the pooled connections."""
        await self.engine.dispose()


async def _get_schema_version(connection: Connection) -> str:
    """Return the number of the last migration that was applied, or "" for an empty database."""
    if await connection.scalar(text("SELECT to_regclass('alembic_version')")) is None:
        return ""
    return await connection.scalar(text("SELECT version_num FROM alembic_version")) or ""


async def acquire_advisory_lock(connection: Connection, name: str) -> None:
    """Acquire the exclusive advisory lock `name`, which is held until the transaction ends."""
    await connection.execute(text("SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))"), {"name": name})
