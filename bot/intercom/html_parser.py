"""Parses HTML into a tree whose tags match what a browser displays."""

import re
import warnings
from itertools import takewhile
from typing import Any

from bs4 import BeautifulSoup, MarkupResemblesLocatorWarning, Tag
from bs4.element import NavigableString

# Beautiful Soup warns about input that looks like a URL, but a message may consist of only a link.
warnings.filterwarnings("ignore", category=MarkupResemblesLocatorWarning)

_CELL_TAGS = ("td", "th")
_SECTION_TAGS = ("thead", "tbody", "tfoot")
_TABLE_PART_TAGS = (*_CELL_TAGS, "tr", *_SECTION_TAGS, "caption")
# For each start tag: the open elements that it closes, and the ancestors at which the search stops.
_IMPLIED_END_TAGS = {
    **dict.fromkeys(_CELL_TAGS, (_CELL_TAGS, ("tr", "table"))),
    "tr": ((*_CELL_TAGS, "tr", "caption"), ("table",)),
    **dict.fromkeys(_SECTION_TAGS, (_TABLE_PART_TAGS, ("table",))),
    "li": (("li",), ("ul", "ol", "table")),
}
# Block elements that markdownify treats as inline.
_BLOCK_TAGS = re.compile(
    "address|aside|center|details|dialog|fieldset|figure|footer|form|header|hgroup|legend|main|menu|nav|option|summary"
)
_STRIKETHROUGH_STYLE = re.compile(r"text-decoration(?:-line)?\s*:[^;:]*line-through", re.IGNORECASE)
_DISPLAY_STYLE = re.compile(r"display\s*:\s*([\w-]+)", re.IGNORECASE)
_SCRIPT_STYLE = re.compile(r"vertical-align\s*:\s*(sup|sub)", re.IGNORECASE)


class _Document(BeautifulSoup):
    """Adds the optional end tags. Without them, html.parser nests `<td>1<td>2`."""

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Tag | None:
        if name in _IMPLIED_END_TAGS:
            closed_tags, boundary_tags = _IMPLIED_END_TAGS[name]
            for element in list(
                takewhile(lambda tag: tag.name not in boundary_tags, reversed(self.tagStack))
            ):
                if element.name in closed_tags:
                    self.handle_endtag(element.name)
        return super().handle_starttag(name, *args, **kwargs)


def parse_html(html: str) -> BeautifulSoup:
    """Parse `html`, remove citations and hidden elements, and convert layout tables and meaningful styles to
    plain tags.
    """
    document = _Document(html, "html.parser")
    _remove_citations(document)
    for element in document.find_all(_is_hidden):
        element.extract()
    for element in document.find_all(True):
        if element.name == "input" and element.get("type") in ("checkbox", "radio"):
            element.replace_with("[x]" if element.has_attr("checked") else "[ ]")
        elif element.name == "table":
            _unwrap_layout_table(element)
        elif _BLOCK_TAGS.fullmatch(element.name):
            element.name = "div"
        if style := element.get("style"):
            _apply_style(document, element, str(style))
    return document


def parse_integer(element: Tag, attribute: str, default: int) -> int:
    """Return the integer at the start of `attribute`, cut to 9 digits, or `default` if there is none."""
    match = re.match(r"\s*([-+]?[0-9]{1,9})", str(element.get(attribute, "")))
    return int(match[1]) if match else default


def _is_hidden(element: Tag) -> bool:
    display = _DISPLAY_STYLE.search(str(element.get("style", "")))
    return display[1].lower() == "none" if display else element.get("hidden", "until-found") != "until-found"


def _remove_citations(document: BeautifulSoup) -> None:
    for citation in document.find_all(True, {"data-inline-citation": True}):
        previous_node, next_node = citation.previous_sibling, citation.next_sibling
        if (
            isinstance(previous_node, NavigableString)
            and isinstance(next_node, NavigableString)
            and previous_node.endswith("[")
            and next_node.startswith("]")
        ):
            previous_node.replace_with(previous_node[:-1].rstrip())
            next_node.replace_with(next_node[1:])
        citation.extract()


def _unwrap_layout_table(table: Tag) -> None:
    """Turn a table with one column and no header, as emails use for layout, into plain blocks."""
    parts, unvisited = [], [table]
    while unvisited:
        children = [tag for tag in unvisited.pop().children if isinstance(tag, Tag) and tag.name != "table"]
        if sum(tag.name == "td" for tag in children) > 1:
            return
        if any(tag.name == "th" or tag.has_attr("rowspan") for tag in children):
            return
        parts += [tag for tag in children if tag.name in _TABLE_PART_TAGS]
        unvisited += children
    for element in (table, *parts):
        element.name = "div"


def _apply_style(document: BeautifulSoup, element: Tag, style: str) -> None:
    """Express the inline styles that change the meaning of a number as tags."""
    if _STRIKETHROUGH_STYLE.search(style) and element.name not in ("del", "s", "strike"):
        for target in element.find_all(_CELL_TAGS) if element.name == "tr" else [element]:
            wrapper = document.new_tag("del")
            wrapper.extend(list(target.contents))
            target.append(wrapper)
    if element.name != "span":
        return
    display = match[1].lower() if (match := _DISPLAY_STYLE.search(style)) else "inline"
    if display in ("block", "flex", "grid"):
        element.name = "div"
    elif match := _SCRIPT_STYLE.search(style):
        element.name = match[1].lower()
