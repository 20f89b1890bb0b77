"""Loads the revision of a document that an edit is based on."""

from bot.services import lookup
from bot.services.context import Context
from storage import documents
from storage.domain.documents import MAIN_BRANCH_ID, Document, DocumentBody


async def load_current_revision[B: DocumentBody](
    ctx: Context, body_type: type[B], key: str, branch: int = MAIN_BRANCH_ID
) -> Document[B]:
    """Return the document `key` as it is on `branch`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        return await lookup.require_document(connection, body_type, key, branch)


async def find_revision[B: DocumentBody](
    ctx: Context, body_type: type[B], key: str, revision: int
) -> Document[B] | None:
    """Return the document `key` at `revision`, or None if `revision` is not one of its revisions."""
    async with ctx.db.connection() as connection:
        document = (await documents.load_revisions(connection, [revision])).get(revision)
    if document is None or document.key != key or not isinstance(document.body, body_type):
        return None
    return Document(key, revision, document.body)
