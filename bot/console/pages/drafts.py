"""Tells a browser which of its unsaved drafts belong to an erased replay, so that it deletes them."""

from aiohttp import web

from bot.console.page_request import PageRequest, register_route
from bot.replays import stored_records


@register_route("GET", "/drafts/erased")
async def list_erased_keys(page_request: PageRequest) -> web.Response:
    """Return, as a JSON list, the `key` query parameters that identify erased replays."""
    keys = page_request.query.getall("key", [])
    return web.json_response(await stored_records.list_erased_keys(page_request.ctx, keys))
