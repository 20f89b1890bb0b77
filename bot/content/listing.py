"""Lists the agent's content and the workspace's customers, on main or in a Release."""

from dataclasses import dataclass
from typing import Any

from bot.services.context import Context
from storage import documents, releases
from storage.domain.documents import BODY_TYPES_BY_KIND, CONFIGURATION_KINDS, Document, Release


@dataclass(frozen=True)
class ContentList:
    """One page of documents of a kind, and the open Releases that can hold that kind."""

    documents: list[Document[Any]]
    has_next_page: bool
    releases: list[Release]


async def load_content_list(
    ctx: Context, kind: str, branch: int, search_text: str, offset: int, limit: int
) -> ContentList:
    """Return up to `limit` documents of `kind` on `branch` whose name contains `search_text`, from `offset`."""
    async with ctx.db.connection() as connection:
        items = await documents.find_documents(
            connection, BODY_TYPES_BY_KIND[kind], branch, search=search_text, offset=offset, limit=limit + 1
        )
        open_releases = await releases.list_recent_releases(connection) if kind in CONFIGURATION_KINDS else []
    return ContentList(items[:limit], len(items) > limit, open_releases)
