"""Content syncs and erasures that run concurrently with other work, and validation of secret settings."""

import asyncio

import pytest

from bot.changes import publishing
from bot.content import sync
from bot.replays import erasure
from bot.settings import Settings
from bot.workspace import exporter
from storage.domain.errors import OutdatedError
from tests.fakes.content import create_raw_article
from tests.fakes.conversations import create_part
from tests.harness.app import ADMIN
from tests.harness.messages import raises_message
from tests.harness.polling import wait_until
from tests.samples import SAMPLE_WORKSPACE


async def test_two_concurrent_syncs_cannot_both_add_an_article(service_harness):
    service_harness.intercom.lists["articles"] = [create_raw_article(1)]
    first_sync, second_sync = await asyncio.gather(
        sync.sync_content(service_harness.ctx, ADMIN), sync.sync_content(service_harness.ctx, ADMIN)
    )
    await publishing.publish_change(service_harness.ctx, ADMIN, first_sync.change.id)
    with pytest.raises(OutdatedError):
        await publishing.publish_change(service_harness.ctx, ADMIN, second_sync.change.id)
    assert len((await exporter.export_workspace(service_harness.ctx))["articles"]) == 1


async def test_sync_supersedes_a_pending_deletion_when_the_article_is_restored(service_harness):
    async def sync_articles(*articles):
        service_harness.intercom.lists["articles"] = list(articles)
        return (await sync.sync_content(service_harness.ctx, ADMIN)).change

    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await sync_articles(create_raw_article(1))).id
    )
    deletion_change = await sync_articles()
    assert await sync_articles(create_raw_article(1)) is None
    with raises_message("Change {change_id} was replaced by a newer one; use that one."):
        await publishing.publish_change(service_harness.ctx, ADMIN, deletion_change.id)
    await publishing.publish_change(service_harness.ctx, ADMIN, (await sync_articles()).id)
    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await sync_articles(create_raw_article(1))).id
    )
    assert len((await exporter.export_workspace(service_harness.ctx))["articles"]) == 1


@pytest.mark.parametrize("is_deleted", [False, True], ids=["redacted", "deleted"])
async def test_text_erased_while_checks_are_drafted_is_not_stored_afterwards(harness, is_deleted):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    parts = create_part("fin", "Refunds take 10 days."), create_part("teammate", "Refunds take 5 days.")
    conversation = harness.intercom.add_conversation("My card is 4111", *parts, ai_agent={"rating": 1})
    harness.model.expect_calls("drafts")
    resume_event = harness.model.pause_role("drafts")
    await harness.intercom_driver.send_webhook(
        "conversation.rating.added", {"type": "conversation", "id": conversation["id"]}
    )
    await wait_until(lambda: harness.model.get_calls("drafts"))
    if is_deleted:
        del harness.intercom.conversations[conversation["id"]]
        await erasure.erase_conversation(harness.ctx, conversation["id"])
    else:
        conversation["source"].update(redacted=True, body="Deleted")
        await erasure.apply_stored_redaction(harness.ctx, conversation["id"], conversation["source"]["id"])
    resume_event.set()
    await harness.wait_until_idle()
    assert await harness.execute_sql("SELECT id FROM revisions WHERE body::text LIKE '%My card%'") == []


def test_secret_is_stripped_of_a_trailing_newline_and_rejected_if_not_ascii():
    assert Settings(SLACK_APP_TOKEN="xapp-1\n").slack_app_token.get_secret_value() == "xapp-1"
    with pytest.raises(ValueError, match="non-ASCII"):
        Settings(INTERCOM_ACCESS_TOKEN="…")
