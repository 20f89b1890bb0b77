"""Serves the images that are stored with replays."""

from aiohttp import web

from bot.console.page_request import PageRequest, register_route
from bot.replays import stored_records


@register_route("GET", "/images/{key}")
async def show_image(page_request: PageRequest) -> web.Response:
    """Return the stored image whose SHA-256 digest is in the path."""
    image_file = await stored_records.load_image(page_request.ctx, page_request.key)
    return web.Response(
        body=image_file.data, content_type=image_file.media_type, headers={"Cache-Control": "no-store"}
    )
