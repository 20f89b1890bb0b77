"""Reads and edits documents through the use cases, without an interface."""

import pytest

from bot.changes import merging, publishing
from bot.changes.errors import OverlapError
from storage import documents
from storage.domain.documents import MAIN_BRANCH_ID, Edit, replace_fields
from tests.harness.app import ADMIN


async def list_documents(harness, body_type, branch=MAIN_BRANCH_ID):
    """Return the documents of `body_type` on `branch`."""
    async with harness.ctx.db.connection() as connection:
        return await documents.find_documents(connection, body_type, branch)


async def save_edits(harness, actor, *edits, **options):
    """Save `edits` as a change by `actor`, publish it if permitted, and return the change."""
    change = (await merging.save_edits(harness.ctx, actor, edits, origin="test", **options)).change
    return await publishing.publish_if_permitted(harness.ctx, actor, change)


def create_field_edit(document, **fields):
    """Return an edit that replaces `fields` in `document`."""
    return Edit.update_document(document, replace_fields(document.body, **fields))


async def resolve_all_overlaps(harness, change, choice, actor=ADMIN):
    """Assert that `change` has overlaps, resolve each with `choice`, and return the resulting change."""
    with pytest.raises(OverlapError) as error:
        await merging.propose_again(harness.ctx, actor, change.id)
    choices = {overlap.id: choice for overlap in error.value.overlaps}
    return await merging.propose_again(harness.ctx, actor, change.id, choices)
