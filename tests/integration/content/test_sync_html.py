"""Conversion of an article's HTML or Markdown, from the sync to the built-in agent's prompt."""

import pytest

from bot.changes import publishing
from bot.content import sync
from bot.workspace import exporter
from tests.fakes.content import create_raw_article
from tests.harness.app import ADMIN


def create_article_with_screenshots(body_format, expires_at):
    """Return a raw article with eight steps, each with a screenshot whose signed URL depends on `expires_at`."""
    html, markdown = "", ""
    for step in range(1, 9):
        url = f"https://files.example/i/o/{step}/screen.png?expires={expires_at}&signature={str(expires_at) * 25}"
        instruction = f"Step {step}: press button {step}."
        html += f'<p>{instruction}</p><a href="{url}"><img src="{url}"></a>'
        markdown += f"{instruction}\n\n[![]({url})]({url})\n\n"
    return create_raw_article(
        1, title="Reset the lamp", body=html if body_format == "html" else None, body_markdown=markdown
    )


async def sync_and_publish(harness):
    sync_result = await sync.sync_content(harness.ctx, ADMIN)
    await publishing.publish_change(harness.ctx, ADMIN, sync_result.change.id)


@pytest.mark.parametrize("body_format", ["html", "markdown"])
async def test_signed_image_urls_are_omitted_from_the_prompt_and_cause_no_change(harness, body_format):
    harness.intercom.lists["articles"] = [create_article_with_screenshots(body_format, 1799000000)]
    await sync_and_publish(harness)
    harness.intercom.lists["articles"] = [create_article_with_screenshots(body_format, 1799003600)]
    assert (await sync.sync_content(harness.ctx, ADMIN)).change is None

    await harness.run_simulation({"first_message": "How do I reset the lamp?"})
    prompt = harness.model.get_calls("agent")[0]["prompt"]
    assert all(f"press button {step}." in prompt for step in range(1, 9)) and "files.example" not in prompt


async def test_a_merged_cell_is_read_from_html_although_markdown_is_present(service_harness):
    html = "<table><tr><td rowspan=2>Europe</td><td>€5</td></tr><tr><td>€15</td></tr></table>"
    service_harness.intercom.lists["articles"] = [
        create_raw_article(1, body=html, body_markdown="| Europe | €5 |\n| €15 |")
    ]
    await sync_and_publish(service_harness)
    workspace = await exporter.export_workspace(service_harness.ctx)
    assert workspace["articles"][0]["body"] == "| Europe | €5 |\n| Europe | €15 |"
