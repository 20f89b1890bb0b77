"""Browser tests of form drafts, the redirect after signing in, and keyboard focus during live updates."""

import pytest
from playwright.async_api import expect

from bot.runs import lifecycle
from bot.services import authorization
from bot.workspace import exporter
from storage.domain.simulations import Simulation
from tests.browser.support import (
    click_button,
    expect_message,
    follow_link,
)
from tests.harness.app import ADMIN, OWNER
from tests.harness.edits import list_documents
from tests.samples import (
    ARTICLE,
    QUESTION,
    SAMPLE_WORKSPACE,
    create_conversation_with_incorrect_reply,
    create_questions,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


def count_drafts(page):
    return page.evaluate("localStorage.length")


async def open_sign_in_link(harness, page, actor):
    await page.goto(await authorization.create_sign_in_link(harness.ctx, actor))
    await page.get_by_role("button", name="Sign in").click()
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()


async def test_a_draft_survives_navigation_and_an_expired_session(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (simulation,) = await list_documents(harness, Simulation)
    page = await sign_in(path=f"/simulations/{simulation.key}")
    editor_url = page.url
    await page.get_by_label("First message").fill("Draft?")
    for text in ("Second", "Third"):
        await page.get_by_label("What to check").last.fill(text)
        await click_button(page, "Add check")
    await page.get_by_role("group", name="Checks").get_by_role("button", name="Remove").nth(1).click()

    await follow_link(page, "Changes")
    await page.go_back()
    await expect(page.get_by_label("First message")).to_have_value("Draft?")
    # Another person's edit is kept, because the draft keeps the revision that it started from.
    await harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": [{**QUESTION, "handoff": "team"}]}]}
    )
    await page.reload()
    await expect_message(page, "Your unsaved edits were restored.")

    await harness.execute_sql("DELETE FROM credentials")
    await click_button(page, "Save")
    await expect_message(
        page, "Sign in to continue. You will return to the page that you were on, with any unsaved edits."
    )
    await open_sign_in_link(harness, page, OWNER)
    await expect(page.get_by_label("First message")).to_have_value(QUESTION["first_message"])

    await harness.execute_sql("DELETE FROM credentials")
    await page.reload()
    page = await page.context.new_page()
    await open_sign_in_link(harness, page, ADMIN)
    assert page.url == editor_url
    await expect_message(page, "Your unsaved edits were restored.")
    await click_button(page, "Save")
    await expect_message(page, "Saved and published.")
    await page.wait_for_load_state()
    assert await count_drafts(page) == 0
    (saved_simulation,) = (await exporter.export_workspace(harness.ctx))["evals"][1]["simulations"]
    assert (saved_simulation["first_message"], saved_simulation["handoff"]) == ("Draft?", "team")
    assert saved_simulation["checks"] == [*QUESTION["checks"], {"reply": "Third"}]


async def test_a_draft_is_deleted_by_discarding_erasure_and_signing_out(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    conversation = create_conversation_with_incorrect_reply(harness)
    await harness.intercom_driver.tag_part(conversation, 0, "eval:Delivery")
    await harness.wait_until_idle()
    (replay,) = [document for document in await list_documents(harness, Simulation) if document.body.replay]
    page = await sign_in(path=f"/simulations/{replay.key}")
    await page.get_by_label("Title").fill("Discarded")
    await page.reload()
    await click_button(page, "Discard them")
    await expect(page.get_by_label("Title")).to_have_value("")

    await page.wait_for_load_state()
    await page.get_by_label("Title").fill("Quotes the customer")
    assert await count_drafts(page) == 1
    await harness.intercom_driver.send_webhook("contact.deleted", harness.intercom.contacts.pop("c1"))
    await harness.wait_until_idle()
    async with page.expect_response("**/drafts/erased*"):
        await page.goto("/content/article/+")
    await page.get_by_label("Title").fill("New article")
    await page.wait_for_function("() => !JSON.stringify(localStorage).includes('Quotes')")
    assert await count_drafts(page) == 1
    await page.get_by_role("button", name="Sign out").click()
    await expect_message(
        page, "To get a sign-in link, send Operator “sign in” as a direct message in Slack, or run {command}."
    )
    assert await count_drafts(page) == 0


async def test_a_run_keeps_updating_while_a_control_has_the_focus(harness, sign_in):
    await harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": create_questions(2)}], "articles": [ARTICLE]}
    )
    agent_gate = harness.model.pause_role("agent")
    run = await lifecycle.start_run(harness.ctx, ADMIN, lifecycle.RunRequest(eval="Refunds"))
    page = await sign_in(path=f"/runs/{run.id}")
    link = page.get_by_role("link", name="Question 1?")
    await link.focus()
    old_region = await page.query_selector("#live")
    await old_region.wait_for_element_state("hidden")
    await expect_message(page, "{done_count} of {count} trial done", done_count=0, count=2)
    await expect(link).to_be_focused()
    agent_gate.set()
    await expect_message(page, "Time and tokens")
    await expect(link).to_be_focused()


async def test_a_schedule_draft_keeps_added_times(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (simulation,) = await list_documents(harness, Simulation)
    page = await sign_in(path=f"/evals/{simulation.body.eval}/schedules/new")
    editor_url = page.url
    await page.get_by_label("Time zone").select_option("Europe/Paris")
    await page.get_by_label("Monday").uncheck()
    await page.get_by_label("Time 2").fill("10:00")
    await page.get_by_label("Time 3").fill("11:00")
    await click_button(page, "Preview")
    await page.get_by_label("Time 4").fill("12:00")
    await page.wait_for_load_state()

    await follow_link(page, "Changes")
    await page.goto(editor_url)
    await expect_message(page, "Your unsaved edits were restored.")
    await expect(page.get_by_label("Time 4")).to_have_value("12:00")
    await click_button(page, "Preview")
    await click_button(page, "Save and publish")
    await expect_message(page, "Saved and published.")
    await page.wait_for_load_state()
    assert await count_drafts(page) == 0
    (schedule,) = (await exporter.export_workspace(harness.ctx))["evals"][1]["schedules"]
    assert (schedule["cron"], schedule["time_zone"]) == ("0 9,10,11,12 * * 2-5", "Europe/Paris")
