"""A signed-in user of the console, over HTTP."""

import re

import aiohttp

from bot.services import authorization


async def create_sign_in_token(ctx, actor):
    """Return the token of a new sign-in link for `actor`."""
    return (await authorization.create_sign_in_link(ctx, actor)).partition("=")[2]


class ConsoleUser:
    """Sends requests in the signed-in aiohttp session `http`."""

    def __init__(self, http):
        self.http, self._csrf_token = http, None

    async def get(self, path):
        """Return the HTML at `path`."""
        return await (await self.http.get(path)).text()

    async def post(self, path, **fields):
        """Post `fields` with the CSRF token, and return the next page's HTML. `file` is a (name, bytes) pair."""
        if self._csrf_token is None:
            self._csrf_token = re.search(r'name="csrf" value="(\w+)"', await self.get("/files"))[1]
        form = aiohttp.FormData(
            {
                "csrf": self._csrf_token,
                **{name: str(value) for name, value in fields.items() if name != "file"},
            }
        )
        if "file" in fields:
            form.add_field("file", fields["file"][1], filename=fields["file"][0])
        return await (await self.http.post(path, data=form)).text()
