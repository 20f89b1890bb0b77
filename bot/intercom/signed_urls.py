"""Removes signed URLs from content. They expire, and differ in each response from Intercom."""

import re
from urllib.parse import parse_qsl, unquote

from storage.domain.base import shorten_text

MAX_FILE_NAME_LENGTH = 60
# Balanced parentheses belong to the URL. Trailing punctuation belongs to the sentence.
_URL = re.compile(
    r"""(?:https?://|(?<=\()/)(?:[^\s<>"()\[\]|]|\([^\s<>"()]*+\))+(?<![.,;:!?'`*\\])""", re.IGNORECASE
)
_SIGNATURE_PARAMETER = re.compile(r"(?:.*[-_])?(?:signature|sig|hmac)|__token__", re.IGNORECASE)
_EXPIRY_PARAMETER = re.compile(r"(?:x-\w+-)?(?:exp|expiry|expires(?:_at)?|expiration\w*)", re.IGNORECASE)
_PLACEHOLDER = re.compile(r"[A-Z]+(?:_[A-Z]+)+|\$?\{.*\}")  # in an example, such as YOUR_SIGNATURE
_JWT_PREFIX = "eyJ"


def is_signed_url(url: str) -> bool:
    """Return whether the query of `url` has a signature, a JWT or an expiry in Unix time."""
    query = url.replace("\\", "").replace("&amp;", "&").partition("#")[0].partition("?")[2]
    return any(
        (_SIGNATURE_PARAMETER.fullmatch(name) and not _PLACEHOLDER.fullmatch(value))
        or value.startswith(_JWT_PREFIX)
        or (_EXPIRY_PARAMETER.fullmatch(name) and value.isdecimal() and len(value) >= 10)
        for name, value in parse_qsl(query)
    )


def replace_signed_urls(text: str) -> str:
    """Replace each signed URL in `text` with a placeholder that holds its file name."""

    def replace_url(match: re.Match[str]) -> str:
        if not is_signed_url(match[0]):
            return match[0]
        file_name = unquote(match[0].partition("?")[0].rpartition("/")[2])
        return f"[link: {shorten_text(file_name, MAX_FILE_NAME_LENGTH)}]" if "." in file_name else "[link]"

    return _URL.sub(replace_url, text)
