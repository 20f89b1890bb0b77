"""Downloads a message's file, from Intercom's file hosts only and without credentials."""

import asyncio
import re
from urllib.parse import quote

import aiohttp
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed
from yarl import URL

from bot.http_responses import read_body
from storage.domain.images import MAX_IMAGE_BYTES, OmissionReason

DOWNLOAD_TIMEOUT_SECONDS = 10
MAX_REDIRECTS = 3
# The domains of the img-src list in Intercom's article "Using Intercom with Content Security Policy".
_FILE_HOST = re.compile(
    r"(?:[a-z0-9-]+\.)*(?:intercom(?:cdn|assets|-attachments)\.(?:com|eu)"
    r"|intercomusercontent\.com|intercom-attachments-[1-9]\.com)"
)


class DownloadError(Exception):
    """A file could not be downloaded. `omission` is the reason that is stored with the replay."""

    def __init__(self, omission: OmissionReason) -> None:
        self.omission = omission


def parse_file_url(text: str, api_url: str | None) -> URL | None:
    """Return `text` as a URL if it is on a file host or on the origin of `api_url`, else None."""
    try:
        url = _parse_url(text)
        if url.raw_user is not None or url.raw_password is not None:
            return None
        if url.scheme == "https" and url.port == 443 and _FILE_HOST.fullmatch((url.raw_host or "").lower()):
            return url
        return url if api_url and _get_origin(url) == _get_origin(URL(api_url)) else None
    except ValueError:
        return None


def _parse_url(text: str) -> URL:
    """Parse `text` without normalizing its percent-escapes, because the URL's signature covers them."""
    return URL(quote(text, safe="%/:?#[]@!$&'()*+,;="), encoded=True)


def _get_origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


async def download_file(http: aiohttp.ClientSession, url: URL) -> bytes:
    """Return the body of `url`, which must come from `parse_file_url`. Raise DownloadError on any failure."""
    try:
        async with asyncio.timeout(DOWNLOAD_TIMEOUT_SECONDS):
            return await _fetch_body(http, url)
    except aiohttp.ClientError, TimeoutError, ValueError:
        raise DownloadError("download_failed") from None


@retry(
    retry=retry_if_exception_type(aiohttp.ClientError),
    stop=stop_after_attempt(3),
    wait=wait_fixed(0.2),
    reraise=True,
)
async def _fetch_body(http: aiohttp.ClientSession, url: URL) -> bytes:
    for _ in range(MAX_REDIRECTS + 1):
        async with http.get(url, allow_redirects=False) as response:
            if response.status in (401, 403, 404, 410):
                raise DownloadError("expired")
            response.raise_for_status()
            if response.status < 300:
                if (body := await read_body(response, MAX_IMAGE_BYTES)) is None:
                    raise DownloadError("too_large")
                return body
            target = url.join(_parse_url(response.headers.get("Location", "")))
        if _get_origin(target) != _get_origin(url):
            raise DownloadError("foreign_host")
        url = target
    raise DownloadError("download_failed")
