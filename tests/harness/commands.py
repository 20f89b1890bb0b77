"""Runs `evaldesk` commands, each in a process of its own.

Imports take most of a short command's processor time, so commands are forked from a server that has done
them once. With EVALDESK_TEST_PROGRAM set, as in .ci/check-wheel, that executable runs instead.
"""

import asyncio
import json
import multiprocessing
import os
import signal
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

lazy from bot.cli.main import main

INSTALLED_PROGRAM = os.environ.get("EVALDESK_TEST_PROGRAM")
PROGRAM = INSTALLED_PROGRAM or Path(sys.executable).with_name("evaldesk")
_PRELOADED_MODULES = [
    __name__,
    "aiohttp.web",
    "alembic.command",
    "bot.api.routes",
    "bot.app",
    "bot.console.routes",
    "bot.inbox.jobs",
    "bot.slack.jobs",
    "bot.slack.routes",
    "bot.cli.main",
    "bot.jobs",
    "bot.llm.provider",
    "bot.views.cards.registry",
    "bot.workspace.exporter",
    "bot.workspace.importer",
    "bs4",
    "jinja2",
    "langchain_openai",
    "numpy",
    "openai.resources",
    "openai.types.chat",
    "openai.types.responses",
    "rich.console",
    "slack_bolt.async_app",
    "sqlalchemy.dialects.postgresql.asyncpg",
    "storage.worker",
    "langchain.chat_models",
]
_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(_PRELOADED_MODULES, on_error="fail")
_STARTUP_VARIABLE_PREFIXES = ("PYTHON", "LC_", "LANG", "TZ")  # read at interpreter startup
_STREAM_NAMES = ("stdin", "stdout", "stderr")


@dataclass
class CommandResult:
    """The exit code and the output of a finished command."""

    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class ForkedProcess:
    """The part of `asyncio.subprocess.Process` that the tests use."""

    def __init__(self, process):
        self._process, self.pid = process, process.pid
        self.kill, self.terminate = process.kill, process.terminate

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, signal_number):
        if self.returncode is None:
            os.kill(self.pid, signal_number)

    async def wait(self):
        while self.returncode is None:
            await asyncio.sleep(0.01)
        return self.returncode


async def start_command(environment, arguments, cwd, stream_paths, allow_fork=True):
    """Start `evaldesk` with its standard input, output and error on the files at `stream_paths`."""
    arguments = list(map(str, arguments))
    changed_names = {name for name, value in environment.items() if os.environ.get(name) != value}
    needs_new_interpreter = any(name.startswith(_STARTUP_VARIABLE_PREFIXES) for name in changed_names)
    if allow_fork and not INSTALLED_PROGRAM and not needs_new_interpreter:
        process = _FORK_SERVER.Process(target=_run_main, args=(environment, arguments, cwd, stream_paths))
        await asyncio.to_thread(process.start)
        return ForkedProcess(process)
    with ExitStack() as stack:
        streams = {
            name: stack.enter_context(open(path, "r" if name == "stdin" else "a"))
            for name, path in zip(_STREAM_NAMES, stream_paths, strict=True)
        }
        return await asyncio.create_subprocess_exec(PROGRAM, *arguments, env=environment, cwd=cwd, **streams)


async def kill_process(process):
    """Kill `process` if it is still running, and wait for it to exit."""
    if process.returncode is None:
        process.kill()
    await process.wait()


async def run_command(environment, *arguments, cwd, stdin="", allow_fork=True):
    """Run `evaldesk` with `arguments` until it exits, and return its exit code and output."""
    with tempfile.TemporaryDirectory() as stream_directory:
        paths = [Path(stream_directory, name) for name in _STREAM_NAMES]
        paths[0].write_text(stdin)
        process = await start_command(environment, arguments, cwd, paths, allow_fork)
        try:
            return CommandResult(await process.wait(), *(path.read_bytes().decode() for path in paths[1:]))
        finally:
            await kill_process(process)


def _run_main(environment, arguments, cwd, stream_paths):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(cwd)
    # A shell's background job ignores SIGINT, and its children inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, (name, path) in enumerate(zip(_STREAM_NAMES, stream_paths, strict=True)):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
        setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))
    sys.argv = ["evaldesk", *arguments]

    main()
