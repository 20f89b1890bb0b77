"""Tests of the console in a real browser."""

import pytest
from playwright.async_api import expect

from bot.runs import lifecycle
from bot.workspace import exporter
from storage.domain.simulations import Simulation
from tests.browser.seed_data import seed_workspace
from tests.browser.support import (
    click_button,
    expect_message,
    expect_text,
    follow_link,
    list_accessibility_violations,
    preload_axe,
)
from tests.fakes.conversations import build_inbox_link
from tests.harness.app import ADMIN, MEMBER, OWNER
from tests.harness.edits import list_documents
from tests.samples import (
    ARTICLE,
    SAMPLE_WORKSPACE,
    create_conversation_with_incorrect_reply,
    create_questions,
)

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_a_failing_replay_passes_after_a_release_with_the_fix_is_published(harness, sign_in):
    await harness.import_workspace({"articles": [ARTICLE]})
    page = await sign_in()
    await follow_link(page, "Open a conversation")
    await page.get_by_label("Inbox link").fill(
        build_inbox_link(create_conversation_with_incorrect_reply(harness))
    )
    await click_button(page, "Open")
    await page.get_by_text("Add Fin reply to Eval").click()
    await page.get_by_label("New Eval").fill("Refunds")
    await click_button(page, "Add")
    await expect(page.get_by_label("Channel")).to_be_disabled()
    await expect_message(page, "With no check and no handoff set, the default check applies: no handoff.")
    await page.get_by_label("What to check").fill("Says '5 days'")
    await expect(page.get_by_role("button", name="Save, then Run")).to_be_disabled()
    await click_button(page, "Save")
    judge_gate = harness.model.pause_role("judge")
    await click_button(page, "Run")
    await expect_message(page, "{done_count} of {count} trial done", done_count=0, count=1)
    judge_gate.set()
    await expect_text(page, "It is not there.")

    await follow_link(page, "Releases")
    await page.get_by_label("New Release").fill("Faster")
    await click_button(page, "Create")
    await follow_link(page, "Edit its content")
    await follow_link(page, "Refund times")
    await page.get_by_label("Text").fill("Refunds take 5 days.")
    await click_button(page, "Save")
    await page.goto("/releases/2")
    await click_button(page, "Publish to main")
    await expect_message(page, "This Release has not been run since its last edit.")
    await follow_link(page, "Go back")
    await click_button(page, "Compare with main")
    await expect_text(page, "fixed (0/5 → 5/5)")
    await follow_link(page, "Review and publish")
    await click_button(page, "Publish to main")
    await expect_message(page, "Published to main.")

    await follow_link(page, "Evals")
    await follow_link(page, "Refunds")
    await click_button(page, "Run")
    await expect_message(
        page,
        "Since the last graded result on main: {count} regression, {recovered_count} now passing.",
        recovered_count=1,
    )
    await follow_link(page, "How long do refunds take?")
    await expect(page.locator(".message.agent mark")).to_have_text("5 days")


