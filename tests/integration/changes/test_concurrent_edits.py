"""Tests for merging concurrent edits of one document by two users or two requests."""

import asyncio
import re

import pytest

from bot.changes import merging, proposals, publishing, releases
from bot.changes.errors import OverlapError
from bot.changes.merge import Replacement
from bot.workspace import exporter
from storage import changes as stored_changes
from storage import documents
from storage import releases as stored_releases
from storage.domain.configuration import Article, Procedure, Skill
from storage.domain.documents import Edit
from storage.domain.errors import ForbiddenError, OutdatedError
from storage.domain.simulations import Eval, Simulation
from tests.harness.api import ALL_SCOPES, create_api_client
from tests.harness.app import ADMIN, MEMBER, OWNER
from tests.harness.edits import create_field_edit, list_documents, resolve_all_overlaps, save_edits
from tests.harness.messages import has_message, raises_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE

OVERLAP_MESSAGE = "The edits overlap in {names}; choose which version to keep."


async def test_outdated_resolution_is_merged_again_and_keeps_its_author(service_harness):
    await service_harness.import_workspace({"articles": [{"title": "A", "body": "one\ntwo"}]})
    (base_document,) = await list_documents(service_harness, Article)
    await save_edits(service_harness, OWNER, create_field_edit(base_document, body="theirs\ntwo"))
    change = await save_edits(service_harness, MEMBER, create_field_edit(base_document, body="mine\ntwo"))
    with pytest.raises(OverlapError) as error:
        await merging.propose_again(service_harness.ctx, ADMIN, change.id)
    assert has_message(error.value.message, OVERLAP_MESSAGE, names="“A” (text)")
    choices = {error.value.overlaps[0].id: Replacement(text="typed")}
    await save_edits(
        service_harness,
        OWNER,
        create_field_edit((await list_documents(service_harness, Article))[0], body="later\n2"),
    )
    first_change, second_change = await asyncio.gather(
        *(merging.propose_again(service_harness.ctx, ADMIN, change.id, choices) for _ in range(2))
    )
    assert first_change == second_change and first_change.outdated
    resolved_change = await resolve_all_overlaps(service_harness, first_change, "both")
    assert (await publishing.publish_change(service_harness.ctx, ADMIN, resolved_change.id)).author == MEMBER
    assert (await list_documents(service_harness, Article))[0].body.body == "later\n2\ntyped\ntwo"


async def test_release_merges_main_and_its_state_reflects_a_revert(service_harness):
    await service_harness.import_workspace({"articles": [{"title": "A", "body": "one\n\ntwo"}]})
    (base_document,) = await list_documents(service_harness, Article)
    release = await releases.get_or_create_release(service_harness.ctx, MEMBER, "Next")
    await save_edits(
        service_harness, MEMBER, create_field_edit(base_document, body="one\n\n2"), branch=release.id
    )
    stale_change = await save_edits(
        service_harness, ADMIN, create_field_edit(base_document, body="one\n\nII"), branch=release.id
    )
    with pytest.raises(OutdatedError):
        await publishing.publish_change(service_harness.ctx, ADMIN, stale_change.id)
    assert (await resolve_all_overlaps(service_harness, stale_change, "mine")).status == "published"
    await save_edits(service_harness, OWNER, create_field_edit(base_document, body="one\n\ntwo\n\nthree"))
    await releases.update_from_main(service_harness.ctx, MEMBER, release.id)
    release = await releases.get_or_create_release(service_harness.ctx, MEMBER, "Next")
    change = await publishing.publish_release(
        service_harness.ctx, ADMIN, release.id, release.version, is_confirmed=True
    )
    for state, text in (("reverted", "one\n\ntwo\n\nthree"), ("published", "one\n\nII\n\nthree")):
        change = await merging.revert_change(service_harness.ctx, ADMIN, change.id, origin="test")
        await publishing.publish_change(service_harness.ctx, ADMIN, change.id)
        async with service_harness.ctx.db.connection() as connection:
            assert (await stored_releases.get_release(connection, release.id)).state == state
        assert (await list_documents(service_harness, Article))[0].body.body == text


async def test_release_resolution_is_idempotent_and_rejects_a_late_replacement(service_harness):
    await service_harness.import_workspace({"articles": [{"title": "A", "body": "one\ntwo\nthree"}]})
    (base_document,) = await list_documents(service_harness, Article)
    release = await releases.get_or_create_release(service_harness.ctx, MEMBER, "Next")
    await save_edits(
        service_harness, MEMBER, create_field_edit(base_document, body="mine\ntwo\nthree"), branch=release.id
    )
    await save_edits(service_harness, OWNER, create_field_edit(base_document, body="theirs\ntwo\nthree"))
    with pytest.raises(OverlapError) as error:
        await releases.update_from_main(service_harness.ctx, MEMBER, release.id)
    overlap_id = error.value.overlaps[0].id
    await save_edits(service_harness, OWNER, create_field_edit(base_document, body="one\ntwo\n3"))
    for _ in range(2):
        await releases.update_from_main(
            service_harness.ctx, MEMBER, release.id, {overlap_id: Replacement(text="typed")}
        )
    with raises_message(
        "The Release was edited while you were choosing, so your choices were not applied; look at it again.",
        OutdatedError,
    ):
        await releases.update_from_main(
            service_harness.ctx, ADMIN, release.id, {overlap_id: Replacement(text="late")}
        )
    assert (await list_documents(service_harness, Article, release.id))[0].body.body == "typed\ntwo\n3"


