"""Tests that a double click on any button that writes has one effect, with JavaScript disabled."""

import json
from collections import Counter

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from bot.console import routes as console_routes
from bot.services import authorization
from tests.browser.double_click import DoubleClickProxy
from tests.browser.support import expect_message
from tests.harness.app import ADMIN
from tests.samples import ARTICLE, SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply

pytestmark = pytest.mark.asyncio(loop_scope="session")

# Returns one category name per record. A Change's category is its status. Runs that repeat another run
# to confirm its result are excluded, because the worker starts them and a click does not.
RECORD_CATEGORIES_QUERY = """
    SELECT status FROM changes
    UNION ALL SELECT status || '_releases' FROM branches
    UNION ALL SELECT 'runs' FROM runs WHERE repeat_of IS NULL
    UNION ALL SELECT 'cancelled_runs' FROM runs WHERE status = 'cancelled'
    UNION ALL SELECT 'comparisons' FROM comparisons
    UNION ALL SELECT 'fixes' FROM fixes
    UNION ALL SELECT 'marks' FROM trials, unnest(marked_wrong)
    UNION ALL SELECT 'sessions' FROM credentials WHERE kind = 'session'"""


class ConsoleDriver:
    """Drives a publisher's browser page through a DoubleClickProxy."""

    def __init__(self, harness, proxy, page):
        self.harness, self.proxy, self.page = harness, proxy, page

    async def count_records(self):
        return Counter(name for (name,) in await self.harness.execute_sql(RECORD_CATEGORIES_QUERY))

    async def follow_links(self, *link_names):
        for name in link_names:
            await self.page.get_by_role("link", name=name, exact=True).first.click()

    def get_button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).first

    async def fill_field(self, label, text):
        await self.page.get_by_label(label, exact=True).first.fill(text)

    async def upload_file(self, file_name, text):
        file = {"name": file_name, "mimeType": "text/plain", "buffer": text.encode()}
        await self.page.locator("[type=file]").set_input_files(file)

    async def double_click(self, name, **expected_differences):
        """Double-click the button called `name`.

        Assert that no response is an error, and that the record counts change by exactly
        `expected_differences`.
        """
        description = f"“{name}” on {self.page.url}"
        counts_before = await self.count_records()
        statuses = await self.proxy.double_click(self.get_button(name))
        counts = await self.count_records()
        counts.subtract(counts_before)
        differences = {record: count for record, count in counts.items() if count}
        assert (max(statuses) < 400, differences) == (True, expected_differences), (
            f"{description} gave {statuses}: {await self.page.inner_text('main')}"
        )

    async def reload_when_idle(self):
        await self.harness.wait_until_idle()
        await self.page.reload()


async def exercise_setup(console):
    page = console.page
    await page.goto("/setup")
    console.harness.model.expect_calls()  # the connection test calls every role
    await console.double_click("Test the connections")
    await console.double_click("Sync from Intercom")
    await page.goto("/setup")
    await console.double_click("Create “First Eval”", published=1)
    await console.harness.import_workspace(SAMPLE_WORKSPACE)
    await page.goto("/setup")
    await console.double_click("Run the Eval", runs=1)
    await console.harness.wait_until_idle()


async def exercise_runs(console):
    harness, page = console.harness, console.page
    await console.follow_links("Refunds")
    eval_url = page.url
    await console.double_click("Run", runs=1)
    await console.reload_when_idle()
    await console.double_click("Judge again", runs=1)
    await console.reload_when_idle()
    await console.double_click("Compare", comparisons=1)
    await harness.wait_until_idle()
    await page.goto("/trials/1")
    await console.double_click("This verdict is wrong", marks=1)
    await console.double_click("Marked as wrong: undo", marks=-1)

    fix_gate, agent_gate = harness.model.pause_role("fix"), harness.model.pause_role("agent")
    await console.double_click("Fix it", fixes=1)
    await page.goto("/runs/1")
    await console.double_click("Run again", runs=1)
    await console.double_click("Cancel", cancelled_runs=1)
    await console.follow_links("Refunds", "Refund time")
    await page.get_by_label("Agent").select_option("fin")
    await console.double_click("Run")
    await console.double_click("Run for up to $0.99", runs=1)
    await page.goto("/changes/2")
    await console.double_click("Run", runs=1)
    await page.goto(eval_url)
    await page.get_by_label("Select all").check()
    await console.get_button("Run…").click()
    await console.double_click("Run", runs=1)
    for gate in (fix_gate, agent_gate):
        gate.set()
    await harness.wait_until_idle()


