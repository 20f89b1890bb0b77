"""Actions and assertions on a Playwright page of the console."""

from axe_playwright_python.base import AXE_SCRIPT
from playwright.async_api import expect

from tests.harness.messages import compile_message_pattern

CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
]
# The full result describes every rule, and is slow to transfer, so only the violations are returned.
_RUN_AXE_SCRIPT = """async () => (await axe.run({resultTypes: ["violations"]})).violations.map(
    ({id, impact, nodes}) => ({id, impact, html: nodes[0].html}))"""

expect.set_options(timeout=30_000)


async def click_button(page, name):
    """Click the first button called `name` in the page's main region."""
    await page.get_by_role("main").get_by_role("button", name=name, exact=True).first.click()


async def follow_link(page, name):
    """Click the first link called `name`."""
    await page.get_by_role("link", name=name, exact=True).first.click()


async def expect_text(page, text):
    """Wait until the page's main region contains `text`, a string or a regular expression."""
    await expect(page.get_by_role("main")).to_contain_text(text, use_inner_text=True)


async def expect_message(page, message_id, /, **parameters):
    """Wait until the page's main region shows `message_id`. An omitted parameter matches anything."""
    await expect_text(page, compile_message_pattern(message_id, **parameters))


async def preload_axe(page):
    """Load axe with each later navigation of `page`, which is cheaper than sending it for each check."""
    await page.add_init_script(AXE_SCRIPT)


async def list_accessibility_violations(page):
    """Return the rule id, impact and first element of each violation that axe finds on `page`."""
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE_SCRIPT)
    return await page.evaluate(_RUN_AXE_SCRIPT)
