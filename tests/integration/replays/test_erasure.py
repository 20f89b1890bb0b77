"""Erasure of archived, merged and deleted contacts, and erasure during an Intercom outage."""

import pytest
from tenacity import wait_none

from bot.diagnostics.intercom import probe_intercom
from bot.inbox import reconciliation
from bot.intercom.contacts import MergeChainError
from bot.replays import erasure_jobs, erasure_review
from bot.services import customers
from bot.views import cards
from storage.domain.card_references import CardReference
from storage.domain.erased_names import ERASED_TITLE
from storage.domain.errors import UnavailableError
from tests.fakes.conversations import create_part, get_raw_parts
from tests.harness.messages import has_message
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply

CONTACT_REVIEW = "Intercom no longer returns contact {id}, who was either archived or deleted. Erase their replays? This cannot be undone."
REDACTION_REVIEW = "A message of conversation {id} was redacted, and Intercom does not show which replays contain it. Erase them all? This cannot be undone."


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr("bot.intercom.client.RETRY_BACKOFF", wait_none())


async def add_replays(harness, *contact_ids):
    """Add one replay for each of `contact_ids`, and return their conversations."""
    await harness.import_workspace(SAMPLE_WORKSPACE)
    conversations = []
    for contact_id in contact_ids:
        harness.intercom.contacts[contact_id] = {
            "id": contact_id,
            "role": "user",
            "name": f"Name {contact_id}",
        }
        conversations.append(
            create_conversation_with_incorrect_reply(harness, contacts={"contacts": [{"id": contact_id}]})
        )
        await harness.intercom_driver.tag_part(conversations[-1], 0, "eval:Delivery")
    await harness.wait_until_idle()
    return conversations


async def count_replays(harness):
    """Return the number of replay revisions that have not been erased."""
    query = "SELECT count(*) FROM revisions WHERE conversation IS NOT NULL AND name <> $1"
    return (await harness.execute_sql(query, ERASED_TITLE))[0][0]


async def wait_for_replay_count(harness, expected_count):
    async def has_expected_count():
        return await count_replays(harness) == expected_count

    await wait_until(has_expected_count, f"{expected_count} replays", timeout_seconds=10)


async def run_contact_reconciliation(harness):
    """Run the nightly contact reconciliation, and return the Slack thread of the latest notice."""
    await reconciliation.reconcile_contacts(harness.ctx)
    await harness.wait_until_idle()
    return harness.slack_driver.open_thread(channel="CNOTICES", ts=harness.slack.messages[-1]["ts"])


def count_slack_messages(harness, message_id):
    """Return the number of Slack messages that show `message_id`."""
    return sum(has_message(get_message_text(message), message_id) for message in harness.slack.messages)


async def test_archived_contact_opens_one_review_that_ends_when_the_contact_returns(harness):
    await add_replays(harness, "a1")
    harness.intercom.archive_contact("a1")
    await harness.intercom_driver.send_webhook("contact.archived", {"id": "a1", "archived": True})
    await harness.intercom_driver.send_webhook("contact.deleted", {"id": "a1", "archived": True})
    await run_contact_reconciliation(harness)
    thread = await run_contact_reconciliation(harness)
    assert count_slack_messages(harness, CONTACT_REVIEW) == 1
    assert "evaldesk erase --contact a1" in (await probe_intercom(harness.ctx))[-1].text
    french_card = await cards.render_card(harness.ctx, CardReference.parse_text("erasure:1"), "fr")
    assert has_message(french_card.summary, CONTACT_REVIEW, language="fr", id="a1")
    await harness.run_eval("Delivery")
    assert has_message(
        harness.trials[0].result.not_honoured[0],
        "the conversation's customer, who was not found: the Test customer stood in",
    )

    harness.intercom.unarchive_contact("a1")
    await thread.click_control("Erase")
    assert has_message(
        get_message_text(thread.messages[0]),
        "Intercom returns contact {id} again, so no decision is needed.",
        id="a1",
    )
    assert await count_replays(harness) == 1

    harness.intercom.archive_contact("a1")
    assert (await run_contact_reconciliation(harness)).ts != thread.ts, (
        "archiving again must open a new review"
    )


async def test_archived_contact_is_erased_only_on_a_publishers_confirmation(harness):
    await add_replays(harness, "a1")
    harness.intercom.archive_contact("a1")
    thread = await run_contact_reconciliation(harness)
    assert has_message(
        await thread.as_user("UMEMBER").click_control("Erase"),
        "Only a publisher can do that; ask a workspace admin or another publisher.",
    )
    stale_button = thread.find_control("Erase")
    await thread.click_control("Keep")
    await thread.click_control(stale_button)
    await run_contact_reconciliation(harness)
    assert count_slack_messages(harness, CONTACT_REVIEW) == 0 and await count_replays(harness) == 1

    harness.intercom.unarchive_contact("a1")
    await harness.intercom_driver.send_webhook("contact.unarchive", {"id": "a1"})
    await harness.wait_until_idle()
    harness.intercom.archive_contact("a1")
    thread = await run_contact_reconciliation(harness)
    await thread.click_control("Erase")
    assert has_message(
        get_message_text(thread.messages[0]), "The replays of contact {id} were erased.", id="a1"
    )
    assert await count_replays(harness) == 0


