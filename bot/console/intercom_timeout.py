"""Limits how long a page waits for Intercom, because the client's own retries can take a minute."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from storage.domain.errors import UnavailableError

TIMEOUT_SECONDS = 12


@asynccontextmanager
async def limit_intercom_wait() -> AsyncIterator[None]:
    """Cancel the block and raise UnavailableError if it takes longer than `TIMEOUT_SECONDS`."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            yield
    except TimeoutError:
        raise UnavailableError("Intercom is not answering. Try again in a minute.") from None
