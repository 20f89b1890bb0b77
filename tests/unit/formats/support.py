"""Writes spreadsheets, and reads them as an import does."""

import csv
import io

import openpyxl

from bot.formats import file_dispatch
from bot.formats.column_mapping import ColumnOptions
from bot.formats.input_file import InputFile
from storage.domain.simulations import Simulation


def read_entries(data, *assignments, name="q.csv", header_row=None):
    """Import `data` with the HEADER=FIELD column `assignments`, and return the Simulation entries."""
    file = InputFile(name, data if isinstance(data, bytes) else data.encode())
    entries = file_dispatch.read_files(
        [file], None, ColumnOptions.parse_assignments(assignments, header_row)
    ).workspace.entries
    return [entry for entry in entries if isinstance(entry.body, Simulation)]


def read_fields(data, *assignments, **options):
    """Import `data`, and return the non-default fields of each Simulation, without `eval`."""
    entries = read_entries(data, *assignments, **options)
    return [entry.body.model_dump(mode="json", exclude_defaults=True, exclude={"eval"}) for entry in entries]


def write_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def write_workbook(sheets, merged_ranges=(), number_formats=None):
    """Return an XLSX file with `sheets`, which maps titles to rows.

    `merged_ranges` and `number_formats` apply to the last sheet.
    """
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for merged_range in merged_ranges:
        sheet.merge_cells(merged_range)
    for coordinate, number_format in (number_formats or {}).items():
        sheet[coordinate].number_format = number_format
    workbook.save(data := io.BytesIO())
    return data.getvalue()