async def test_merge_links_are_followed_by_id_and_cycles_are_errors(service_harness):
    intercom = service_harness.intercom
    intercom.merge_contact("c1", "c2")
    intercom.merge_contact("c2", "c3")
    intercom.merge_links["c2"] = f"{service_harness.agent.url}/contacts/c3"
    assert (await customers.resolve_customer(service_harness.ctx, "c1", {})).intercom_id == "c3"
    assert not service_harness.agent.request_counts
    intercom.merge_links |= {"x1": "/contacts/x2", "x2": "/contacts/x1", "x3": "/admins"}
    for contact_id in ("x1", "x3"):
        with pytest.raises(MergeChainError):
            await customers.resolve_customer(service_harness.ctx, contact_id, {})


async def test_deleting_a_contact_erases_the_contacts_merged_into_it(harness):
    intercom = harness.intercom
    await add_replays(harness, "a1", "b1", "d1", "unrelated")

    async def delete_contact(contact_id):
        del intercom.contacts[contact_id]
        await harness.intercom_driver.send_webhook("contact.deleted", {"id": contact_id, "deleted": True})
        await harness.wait_until_idle()

    intercom.merge_contact("a1", "a2")  # detected by a 410 response during a run
    await harness.run_eval("Delivery")
    assert "a2" in [trial.result.customer.intercom_id for trial in harness.trials]
    intercom.merge_links.clear()
    await delete_contact("a2")
    assert await count_replays(harness) == 3

    intercom.merge_contact("b1", "b2")  # detected by a 410 response after the deletion
    await delete_contact("b2")
    assert await count_replays(harness) == 2

    intercom.merge_contact("d1", "d2")  # reported by a webhook that arrives after the deletion
    intercom.merge_links.clear()
    await delete_contact("d2")
    assert await count_replays(harness) == 2
    await harness.intercom_driver.send_webhook(
        "contact.merged", {"id": "d2", "merged_from": {"type": "contact", "id": "d1"}}
    )
    await harness.wait_until_idle()
    assert await count_replays(harness) == 1


async def test_erasure_request_follows_merges_and_is_retried_after_an_outage(harness):
    intercom = harness.intercom
    await add_replays(harness, "e1", "f1", "g1", "unrelated")
    intercom.merge_contact("e1", "f1")
    assert "Erased 2 replays" in (await harness.run_cli("erase", "--contact", "e1")).stdout

    intercom.merge_contact("g1", "g2")
    intercom.inject_fault("/contacts/g1", 503, times=4)
    replay_count, error = await erasure_review.erase_person(harness.ctx, "g2")
    assert replay_count == 0 and isinstance(error, UnavailableError)
    await wait_for_replay_count(harness, 1)


async def test_erasure_does_not_wait_for_intercom_or_for_a_retrying_job(harness):
    harness.model.expect_calls("drafts")
    deleted_conversation, _, _ = await add_replays(harness, "a1", "b1", "d1")
    redacted_conversation = harness.intercom.add_conversation(
        "Hi", *(create_part(author, "Text") for author in ("fin", "customer", "fin", "customer", "fin"))
    )
    for index in (0, 2, 4):
        await harness.intercom_driver.tag_part(redacted_conversation, index, "eval:Refunds")
    await harness.wait_until_idle()
    harness.intercom.inject_fault("/", 503)
    harness.ctx.intercom._workspace = None  # clear the cache, as a restart does
    for raw_conversation in (deleted_conversation, redacted_conversation):
        await harness.intercom_driver.tag_part(raw_conversation, 0, "eval:Other")

    await harness.intercom_driver.send_webhook("contact.deleted", {"id": "d1"}, app_id="another")
    await harness.intercom_driver.send_webhook(
        "conversation.deleted", {"conversation_id": redacted_conversation["id"]}, app_id="another"
    )
    await harness.intercom_driver.send_webhook(
        "conversation.deleted", {"conversation_id": deleted_conversation["id"]}
    )
    await harness.intercom_driver.send_webhook("contact.deleted", {"id": "b1"})
    await wait_for_replay_count(harness, 4)
    for index, expected_count in [(3, 3), (1, 2)]:
        parts = {"conversation_parts": [get_raw_parts(redacted_conversation)[index]]}
        await harness.intercom_driver.send_webhook(
            "conversation_part.redacted", {"id": redacted_conversation["id"], "conversation_parts": parts}
        )
        await wait_for_replay_count(harness, expected_count)


async def test_redaction_that_cannot_be_located_requires_confirmation(harness):
    missing_conversation, unreachable_conversation = await add_replays(harness, "a1", "b1")
    await erasure_jobs.handle_unverified_redaction(
        harness.ctx, unreachable_conversation["id"], "", is_applied=False
    )
    del harness.intercom.conversations[missing_conversation["id"]]
    await harness.intercom_driver.send_webhook(
        "conversation_part.redacted", {"id": missing_conversation["id"]}
    )
    await harness.wait_until_idle()
    assert await count_replays(harness) == 2
    assert count_slack_messages(harness, REDACTION_REVIEW) == 2

    assert "Kept" in (await harness.run_cli("erase", unreachable_conversation["id"], "--keep")).stdout
    assert [finding.subject for finding in await probe_intercom(harness.ctx)] == [
        "Intercom",
        "Agent",
        "Erasure",
    ]
    unreachable_conversation["source"]["redacted"] = True
    thread = await run_contact_reconciliation(harness)
    assert await count_replays(harness) == 1
    await thread.click_control("Erase")
    assert await count_replays(harness) == 0
