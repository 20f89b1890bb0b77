"""Fetches the items of a content source, whose order can change between two page requests."""

from collections.abc import Callable
from urllib.parse import quote

from bot.intercom.client import IntercomClient, JsonObject
from bot.intercom.errors import create_outage_error
from storage.domain.errors import NotFoundError

MAX_LIST_PASSES = 4
_PAGE_SIZES = {"audiences": 50, "content_snippets": 50, "data_connectors": 50, "articles": 150}


def get_list_query(source: str) -> JsonObject:
    """Return the query parameters that set the page size of `source`, if it has one."""
    return {"per_page": _PAGE_SIZES[source]} if source in _PAGE_SIZES else {}


async def list_items(
    intercom: IntercomClient, source: str, on_progress: Callable[[int], None]
) -> dict[str, JsonObject]:
    """Return the newest version of each item of `source`, by id. `on_progress` receives the item count.

    An edit or a deletion during a pass moves items onto pages that were already read. A list of several
    pages is therefore read until a pass finds nothing new, at most MAX_LIST_PASSES times.
    """
    items: dict[str, JsonObject] = {}
    for _ in range(MAX_LIST_PASSES):
        page_count, has_updates = 0, False
        async for page in intercom.iterate_pages(f"/{source}", **get_list_query(source)):
            page_count += 1
            for item in page:
                previous = items.get(str(item["id"]))
                if previous is None or _is_newer(item, previous):
                    has_updates = True
                if previous is None or not _is_newer(previous, item):
                    items[str(item["id"])] = item
            on_progress(len(items))
        if page_count == 1 or not has_updates:
            break
    return items


def _is_newer(item: JsonObject, other: JsonObject) -> bool:
    """Return whether `item` was updated after `other`. `updated_at` is a Unix time or an ISO 8601 string, by source."""
    return bool(
        item.get("updated_at") and other.get("updated_at") and item["updated_at"] > other["updated_at"]
    )


async def fetch_item(intercom: IntercomClient, source: str, item_id: str) -> JsonObject | None:
    """Return the item, or None on a 404. A response without an id is an outage, not a deletion."""
    try:
        item = await intercom.get_json(f"/{source}/{quote(item_id, safe='')}")
    except NotFoundError:
        return None
    if "id" not in item:
        raise create_outage_error()
    return item
