"""URLs of the static files. Each has a digest of the file's content, so a browser may cache it for good."""

import hashlib
from functools import cache
from pathlib import Path

from aiohttp import web

STATIC_DIRECTORY = Path(__file__).with_name("static")


@cache
def _compute_digests() -> dict[str, str]:
    return {
        f"/static/{path.name}": hashlib.sha256(path.read_bytes()).hexdigest()[:12]
        for path in STATIC_DIRECTORY.iterdir()
    }


def get_static_url(file_name: str) -> str:
    """Return the versioned URL of `file_name` in the static directory."""
    path = f"/static/{file_name}"
    return f"{path}?v={_compute_digests()[path]}"


def get_cache_control(request: web.Request) -> str:
    """Return the Cache-Control value for `request`. Pages hold customer text, so they are never stored."""
    if (digest := _compute_digests().get(request.path)) is None:
        return "no-store"
    # During a deploy, an older process can be asked for a newer version, which must not be cached.
    return "public, max-age=31536000, immutable" if request.query.get("v") == digest else "no-cache"
