"""Runs Evaldesk against the fakes, in the test's process or in a subprocess."""

import asyncio
import os
import socket
import uuid
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from unittest import mock

import aiohttp
import asyncpg
import pytest
import yaml

from bot import app
from bot.changes import publishing
from bot.formats.input_file import InputFile
from bot.runs import lifecycle, reports
from bot.settings import Settings
from bot.workspace import importer
from storage import credentials, trials
from storage.domain.documents import Actor
from tests.fakes import intercom, slack
from tests.fakes.agent import FakeAgent
from tests.fakes.model import FakeModel
from tests.harness.commands import kill_process, run_command, start_command
from tests.harness.intercom import IntercomDriver
from tests.harness.polling import wait_until
from tests.harness.slack import SlackDriver

ADMIN = Actor(id="slack:UADMIN", name="Admin", may_publish=True)
OWNER = Actor(id="slack:UOWNER", name="Owner", may_publish=True)
MEMBER = Actor(id="slack:UMEMBER", name="Member")
EXTERNAL_DIRECTORY = Path(os.environ.get("EVALDESK_TEST_MATERIAL") or "test-material")
_PORTS = iter(range(24_000, 32_768))
_APP_VARIABLE_PREFIXES = (
    "EVALDESK_",
    "SLACK_",
    "INTERCOM_",
    "FIN_",
    "DATABASE_URL",
    "OPENAI_",
    "ANTHROPIC_",
    "PORT",
    "LANGSMITH_",
)


def require_external_file(relative_path):
    """Return the path of a third-party file under EVALDESK_TEST_MATERIAL, or skip the test if it is missing.

    Third-party files are not committed to this repository.
    """
    path = EXTERNAL_DIRECTORY / relative_path
    if not path.exists():
        pytest.skip(f"The third-party file {relative_path} was not found under EVALDESK_TEST_MATERIAL")
    return path


