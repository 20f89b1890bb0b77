"""Finds the visible images in a message's HTML."""

import re

from bs4 import Tag

from bot.intercom.html_parser import parse_html
from storage.domain.images import ImageSource

_HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_PIXEL_PATTERN = r"\s*([0-9]{1,6})(?:\.[0-9]+)?\s*(?:px)?\s*"


def find_inline_images(html: str) -> list[ImageSource]:
    """Return the URL, size and signature flag of each visible <img> in `html`."""
    if "<img" not in html.lower():
        return []
    return [
        ImageSource(
            url=str(element["src"]).strip(),
            width=_parse_dimension(element, "width"),
            height=_parse_dimension(element, "height"),
            in_signature=any(map(_is_signature, (element, *element.parents))),
        )
        for element in parse_html(html).find_all("img", src=True)
        if not any(_HIDDEN_STYLE.search(str(tag.get("style", ""))) for tag in (element, *element.parents))
    ]


def _parse_dimension(element: Tag, name: str) -> int | None:
    """Return the `name` dimension from the style or else the attribute, or None unless it is in pixels."""
    style_match = re.search(rf"(?i)(?:^|;)\s*{name}\s*:([^;!]*)", str(element.get("style", "")))
    match = re.fullmatch(
        _PIXEL_PATTERN, style_match[1] if style_match else str(element.get(name, "")), re.IGNORECASE
    )
    return int(match[1]) if match else None


def _is_signature(element: Tag) -> bool:
    """Return whether the class or id of `element` marks an email signature, as `gmail_signature` does."""
    return "signature" in f"{element.get('class', '')} {element.get('id', '')}".lower()
