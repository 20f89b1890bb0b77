"""Sanitizes JSON from external services before it is parsed and stored."""

import re

from storage.domain.base import sanitize_text

# Every escape is matched in order, so that the text after an escaped backslash is not read as an escape.
_ESCAPE = re.compile(
    r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\u(?P<unstorable>0000|d[89a-f][0-9a-f]{2})|\\.",
    re.IGNORECASE,
)


def sanitize_json(body: bytes) -> bytes:
    """Apply `sanitize_text` to every string and key in `body`. A `body` that is not UTF-8 is returned unchanged.

    JavaScript writes a lone surrogate when it cuts a string inside an emoji, and pydantic's parser rejects it.
    """
    try:
        text = body.decode(errors="surrogatepass")
    except UnicodeDecodeError:
        return body
    unescaped = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match["unstorable"] else match[0], text)
    return sanitize_text(unescaped).encode()
