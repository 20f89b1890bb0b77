"""Syncing Fin's content from Intercom into the workspace."""

import pytest

from bot.changes import proposals, publishing
from bot.content import sync
from bot.intercom.content import CONTENT_SOURCES
from bot.intercom.errors import AuthenticationError
from bot.simulation.audiences import Membership, UnknownMembership, evaluate_audience
from bot.workspace import exporter
from storage import documents
from storage.domain.base import normalize_name
from storage.domain.configuration import Article, Audience, Customer
from storage.domain.documents import Edit
from storage.domain.errors import UnavailableError
from tests.fakes.content import create_raw_article, populate_content
from tests.fakes.intercom import SCOPES
from tests.harness.app import ADMIN
from tests.harness.retries import disable_retry_delays


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    disable_retry_delays(monkeypatch)


async def sync_and_publish(harness):
    """Sync content and publish the Change, if any. Return the sync result and the exported workspace."""
    sync_result = await sync.sync_content(harness.ctx, ADMIN)
    if sync_result.change:
        await publishing.publish_change(harness.ctx, ADMIN, sync_result.change.id)
    return sync_result, await exporter.export_workspace(harness.ctx)


async def test_sync_reads_every_page_of_every_source_into_one_change(service_harness):
    populate_content(service_harness.intercom)
    service_harness.intercom.inject_fault("/content_snippets", 429, times=2)
    sync_result, workspace = await sync_and_publish(service_harness)
    assert [article["title"] for article in workspace["articles"]] == [
        f"{kind} {index}" for kind in ("Article", "Internal", "Page", "Snippet") for index in range(3)
    ]
    assert (
        workspace["articles"][0]["audiences"] == ["Audience 2"]
        and workspace["articles"][0]["body"] == "Text 0."
    )
    assert [len(workspace[section]) for section in ("audiences", "brands", "connectors")] == [3, 1, 1]
    assert workspace["connectors"][0]["response"] == {"status": "shipped"} and sync_result.change.size == 17
    assert (await sync_and_publish(service_harness))[0].change is None


async def test_a_second_sync_proposes_the_differences_and_shows_what_it_would_overwrite(service_harness):
    harness = service_harness
    harness.intercom.lists["articles"] = raw_articles = [create_raw_article(index) for index in range(4)]
    _, workspace = await sync_and_publish(harness)
    for article in workspace["articles"][:2]:
        article["body"] = "Edited here."
    await harness.import_workspace(workspace)
    raw_articles[1]["body"] = raw_articles[2]["body"] = "<p>Edited there.</p>"
    raw_articles[3]["state"] = "draft"

    command_result = await harness.run_cli("sync", "--publish")
    assert (
        command_result.exit_code == 2
        and "“Article 1” was edited here" in command_result.stdout
        and "articles: " in command_result.stderr
    )
    sync_result, workspace = await sync_and_publish(harness)
    assert sync_result.change.size == 3 and len(sync_result.change.warnings) == 1
    assert [article["body"] for article in workspace["articles"]] == [
        "Edited here.",
        "Edited there.",
        "Edited there.",
    ]
    assert await harness.execute_sql("SELECT count(*) FROM changes WHERE status = 'pending'") == [(0,)]


async def test_unreadable_source_causes_no_deletion(service_harness):
    populate_content(service_harness.intercom)
    await sync_and_publish(service_harness)
    service_harness.intercom.inject_fault("/internal_articles", 403, times=1)
    sync_result, _ = await sync_and_publish(service_harness)
    assert sync_result.change is None and "/internal_articles" in sync_result.skipped[0]
    service_harness.intercom.inject_fault("/articles", "invalid body")
    with pytest.raises(UnavailableError):
        await sync_and_publish(service_harness)


async def find_documents(harness, body_type):
    async with harness.ctx.db.connection() as connection:
        return await documents.find_documents(connection, body_type)


async def test_edit_or_deletion_during_pagination_neither_skips_nor_duplicates_items(service_harness):
    intercom = service_harness.intercom
    intercom.lists["articles"] = articles = [
        create_raw_article(index, updated_at=10 - index) for index in range(1, 6)
    ]
    intercom.after_page["articles"] = lambda: articles[3].update(updated_at=20, body="<p>Edited.</p>")
    _, workspace = await sync_and_publish(service_harness)
    assert [item["body"] for item in workspace["articles"]] == [
        "Text 1.",
        "Text 2.",
        "Text 3.",
        "Edited.",
        "Text 5.",
    ]

    articles.append(create_raw_article(6, updated_at=30))
    articles.append(create_raw_article(7, updated_at=25))
    articles.append(create_raw_article(8, updated_at=24))  # moves to page 1 after the deletion
    intercom.after_page["articles"] = lambda: articles.pop(5)
    _, workspace = await sync_and_publish(service_harness)
    assert "Article 8" in [item["title"] for item in workspace["articles"]]


