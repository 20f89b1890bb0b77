"""A proxy that makes both requests of a double click reach the server."""

import asyncio

import aiohttp
from aiohttp import web

from tests.fakes.server import FakeServer

TIMEOUT_SECONDS = 30


class DoubleClickProxy(FakeServer):
    """A reverse proxy that holds the first POST of a double click until the second arrives.

    A browser abandons the first request at the second click, often before it is sent. The proxy sends both
    concurrently, then repeats the second, as if it had arrived after the first was answered. The browser gets
    only that last response, so it loses the cookies of the others, as it does in a real double click.
    """

    def __init__(self, upstream_url):
        super().__init__()
        self.upstream_url, self.posted_paths = upstream_url, []
        self._first_request = self._statuses = None
        self.app.router.add_route("*", "/{path:.*}", self._handle_request)

    async def _forward_request(self, request, body):
        async with (
            aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar(), auto_decompress=False) as session,
            session.request(
                request.method,
                self.upstream_url + request.raw_path,
                headers=request.headers,
                data=body or None,
                allow_redirects=False,
            ) as response,
        ):
            return web.Response(status=response.status, headers=response.headers, body=await response.read())

    async def _handle_request(self, request):
        body = await request.read()
        if request.method != "POST" or self._statuses is None or self._statuses.done():
            return await self._forward_request(request, body)
        if not self._first_request.done():
            self._first_request.set_result((request, body))
            await self._statuses
            return web.Response(status=204)
        responses = await asyncio.gather(
            self._forward_request(*self._first_request.result()), self._forward_request(request, body)
        )
        responses.append(await self._forward_request(request, body))
        self.posted_paths.append(request.path)
        self._statuses.set_result([response.status for response in responses])
        return responses[-1]

    async def double_click(self, button):
        """Click the locator `button` twice, wait for the next page, and return the three HTTP statuses."""
        page = button.page
        await button.hover()
        self._first_request, self._statuses = asyncio.Future(), asyncio.Future()
        async with asyncio.timeout(TIMEOUT_SECONDS), page.expect_event("load"):
            # Locator actions wait for a pending navigation. The mouse does not.
            await page.mouse.down()
            await page.mouse.up()
            await self._first_request
            await page.mouse.down(click_count=2)
            await page.mouse.up(click_count=2)
            return await self._statuses
