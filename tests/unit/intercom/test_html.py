"""Converting HTML to text preserves the meaning of numbers and table cells, and removes signed URLs from content."""

import pytest

from bot.intercom.html import convert_body, html_to_text
from storage.domain.base import MAX_CONTENT_LENGTH

TABLE_CASES = {
    "rowspan in the middle": (
        "<tr><td>A</td><td rowspan=2>5</td><td>6</td></tr><tr><td>B</td><td>7</td></tr>",
        "| A | 5 | 6 |\n| B | 5 | 7 |",
    ),
    "colspan under a two-row header": (
        "<tr><td rowspan=2></td><th colspan=2>Price</th></tr><tr><th>EU</th><th>US</th></tr>"
        "<tr><th>Lamp</th><td colspan=2>Free</td></tr>",
        "|  | Price | Price |\n|  | EU | US |\n| --- | --- | --- |\n| Lamp | Free | Free |",
    ),
    "rowspan ends with its section, and the footer is last": (
        "<tfoot><tr><td>Sum<td>3</tfoot><tbody><tr><td rowspan=0>A<td>1<tr><td>2</tbody>",
        "| A | 1 |\n| A | 2 |\n| Sum | 3 |",
    ),
    "empty row": ("<tr><td rowspan=2>A<td>1<tr><tr><td>B<td>2", "| A | 1 |\n| A |  |\n| B | 2 |"),
    "caption and no header": (
        "<caption>2027</caption><tr><td>A<td>1<tr><td>B<td>2",
        "2027\n\n| A | 1 |\n| B | 2 |",
    ),
    "blocks, lists and pipes in cells": (
        "<tr><td>1<br>200<td><h3>3</h3><p>4</p>5<td><ul><li>6<li>7</ul><td>8|9",
        r"| 1; 200 | 3; 4; 5 | • 6; • 7 | 8\|9 |",
    ),
    "nested table": (
        "<tr><td>EU<td><table><tr><td>S<td>5<tr><td>L<td>9</table><td>2 days",
        r"| EU | [S \| 5] [L \| 9] | 2 days |",
    ),
    "layout table": ("<tr><td>Hi<tr><td><table><tr><td>A<td>1</table>", "Hi\n\n| A | 1 |"),
    "icons": ('<tr><td>SSO<td><img src="x.png" alt="Included">', "| SSO | [image: Included] |"),
    "struck row": ('<tr style="text-decoration: line-through"><td>A<td>1', "| ~~A~~ | ~~1~~ |"),
    "huge and invalid spans": (
        f'<tr><td colspan={"9" * 5000}>Note<tr><td rowspan=999999999 colspan="²">A<td rowspan=-1>1<tr><td>2',
        "| Note | Note |\n| A | 1 |\n| A | 2 |",
    ),
}


@pytest.mark.parametrize(("rows", "expected"), TABLE_CASES.values(), ids=TABLE_CASES)
def test_cells_keep_their_row_and_column(rows, expected):
    assert html_to_text(f"<table>{rows}</table>") == expected


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("10<sup>2</sup> or 10<sup>-3</sup>", "10^2 or 10^(-3)"),
        ('$15<sup><a href="#note">1</a></sup>, $9<sup>*</sup>, 1<sup>st</sup>', "$15^1, $9*, 1st"),
        ("101<sub>2</sub> and <b>2<sup>3</sup></b>4", "101_2 and 2^(3)4"),
        ('5<span style="vertical-align: super">2</span>', "5^2"),
        ("<del>20</del>15 <s>9 </s>8 <strike>7</strike>6", "~~20~~15 ~~9~~ 8 ~~7~~6"),
        ('<span style="text-decoration:line-through">20</span>15', "~~20~~15"),
        ('1<span style="display:none">0</span>5', "15"),
        ('<ol start="7"><li>A<li value="10">B<li>C</ol>', "7. A\n10. B\n11. C"),
        ("<ol reversed><li>A<li>B</ol><ol type=a start=2><li>C</ol>", "2. A\n1. B\n\nb. C"),
        ('<ol start="²"><li>1<ul><li>2</li></ul>3</li></ol>', "1. 1\n   - 2\n   3"),
        ("<details><summary>1</summary>2</details><footer>3</footer>4<p></p>5", "1\n\n2\n\n3\n\n4\n5"),
        ("<b>1</b><span>5</span>", "15"),
        ('<a href="https://shop.example/returns">returns</a>', "returns (https://shop.example/returns)"),
        ('<a href="https://shop.example/">shop.example</a>', "shop.example"),
    ],
)
def test_inline_markup_keeps_the_meaning_of_numbers(html, expected):
    assert html_to_text(html) == expected


@pytest.mark.parametrize(
    "first_row",
    [f"<td rowspan=0>{'x' * 5000}<td>0", "<td rowspan=0 colspan=1000>x" * 50],
    ids=["text", "slots"],
)
def test_oversized_cell_spans_are_annotated_instead_of_expanded(first_row):
    text = html_to_text(f"<table><tr>{first_row}{'<tr><td>7' * 600}</table>")
    assert len(text) < MAX_CONTENT_LENGTH and "x (spans 601 rows)" in text and text.count("| 7 |") == 600


@pytest.mark.parametrize(
    "query",
    [
        "expires=1799000000&amp;signature=0a1b&amp;req=c2",
        "X-Amz-Expires=300&X-Amz-Signature=0a1b",
        "sv=2026&se=2027-01-01&sig=0a%2F1b",
        "v=1&Expires=1799000000",
        "token=eyJhbGciOiJIUzI1NiJ9.e30.c2ln",
    ],
)
def test_signed_urls_are_removed_from_html_and_markdown(query):
    url = f"https://files.example/i/Manual(2).pdf?{query}"
    html = f'<a href="{url}"><img src="{url}"></a> <a href="{url}">Read</a> or {url}.'
    assert convert_body(html, "Unused") == "[image] Read ([link: Manual(2).pdf]) or [link: Manual(2).pdf]."
    markdown = f'![Menu]({url} "Title") <img src="{url}"> [Read]({url}) 5*2*3'
    assert convert_body(None, markdown) == "[image: Menu] [image] [Read]([link: Manual(2).pdf]) 5*2*3"


def test_ordinary_urls_and_urls_in_messages_are_kept():
    ordinary_url = "https://shop.example/signature?design=2&expires=never"
    assert convert_body(f"<p>{ordinary_url}</p>", None) == convert_body(None, ordinary_url) == ordinary_url
    assert html_to_text("<p>https://shop.example/a?signature=1</p>") == "https://shop.example/a?signature=1"


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        ("<p>Price 1<span hidden>9</span>0</p>", "Price 10"),
        ('<div style="display:none">Old price 5</div><p>10</p>', "10"),
        ("<p><input type=checkbox checked> SSO <input type=checkbox> API</p>", "[x] SSO [ ] API"),
        ("<p>https://a.example/?expires=20271231</p>", "https://a.example/?expires=20271231"),
        ("<p>https://a.example/?signature=YOUR_SIG</p>", "https://a.example/?signature=YOUR_SIG"),
    ],
)
def test_hidden_text_is_dropped_and_checkboxes_and_stable_urls_are_kept(html, expected):
    assert convert_body(html, None) == expected
