"""Browser tests in which two users edit the same documents in separate sessions."""

import pytest
from playwright.async_api import expect

from bot.changes import releases
from storage.domain.configuration import Article
from storage.domain.simulations import Eval, Simulation
from tests.browser.support import (
    click_button,
    expect_message,
    list_accessibility_violations,
)
from tests.harness.app import MEMBER, OWNER
from tests.harness.edits import list_documents
from tests.samples import SAMPLE_WORKSPACE

pytestmark = pytest.mark.asyncio(loop_scope="session")

ARTICLE_BODY = "Refunds take 10 days.\n\nKeep the <receipt>."


async def save_field(page, label, value):
    await page.get_by_label(label, exact=True).fill(value)
    await click_button(page, "Save")


async def open_two_sessions(sign_in, path):
    """Return a publisher's page and a member's page, which both show `path`."""
    return await sign_in(OWNER, path), await sign_in(MEMBER, path)


async def test_proposing_again_keeps_a_rename_and_a_concurrent_description_edit(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (simulation,) = await list_documents(harness, Simulation)
    publisher, member = await open_two_sessions(sign_in, f"/evals/{simulation.body.eval}")
    for page, label, value, message_id in (
        (member, "Description", "About money", "Saved as a pending change."),
        (publisher, "Name", "Returns", "Saved and published."),
    ):
        await page.get_by_text("Rename or delete").click()
        await save_field(page, label, value)
        await expect_message(page, message_id)
    await member.reload()
    await expect_message(
        member, "{author} changed “{name}” in change {change_id}", author="Owner", name="Refunds", change_id=3
    )
    await click_button(member, "Propose it again")
    await expect_message(member, "Merged with today's main, as a pending change.")
    await publisher.goto(member.url)
    await click_button(publisher, "Publish to main")
    await expect_message(publisher, "Proposed by {name} ({origin}), {time}.", name="Member")
    await expect_message(publisher, "Published to main.")
    assert (await list_documents(harness, Eval))[1].body == Eval(name="Returns", description="About money")


async def test_an_edit_to_a_concurrently_deleted_simulation_can_be_kept(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (simulation,) = await list_documents(harness, Simulation)
    publisher, member = await open_two_sessions(sign_in, f"/simulations/{simulation.key}")
    publisher.on("dialog", lambda dialog: dialog.accept())
    await click_button(publisher, "Delete")
    await expect_message(publisher, "Deleted {subject}.", subject="simulation “Refund time”")
    await save_field(member, "Title", "Still needed")
    await expect_message(
        member, "{author} deleted “{name}” in change {change_id}", author="Owner", name="Refund time"
    )
    await publisher.goto(member.url)
    await publisher.get_by_label("Member's version").check()
    await click_button(publisher, "Save and publish")
    await expect_message(publisher, "Merged and published.")
    assert [item.name for item in await list_documents(harness, Simulation)] == ["Still needed"]


async def test_a_line_edited_in_a_release_and_on_main_is_replaced_and_other_edits_merge(harness, sign_in):
    await harness.import_workspace({"articles": [{"title": "Refund times", "body": ARTICLE_BODY}]})
    (article,) = await list_documents(harness, Article)
    release = await releases.get_or_create_release(harness.ctx, MEMBER, "Next")
    publisher = await sign_in(OWNER, f"/content/article/{article.key}")
    member = await sign_in(MEMBER, f"/content/article/{article.key}?release={release.id}")
    await save_field(member, "Text", ARTICLE_BODY.replace("10", "5"))
    await expect_message(member, "Saved in the Release.")
    await save_field(publisher, "Text", ARTICLE_BODY.replace("10", "7") + "\n\nCall us.")
    await expect_message(publisher, "Saved and published.")
    await member.goto(f"/releases/{release.id}")
    await expect(member.locator(".diff ins")).to_have_text("5")
    await click_button(member, "Update from main")
    await expect(member.locator(".version ins")).to_have_text(["7", "5"])
    assert await list_accessibility_violations(member) == []
    await member.get_by_label("Replacement").fill("Refunds take 6 days.")
    await member.reload()
    await expect_message(member, "Your unsaved edits were restored.")
    await click_button(member, "Update the Release")
    await expect_message(member, "Merged main's edits into the Release.")
    (merged_article,) = await list_documents(harness, Article, release.id)
    assert merged_article.body.body == ARTICLE_BODY.replace("10", "6") + "\n\nCall us."
