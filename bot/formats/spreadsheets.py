"""Reads simulations from CSV, TSV and xlsx files, one per row."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pydantic import ValidationError

from bot.formats import delimited
from bot.formats.cells import DateCell, InvalidCell, get_cell
from bot.formats.column_mapping import (
    ATTRIBUTE_PREFIX,
    CHECK_FIELDS,
    IGNORE,
    Column,
    ColumnOptions,
    Table,
    is_inbox_link,
    map_columns,
)
from bot.formats.dates import infer_day_first, parse_time
from bot.formats.import_records import PLACEHOLDER_EVAL_KEY, ImportEntry, Workspace, describe_field_errors
from bot.formats.input_file import MAX_SPREADSHEET_BYTES, InputFile, InvalidFileError, enforce_size_limit
from bot.formats.locations import format_row_location, prefix_location
from bot.intercom.links import ConversationReference, find_links
from storage.domain.base import MAX_NAME_LENGTH, normalize_name, sanitize_text, shorten_text
from storage.domain.messages import Translatable
from storage.domain.simulations import FROZEN_FIELDS, Simulation
from storage.domain.validation_messages import append_full_stop, get_exception_message
lazy from bot.formats import xlsx

# Without this prefix, an expected answer such as "Do not use bleach" would be graded as a prohibition.
_EXPECTED_ANSWER_CHECK = "Gives this answer: {}"
_HANDOFF_ALIASES = {"no handoff": "none", "no": "none", "false": "none", "teammate": "team"}
_Cells = Sequence[tuple[Column, str]]


def read_tables(file: InputFile, options: ColumnOptions, notes: list[str]) -> list[Table]:
    """Return a table for each non-empty sheet of `file`. Append a note to `notes` for any content that is skipped."""
    enforce_size_limit(file.name, len(file.data), MAX_SPREADSHEET_BYTES)
    if file.name.lower().endswith((".xlsx", ".xlsm")):
        sheets = xlsx.read_sheets(file, notes)
    else:
        sheets = {"": delimited.read_rows(file, options)}
    sheets = {title: rows for title, rows in sheets.items() if any(map(any, rows))}
    if not sheets:
        raise InvalidFileError(
            [Translatable("{file_name}: it is empty. Put one question in each row.", file_name=file.name)]
        )
    tables = [
        map_columns(file.name, title * (len(sheets) > 1), rows, options) for title, rows in sheets.items()
    ]
    if any(table.has_opening_column for table in tables):
        for table in [table for table in tables if _is_cover_sheet(table)]:
            notes.append(
                Translatable(
                    "{location}: this sheet has a single cell, and was not read.", location=table.location
                )
            )
            tables.remove(table)
    notes += [
        Translatable(
            "{location}: row {row_number} is the header, so the text above it was not read.",
            location=table.location,
            row_number=table.header_row,
        )
        for table in tables
        if table.skipped_row_count
    ]
    notes += [
        Translatable(
            "{location}: row {row_number}, “{heading}”, is a heading merged across columns, and was not read.",
            location=table.location,
            row_number=row_number,
            heading=shorten_text(heading, 80),
        )
        for table in tables
        if not table.is_ignored
        for row_number, heading in table.section_headings.items()
    ]
    return tables


def _is_cover_sheet(table: Table) -> bool:
    """Return whether `table` is a single cell that is neither a header nor a question."""
    return not (table.header_row or table.has_opening_column) and len(table.rows) == len(table.columns) == 1


def add_entries(table: Table, eval_name: str, workspace: Workspace) -> list[str]:
    """Add an entry to `workspace` for each row of `table`, and return the error messages for invalid rows."""
    if not table.rows:
        return [
            Translatable(
                "{location}: there is no row under the header. Put one question in each row.",
                location=table.location,
            )
        ]
    workspace.kinds.add("simulation")
    columns = [column for column in table.columns if column.field not in (None, IGNORE)]
    field_names = {"reply" if column.field == "expected_answer" else str(column.field) for column in columns}
    field_names -= {"eval", "conversation"}
    time_cells = (
        get_cell(row, column.index) for column in columns if column.field == "time" for _, row in table.rows
    )
    day_first = infer_day_first(cell for cell in time_cells if not isinstance(cell, DateCell))
    error_messages: list[str] = []
    for row_number, row in table.rows:
        get_location = partial(format_row_location, table.location, row_number)
        cells = [(column, cell) for column in columns if (cell := get_cell(row, column.index))]
        if not cells:
            continue
        parser = _RowParser(cells, day_first)
        simulation = parser.parse_simulation()
        error_messages += [
            prefix_location(get_location(), problem, label) for label, problem in parser.problems
        ]
        if simulation:
            row_eval_name = next((cell for column, cell in cells if column.field == "eval"), eval_name)
            entry = ImportEntry(
                simulation,
                get_location,
                parent=workspace.get_or_add_eval(shorten_text(row_eval_name, MAX_NAME_LENGTH), get_location),
                columns=field_names - {"first_message", *FROZEN_FIELDS} if parser.reference else field_names,
                conversation=parser.reference,
            )
            workspace.entries.append(entry)
    return error_messages


class _RowParser:
    """Parses the cells of one row into a simulation.

    `problems` collects (column label, message) pairs. `reference` is set if the row is a replay.
    """

    def __init__(self, cells: _Cells, day_first: bool | None) -> None:
        self._cells, self._day_first = cells, day_first
        self._fields: dict[str, Any] = {"eval": PLACEHOLDER_EVAL_KEY, "checks": [], "attributes": {}}
        self.problems: list[tuple[str, str]] = []
        self.reference: ConversationReference | None = None

    def parse_simulation(self) -> Simulation | None:
        """Return the row's simulation, or None if none can be built. Record each error in `problems`."""
        for column, cell in self._cells:
            try:
                self._set_field(str(column.field), cell)
            except ValueError as error:
                self.problems.append((column.label, get_exception_message(error)))
        if self.reference:
            self.problems += [
                (
                    column.label,
                    Translatable(
                        "A replay takes this from its conversation. Clear the cell, or ignore the column."
                    ),
                )
                for column, cell in self._cells
                if column.field in ("first_message", *FROZEN_FIELDS) and not is_inbox_link(cell)
            ]
            # This is a placeholder until the importer fetches the conversation.
            self._fields["first_message"] = self.reference.conversation_id
        if "first_message" not in self._fields:
            self.problems = self.problems or [
                ("first_message", Translatable("This is empty. Fill it in, or clear the row."))
            ]
            return None
        try:
            return Simulation.model_validate(self._fields)
        except ValidationError as error:
            self.problems += [(str(path[-1]), problem) for path, problem in describe_field_errors(error, ())]
            return None

    def _set_field(self, field_name: str, cell: str) -> None:
        """Parse `cell` into the field `field_name`. Raise ValueError with the cause and the fix if it is invalid."""
        if isinstance(cell, InvalidCell):
            raise ValueError(cell.problem)
        if field_name in ("conversation", "first_message") and is_inbox_link(cell):
            self.reference = find_links(cell)[0]
        elif field_name == "conversation":
            if not (cell.isascii() and cell.isdecimal() and len(cell) <= 20):
                raise ValueError(
                    Translatable("This should be a link to a conversation in the Inbox, or its id.")
                )
            self.reference = ConversationReference(str(cell))
        elif field_name == "expected_answer":
            self._fields["checks"].append({"reply": _EXPECTED_ANSWER_CHECK.format(cell)})
        elif field_name in CHECK_FIELDS:
            self._fields["checks"].append({field_name: cell})
        elif field_name.startswith(ATTRIBUTE_PREFIX):
            self._fields["attributes"][field_name.removeprefix(ATTRIBUTE_PREFIX)] = sanitize_text(cell)
        elif field_name == "time":
            try:
                self._fields[field_name] = (
                    cell.value if isinstance(cell, DateCell) else parse_time(cell, self._day_first)
                )
            except ValueError as error:
                raise ValueError(append_full_stop(get_exception_message(error))) from None
        elif field_name in ("channel", "handoff"):
            self._fields[field_name] = _HANDOFF_ALIASES.get(normalize_name(cell), normalize_name(cell))
        elif field_name == "eval":
            if len(cell) > MAX_NAME_LENGTH:
                raise ValueError(
                    Translatable(
                        "An Eval's name has at most {maximum} characters. Shorten it.",
                        maximum=MAX_NAME_LENGTH,
                    )
                )
        else:
            self._fields[field_name] = cell
