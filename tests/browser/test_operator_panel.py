"""Tests of the Operator panel's scrolling at phone width."""

import pytest
from playwright.async_api import expect

from tests.samples import SAMPLE_WORKSPACE

pytestmark = pytest.mark.asyncio(loop_scope="session")

DISTANCE_TO_BOTTOM_SCRIPT = "document.documentElement.scrollHeight - scrollY - innerHeight"
GROW_CARD_SCRIPT = """async () => {
    document.querySelector(".message:last-child").append(...Array.from({length: 30}, () => document.createElement("hr")));
    for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
}"""


async def test_the_panel_scrolls_with_a_growing_card_until_the_user_scrolls_up(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    page = await sign_in(path="/operator", viewport={"width": 390, "height": 420})
    agent_gate = harness.model.pause_role("agent")
    await page.get_by_label("Message to Operator").fill("run Refunds")
    await page.keyboard.press("Enter")
    await expect(page.locator("#live[data-live]")).to_be_visible()
    agent_gate.set()
    await expect(page.locator("#live:not([data-live])")).to_be_visible()
    await page.evaluate(GROW_CARD_SCRIPT)
    assert await page.evaluate(DISTANCE_TO_BOTTOM_SCRIPT) <= 1
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    await page.evaluate("scrollTo(0, 0)")
    await page.evaluate(GROW_CARD_SCRIPT)
    assert await page.evaluate("scrollY") == 0
