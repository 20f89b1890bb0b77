"""Translatable descriptions of a position in an imported file, for its error messages and notes."""

from storage.domain.messages import Translatable


def format_line_location(file_name: str, line_number: int | None) -> str:
    """Return `file_name` with `line_number`, or alone if the line is unknown."""
    if not line_number:
        return file_name
    return Translatable("{file_name}, line {line_number}", file_name=file_name, line_number=line_number)


def format_row_location(table_location: str, row_number: int) -> Translatable:
    """Return `table_location`, which names a file or a sheet, with `row_number`."""
    return Translatable("{location}, row {row_number}", location=table_location, row_number=row_number)


def prefix_location(location: str, problem: str, field: str | None = None) -> Translatable:
    """Return "location, field: problem", the form of an import's error messages."""
    return Translatable(
        "{location}: {problem}", location=[location, field] if field else location, problem=problem
    )
