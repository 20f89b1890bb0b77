"""Selects the reader for each imported file by its suffix, and collects the errors of all the files."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from pydantic import ValidationError

from bot.formats import spreadsheets, workspace, yaml_json
from bot.formats.column_mapping import ColumnMappingError, ColumnOptions, Table
from bot.formats.import_records import Workspace
from bot.formats.input_file import InputFile, InvalidFileError
from storage.domain.base import list_field_errors, shorten_text
from storage.domain.labeled_cases import LabeledCase
from storage.domain.messages import Translatable

YAML_JSON_SUFFIXES = (".yaml", ".yml", ".json")
SPREADSHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")


@dataclass
class ImportContents:
    """The parsed contents of the imported files.

    `conversations` holds raw Intercom payloads. `tables` holds each spreadsheet's rows and column mapping.
    """

    workspace: Workspace = field(default_factory=Workspace)
    conversations: list[Any] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    error_messages: list[str] = field(default_factory=list)
    unmapped_tables: list[Table] = field(default_factory=list)

    def raise_for_errors(self) -> None:
        """Raise ColumnMappingError if a table is not fully mapped, or InvalidFileError for any other error."""
        if self.unmapped_tables:
            raise ColumnMappingError(self.error_messages, self.unmapped_tables)
        if self.error_messages:
            raise InvalidFileError(self.error_messages)


def is_spreadsheet(file_name: str) -> bool:
    """Return whether `file_name` ends in one of SPREADSHEET_SUFFIXES."""
    return PurePath(file_name).suffix.lower() in SPREADSHEET_SUFFIXES


def read_files(
    files: Sequence[InputFile], eval_name: str | None, columns: ColumnOptions | None = None
) -> ImportContents:
    """Parse `files`, and raise InvalidFileError listing all their errors, if there are any."""
    contents = collect_contents(files, eval_name, columns or ColumnOptions())
    contents.raise_for_errors()
    return contents


def collect_contents(
    files: Sequence[InputFile], eval_name: str | None, columns: ColumnOptions
) -> ImportContents:
    """Parse `files`, recording errors in the result instead of raising them.

    `eval_name` is the Eval for spreadsheet rows that name none. It defaults to the file name without its
    suffix.
    """
    contents = ImportContents()
    for file in files:
        suffix = PurePath(file.name).suffix.lower()
        try:
            if is_spreadsheet(file.name):
                _read_spreadsheet(file, eval_name, columns, contents)
            elif suffix == ".jsonl":
                contents.conversations += [value for _, value in _parse_json_lines(file)]
            elif suffix not in YAML_JSON_SUFFIXES:
                contents.error_messages.append(
                    Translatable(
                        "{file_name}: this kind of file cannot be read. Use one of: {suffixes}.",
                        file_name=file.name,
                        suffixes=(*YAML_JSON_SUFFIXES, *SPREADSHEET_SUFFIXES),
                    )
                )
            elif conversation_payloads := _extract_conversations(tree := yaml_json.parse_file(file)):
                contents.conversations += conversation_payloads
            else:
                contents.error_messages += workspace.add_entries(file, tree, contents.workspace)
        except InvalidFileError as error:
            contents.error_messages += error.error_messages
    if contents.tables or not contents.error_messages:
        references = {
            key for table in contents.tables for column in table.columns for key in column.references
        }
        contents.error_messages += [
            Translatable(
                "No column is called “{header}”. Check its spelling against the header.",
                header=shorten_text(key, 80),
            )
            for key in columns.fields
            # A "!#" key comes from a console menu, which may have been rendered for another header row.
            if key not in references and "!#" not in key
        ]
    return contents


def _read_spreadsheet(
    file: InputFile, eval_name: str | None, columns: ColumnOptions, contents: ImportContents
) -> None:
    tables = spreadsheets.read_tables(file, columns, contents.workspace.notes)
    contents.tables += tables
    default_eval_name = eval_name or PurePath(file.name).stem.strip() or "Imported"
    for table in [table for table in tables if not table.is_ignored] or tables:
        if mapping_errors := list(table.list_mapping_errors()):
            contents.error_messages += mapping_errors
            contents.unmapped_tables.append(table)
        if table.has_opening_column:
            contents.error_messages += spreadsheets.add_entries(table, default_eval_name, contents.workspace)


def _extract_conversations(tree: Any) -> list[Any]:
    """Return the payloads in `tree` if it is a conversation, a list of them or an Intercom API page, else []."""
    items = tree.get("conversations", [tree]) if isinstance(tree, dict) else tree
    has_conversation_keys = isinstance(items, list) and all(
        isinstance(item, dict) and {"conversation_parts", "source"} & item.keys() for item in items
    )
    return items if has_conversation_keys else []


def _parse_json_lines(file: InputFile) -> list[tuple[int, Any]]:
    """Return (line number, parsed value) for each non-blank line of `file`."""
    numbered_values = []
    for line_number, line in enumerate(file.text.split("\n"), 1):
        try:
            numbered_values += [(line_number, json.loads(line))] if line.strip() else []
        except ValueError, RecursionError:
            raise InvalidFileError(
                [
                    Translatable(
                        "{file_name}, line {line_number}: this is not valid JSON. Put one whole object on each line.",
                        file_name=file.name,
                        line_number=line_number,
                    )
                ]
            ) from None
    return numbered_values


def read_labeled_cases(file: InputFile) -> list[LabeledCase]:
    """Parse `file` as JSON Lines of labeled cases. Raise InvalidFileError listing every invalid field."""
    labeled_cases, error_messages = [], []
    for line_number, value in _parse_json_lines(file):
        try:
            labeled_cases.append(LabeledCase.model_validate(value))
        except ValidationError as error:
            error_messages += [
                f"{file.name}, line {line_number}, {field_name}: {message}."
                for field_name, message in list_field_errors(error)
            ]
    if error_messages:
        raise InvalidFileError(error_messages)
    return labeled_cases
