"""Removes the delays between retries, for tests that inject a fault."""

from tenacity import wait_none

from bot.intercom import client
from storage import retries


def disable_retry_delays(monkeypatch):
    """Retry a failed Intercom request, and a job that an outage interrupted, without a delay."""
    monkeypatch.setattr(client, "RETRY_BACKOFF", wait_none())
    monkeypatch.setattr(retries, "MAX_OUTAGE_DELAY_SECONDS", 0)
