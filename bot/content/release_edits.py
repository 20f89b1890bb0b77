"""Writes an article or a guidance in a Release, identified by its title."""

from bot.changes import proposals
from bot.services.context import Context
from storage import documents
from storage.domain.base import normalize_name
from storage.domain.configuration import Article, Guidance
from storage.domain.documents import Actor, Edit
from storage.domain.errors import UserError


async def write_content(
    ctx: Context, actor: Actor, release_id: int, body: Article | Guidance, *, origin: str, request_key: str
) -> None:
    """Add `body` to the Release `release_id`, or replace the text of the item that has its title.

    Raise UserError if several items have that title.
    """
    async with ctx.db.connection() as connection:
        candidates = await documents.find_documents(connection, type(body), release_id, search=body.title)
    exact_matches = [
        document for document in candidates if normalize_name(document.name) == normalize_name(body.title)
    ]
    if len(exact_matches) > 1:
        raise UserError("Several items have that title; edit the right one in the console.")
    text_fields = body.model_dump(include={"body", "text"})
    edit = (
        Edit.update_document(exact_matches[0], proposals.update_fields(exact_matches[0].body, **text_fields))
        if exact_matches
        else Edit.create_document(body)
    )
    await proposals.propose_change(
        ctx, actor, [edit], origin=origin, branch=release_id, request_key=request_key
    )
