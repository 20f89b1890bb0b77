"""`evaldesk revert --publish` and `evaldesk release revert --publish`, when main changes concurrently."""

import pytest

from bot.changes import merging, publishing, releases
from bot.cli import changes as change_commands
from bot.cli import releases as release_commands
from bot.cli import runtime
from storage.domain.configuration import Article
from tests.harness.app import ADMIN, OWNER
from tests.harness.edits import create_field_edit, list_documents, save_edits


@pytest.mark.parametrize("target", ["change", "release"])
async def test_revert_is_merged_again_if_main_changes_before_it_is_published(
    service_harness, monkeypatch, capsys, target
):
    ctx = service_harness.ctx
    await service_harness.import_workspace({"articles": [{"title": "A", "body": "one\ntwo\nthree"}]})
    await service_harness.import_workspace(
        {"articles": [{"title": "A", "body": "1\ntwo\nthree"}]}, release="Next", publish=False
    )
    release = await releases.get_or_create_release(ctx, ADMIN, "Next")
    change = await publishing.publish_release(ctx, ADMIN, release.id, release.version, is_confirmed=True)
    revert_change = merging.revert_change

    async def revert_and_edit_main(*arguments, **options):
        revert = await revert_change(*arguments, **options)
        (article,) = await list_documents(service_harness, Article)
        await save_edits(service_harness, OWNER, create_field_edit(article, body="1\ntwo\n3"))
        return revert

    callbacks = []
    monkeypatch.setattr(merging, "revert_change", revert_and_edit_main)
    monkeypatch.setattr(runtime, "run_with_context", callbacks.append)
    if target == "change":
        change_commands.revert_change(change.id, publish=True)
    else:
        release_commands.revert_release("Next", publish=True)
    await callbacks[0](ctx)

    (article,) = await list_documents(service_harness, Article)
    assert article.body.body == "one\ntwo\n3"
    assert "Published change" in capsys.readouterr().out
