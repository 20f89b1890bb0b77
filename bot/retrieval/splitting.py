"""Splits an article's Markdown into passages that can be read on their own."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from semantic_text_splitter import TextSplitter

MAX_PASSAGE_CHARACTERS = 2000
MAX_UNSPLIT_CHARACTERS = 6000  # for a list with its introduction, or for one table row
MAX_HEADING_CHARACTERS = 200
MAX_HEADER_ROWS = 5
_LIST_ITEM = re.compile(r"^[ >]*(?:[-*+•]|\d{1,9}[.)])[ \t]", re.MULTILINE)
_HEADING = re.compile(r"^#{1,6} .*", re.MULTILINE)
_DELIMITER_ROW = re.compile(r"[\s>|:]*-[\s|:-]*")


def split_passages(body: str) -> list[str]:
    """Split `body` into one or more passages. A passage that starts inside a section repeats the section's heading."""
    body = body.replace("\r\n", "\n").strip()
    if len(body) <= MAX_PASSAGE_CHARACTERS:
        return [body]
    passages: list[str] = []
    heading = ""
    for block in _split_blocks(body):
        for part in _split_block(block):
            if passages and len(passages[-1]) + len(part) + 2 <= MAX_PASSAGE_CHARACTERS:
                passages[-1] += f"\n\n{part}"
            else:
                passages.append(f"{heading}\n\n{part}" if heading and not _HEADING.match(part) else part)
            heading = [heading, *_HEADING.findall(part)][-1][:MAX_HEADING_CHARACTERS]
    return passages


def _split_blocks(body: str) -> list[str]:
    """Split at blank lines, except after a heading, inside a list, and before a list or a table."""
    blocks: list[list[str]] = []
    for paragraph in re.split(r"\n(?:[ \t]*\n)+", body):
        is_continuation = paragraph[0] in " \t|" or _LIST_ITEM.match(paragraph)
        if blocks and (is_continuation or _HEADING.fullmatch(blocks[-1][-1])):
            blocks[-1].append(paragraph)
        else:
            blocks.append([paragraph])
    return ["\n\n".join(paragraphs) for paragraphs in blocks]


def _split_block(block: str) -> Iterator[str]:
    """Split a long block between lines. A part that starts inside a table repeats the table's header."""
    if len(block) <= (MAX_UNSPLIT_CHARACTERS if _LIST_ITEM.search(block) else MAX_PASSAGE_CHARACTERS):
        yield block
        return
    part, length = "", 0
    for line, header in _pair_lines_with_headers(block):
        # A heading or a caption is too short to be a passage, so it stays with what follows it.
        if length > MAX_HEADING_CHARACTERS and length + len(line) > MAX_PASSAGE_CHARACTERS and line.strip():
            yield part.strip("\n")
            part, length = header, 0
        part += f"\n{line}"
        length += len(line) + 1
    yield part.strip("\n")


def _pair_lines_with_headers(block: str) -> Iterator[tuple[str, str]]:
    """Yield each line with the header of its table, or with "". A header is yielded with its first row."""
    for is_table, group in groupby(block.split("\n"), key=lambda line: "|" in line):
        lines = list(group)
        header_count = _count_header_rows(lines) if is_table else 0
        header = "\n".join(lines[:header_count])
        max_characters = MAX_UNSPLIT_CHARACTERS if header else MAX_PASSAGE_CHARACTERS
        first_piece, *other_pieces = (
            piece for line in lines[header_count:] for piece in _wrap_line(line, max_characters)
        )
        yield (f"{header}\n{first_piece}" if header else first_piece), ""
        yield from ((piece, header) for piece in other_pieces)


def _count_header_rows(rows: Sequence[str]) -> int:
    """Return the number of header rows of a table, or 0 if there is no data row or the header is too long to
    repeat.

    The header ends with the delimiter row. Without one it is the first row, which editors often leave
    unmarked.
    """
    candidates = enumerate(rows[: MAX_HEADER_ROWS + 1], 1)
    header_count = next((row_number for row_number, row in candidates if _DELIMITER_ROW.fullmatch(row)), 1)
    return (
        header_count
        if header_count < len(rows) and sum(map(len, rows[:header_count])) <= MAX_UNSPLIT_CHARACTERS
        else 0
    )


def _wrap_line(line: str, max_characters: int) -> list[str]:
    """Split `line` into pieces of at most `max_characters`, preferably between sentences, else between words."""
    if len(line) <= max_characters:
        return [line]
    return TextSplitter(max_characters).chunks(line) or [""]