async def test_merge_combines_same_name_evals_and_keeps_concurrently_edited_simulations(service_harness):
    def create_eval_edits(message, **fields):
        eval_edit = Edit.create_document(Eval(**fields))
        return eval_edit, Edit.create_document(Simulation(eval=eval_edit.key, first_message=message))

    first_change = await save_edits(
        service_harness, MEMBER, *create_eval_edits("One", name="Billing", description="Kept")
    )
    second_change = await save_edits(service_harness, MEMBER, *create_eval_edits("Two", name="billing"))
    third_change = await save_edits(
        service_harness, MEMBER, *create_eval_edits("Three", name="Billing", description="Other")
    )
    for change in (first_change, second_change):
        assert (await publishing.publish_change(service_harness.ctx, ADMIN, change.id)).id == change.id
    async with service_harness.ctx.db.connection() as connection:
        assert (await proposals.get_change(connection, third_change.id)).outdated
        (billing_eval,) = await documents.find_documents(connection, Eval)
        deletion_edits = await proposals.build_eval_deletion_edits(connection, billing_eval)
    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await resolve_all_overlaps(service_harness, third_change, "theirs")).id
    )
    simulations = await list_documents(service_harness, Simulation)
    assert [document.body.eval for document in simulations] == [billing_eval.key] * 3

    change = await resolve_all_overlaps(
        service_harness, await save_edits(service_harness, ADMIN, *deletion_edits), "theirs"
    )
    await publishing.publish_change(service_harness.ctx, ADMIN, change.id)
    (remaining_simulation,) = await list_documents(service_harness, Simulation)
    assert remaining_simulation.name == "Three"

    await save_edits(
        service_harness, OWNER, Edit.delete_document(remaining_simulation), Edit.delete_document(billing_eval)
    )
    change = await save_edits(
        service_harness, ADMIN, create_field_edit(remaining_simulation, title="Restored")
    )
    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await resolve_all_overlaps(service_harness, change, "mine")).id
    )
    (restored_eval,) = (await exporter.export_workspace(service_harness.ctx))["evals"]
    assert (restored_eval["description"], restored_eval["simulations"][0]["title"]) == ("Kept", "Restored")


async def test_resubmitted_form_is_idempotent_or_amends_its_previous_change(service_harness):
    async def create_article(actor, text):
        edit = Edit.create_document(Article(title=actor.name, body=text))
        return (await save_edits(service_harness, actor, edit, form_key=actor.id)).id

    for actor in (ADMIN, MEMBER):
        assert len(set(await asyncio.gather(*(create_article(actor, "first") for _ in range(2))))) == 1
        change_ids = [await create_article(actor, text) for text in ("second", "first", "first")]
        assert change_ids[0] < change_ids[1] == change_ids[2]
    async with service_harness.ctx.db.connection() as connection:
        assert await stored_changes.count_pending_changes(connection) == 1
    (base_document,) = await list_documents(service_harness, Article)
    assert base_document.body.body == "first"

    await save_edits(service_harness, OWNER, create_field_edit(base_document, brands=["Theirs"]))
    for brand in ("Mistyped", "Mine"):
        await save_edits(
            service_harness, ADMIN, create_field_edit(base_document, brands=[brand]), form_key="edit"
        )
    assert (await list_documents(service_harness, Article))[0].body.brands == ("Theirs", "Mine")


async def test_removing_a_name_used_by_a_check_warns_about_the_affected_simulations(service_harness):
    checks = [{"procedure_switched": {"to": "refund"}}, {"skill": "Soothe"}]
    await service_harness.import_workspace(
        {
            "evals": [
                {"name": "A", "simulations": [{**QUESTION, "checks": checks}, {"first_message": "Hi"}]}
            ],
            "procedures": [{"name": "Refund", "when": "Asked", "steps": ["Pay"]}],
            "skills": [{"name": "Soothe", "when": "Upset", "instructions": "Apologise"}],
        }
    )
    (procedure,), (skill,) = (
        await list_documents(service_harness, Procedure),
        await list_documents(service_harness, Skill),
    )
    assert (
        await save_edits(service_harness, MEMBER, create_field_edit(procedure, name="REFUND"))
    ).warnings == ()
    for edit in (create_field_edit(procedure, name="Return"), Edit.delete_document(skill)):
        (warning,) = (await save_edits(service_harness, MEMBER, edit)).warnings
        assert has_message(
            warning,
            "After this change there is no {kind} called “{name}”. These simulations still name it, and may fail until they are updated: {simulations}.",
            kind=edit.kind,
            simulations="“Refund time”",
        )


