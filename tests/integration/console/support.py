"""Serves the console with a subset of the settings, and navigates it by its links and buttons."""

import os
from contextlib import asynccontextmanager
from unittest import mock

import aiohttp
from bs4 import BeautifulSoup

from bot import app
from bot.settings import Settings
from storage.domain.documents import Actor
from tests.harness.console import create_sign_in_token

COST_CONFIRMATION_MESSAGE_ID = "This starts {count} billed conversation with the real Fin and can cost up to ${cost:.2f}. Fin will call live connectors and create test users. A publisher has to confirm."
NEW_USER = Actor(id="cli:ada", name="Ada", may_publish=True)
BASE_VARIABLES = ("DATABASE_URL", "EVALDESK_HOME", "PORT")


class ConsoleClient:
    """A minimal browser that follows links and submits forms. `page` is the last parsed response."""

    def __init__(self, http):
        self.http = http

    async def read_response(self, response):
        """Assert status 200, store `path` and `page`, and return the text of the main element."""
        self.path, self.page = response.url.path, BeautifulSoup(await response.text(), "html.parser")
        assert response.status == 200, self.page.get_text(" ")
        return " ".join(self.page.main.get_text(" ").split())

    async def open_page(self, path):
        return await self.read_response(await self.http.get(path))

    async def click_control(self, label, file=None, **values):
        """Follow the first link, or submit the first button's form, whose text starts with `label`."""
        controls = [
            element
            for element in self.page.main.select("a, button")
            if element.text.strip().startswith(label)
        ]
        assert controls, f"no control starts with {label!r} on {self.path}"
        control = min(controls, key=lambda element: element.text.strip() != label)  # prefer an exact match
        if control.name == "a":
            return await self.open_page(control["href"])
        form, form_data = control.find_parent("form"), aiohttp.FormData()
        for field in [*form.select("input[name], textarea[name], select[name]"), control]:
            name, is_unchecked = field.get("name"), not field.has_attr("checked")
            if field.get("type") == "file" and file:
                form_data.add_field(name, file[1], filename=file[0])
            elif name and not (field.get("type") in ("checkbox", "radio") and is_unchecked):
                value_element = field.select_one("[selected]") or field.option or field
                default = (
                    field.text.removeprefix("\r").removeprefix("\n")
                    if field.name == "textarea"
                    else value_element.get("value", "")
                )
                form_data.add_field(name, values.pop(name, default))
        assert not values
        path = control.get("formaction") or form.get("action", self.path)
        return await self.read_response(await self.http.post(path, data=form_data))

    async def get_next_step(self):
        """Return the id of the current step on the setup page, or None if all steps are complete."""
        await self.open_page("/setup")
        step = self.page.select_one("[aria-current=step]")
        return step and step["id"]


@asynccontextmanager
async def serve_console(harness, *prefixes, actor=NEW_USER, with_worker=True):
    """Start the server and yield a ConsoleClient that is signed in as `actor`.

    The server receives only `BASE_VARIABLES` and the environment variables that start with one of `prefixes`.
    """
    environment = {
        name: value
        for name, value in harness.environment.items()
        if name.startswith((*BASE_VARIABLES, *prefixes))
    }
    with mock.patch.dict(os.environ, environment, clear=True):
        async with (
            app.open_context(Settings()) as ctx,
            app.run_services(ctx, with_web=True, with_worker=with_worker, port=harness.port),
            aiohttp.ClientSession(harness.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http,
        ):
            token = await create_sign_in_token(ctx, actor)
            await http.post("/sign-in", data={"token": token}, allow_redirects=False)
            yield ConsoleClient(http)
