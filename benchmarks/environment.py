"""The harness, timer and output formatting that the benchmarks share."""

import logging
import os
import statistics
import sys
import time
from contextlib import asynccontextmanager, contextmanager

from bot import logs
from bot.cli.local_run import create_temporary_home
from storage.database import Database
from tests.harness.app import AppHarness


@asynccontextmanager
async def create_harness():
    """Yield an AppHarness on a temporary embedded PostgreSQL with default settings, including fsync."""
    logs.configure_logging(logging.WARNING)
    with create_temporary_home() as directory:
        database = Database(None, directory)
        await database.ensure_schema()
        await database.close()
        async with AppHarness(await database.get_url(), directory, allow_fork=False) as harness:
            yield harness


def get_real_model_settings():
    """Return the caller's Evaldesk and provider environment variables, to override the fake model's.

    Exit if the requests for EVALDESK_MODEL would still reach the fake.
    """
    provider = os.environ.get("EVALDESK_MODEL", "").partition(":")[0]
    if not provider:
        sys.exit("Set EVALDESK_MODEL to the model to measure.")
    url_variable = f"{provider.upper()}_BASE_URL"
    if provider in ("openai", "anthropic") and not os.environ.get(url_variable):
        sys.exit(f"Set {url_variable} to the provider's address, or the fake model would answer.")
    prefixes = ("EVALDESK_", "OPENAI_", "ANTHROPIC_")
    return {name: value for name, value in os.environ.items() if name.startswith(prefixes)}


@contextmanager
def record_duration(durations):
    """Append the block's elapsed time, in seconds, to `durations`."""
    started_at = time.perf_counter()
    yield
    durations.append(time.perf_counter() - started_at)


def format_latency(durations):
    """Format the median and 99th percentile of `durations`, given in seconds, as milliseconds."""
    sorted_durations = sorted(durations)
    p99 = sorted_durations[min(len(sorted_durations) - 1, int(len(sorted_durations) * 0.99))]
    return f"median {1000 * statistics.median(sorted_durations):.1f} ms, p99 {1000 * p99:.1f} ms (n={len(sorted_durations)})"


def print_measurement(label, value):
    """Print one aligned row of results."""
    print(f"{label:<58} {value}", flush=True)