async def test_the_editor_keeps_invalid_input_and_a_members_save_stays_pending(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    page = await sign_in(MEMBER)
    await follow_link(page, "Delivery")
    await follow_link(page, "New simulation")
    await page.get_by_label("Title").fill("Late parcel")
    await page.get_by_text("Find a customer").click()
    await page.get_by_label("Name, email or customer id").fill("one@")
    await page.keyboard.press("Enter")
    await page.get_by_label("Customer One").check()
    await page.get_by_label("Simulation time").fill("2027-03-01T09:30")
    await page.get_by_label("Name of the connector").fill("get_order")
    await page.get_by_label("Value of the connector").fill('{"late": true')
    await page.get_by_label("What to check").fill("Apologises")
    await click_button(page, "Add check")
    await page.get_by_label("Kind of check").last.select_option("skill")
    await page.get_by_label("What to check").last.fill("Soothe")
    await click_button(page, "Save")
    await expect(page.get_by_label("First message")).to_be_focused()
    await expect_message(
        page,
        "This is not valid JSON, at line {line}, column {column}. Check its quotes and commas, or choose Text.",
    )

    await page.keyboard.type("Where is it?")
    await page.get_by_label("Value of the connector").first.fill('{"late": true}')
    await page.get_by_label("Title").press("Enter")
    await expect_message(
        page, "A pending change has no effect, and cannot run until a publisher presses Publish to main."
    )
    await expect(page.get_by_role("button", name="Run")).to_be_disabled()
    await expect(page.get_by_role("button", name="Publish to main")).to_have_count(0)

    publisher = await sign_in()
    await follow_link(publisher, "1 change waiting to be published")
    await click_button(publisher, "Publish to main")
    await expect_message(publisher, "Published by {name}, {time}.", name="Admin")
    (saved_simulation,) = (await exporter.export_workspace(harness.ctx))["evals"][0]["simulations"]
    assert (saved_simulation["title"], saved_simulation["customer"], saved_simulation["time"]) == (
        "Late parcel",
        "c1",
        "2027-03-01T09:30:00",
    )
    assert (saved_simulation["connector_responses"], saved_simulation["checks"]) == (
        {"get_order": {"late": True}},
        [{"reply": "Apologises"}, {"skill": "Soothe"}],
    )


async def test_concurrent_edits_to_different_fields_are_merged(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (simulation,) = await list_documents(harness, Simulation)
    path = f"/simulations/{simulation.key}"
    admin_page, owner_page = await sign_in(ADMIN, path), await sign_in(OWNER, path)
    await owner_page.get_by_label("Title").fill("Theirs")
    await click_button(owner_page, "Save")
    await expect_message(owner_page, "Saved and published.")
    await admin_page.get_by_label("First message").fill("Mine?")
    await click_button(admin_page, "Save")
    await expect_message(admin_page, "It was merged with the edits that others made in the meantime.")
    (saved_simulation,) = (await exporter.export_workspace(harness.ctx))["evals"][1]["simulations"]
    assert (saved_simulation["title"], saved_simulation["first_message"]) == ("Theirs", "Mine?")


async def test_a_selection_survives_live_updates_and_moves_to_a_new_eval(harness, sign_in):
    await harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": create_questions(3)}], "articles": [ARTICLE]}
    )
    agent_gate = harness.model.pause_role("agent")
    run = await lifecycle.start_run(harness.ctx, ADMIN, lifecycle.RunRequest(eval="Refunds"))
    page = await sign_in(path=f"/evals/{run.eval}")
    await expect(page.get_by_role("button", name="Move…")).to_be_disabled()
    await page.get_by_label("Select all").check()
    await page.get_by_label("Select Question 1?").uncheck()
    agent_gate.set()
    await expect_message(page, "{count} passed", count=3)
    await expect_message(page, "{count} selected", count=2)
    await click_button(page, "Move…")
    await page.get_by_label("Move to").select_option(label="A new Eval…")
    await page.get_by_label("Name of the new Eval").fill("Billing")
    await click_button(page, "Move")
    await expect_message(page, "Moved to this Eval.")
    await expect(page.locator("[data-selection] .title")).to_have_text(["Question 0?", "Question 2?"])


async def test_operator_is_usable_by_keyboard(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    page = await sign_in(path="/operator")
    for message, expected_message_id in (
        (
            f"create a simulation for this conversation {build_inbox_link(create_conversation_with_incorrect_reply(harness))}",
            "Which Eval should the simulation go in?",
        ),
        ("Delivery", "How should Fin end the conversation?"),
        ("1", "Pending change {change_id}"),
    ):
        await expect(page.get_by_label("Message to Operator")).to_be_focused()
        await page.keyboard.type(f"{message}\n")
        await expect_message(page, expected_message_id)
    await page.get_by_role("button", name="Publish to main").press("Enter")
    await click_button(page, "Run")
    await expect_message(page, "{count} passed", count=1)
    await expect_message(page, "{count} failed", count=0)


async def test_every_page_shows_markup_as_text_fits_a_phone_and_passes_axe(harness, sign_in):
    injected_markup = " <img src=x id=planted>\"'{{7*7}}"
    unbreakable_text = " " + "W" * 120
    paths = await seed_workspace(harness, injected_markup + unbreakable_text)
    page, views = await sign_in(), [(1280, "light"), (375, "dark")]
    await preload_axe(page)
    for name, path in paths.items():
        assert (await page.goto(path)).status == 200, name
        views.reverse()  # axe checks only the last view, so alternate the order on each page
        for width, color_scheme in views:
            await page.set_viewport_size({"width": width, "height": 700})
            await page.emulate_media(color_scheme=color_scheme)
            assert await page.evaluate(
                "[document.getElementById('planted'), document.documentElement.scrollWidth <= innerWidth]"
            ) == [None, True], name
        assert name in (
            "operator",
            "files",
            "setup",
            "history",
        ) or injected_markup.strip() in await page.inner_text("main"), name
        violations = await list_accessibility_violations(page)
        assert [item for item in violations if item["impact"] in ("serious", "critical")] == [], name
