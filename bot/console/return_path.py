"""Stores the path that a signed-out user requested, to redirect there after sign-in.

The path is kept in a cookie because the sign-in link is issued elsewhere and cannot carry it.
"""

import re
from urllib.parse import quote, unquote, urlsplit

from aiohttp import web

_RETURN_PATH_COOKIE = "evaldesk_return"
_MAX_AGE_SECONDS = 3600
# One leading slash and no backslash or control character: a browser reads "//host" and "/\host" as another site.
_LOCAL_PATH_PATTERN = re.compile(r"/(?![/\\])[^\\\x00-\x20\x7f-\U0010ffff]{0,1000}")


def is_local_path(path: str) -> bool:
    """Return whether a redirect to `path` stays on this site."""
    return bool(_LOCAL_PATH_PATTERN.fullmatch(path))


def _is_return_path(path: str) -> bool:
    return is_local_path(path) and not path.startswith(("/sign-in", "/sign-out"))


def get_page_path(request: web.Request) -> str:
    """Return the requested path or, for a POST, the referring page's, which is "" if it is unknown."""
    if request.method == "GET":
        return request.raw_path
    try:
        return urlsplit(request.headers.get("Referer", ""))._replace(scheme="", netloc="").geturl()
    except ValueError:
        return ""


def store_path(request: web.Request, response: web.StreamResponse) -> None:
    """Store the requested path in a cookie or, for a POST, the referring page's. Ignore images and polls."""
    if "X-Poll" in request.headers or request.headers.get("Sec-Fetch-Dest", "document") != "document":
        return
    if _is_return_path(path := get_page_path(request)):
        response.set_cookie(
            _RETURN_PATH_COOKIE, quote(path, safe=""), max_age=_MAX_AGE_SECONDS, httponly=True, samesite="Lax"
        )


def get_path(request: web.Request) -> str | None:
    """Return the stored path, or None if there is none or it is not a local path."""
    path = unquote(request.cookies.get(_RETURN_PATH_COOKIE, ""))
    return path if _is_return_path(path) else None


def clear_path(response: web.StreamResponse) -> None:
    """Delete the cookie that holds the stored path."""
    response.del_cookie(_RETURN_PATH_COOKIE)
