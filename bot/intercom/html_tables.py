"""Renders an HTML table as pipe-separated rows in which every value stays in its row and column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby, takewhile

from bs4 import Tag

from bot.intercom.html_parser import parse_integer
from storage.domain.base import MAX_CONTENT_LENGTH

MAX_COLSPAN = 1000  # the HTML standard's limit
_SECTION_ORDER = {"thead": -1, "tfoot": 1}


@dataclass(frozen=True)
class _Cell:
    text: str
    is_header: bool
    row_span: int
    column_span: int


@dataclass
class TableRenderer:
    """Renders one document's tables. `expansion_budget` limits the grid slots and characters that expanding
    spans may use.
    """

    expansion_budget: int = MAX_CONTENT_LENGTH
    _cells_by_table: dict[int, list[tuple[Tag, str]]] = field(default_factory=dict)

    def add_cell(self, table: Tag, element: Tag, text: str) -> None:
        """Record `text`, flattened to one line, as the content of the cell `element` in `table`."""
        single_line = "; ".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))
        escaped = re.sub(r"(?<!\\)\|", r"\\|", single_line)
        self._cells_by_table.setdefault(id(table), []).append((element, escaped))

    def render_table(self, table: Tag, *, inline: bool) -> str:
        """Return the cells added for `table`, with a spanning cell repeated in each slot that it covers."""
        rows = _group_rows(self._cells_by_table.pop(id(table), []), table)
        grid = self._expand_spans(rows) or [list(map(_describe_spans, row)) for row in rows]
        lines = [" | ".join(row) for row in grid]
        if inline:
            return " ".join(f"[{line}]" for line in lines if line)
        lines = [f"| {line} |" if line else "" for line in lines]
        header_count = len(list(takewhile(_is_header_row, rows)))
        if header_count:
            lines.insert(header_count, "|" + " --- |" * len(grid[0]))
        return "\n".join(filter(None, lines))

    def _expand_spans(self, rows: Sequence[Sequence[_Cell]]) -> list[list[str]] | None:
        """Return the grid of cell texts, or None if it exceeds `expansion_budget`."""
        slots: list[dict[int, str]] = [{} for _ in rows]
        start_columns = set()
        for row_index, row in enumerate(rows):
            column = 0
            for cell in row:
                while column in slots[row_index]:
                    column += 1
                self.expansion_budget -= cell.row_span * cell.column_span
                if self.expansion_budget < 0:
                    return None
                start_columns.add(column)
                for covered_row in slots[row_index : row_index + cell.row_span]:
                    covered_row |= dict.fromkeys(range(column, column + cell.column_span), cell.text)
                column += cell.column_span
        # A column in which no cell starts only repeats its neighbour, as with colspan="100" for a full row.
        columns = sorted(start_columns)
        self.expansion_budget -= len(rows) * len(columns)
        if self.expansion_budget < 0:
            return None
        grid = [[row.get(column, "") for column in columns] for row in slots]
        source_length = sum(len(cell.text) for row in rows for cell in row)
        self.expansion_budget -= sum(len(text) for row in grid for text in row) - source_length
        return grid if self.expansion_budget >= 0 else None


def _group_rows(cells: Sequence[tuple[Tag, str]], table: Tag) -> list[list[_Cell]]:
    """Return the rows in display order. A row span ends with its section, and 0 means the rest of the section."""
    cells_by_row: dict[int, list[tuple[Tag, str]]] = {}
    for element, text in cells:
        cells_by_row.setdefault(id(element.find_parent(["tr", "table"])), []).append((element, text))
    # Cells outside any <tr> form a row of their own. An empty <tr> still counts towards a row span.
    row_elements = [table] * (id(table) in cells_by_row)
    row_elements += [row for row in table.find_all("tr") if row.find_parent("table") is table]
    sections = [list(section) for _, section in groupby(row_elements, key=lambda row: id(row.parent))]
    rows = []
    for section in sorted(sections, key=lambda section: _SECTION_ORDER.get(_get_section_name(section[0]), 0)):
        for index, row in enumerate(section):
            remaining_count = len(section) - index
            rows.append(
                [
                    _Cell(
                        text,
                        is_header=element.name == "th" or _get_section_name(row) == "thead",
                        row_span=min(_read_span(element, "rowspan") or remaining_count, remaining_count),
                        column_span=min(_read_span(element, "colspan") or 1, MAX_COLSPAN),
                    )
                    for element, text in cells_by_row.get(id(row), ())
                ]
            )
    return rows


def _get_section_name(row: Tag) -> str:
    return row.parent.name if row.parent else ""


def _read_span(element: Tag, attribute: str) -> int:
    span = parse_integer(element, attribute, 1)
    return span if span >= 0 else 1


def _is_header_row(row: Sequence[_Cell]) -> bool:
    """Return whether `row` is a header. Empty cells are ignored, since the corner cell is often an empty <td>."""
    return bool(row) and row[-1].is_header and all(cell.is_header or not cell.text for cell in row)


def _describe_spans(cell: _Cell) -> str:
    spans = ((cell.row_span, "rows"), (cell.column_span, "columns"))
    return cell.text + "".join(f" (spans {count} {unit})" for count, unit in spans if count > 1)
