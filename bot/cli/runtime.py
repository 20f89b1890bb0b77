"""Helpers for all commands: loading settings, identifying the user, running coroutines and reporting errors."""

import getpass
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn
from urllib.parse import urlsplit
lazy import asyncio

import typer
lazy from dotenv import load_dotenv
lazy from pydantic import ValidationError

lazy from bot import logs
lazy from bot.app import open_context
lazy from bot.changes.errors import ActionableError
lazy from bot.cli.conflicts import describe_error
lazy from bot.cli.reply_renderer import strip_control_characters
lazy from bot.services.context import Context
lazy from bot.settings import Settings
lazy from storage.database import OUTAGE_ERRORS
lazy from storage.domain.base import list_field_errors
lazy from storage.domain.documents import Actor
lazy from storage.domain.errors import MissingSettingError, UnavailableError, UserError

USER_ERROR_EXIT_CODE = 2


def print_stderr(text: str) -> None:
    """Print `text` to standard error, without control characters. Standard output is reserved for results."""
    print(strip_control_characters(text), file=sys.stderr)


def exit_with_error(message: str) -> NoReturn:
    """Print `message` to standard error and exit with status 2."""
    print_stderr(message)
    raise typer.Exit(USER_ERROR_EXIT_CODE)


def load_settings(**overrides: Any) -> Settings:
    """Load the settings from the environment and .env, and apply `overrides`. Exit if one is invalid."""
    # Load .env into os.environ, where the model providers' libraries read their API keys.
    load_dotenv(".env")
    try:
        return Settings().model_copy(update=overrides)
    except ValidationError as error:
        exit_with_error(
            "\n".join(
                f"{name if name.isupper() else 'EVALDESK_' + name.upper()}: {message}."
                for name, message in list_field_errors(error)
            )
        )


def select_agent(settings: Settings, agent_option: str | None) -> tuple[Settings, str | None]:
    """Return the settings and the agent name to run with, for the value of --agent.

    A URL becomes the default agent in the returned settings, and the name is then None. Exit if the value is
    invalid.
    """
    if agent_option is None or agent_option in ("builtin", "fin", "http"):
        return settings, agent_option
    try:
        url = urlsplit(agent_option)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        exit_with_error("--agent takes builtin, fin, or the http(s):// URL of your own agent.")
    return settings.with_agent_url(agent_option), None


def get_actor() -> Actor:
    """Return the operating-system user as an actor. Anyone with direct database access may publish."""
    try:
        name = getpass.getuser()
    except KeyError, OSError:
        name = f"user {os.getuid()}"
    return Actor(id=f"cli:{name}", name=name, may_publish=True)


def run_coroutine[T](coroutine: Coroutine[Any, Any, T], log_level: int = logging.ERROR) -> T:
    """Run `coroutine` and return its result. On a UserError or a file error, print it and exit with status 2."""
    logs.configure_logging(log_level)
    try:
        return asyncio.run(coroutine)
    except MissingSettingError as error:
        exit_with_error(error.instructions)
    except UserError as error:
        exit_with_error(error.message)
    except OSError as error:
        if error.filename is None:
            raise
        exit_with_error(f"{error.filename}: {error.strerror}.")


def run_with_context[T](
    callback: Callable[[Context], Awaitable[T]],
    settings: Settings | None = None,
    log_level: int = logging.ERROR,
    **context_options: bool,
) -> T:
    """Open an application context, await `callback` with it, and return the result.

    `settings` defaults to `load_settings()`, and `context_options` configure the context. On a UserError or a
    database outage, print it and exit with status 2.
    """

    async def run_callback() -> T:
        try:
            async with open_context(settings or load_settings(), **context_options) as ctx:
                try:
                    return await callback(ctx)
                except ActionableError as error:
                    raise UserError(await describe_error(ctx, error)) from None
        except UserError, BrokenPipeError:
            raise
        except OUTAGE_ERRORS:
            raise UnavailableError("The database stopped answering; run the command again.") from None

    return run_coroutine(run_callback(), log_level)


async def wait_for_stop_signal() -> None:
    """Wait until the process receives SIGTERM or SIGINT."""
    stop_event = asyncio.Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
    await stop_event.wait()
