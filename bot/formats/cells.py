"""Row and cell types shared by all spreadsheet formats."""

from collections.abc import Iterable
from datetime import datetime

from bot.formats.input_file import MAX_COLUMNS, MAX_ROWS, InvalidFileError
from storage.domain.messages import Translatable

Row = list[str]


class DateCell(str):
    """The displayed text of a workbook date. `value` is the exact datetime, including any time not displayed."""

    value: datetime


class InvalidCell(str):
    """A workbook cell whose value cannot be recovered. `problem` describes the cause and the fix."""

    problem: str


class SpanningCell(str):
    """A workbook cell that is merged across `column_count` columns.

    `is_only_value` is True if no other value was entered in its row.
    """

    column_count: int
    is_only_value: bool


def get_cell(row: Row, index: int) -> str:
    """Return the cell at `index`, or "" if `row` is shorter."""
    return row[index] if index < len(row) else ""


def count_filled_cells(row: Row) -> int:
    """Return the number of non-empty cells in `row`."""
    return sum(map(bool, row))


def collect_rows(file_name: str, rows: Iterable[Iterable[str]]) -> list[Row]:
    """Return `rows` without trailing empty cells. Raise InvalidFileError beyond MAX_ROWS or MAX_COLUMNS."""
    collected_rows: list[Row] = []
    for row in rows:
        cells = list(row)
        while cells and not cells[-1]:
            cells.pop()
        if len(cells) > MAX_COLUMNS:
            raise InvalidFileError(
                [
                    Translatable(
                        "{file_name}: it has more than {maximum} columns. Remove some.",
                        file_name=file_name,
                        maximum=MAX_COLUMNS,
                    )
                ]
            )
        if len(collected_rows) < MAX_ROWS:
            collected_rows.append(cells)
        elif cells:
            raise InvalidFileError(
                [
                    Translatable(
                        "{file_name}: it has more than {maximum:,} rows. Split it.",
                        file_name=file_name,
                        maximum=MAX_ROWS,
                    )
                ]
            )
    return collected_rows