async def test_item_missing_from_list_is_deleted_only_after_404(service_harness, monkeypatch):
    intercom = service_harness.intercom
    populate_content(intercom)
    await sync_and_publish(service_harness)
    render_page = intercom._render_page
    monkeypatch.setattr(intercom, "_render_page", lambda items, *arguments: render_page([], *arguments))
    assert (await sync_and_publish(service_harness))[0].change is None
    for source in CONTENT_SOURCES:
        del intercom.lists[source][0]
    assert (await sync_and_publish(service_harness))[0].change.size == len(CONTENT_SOURCES)


async def test_stored_duplicates_are_removed_and_the_edited_copy_is_kept(service_harness):
    service_harness.intercom.lists["articles"] = [create_raw_article(1), create_raw_article(2)]
    await sync_and_publish(service_harness)
    first_article, second_article = await find_documents(service_harness, Article)
    duplicate_bodies = [
        first_article.body,
        second_article.body,
        second_article.body.model_copy(update={"body": "Edited here."}),
    ]
    change = await proposals.propose_change(
        service_harness.ctx, ADMIN, [Edit.create_document(body) for body in duplicate_bodies], origin="sync"
    )
    await publishing.publish_change(service_harness.ctx, ADMIN, change.id)
    sync_result, workspace = await sync_and_publish(service_harness)
    assert [item["body"] for item in workspace["articles"]] == ["Text 1.", "Edited here."]
    assert sync_result.overwritten == []


async def test_missing_scope_skips_its_source_and_changes_nothing(service_harness):
    intercom = service_harness.intercom
    populate_content(intercom)
    await sync_and_publish(service_harness)
    for scope, permission in [
        ("read_audiences", "to read audiences"),
        ("read_articles", "Read and List articles"),
        ("read_data_connectors", "Read data connectors"),
        ("ai_content", "Read and write AI content"),
    ]:
        intercom.missing_scopes = {scope}
        sync_result, _ = await sync_and_publish(service_harness)
        assert sync_result.change is None
        assert permission in sync_result.skipped[0] and "token_unauthorized" in sync_result.skipped[0]

    intercom.missing_scopes, intercom.plan_restricted_scopes = set(), set(SCOPES) - {"read_articles"}
    intercom.lists["articles"][0]["body"] = "<p>Edited.</p>"
    sync_result, workspace = await sync_and_publish(service_harness)
    assert sync_result.change.size == 1 and workspace["articles"][0]["audiences"] == ["Audience 2"]
    assert len(sync_result.skipped) == 5 and all(
        "api_plan_restricted" in note for note in sync_result.skipped
    )

    intercom.inject_fault("/", 401)
    with pytest.raises(AuthenticationError, match="INTERCOM_ACCESS_TOKEN"):
        await sync_and_publish(service_harness)


async def test_restricted_content_is_not_visible_to_every_customer(service_harness):
    intercom = service_harness.intercom
    populate_content(intercom)
    translation = {"title": "Traduction", "body": "<p>Texte.</p>", "audience_ids": None}
    intercom.lists["articles"] = [
        create_raw_article(1, help_center_audience="restricted", translated_content={"fr": translation}),
        create_raw_article(2, help_center_audience="restricted", audience_ids=[2]),
        create_raw_article(3, help_center_audience="all_users"),
        create_raw_article(4, help_center_audience="all_visitors_and_leads"),
        create_raw_article(5, help_center_audience="everyone"),
    ]
    intercom.import_sources = [{"id": 1, "audience_ids": [1]}]
    await sync_and_publish(service_harness)
    customer = Customer(name="Ada")
    audiences = await find_documents(service_harness, Audience)
    membership = Membership(
        {normalize_name(item.name): evaluate_audience(item.body, customer, {}) for item in audiences}
    )
    visibility_by_name = {
        item.name: membership.is_in_any_audience(item.body.audiences)
        for item in await find_documents(service_harness, Article)
    }
    assert isinstance(visibility_by_name["Article 1"], UnknownMembership) and isinstance(
        visibility_by_name["Traduction"], UnknownMembership
    )
    assert [visibility_by_name[f"Article {index}"] for index in range(2, 6)] == [False, True, False, True]
    assert visibility_by_name["Page 0"] is False
    assert (await sync_and_publish(service_harness))[0].change is None
