"""Tests for importing exports that are older than main, and for name conflicts in pending changes."""

import asyncio
import re
from copy import deepcopy

import pytest
import yaml

from bot.changes import merging, publishing, releases
from bot.changes.errors import OverlapError
from bot.changes.merge import InvalidChoiceError, Replacement
from bot.workspace import exporter
from storage.domain.configuration import Article, Connector, Procedure, Skill
from storage.domain.documents import Edit, replace_fields
from storage.domain.errors import OutdatedError
from storage.domain.simulations import Eval, Simulation
from tests.harness.app import ADMIN, MEMBER, OWNER
from tests.harness.edits import (
    create_field_edit,
    list_documents,
    resolve_all_overlaps,
    save_edits,
)
from tests.harness.messages import has_message, raises_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE

SKILL = Skill(name="Refund", when="Asked", instructions="Pay")
LAST_EDIT_MESSAGE = "{author} changed “{name}” in change {change_id}"
NAME_CONFLICT_MESSAGE = "{name} (name already in use)"


async def list_names(harness, body_type):
    return sorted(document.name for document in await list_documents(harness, body_type))


async def export_with_article_body(harness, text, release=None):
    """Export the workspace, and return it with the first article's body replaced by `text`."""
    workspace = await exporter.export_workspace(harness.ctx, release)
    workspace["articles"][0]["body"] = text
    return workspace


async def test_stale_export_is_merged_and_its_overlaps_require_a_choice(service_harness):
    await service_harness.import_workspace(
        {**SAMPLE_WORKSPACE, "articles": [{"title": "A", "body": "one\ntwo\nthree"}]}
    )
    (article,), (simulation,) = (
        await list_documents(service_harness, Article),
        await list_documents(service_harness, Simulation),
    )
    workspace, overlapping_workspace = [
        await export_with_article_body(service_harness, text) for text in ("one\ntwo\n3", "I\ntwo\nthree")
    ]
    workspace["evals"][1]["simulations"][0]["attributes"] = {"plan": "pro"}
    await save_edits(
        service_harness,
        OWNER,
        create_field_edit(article, body="1\ntwo\nthree"),
        create_field_edit(simulation, attributes={"vip": True}),
    )
    notes = (await service_harness.import_workspace(deepcopy(workspace))).notes
    assert has_message(" ".join(notes), LAST_EDIT_MESSAGE, author="Owner", name="A", change_id=2)
    assert (await service_harness.import_workspace(workspace)).change is None
    assert (await list_documents(service_harness, Simulation))[0].body.attributes == {
        "vip": True,
        "plan": "pro",
    }

    for release in ("Next", None):
        del overlapping_workspace["evals"][:]
        change = (
            await service_harness.import_workspace(
                deepcopy(overlapping_workspace), publish=False, release=release
            )
        ).change
        assert change.outdated
        assert (await list_documents(service_harness, Article, change.branch))[0].body.body == "1\ntwo\n3"
        await publishing.publish_if_permitted(
            service_harness.ctx, ADMIN, await resolve_all_overlaps(service_harness, change, "mine")
        )
        assert (await list_documents(service_harness, Article, change.branch))[0].body.body == "I\ntwo\n3"


async def test_export_merges_with_later_edits_recreated_articles_and_deleted_evals(service_harness):
    await service_harness.import_workspace(
        {**SAMPLE_WORKSPACE, "articles": [{"title": "A", "body": "one\ntwo\nthree"}]}
    )
    original_export = await exporter.export_workspace(service_harness.ctx)
    await service_harness.import_workspace(
        {"articles": [{"title": "A", "body": "1\ntwo\nthree"}]}, release="Next", publish=False
    )
    await service_harness.import_workspace({"articles": [{"title": "A", "body": "one\ntwo\n3"}]})
    await service_harness.import_workspace(await exporter.export_workspace(service_harness.ctx, "Next"))
    (article,) = await list_documents(service_harness, Article)
    assert article.body.body == "1\ntwo\n3"

    delivery_eval, _ = await list_documents(service_harness, Eval)
    await save_edits(
        service_harness,
        OWNER,
        Edit.delete_document(article),
        Edit.create_document(Article(title="A", body="New")),
        Edit.delete_document(delivery_eval),
    )
    assert (await service_harness.import_workspace(deepcopy(original_export))).change is None
    original_export["evals"][0]["simulations"] = [QUESTION]
    original_export["articles"][0]["body"] = "Mine"
    change = (await service_harness.import_workspace(original_export, publish=False)).change
    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await resolve_all_overlaps(service_harness, change, "mine")).id
    )
    assert await list_names(service_harness, Eval) == ["Delivery", "Refunds"]
    assert [document.body.body for document in await list_documents(service_harness, Article)] == ["Mine"]


async def test_pending_creation_with_a_name_conflict_is_renamed_or_discarded(service_harness):
    procedure = Procedure(name="Refund", when="Asked", steps=["Pay"])
    connector = Connector(name="Refund", description="Pays")
    for body, field in ((SKILL, "when"), (procedure, "when"), (connector, "description")):
        conflicting_body = replace_fields(body, name="REFUND", **{field: "Mine"})
        *pending_changes, duplicate_change = [
            await save_edits(service_harness, MEMBER, Edit.create_document(new_body))
            for new_body in (*[conflicting_body] * 3, body)
        ]
        await save_edits(service_harness, OWNER, Edit.create_document(body))
        with pytest.raises(OutdatedError) as error:
            await publishing.publish_change(service_harness.ctx, ADMIN, pending_changes[0].id)
        assert has_message(error.value.message, LAST_EDIT_MESSAGE, author="Owner", name="Refund")
        for text in ("refund", " "):
            with pytest.raises(InvalidChoiceError):
                await resolve_all_overlaps(service_harness, pending_changes[0], Replacement(text=text))
        for change, choice in zip(
            pending_changes, ("mine", Replacement(text="Typed"), "theirs"), strict=True
        ):
            await publishing.publish_if_permitted(
                service_harness.ctx, ADMIN, await resolve_all_overlaps(service_harness, change, choice)
            )
        assert (
            await merging.propose_again(service_harness.ctx, ADMIN, duplicate_change.id)
        ).status == "discarded"
        assert await list_names(service_harness, type(body)) == ["REFUND (2)", "Refund", "Typed"]