async def exercise_releases(console):
    harness, page = console.harness, console.page
    await console.follow_links("Releases")
    await console.fill_field("New Release", "Faster")
    await console.double_click("Create", open_releases=1)
    release_url = page.url
    await console.follow_links("Edit its content", "Refund times")
    await console.fill_field("Text", "Refunds take 5 days.")
    await console.double_click("Save", published=1)
    await page.goto(release_url)
    agent_gate = harness.model.pause_role("agent")
    agent_gate.clear()
    await console.double_click("Compare with main", comparisons=1, runs=2)
    await console.double_click("Cancel", cancelled_runs=2)
    agent_gate.set()

    await harness.import_workspace({"articles": [{**ARTICLE, "body": "Refunds take 7 days."}]})
    await page.goto(release_url)
    await console.double_click("Update from main")
    await page.get_by_label("In the Release").check()
    await console.double_click("Update the Release")
    await console.double_click("Publish to main")
    await console.double_click("Publish anyway", published=1, open_releases=-1, published_releases=1)

    await console.follow_links("Releases")
    await console.fill_field("New Release", "Unused")
    await console.double_click("Create", open_releases=1)
    await console.double_click("Discard", open_releases=-1, discarded_releases=1)


async def exercise_evals(console):
    page = console.page
    await console.follow_links("Evals")
    await console.fill_field("New Eval", "Billing")
    await console.double_click("Create", published=1)
    eval_url = page.url
    await page.get_by_text("Rename or delete").click()
    await console.fill_field("Description", "Invoices")
    await console.double_click("Save", published=1)

    await page.goto(f"{eval_url}/schedules/new")
    await page.get_by_label("Frequency").select_option("daily")
    await page.get_by_label("Time zone").select_option("UTC")
    for time in ("09:00", "10:00"):
        await console.fill_field("Time 1", time)
        await page.get_by_role("button", name="Preview").click()
        await console.double_click("Save and publish", published=1)
        if time == "09:00":
            await console.follow_links("Edit")
    await console.double_click("Remove", published=1)

    await console.follow_links("New simulation")
    await console.fill_field("First message", "Where is my invoice?")
    await console.double_click("Save", published=1)
    await console.fill_field("Title", "Invoice")
    await console.double_click("Save", published=1)
    await console.follow_links("Duplicate")
    await console.double_click("Save", published=1)
    await console.double_click("Delete", published=1)

    await console.follow_links("Duplicate")
    await console.double_click("Duplicate", published=1)
    await page.get_by_label("Select all").check()
    await console.get_button("Move…").click()
    await page.get_by_label("Move to").select_option("+")
    await console.fill_field("Name of the new Eval", "Moved")
    await console.double_click("Move", published=1)
    await page.get_by_label("Select all").check()
    await console.get_button("Delete…").click()
    await console.double_click("Delete", published=1)
    await page.goto(f"{eval_url}/delete")
    await console.double_click("Delete the Eval", published=1)


async def exercise_content(console):
    await console.page.goto("/content/article/+")
    await console.fill_field("Title", "Returns")
    await console.fill_field("Text", "Returns are free.")
    await console.double_click("Save", published=1)
    await console.follow_links("Returns", "Duplicate")
    await console.double_click("Save", published=1)
    await console.follow_links("Copy of Returns")
    await console.double_click("Delete", published=1)


async def exercise_changes(console):
    harness, page = console.harness, console.page
    await console.follow_links("Import and export")
    await console.upload_file("questions.csv", "Customer question,Category\nIs delivery free?,Shipping")
    await console.double_click("Import")
    await page.get_by_label("Category").select_option("ignore")
    await console.double_click("Update preview")
    await console.double_click("Import", pending=1)
    change_url = page.url
    await console.double_click("Discard", pending=-1, discarded=1)
    await page.goto(change_url)
    await console.double_click("Propose it again", pending=1)
    await console.double_click("Publish to main", pending=-1, published=1)
    await console.double_click("Revert", published=1)

    await console.follow_links("Import and export")
    await console.upload_file(
        "a.json", json.dumps({"articles": [{**ARTICLE, "body": "Refunds take 2 days."}]})
    )
    await console.double_click("Import", pending=1)
    await harness.import_workspace({"articles": [{**ARTICLE, "body": "Refunds take 3 days."}]})
    await page.goto(f"{page.url}/resolve")
    await page.get_by_label("Your version").check()
    await console.double_click("Save as pending", superseded=1)
    await harness.import_workspace({"articles": [{**ARTICLE, "body": "Refunds take 4 days."}]})
    await page.goto(f"{page.url}/resolve")
    await page.get_by_label("Your version").check()
    await console.double_click("Save and publish", pending=-1, superseded=1, published=1)