async def test_second_publisher_setting_lets_only_the_author_enter_a_replacement(unstarted_harness):
    harness = await unstarted_harness.start_app(serve=False, EVALDESK_SECOND_PUBLISHER="true")
    await publishing.publish_change(
        harness.ctx, OWNER, (await save_edits(harness, ADMIN, Edit.create_document(Eval(name="A")))).id
    )
    (base_document,) = await list_documents(harness, Eval)
    their_change, my_change = [
        await save_edits(harness, ADMIN, create_field_edit(base_document, name=name)) for name in "BC"
    ]
    await publishing.publish_change(harness.ctx, OWNER, their_change.id)
    with raises_message(
        "Here nobody publishes their own text, so only {author} can type a replacement; choose one of the versions.",
        ForbiddenError,
    ) as error:
        await resolve_all_overlaps(harness, my_change, Replacement(text="D"), OWNER)
    assert error.value.message.parameters["author"] == ADMIN.name
    assert (await resolve_all_overlaps(harness, my_change, "mine", OWNER)).author == ADMIN


async def test_slack_the_cli_and_the_console_report_an_overlap_and_offer_the_next_action(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (base_document,) = await list_documents(harness, Simulation)
    thread, member_thread = harness.slack_driver.open_thread(), harness.slack_driver.open_thread("UMEMBER")
    await thread.send_message("set the title of Refund time to Mine")
    await member_thread.send_message("show change 2")
    assert has_message(
        await member_thread.send_message("remove check 1"),
        "Only {author}, who proposed change {change_id}, or a publisher can discard or replace it.",
        author="Admin",
        change_id=2,
    )
    await save_edits(harness, OWNER, create_field_edit(base_document, title="Theirs"))
    card = await thread.send_message("show change 2")
    assert has_message(card, OVERLAP_MESSAGE, names="“Refund time” (title)")
    assert f"{harness.url}/changes/2/resolve" in card

    assert "2  outdated" in (await harness.run_cli("changes")).stdout
    stderr = (await harness.run_cli("propose-again", "2")).stderr
    assert "theirs: Theirs" in stderr and f"{harness.url}/changes/2/resolve" in stderr
    overlap_id = re.search(r"Overlap ([0-9-]+):", stderr)[1]
    assert (
        "is pending" in (await harness.run_cli("propose-again", "2", "--choose", f"{overlap_id}=mine")).stdout
    )
    await thread.send_message("show change 4")
    await thread.click_control("Discard")

    user = await sign_in()
    assert 'action="/changes/4/again"' in await user.post("/changes/4/publish")
    await thread.click_control("Propose it again")
    await thread.click_control("Publish to main")
    assert has_message(await user.post("/changes/3/revert"), "Resolve the overlaps")
    assert has_message(await user.get("/changes"), "Outdated")


async def test_api_resolves_an_overlap_and_the_console_history_links_its_revert(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (base_document,) = await list_documents(harness, Simulation)
    await save_edits(harness, OWNER, create_field_edit(base_document, title="Theirs"))
    call_api = await create_api_client(harness, *ALL_SCOPES)
    path, body = (
        f"/simulations/{base_document.key}?revision={base_document.revision}",
        {**base_document.body.model_dump(), "title": "API"},
    )
    assert (await call_api("PUT", path, body))[0] == 409
    _, change = await call_api("PUT", f"{path}&merge=true", body)
    path = f"/changes/{change['id']}"
    assert change["outdated"]
    assert (await call_api("POST", f"{path}/publish"))[1]["error"]["next_action"] == "propose_again"
    error = (await call_api("POST", f"{path}/propose-again"))[1]["error"]
    (overlap,) = (await call_api("GET", f"{path}/overlaps"))[1]["data"]
    assert (error["url"], error["overlaps"]) == (f"{harness.url}{path}/resolve", [overlap])
    _, change = await call_api(
        "POST", f"{path}/propose-again", {"choices": {overlap["id"]: {"text": "Typed"}}}
    )
    await call_api("POST", f"/changes/{change['id']}/publish")
    assert (await list_documents(harness, Simulation))[0].name == "Typed"

    user = await sign_in()
    await user.post(f"/changes/{change['id']}/revert")
    history_page = await user.get("/changes?show=history")
    assert has_message(history_page, "Reverts change {change_id}", change_id=change["id"])
    assert has_message(history_page, "Reverted by change {change_id}", change_id=change["id"] + 1)