async def test_rejecting_a_conflicting_rename_keeps_the_other_edited_fields(service_harness):
    await save_edits(service_harness, ADMIN, Edit.create_document(Eval(name="A")))
    (base_document,) = await list_documents(service_harness, Eval)
    rename_change = await save_edits(
        service_harness, MEMBER, create_field_edit(base_document, name="Big  B", description="Kept")
    )
    await save_edits(service_harness, OWNER, Edit.create_document(Eval(name="Big B")))
    with pytest.raises(OutdatedError):
        await publishing.publish_change(service_harness.ctx, ADMIN, rename_change.id)
    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await resolve_all_overlaps(service_harness, rename_change, "theirs")).id
    )
    assert (await list_documents(service_harness, Eval))[0].body == Eval(name="A", description="Kept")


async def test_name_conflicts_are_resolved_for_reverts_and_releases(service_harness):
    await save_edits(service_harness, ADMIN, Edit.create_document(SKILL))
    deletion_change = await save_edits(
        service_harness, ADMIN, Edit.delete_document((await list_documents(service_harness, Skill))[0])
    )
    release = await releases.get_or_create_release(service_harness.ctx, MEMBER, "Next")
    await save_edits(
        service_harness,
        MEMBER,
        Edit.create_document(replace_fields(SKILL, when="In Next")),
        branch=release.id,
    )
    await save_edits(service_harness, OWNER, Edit.create_document(replace_fields(SKILL, when="Later")))
    revert_change = await merging.revert_change(service_harness.ctx, ADMIN, deletion_change.id, origin="test")
    assert revert_change.outdated
    await publishing.publish_change(
        service_harness.ctx, ADMIN, (await resolve_all_overlaps(service_harness, revert_change, "mine")).id
    )
    with raises_message(NAME_CONFLICT_MESSAGE, OverlapError) as error:
        await releases.update_from_main(service_harness.ctx, MEMBER, release.id)
    await releases.update_from_main(
        service_harness.ctx, MEMBER, release.id, {error.value.overlaps[0].id: "mine"}
    )
    release = await releases.get_or_create_release(service_harness.ctx, MEMBER, "Next")
    await publishing.publish_release(
        service_harness.ctx, ADMIN, release.id, release.version, is_confirmed=True
    )
    assert await list_names(service_harness, Skill) == ["Refund", "Refund (2)", "Refund (3)"]


async def test_concurrent_saves_are_merged_and_published_unless_they_overlap(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    (base_document,) = await list_documents(service_harness, Simulation)
    attribute_sets = ({"a": 1}, {"b": 2}, {"c": 3}, {"a": 9}, {"a": 1})
    pending_changes = [
        (
            await merging.save_edits(
                service_harness.ctx,
                ADMIN,
                [create_field_edit(base_document, attributes=attributes)],
                origin="test",
            )
        ).change
        for attributes in attribute_sets
    ]
    first_change = await publishing.publish_change(service_harness.ctx, ADMIN, pending_changes[0].id)
    results = await asyncio.gather(
        *(
            publishing.merge_and_publish_if_permitted(service_harness.ctx, ADMIN, change)
            for change in (pending_changes[1], *pending_changes[1:])
        )
    )
    assert [change.state for change in results] == [*["published"] * 3, "outdated", "discarded"]
    assert (await list_documents(service_harness, Simulation))[0].body.attributes == {"a": 1, "b": 2, "c": 3}

    revert_change = await merging.revert_change(service_harness.ctx, ADMIN, first_change.id, origin="test")
    await publishing.publish_change(service_harness.ctx, ADMIN, revert_change.id)
    with raises_message(
        "Change {change_id} was published, then reverted by change {revert_id}; revert that one to restore it."
    ):
        await publishing.publish_change(service_harness.ctx, ADMIN, first_change.id)


async def test_slack_console_and_cli_offer_to_resolve_an_outdated_change(harness, sign_in):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    text = yaml.safe_dump(await export_with_article_body(harness, "Mine"))
    pending_change = await save_edits(
        harness, MEMBER, Edit.create_document(replace_fields(SKILL, when="Mine"))
    )
    thread = harness.slack_driver.open_thread()
    await thread.send_message(f"show change {pending_change.id}")
    (article,) = await list_documents(harness, Article)
    await save_edits(harness, OWNER, Edit.create_document(SKILL), create_field_edit(article, body="Theirs"))
    await harness.wait_until_idle()
    assert has_message(str(thread.messages), NAME_CONFLICT_MESSAGE, name="“Refund”")

    user, path = await sign_in(), f"/changes/{pending_change.id}/resolve"
    page = await user.get(path)
    assert has_message(page, "Name it “{name}”", name="Refund (2)") and has_message(page, "Do not add it")
    choice = {re.search(r'name="([0-9-]+-choice)"', page)[1]: "mine"}
    assert has_message(await user.post(path, publish="yes", **choice), "Merged and published.")

    assert has_message(await user.post("/files", file=("stale.yaml", text.encode())), "Resolve the overlaps")
    (harness.directory / "stale.yaml").write_text(text)
    stderr = (await harness.run_cli("import", "stale.yaml", "--publish")).stderr
    assert "is outdated and has no effect" in stderr and "propose-again" in stderr