async def exercise_conversations(console):
    harness, page = console.harness, console.page
    conversation = create_conversation_with_incorrect_reply(harness)
    await console.follow_links("Conversations")
    await console.upload_file("conversation.json", json.dumps(conversation))
    await console.double_click("Upload")
    await page.get_by_text("Add Fin reply to Eval").click()
    await console.double_click("Add", published=1)
    await console.double_click("Undo", published=1)
    await page.goto(f"/conversations/{conversation['id']}")
    await page.get_by_text("Add Fin reply to Eval").click()
    await console.double_click("Add", published=1)
    harness.model.responders["correction"] = lambda _: {"requirements": ["Says '5 days'"]}
    await console.fill_field("What should Fin have said?", "Refunds take 5 days.")
    await console.double_click("Add as checks", published=1)


async def exercise_replays(console):
    """Use the buttons that depend on a replay's status. The page must show a replay that checks for '5 days'."""
    harness, page = console.harness, console.page
    replay_url = page.url
    # The built-in agent now passes the check, so the replay is not reproduced.
    await harness.import_workspace({"articles": [{**ARTICLE, "body": "Refunds take 5 days."}]})
    await console.get_button("Run").click()
    await harness.wait_until_idle()
    await page.goto(replay_url)
    await console.double_click("Run on the real Fin")
    await console.double_click("Run for up to $0.99", runs=1)
    await harness.wait_until_idle()

    conversation = create_conversation_with_incorrect_reply(
        harness, "Do you ship to Peru?", conversation_rating={"rating": 1}
    )
    await harness.intercom_driver.send_webhook("conversation.rating.added", conversation)
    await harness.wait_until_idle()
    await page.goto("/changes")
    await console.double_click("The original was right: publish", pending=-1, published=1)

    await harness.intercom_driver.send_webhook("contact.deleted", harness.intercom.contacts.pop("c1"))
    await harness.wait_until_idle()
    await page.goto(replay_url)
    await expect_message(page, "This replay's conversation was erased, so it no longer runs.")
    await console.double_click("Delete", published=1)


async def exercise_operator(console):
    await console.follow_links("Operator")
    await console.fill_field("Message to Operator", "create eval Shipping")
    await console.double_click("Send", pending=1)
    assert await console.page.locator(".message.own").filter(has_text="Shipping").count() == 1
    await console.double_click("Publish to main", pending=-1, published=1)


async def list_uncovered_routes(harness, posted_paths):
    """Return the console's POST routes that none of `posted_paths` resolves to."""
    application = web.Application()
    console_routes.register_routes(harness.ctx, application, None, [])
    covered_routes = {
        (await application.router.resolve(make_mocked_request("POST", path))).route for path in posted_paths
    }
    routes = [route for route in application.router.routes() if route.method == "POST"]
    return [route.resource.canonical for route in routes if route not in covered_routes]


async def test_a_double_click_on_any_button_that_writes_acts_once(harness, browser):
    proxy = await harness.enter_async_context(DoubleClickProxy(harness.url))
    page = await browser.new_page(base_url=proxy.url, java_script_enabled=False)
    harness.push_async_callback(page.close)
    console = ConsoleDriver(harness, proxy, page)

    await page.goto((await authorization.create_sign_in_link(harness.ctx, ADMIN)).removeprefix(harness.url))
    await console.double_click("Sign in", sessions=1)
    await exercise_setup(console)
    await exercise_runs(console)
    await exercise_releases(console)
    await exercise_evals(console)
    await exercise_content(console)
    await exercise_changes(console)
    await exercise_conversations(console)
    await exercise_replays(console)
    await exercise_operator(console)
    await console.double_click("English")
    await console.double_click("Sign out", sessions=-1)

    assert await list_uncovered_routes(harness, proxy.posted_paths) == []