def create_clean_environment():
    """Return a copy of `os.environ` without the variables that configure Evaldesk."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_APP_VARIABLE_PREFIXES)}


@contextmanager
def reserve_port():
    """Yield a TCP port that stays reserved while nothing listens on it, such as between a server's restarts.

    The port is below 32768, where the kernel's ephemeral range starts. The UDP port with the same number
    stays bound, as a lock against other test processes.
    """
    for port in _PORTS:
        with socket.socket(type=socket.SOCK_DGRAM) as udp_socket:
            try:
                udp_socket.bind(("127.0.0.1", port))
                socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield port
            return


class AppHarness(AsyncExitStack):
    """One test's environment: the fakes, their drivers, a database and a working directory.

    Entering it starts the fakes. `start_app` or `start_process` then starts Evaldesk.
    """

    def __init__(self, database_url, directory, allow_fork=True):
        super().__init__()
        self.allow_fork = allow_fork
        self.database_url, self.directory, self.port = (
            database_url,
            directory,
            self.enter_context(reserve_port()),
        )
        self.url = f"http://127.0.0.1:{self.port}"
        self.slack_driver, self.intercom_driver = SlackDriver(self), IntercomDriver(self)
        self._sql_connection, self._sql_lock = None, asyncio.Lock()

    async def __aenter__(self):
        self.slack, self.intercom, self.model, self.agent = [
            await self.enter_async_context(fake_class())
            for fake_class in (slack.FakeSlack, intercom.FakeIntercom, FakeModel, FakeAgent)
        ]
        self.http = await self.enter_async_context(
            aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        )
        self.intercom.fin_callbacks = [f"{self.url}/intercom/fin"]
        self.environment = create_clean_environment() | {
            "DATABASE_URL": self.database_url,
            "EVALDESK_HOME": str(self.directory / "home"),
            "PORT": str(self.port),
            "SLACK_BOT_TOKEN": slack.TOKEN,
            "SLACK_SIGNING_SECRET": slack.SECRET,
            "SLACK_API_URL": f"{self.slack.url}/api/",
            "INTERCOM_ACCESS_TOKEN": intercom.TOKEN,
            "INTERCOM_CLIENT_SECRET": intercom.SECRET,
            "INTERCOM_API_URL": self.intercom.url,
            "FIN_API_KEY": intercom.FIN_KEY,
            "FIN_WEBHOOK_SECRET": intercom.FIN_SECRET,
            "EVALDESK_FIN_SETTLE": "0.4",
            "EVALDESK_MODEL": "openai:synthetic",
            "EVALDESK_MODEL_PATIENCE": "3",
            "EVALDESK_CHANNEL": "CNOTICES",
            **self.model.environment,
        }
        return self

    async def start_app(self, serve=True, **settings):
        """Start Evaldesk in this process, with `settings` as extra environment variables, and return the
        harness.

        With `serve`, also start the worker, and the web server on a real socket.
        """
        self.environment |= settings
        self.enter_context(mock.patch.dict(os.environ, self.environment, clear=True))
        self.ctx = await self.enter_async_context(app.open_context(Settings()))
        if serve:
            await self.enter_async_context(
                app.run_services(self.ctx, with_web=True, with_worker=True, port=self.port)
            )
        return self

    async def start_process(self, *arguments, **settings):
        """Start `evaldesk` with `arguments` in a subprocess, and return the process once it logs "started".

        The process's `log` attribute is the path of its output.
        """
        log_path = self.directory / f"{uuid.uuid4().hex}.log"
        log_path.touch()
        process = await start_command(
            self.environment | settings,
            arguments,
            self.directory,
            [os.devnull, log_path, log_path],
            self.allow_fork,
        )
        process.log = log_path
        self.push_async_callback(kill_process, process)
        await wait_until(
            lambda: '"started"' in log_path.read_text() or process.returncode is not None,
            log_path.read_text,
            90,
        )
        assert process.returncode is None, log_path.read_text()
        return process

    async def run_cli(self, *arguments, stdin="", **settings):
        """Run `evaldesk` with `arguments` and the environment variables `settings`. Return a CommandResult."""
        return await run_command(
            self.environment | settings,
            *arguments,
            cwd=self.directory,
            stdin=stdin,
            allow_fork=self.allow_fork,
        )

    async def execute_sql(self, query, *arguments):
        """Execute `query` and return its rows as tuples.

        One connection is reused, because tests poll and each new connection starts a PostgreSQL process.
        """
        async with self._sql_lock:
            if self._sql_connection is None or self._sql_connection.is_closed():
                self._sql_connection = await asyncpg.connect(self.database_url)
                self.callback(self._sql_connection.terminate)
            return [tuple(row) for row in await self._sql_connection.fetch(query, *arguments)]

    async def create_token(self, *scopes):
        """Create and return an API token with `scopes`."""
        async with self.ctx.db.connection() as connection:
            return await credentials.issue_credential(
                connection,
                "token",
                Actor(id="token:1", name="CI", may_publish="publish" in scopes),
                None,
                scopes,
            )

    async def wait_until_idle(self, timeout_seconds=80):
        """Wait until no job is queued or running.

        Periodic jobs, progress updates and `handle_article_change` jobs are ignored.
        """
        active_jobs_query = "SELECT task_name, args, attempts FROM procrastinate_jobs WHERE status IN ('todo', 'doing') AND NOT args ? 'timestamp' AND NOT args @> '{\"is_progress_update\": true}' AND task_name <> 'handle_article_change'"
        active_jobs = []

        async def is_idle():
            active_jobs[:] = await self.execute_sql(active_jobs_query)
            return not active_jobs

        await wait_until(is_idle, lambda: active_jobs, timeout_seconds)

    async def import_workspace(self, workspace, name="workspace.yaml", publish=True, **options):
        """Import `workspace`, a dict or a file's text, as ADMIN. With `publish`, also publish the Change."""
        text = workspace if isinstance(workspace, str) else yaml.safe_dump(workspace)
        import_result = await importer.import_files(
            self.ctx, ADMIN, [InputFile(name, text.encode())], importer.ImportOptions(**options)
        )
        if publish and import_result.change:
            await publishing.publish_change(self.ctx, ADMIN, import_result.change.id)
        return import_result

    async def run_eval(self, eval_name="Refunds", **run_options):
        """Run the Eval to completion and return its report. Store its trials in `self.trials`."""
        report = await reports.wait_for_report(
            self.ctx,
            (
                await lifecycle.start_run(
                    self.ctx, ADMIN, lifecycle.RunRequest(eval=eval_name, **run_options)
                )
            ).id,
        )
        async with self.ctx.db.connection() as connection:
            self.trials = await trials.list_run_trials(connection, report.run.id)
        return report

    async def run_simulation(self, simulation, run_options=None, **configuration):
        """Import `simulation` into a new Eval together with `configuration`, run it, and return its result."""
        eval_name = uuid.uuid4().hex
        await self.import_workspace(
            {"evals": [{"name": eval_name, "simulations": [simulation]}], **configuration}
        )
        await self.run_eval(eval_name, **(run_options or {}))
        return self.trials[0].result
