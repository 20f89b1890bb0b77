"""Saves screenshots of every console page, at desktop and phone widths, in light and dark mode.

python -m benchmarks.screenshots OUTPUT_DIRECTORY
"""

import asyncio
import shutil
import sys

from playwright.async_api import async_playwright

from benchmarks.environment import create_harness
from bot.services import authorization
from tests.browser.seed_data import seed_workspace
from tests.browser.support import CHROMIUM_ARGUMENTS
from tests.harness.app import ADMIN


async def main(output_directory):
    async with create_harness() as harness, async_playwright() as playwright:
        paths = await seed_workspace(await harness.start_app())
        page = await (
            await playwright.chromium.launch(
                executable_path=shutil.which("chromium-headless-shell") or shutil.which("chromium"),
                args=CHROMIUM_ARGUMENTS,
            )
        ).new_page(base_url=harness.url)
        await page.goto(await authorization.create_sign_in_link(harness.ctx, ADMIN))
        await page.get_by_role("button", name="Sign in").click()
        await page.goto("/operator")
        await page.get_by_label("Message to Operator").fill("show run 2")
        await page.get_by_role("button", name="Send").click()
        for viewport_name, width in (("wide", 1200), ("phone", 375)):
            await page.set_viewport_size({"width": width, "height": 640})
            for page_name, path in paths.items():
                await page.goto(path)
                for color_scheme in ("light", "dark"):
                    await page.emulate_media(color_scheme=color_scheme)
                    await page.screenshot(
                        path=f"{output_directory}/{page_name}-{viewport_name}-{color_scheme}.png",
                        full_page=True,
                    )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
