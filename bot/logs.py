"""Logging configuration: JSON lines on standard error, without customer text or secrets."""

import logging
import sys
import traceback
from typing import Any

import structlog
from structlog.typing import EventDict

from storage.domain.errors import UnavailableError


def _redact_exception(_: Any, __: str, event: EventDict) -> EventDict:
    """Replace `exc_info` in `event` with the exception's type and stack.

    The exception's message may quote a customer or a secret, so it is logged only for an UnavailableError.
    """
    exc_info = event.pop("exc_info", None)
    error = sys.exception() if exc_info is True else exc_info[1] if isinstance(exc_info, tuple) else exc_info
    if isinstance(error, BaseException):
        event["error"] = type(error).__name__ + (f": {error}" if isinstance(error, UnavailableError) else "")
        event["stack"] = [
            f"{frame.filename}:{frame.lineno} {frame.name}"
            for frame in traceback.extract_tb(error.__traceback__)[-12:]
        ]
    return event


def _truncate_library_message(_: Any, __: str, event: EventDict) -> EventDict:
    """Cut a library's log message at the first `:` or ` (`, after which payloads and exception texts follow."""
    event["event"] = str(event["event"]).split(":")[0].split(" (")[0][:200]
    return event


def configure_logging(level: int) -> None:
    """Send log records to standard error as JSON: ours from `level`, and libraries' from at least WARNING."""
    shared_processors: list[Any] = [
        structlog.stdlib.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
        _redact_exception,
    ]
    structlog.configure(
        processors=[*shared_processors, structlog.processors.JSONRenderer()],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )
    handler = logging.StreamHandler()
    handler.setLevel(max(level, logging.WARNING))
    library_processors = [structlog.stdlib.add_logger_name, _truncate_library_message, *shared_processors]
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=library_processors, processor=structlog.processors.JSONRenderer()
        )
    )
    logging.basicConfig(handlers=[handler], level=max(level, logging.WARNING), force=True)
    # Drop two libraries' warnings about intentional usage: a custom Bolt `authorize` function, and
    # procrastinate tasks that are declared at run time.
    for logger_name in ("slack_bolt.AsyncApp", "procrastinate.blueprints"):
        logging.getLogger(logger_name).addFilter(lambda record: record.levelno > logging.WARNING)
