"""Reads an Excel workbook into rows, with each cell as Excel displays it."""

import io
import warnings
import zipfile
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import IO, Any
from xml.etree.ElementTree import iterparse

from openpyxl.reader.excel import ExcelReader
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.escape import unescape
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHEET_MAIN_NS
from xlfmt import format_value

from bot.formats.cells import (
    DateCell,
    InvalidCell,
    Row,
    SpanningCell,
    collect_rows,
    count_filled_cells,
    get_cell,
)
from bot.formats.input_file import MAX_COLUMNS, MAX_ROWS, MAX_UNPACKED_BYTES, InputFile, InvalidFileError
from storage.domain.messages import Translatable

_MAX_EXACT_DIGITS = 15
# What Excel displays in US English for its regional formats. openpyxl's format 44 lacks its separators.
_FORMAT_OVERRIDES = {
    BUILTIN_FORMATS[14]: "m/d/yyyy",
    BUILTIN_FORMATS[22]: "m/d/yyyy h:mm",
    BUILTIN_FORMATS[44]: BUILTIN_FORMATS[44].replace("_)_(", "_);_(").replace(r"\)_(", r"\);_("),
}


@dataclass
class _SheetStructure:
    """The details of a sheet that openpyxl's streaming mode does not report."""

    merged_ranges: list[CellRange] = field(default_factory=list)
    uncalculated_cells: set[str] = field(default_factory=set)


def read_sheets(file: InputFile, notes: list[str]) -> dict[str, list[Row]]:
    """Return the visible sheets by title, and append a note to `notes` for each hidden one."""
    try:
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InvalidFileError(
                    [
                        Translatable(
                            "{file_name}: it unpacks to more than {megabytes} MB. Save only the sheet of questions.",
                            file_name=file.name,
                            megabytes=MAX_UNPACKED_BYTES // 1_000_000,
                        )
                    ]
                )
            reader: Any = ExcelReader(io.BytesIO(file.data), read_only=True, data_only=True)
            reader.read()
            paths_by_title = {
                sheet.name: relationship.target for sheet, relationship in reader.parser.find_sheets()
            }
            sheets = {}
            for sheet in reader.wb.worksheets:
                if sheet.sheet_state == "visible":
                    with archive.open(paths_by_title[sheet.title]) as source:
                        sheets[sheet.title] = _read_rows(file.name, sheet, _read_structure(source))
                else:
                    notes.append(
                        Translatable(
                            "{file_name}: the hidden sheet “{sheet}” was not read.",
                            file_name=file.name,
                            sheet=sheet.title,
                        )
                    )
            return sheets
    except InvalidFileError:
        raise
    except Exception:  # openpyxl propagates arbitrary errors from the zip and XML parsers
        raise InvalidFileError(
            [
                Translatable(
                    "{file_name}: this is not an xlsx workbook, or it is damaged or has a password. Save it again as .xlsx or CSV.",
                    file_name=file.name,
                )
            ]
        ) from None


def _read_structure(source: IO[bytes]) -> _SheetStructure:
    structure, namespace = _SheetStructure(), f"{{{SHEET_MAIN_NS}}}"
    for _, element in iterparse(source):
        match element.tag.removeprefix(namespace):
            case "mergeCell":
                structure.merged_ranges.append(CellRange(element.attrib["ref"]))
            case "c" if element.find(f"{namespace}f") is not None:
                if element.get("t") != "str" and not element.findtext(f"{namespace}v"):
                    structure.uncalculated_cells.add(element.get("r", ""))
            case "row":
                element.clear()
    return structure


def _read_rows(file_name: str, sheet: Any, structure: _SheetStructure) -> list[Row]:
    sheet.reset_dimensions()  # some programs write incorrect dimensions
    rows = collect_rows(
        file_name, ((_format_cell(cell, structure) for cell in row) for row in sheet.iter_rows())
    )
    if (
        sum(min(merged_range.size["rows"], len(rows)) for merged_range in structure.merged_ranges)
        > MAX_ROWS * MAX_COLUMNS
    ):
        raise ValueError("The merged ranges overlap")
    for merged_range in structure.merged_ranges:
        _mark_spanning_cell(rows, merged_range)
    for merged_range in structure.merged_ranges:
        _fill_merged_rows(rows, merged_range)
    return rows


def _mark_spanning_cell(rows: list[Row], merged_range: CellRange) -> None:
    """Convert the value of `merged_range` to a SpanningCell if it spans several columns."""
    if merged_range.size["columns"] == 1 or merged_range.min_row > len(rows):
        return
    row, column_index = rows[merged_range.min_row - 1], merged_range.min_col - 1
    value = get_cell(row, column_index)
    if value and not isinstance(value, InvalidCell | DateCell):
        row[column_index] = cell = SpanningCell(value)
        cell.column_count, cell.is_only_value = merged_range.size["columns"], count_filled_cells(row) == 1


def _fill_merged_rows(rows: list[Row], merged_range: CellRange) -> None:
    """Copy the value of `merged_range` into its first column in each of its rows, except in empty rows."""
    column_index, merged_rows = (
        merged_range.min_col - 1,
        rows[merged_range.min_row - 1 : merged_range.max_row],
    )
    if merged_rows and (value := get_cell(merged_rows[0], column_index)):
        for row in filter(any, merged_rows[1:]):
            row += [""] * (column_index + 1 - len(row))
            row[column_index] = str(value) if isinstance(value, SpanningCell) else value


def _create_invalid_cell(text: str, problem: str) -> InvalidCell:
    cell = InvalidCell(text)
    cell.problem = problem
    return cell


def _format_cell(cell: Any, structure: _SheetStructure) -> str:
    value = cell.value
    if value is None:
        if structure.uncalculated_cells and getattr(cell, "coordinate", None) in structure.uncalculated_cells:
            return _create_invalid_cell(
                "=…", Translatable("This formula has no saved result. Open the file in Excel, and save it.")
            )
        return ""
    if cell.data_type == "e":
        return _create_invalid_cell(
            value, Translatable("This cell shows the error {value}. Correct its formula.", value=value)
        )
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n").strip()
    number_format = _FORMAT_OVERRIDES.get(cell.number_format, cell.number_format)
    if type(value) in (int, float):
        if abs(value) >= 10**_MAX_EXACT_DIGITS and "E+" not in number_format:
            return _create_invalid_cell(
                f"{value:.5E}",
                Translatable(
                    "Excel keeps only {maximum} digits of a number. Format the cell as text, and type it again.",
                    maximum=_MAX_EXACT_DIGITS,
                ),
            )
        if number_format in ("General", "@"):  # show all digits, regardless of the column width
            return f"{value:.{_MAX_EXACT_DIGITS}G}"
    text: str = format_value(
        value / timedelta(days=1) if isinstance(value, timedelta) else value, number_format
    )
    if isinstance(value, datetime):
        date_cell = DateCell(text.strip())
        date_cell.value = value
        return date_cell
    return text.strip()
