"""Set-up and teardown of one test's AppHarness and database."""

import logging
from contextlib import asynccontextmanager

from bot import logs
from tests.harness.app import AppHarness


@asynccontextmanager
async def open_harness(postgres, directory):
    """Yield an AppHarness with a new database, without starting the application.

    Teardown fails if the test sent invalid Block Kit to Slack, or a message other than a note to Intercom.
    """
    logs.configure_logging(logging.WARNING)
    async with AppHarness(await postgres.create(), directory) as harness:
        yield harness
    await postgres.drop(harness.database_url)
    assert not harness.slack.block_kit_violations, harness.slack.block_kit_violations[0]
    assert all(note["message_type"] == "note" for note in harness.intercom.notes), (
        "Intercom received a message_type other than note, which is visible to the customer"
    )
