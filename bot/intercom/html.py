"""Converts Intercom's HTML to the text that a reader sees."""

import re
import textwrap
from string import ascii_lowercase

from bs4 import Tag
from markdownify import MarkdownConverter

from bot.intercom.html_parser import parse_html, parse_integer
from bot.intercom.html_tables import TableRenderer
from bot.intercom.signed_urls import is_signed_url, replace_signed_urls
from storage.domain.base import sanitize_text, shorten_text

MAX_ALT_LENGTH = 200
_URL_SCHEME = re.compile(r"^(?:https?://|mailto:|tel:)")
_MARKDOWN_IMAGE = re.compile(r"!\[([^\[\]]*+)\]\((?:[^()\n]|\([^()\n]*+\))*+\)")
_EMBEDDED_HTML = re.compile(
    r"<img\b[^<>]*+>|<table\b(?:(?!</?table\b).)*+</table>", re.IGNORECASE | re.DOTALL
)


class _TextConverter(MarkdownConverter):
    """Converts lists, headings and tables to Markdown, and keeps inline formatting only where it changes the
    meaning.

    markdownify calls each `convert_<tag>` method by name, and dictates its parameters.
    """

    def __init__(self) -> None:
        super().__init__(
            strip=["b", "strong", "i", "em"],
            escape_asterisks=False,
            escape_underscores=False,
            heading_style="ATX",
        )
        self._tables = TableRenderer()
        self._next_item_numbers: dict[int, int] = {}

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        url, label = str(el.get("href", "")), text.strip()
        if not label or not url or url.startswith("#") or (el.img and is_signed_url(url)):
            return text
        is_autolink = _URL_SCHEME.sub("", url).rstrip("/") == _URL_SCHEME.sub("", label).rstrip("/")
        return text if is_autolink else _wrap_text(text, "", f" ({url})")

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return _format_image(str(el.get("alt", "")))

    def convert_br(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return "\n" + text

    def convert_div(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Surround `text` with blank lines. An empty block becomes a line break, since it still separates its
        neighbours.
        """
        return f"\n\n{text.strip()}\n\n" if text.strip() else "\n"

    convert_p = convert_article = convert_section = convert_dl = convert_div

    def convert_hN(self, n: int, el: Tag, text: str, parent_tags: set[str]) -> str:
        marker = "" if "_inline" in parent_tags else "#" * min(n, 6)
        return self.convert_div(el, " ".join([marker, *text.split()]) if text.strip() else "", parent_tags)

    def convert_del(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return _wrap_text(text, "~~", "~~")

    convert_s = convert_strike = convert_del

    def convert_sup(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Write 10<sup>2</sup> as 10^2. Symbols and suffixes, such as ® or the end of 1st, need no marker."""
        content = text.strip()
        if not any(map(str.isalnum, content)) or (content.isalpha() and len(content) > 1):
            return text
        marker = "^" if el.name == "sup" else "_"
        next_node = next(filter(None, (node.next_sibling for node in el.self_and_parents)), None)
        if content.isalnum() and not (next_node and next_node.get_text()[:1].isalnum()):
            return _wrap_text(text, marker, "")
        return _wrap_text(text, f"{marker}(", ")")

    convert_sub = convert_sup

    def convert_ul(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        separator = "\n" if "li" in parent_tags else "\n\n"
        return separator + text.strip("\n") + separator

    convert_ol = convert_ul

    def convert_li(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        list_element = el.find_parent(["ol", "ul"])
        if list_element and list_element.name == "ol":
            marker = f"{self._get_next_item_label(list_element, el)}. "
        else:
            marker = (
                "• " if "_inline" in parent_tags else "- "
            )  # within a line, "- 5" reads as a negative number
        content = textwrap.indent(text.strip(), " " * len(marker)).lstrip()
        return f"\n{marker}{content}\n" if content else "\n"

    def _get_next_item_label(self, list_element: Tag, item: Tag) -> str:
        is_reversed = list_element.has_attr("reversed")
        if id(list_element) not in self._next_item_numbers:
            default_start = len(list_element.find_all("li", recursive=False)) if is_reversed else 1
            self._next_item_numbers[id(list_element)] = parse_integer(list_element, "start", default_start)
        item_number = parse_integer(item, "value", self._next_item_numbers[id(list_element)])
        self._next_item_numbers[id(list_element)] = item_number + (-1 if is_reversed else 1)
        if (list_type := list_element.get("type")) in ("a", "A") and 1 <= item_number <= len(ascii_lowercase):
            letter = ascii_lowercase[item_number - 1]
            return letter.upper() if list_type == "A" else letter
        return str(item_number)

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        if (table := el.find_parent("table")) is None:
            return self.convert_div(el, text, parent_tags)
        self._tables.add_cell(table, el, text)
        return ""

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Render the table's cells after `text`, which is the content outside them, such as a caption."""
        rows = self._tables.render_table(el, inline="_inline" in parent_tags)
        return self.convert_div(el, f"{text.strip()}\n\n{rows}", parent_tags)


def _wrap_text(text: str, prefix: str, suffix: str) -> str:
    """Put `prefix` and `suffix` around `text`, inside its leading and trailing whitespace."""
    content = text.strip()
    return text.replace(content, prefix + content + suffix, 1) if content else text


def _format_image(alt_text: str) -> str:
    description = shorten_text(replace_signed_urls(alt_text), MAX_ALT_LENGTH)
    return f"[image: {description}]" if description else "[image]"


def html_to_text(html: str | None) -> str:
    """Return the visible text of `html`, with lists, headings and tables as Markdown. None gives an empty string."""
    document = parse_html(sanitize_text(html or ""))
    try:
        text: str = _TextConverter().convert_soup(document)
    except RecursionError:  # long email chains nest their quotes very deeply
        text = document.get_text("\n")
    return sanitize_text(text).replace("\xa0", " ").strip()


def _clean_markdown(markdown: str) -> str:
    """Convert the images and HTML tables in `markdown`, and leave the rest as written."""
    markdown = _EMBEDDED_HTML.sub(lambda match: html_to_text(match[0]), markdown)
    return _MARKDOWN_IMAGE.sub(lambda match: _format_image(match[1]), markdown).strip()


def convert_body(html: str | None, markdown: str | None, fallback_html: str = "") -> str:
    """Return the text of a content item, without signed URLs.

    `html` takes precedence, because Markdown cannot express merged cells.
    """
    return replace_signed_urls(
        html_to_text(html) or _clean_markdown(markdown or "") or html_to_text(fallback_html)
    )
