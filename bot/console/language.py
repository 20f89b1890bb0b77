"""Selects the console's language for a request, and stores the choice made in the language menu."""

from functools import cache

from aiohttp import web
lazy from babel import Locale

from bot.console import return_path
from bot.i18n.catalogs import SOURCE_LANGUAGE, list_languages

LANGUAGE_COOKIE = "evaldesk_language"
_COOKIE_MAX_AGE_SECONDS = 365 * 86400


def select_language(request: web.Request) -> str:
    """Return the language that the user chose, else the browser's first that has a catalogue, else English."""
    accepted_ranges = request.headers.get("Accept-Language", "").split(",")
    candidates = [request.cookies.get(LANGUAGE_COOKIE, "")]
    candidates += (item.partition(";")[0].partition("-")[0].strip().lower() for item in accepted_ranges)
    return next((language for language in candidates if language in list_languages()), SOURCE_LANGUAGE)


@cache
def get_language_names() -> dict[str, str]:
    """Return the name of each available language in that language, by its code."""
    names = {code: Locale.parse(code).get_display_name() or code for code in list_languages()}
    return {code: name[0].upper() + name[1:] for code, name in names.items()}


async def set_language(request: web.Request) -> web.Response:
    """Store the submitted `language` in a cookie, and redirect to the local path `next`.

    It needs no session, so that the sign-in page can offer the menu too.
    """
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise web.HTTPBadRequest
    try:
        fields = await request.post()
    except ValueError, LookupError:  # a malformed body, or an unknown character set
        raise web.HTTPBadRequest from None
    language, next_path = str(fields.get("language")), str(fields.get("next"))
    if language not in list_languages():
        raise web.HTTPBadRequest
    location = next_path if return_path.is_local_path(next_path) else "/"
    response = web.Response(status=303, headers={"Location": location})
    response.set_cookie(
        LANGUAGE_COOKIE, language, max_age=_COOKIE_MAX_AGE_SECONDS, httponly=True, samesite="Lax"
    )
    return response
