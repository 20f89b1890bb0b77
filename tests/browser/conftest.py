"""Playwright fixtures for the console's browser tests.

All tests share one Chromium, so they and their async fixtures must run in the session's event loop.
"""

import shutil

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright

from tests.browser.support import CHROMIUM_ARGUMENTS
from tests.harness.app import ADMIN
from tests.harness.console import create_sign_in_token
from tests.harness.lifecycle import open_harness

_EXECUTABLE_NAMES = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def browser():
    """Yield a headless Chromium, or skip the test if none is on PATH."""
    executable_path = next(filter(None, map(shutil.which, _EXECUTABLE_NAMES)), None)
    if executable_path is None:
        pytest.skip("No Chromium is on PATH, so the console was not tried in a browser")
    async with async_playwright() as playwright:
        yield await playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_ARGUMENTS)


@pytest_asyncio.fixture(loop_scope="session")
async def harness(postgres, tmp_path):
    """Yield an AppHarness with the application started, in the browser's event loop."""
    async with open_harness(postgres, tmp_path) as harness:
        yield await harness.start_app()


@pytest_asyncio.fixture(loop_scope="session")
async def sign_in(browser, harness):
    """Yield a function that signs `actor` in, in a new browser context, and returns a page that shows `path`.

    Teardown fails if any page had a JavaScript error or a Content Security Policy violation.
    """
    page_errors = []

    async def open_signed_in_page(actor=ADMIN, path="/", **context_options):
        context = await browser.new_context(base_url=harness.url, **context_options)
        harness.push_async_callback(context.close)
        page = await context.new_page()
        page.on("pageerror", page_errors.append)
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and page_errors.append(message.text),
        )
        token = await create_sign_in_token(harness.ctx, actor)
        await context.request.post("/sign-in", form={"token": token}, max_redirects=0)
        await page.goto(path)
        assert page.url == harness.url + path
        return page

    yield open_signed_in_page
    assert page_errors == []


def pytest_itemcollected(item):
    """Mark every test in this directory as slow."""
    item.add_marker(pytest.mark.slow)
