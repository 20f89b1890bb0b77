"""The base class of every fake: an HTTP server on loopback with fault injection."""

import asyncio
from collections import Counter, defaultdict

from aiohttp import web


class FakeServer:
    """Serves `app` at `url` while used as an async context manager. `request_counts` counts requests by path."""

    def __init__(self):
        self.request_counts = Counter()
        self._faults = defaultdict(list)
        self.app = web.Application(middlewares=[self._apply_faults], client_max_size=50_000_000)

    def inject_fault(self, path, fault, times=10_000):
        """Fail the next `times` requests whose path contains `path`.

        `fault` is an HTTP status, a (content type, body) pair, "invalid body" (HTML with status 200),
        "disconnect", or "timeout" (no response for 60 seconds).
        """
        self._faults[path] += [fault] * times

    def clear_faults(self):
        """Discard the injected faults that have not been used."""
        self._faults.clear()

    @web.middleware
    async def _apply_faults(self, request, handler):
        self.request_counts[request.path] += 1
        fault = next(
            (queue.pop(0) for path, queue in self._faults.items() if queue and path in request.path), None
        )
        if fault is None:
            return await handler(request)
        if isinstance(fault, tuple):
            return web.Response(content_type=fault[0], text=fault[1])
        if fault == "invalid body":
            return web.Response(text="<html>Back soon</html>", content_type="text/html")
        if fault == "timeout":
            await asyncio.sleep(60)
        if fault == "disconnect":
            request.transport.close()
        status = fault if isinstance(fault, int) else 500
        return web.json_response(
            {"ok": False, "error": "ratelimited" if status == 429 else "fatal_error"},
            status=status,
            headers={"Retry-After": "1"},
        )

    async def __aenter__(self):
        self._runner = web.AppRunner(self.app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
