"""Fixtures shared by the integration tests of several packages."""

import aiohttp
import pytest

from tests.harness.app import ADMIN
from tests.harness.console import ConsoleUser, create_sign_in_token


@pytest.fixture
def sign_in(harness):
    """Return a coroutine function that signs `actor` in to the console and returns a ConsoleUser."""

    async def sign_in_as(actor=ADMIN):
        http_session = await harness.enter_async_context(
            aiohttp.ClientSession(harness.url, cookie_jar=aiohttp.CookieJar(unsafe=True))
        )
        token = await create_sign_in_token(harness.ctx, actor)
        await http_session.post("/sign-in", data={"token": token}, allow_redirects=False)
        return ConsoleUser(http_session)

    return sign_in_as
