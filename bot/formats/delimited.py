"""Parses CSV and TSV files into rows."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice, pairwise

from bot.formats.cells import Row, collect_rows, count_filled_cells
from bot.formats.column_mapping import ColumnOptions, find_named_header, is_label_row
from bot.formats.input_file import MAX_COLUMNS, InputFile, InvalidFileError
from storage.domain.messages import Translatable

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"
_DELIMITER_DECLARATION = re.compile(r'"?sep=([,;\t|])"?\n', re.IGNORECASE)
_CODE_BLOCK = re.compile(r"```\w*\n(.*)\n```\n*+", re.DOTALL)
_MARKDOWN_TABLE_RULE = re.compile(r"^\|(?: *:?-{3,}:? *\|)+ *$", re.MULTILINE)
_QUOTED_CELL = r'"(?:[^"]++|"")*+"'
_SAMPLE_CHARACTERS = 100_000
_SAMPLE_ROWS = 200


def read_rows(file: InputFile, options: ColumnOptions) -> list[Row]:
    """Return the rows of `file`, detecting its delimiter. The text may be a Markdown table or code block."""
    text = file.text.replace("\r\n", "\n").replace("\r", "\n")
    if code_block := _CODE_BLOCK.fullmatch(text):
        text = "\n" + code_block[1]  # the newline keeps row numbers equal to those in the file
    if declaration := _DELIMITER_DECLARATION.match(text):
        delimiter, text = declaration[1], text[declaration.end() :]
    else:
        delimiter = _choose_delimiter(text, options)
    if delimiter == _NO_DELIMITER:
        text = _remove_padding(text)
    elif delimiter == "|":
        text = _MARKDOWN_TABLE_RULE.sub("", text)
    return collect_rows(file.name, _parse_rows(file.name, text, delimiter))


def _normalize_quotes(text: str, delimiter: str) -> str:
    """Quote each cell that merely starts with a quotation, such as `"Premium" plan`, so `csv` keeps its quotes."""
    separator = re.escape(delimiter)
    pattern = (
        rf"(?<![^{separator}\n]) *+(?:(?P<quoted>{_QUOTED_CELL}) *+"
        rf'|(?P<literal>(?:"[^"\n]*+"[^"{separator}\n]*+)++))(?![^{separator}\n])'
    )
    return re.sub(pattern, lambda cell: cell["quoted"] or f'"{cell["literal"].replace('"', '""')}"', text)


def _parse_rows(file_name: str, text: str, delimiter: str) -> Iterator[Row]:
    source = io.StringIO(_normalize_quotes(text, delimiter))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1
    try:
        for row in reader:
            yield [cell.strip() for cell in row]
            line_number = reader.line_num + 1
    except csv.Error:
        raise InvalidFileError(
            [
                Translatable(
                    "{file_name}, line {line_number}: a cell's quote is not closed, or the cell is over {maximum:,} characters. Close the quote, and write a quote inside a cell as two.",
                    file_name=file_name,
                    line_number=line_number,
                    maximum=csv.field_size_limit(),
                )
            ]
        ) from None


def _parse_sample(sample: str, delimiter: str) -> list[Row]:
    """Return the first non-empty rows of `sample`, without stripping spaces or rejecting malformed quotes."""
    reader = csv.reader(io.StringIO(_normalize_quotes(sample, delimiter)), delimiter=delimiter)
    return list(islice((row[:MAX_COLUMNS] for row in reader if "".join(row).strip()), _SAMPLE_ROWS))


def _choose_delimiter(text: str, options: ColumnOptions) -> str:
    """Return the delimiter of `text`, or _NO_DELIMITER for a list of questions, whose commas are often unquoted."""
    samples = {delimiter: _parse_sample(text[:_SAMPLE_CHARACTERS], delimiter) for delimiter in _DELIMITERS}
    stripped_samples = {
        candidate: [[cell.strip() for cell in row] for row in rows] for candidate, rows in samples.items()
    }
    headers = {
        delimiter: rows[row_number - 1]
        for delimiter, rows in stripped_samples.items()
        if (row_number := find_named_header(rows, options))
    }
    if multi_column_headers := {
        candidate: header for candidate, header in headers.items() if count_filled_cells(header) > 1
    }:
        return max(
            multi_column_headers,
            key=lambda candidate: sum(map(options.is_known_header, multi_column_headers[candidate])),
        )
    if len(headers) == len(_DELIMITERS) and all(len(header) == 1 for header in headers.values()):
        # A CSV writer quotes a cell that contains a comma, and leaves the other delimiters unquoted.
        return "," if _has_second_cell(text, ",") else _NO_DELIMITER
    delimiter = max(_DELIMITERS, key=lambda candidate: _score_delimiter(candidate, samples[candidate]))
    if _score_delimiter(delimiter, samples[delimiter]) > 0.5:
        return delimiter
    candidates = [
        candidate for candidate, rows in stripped_samples.items() if _has_header_and_constant_width(rows)
    ]
    candidates = candidates or [candidate for candidate in _DELIMITERS if _has_second_cell(text, candidate)]
    return candidates[0] if candidates else _NO_DELIMITER


def _has_header_and_constant_width(rows: list[Row]) -> bool:
    widths = set(map(len, rows))
    return len(rows) > 1 and len(widths) == 1 and count_filled_cells(rows[0]) > 1 and is_label_row(rows[0])


def _score_delimiter(delimiter: str, rows: list[Row]) -> float:
    """Return the fraction of `rows` in which `delimiter` separates cells, unlike in "Hi, you" or "1,000"."""

    def is_cell_boundary(left: str, right: str) -> bool:
        is_number = delimiter == "," and left[-1:].isdigit() and re.match(r"\d{2,3}\b", right)
        return delimiter == "\t" or not (right[:1] == " " or is_number)

    boundaries_by_row = [[pair for pair in pairwise(row) if is_cell_boundary(*pair)] for row in rows]
    is_only_padding = not any(all(pair) for pairs in boundaries_by_row for pair in pairs)
    if is_only_padding and any(count_filled_cells(row) > 1 for row in rows):
        return 0
    return sum(map(bool, boundaries_by_row)) / max(len(rows), 1)


def _has_second_cell(text: str, delimiter: str) -> bool:
    """Return whether `delimiter` separates two cells in any row of what is otherwise a list of questions."""
    separator = re.escape(delimiter)
    next_cell = rf"{separator}+ *[^\s{separator}]"
    patterns = [
        rf"^{_QUOTED_CELL} *{next_cell}",
        rf"^(?P<quoted>{_QUOTED_CELL})",  # consumes the cell, so that no pattern matches inside it
        rf"[?？]{next_cell}",
        rf"[!.。]{separator}+[\w\"]",
        {",": r"(?<=\w) [a-z]+,[A-Z][a-z]+ ", ";": r"(?<=[^\W\d]);[A-Z]", "\t": rf"\S *{next_cell}"}.get(
            delimiter
        ),
    ]
    matches = re.finditer("|".join(filter(None, patterns)), text, re.MULTILINE)
    return any(match["quoted"] is None for match in matches)


def _remove_padding(text: str) -> str:
    """Remove the delimiters of the empty cells around a single column. Keep a comma such as that of "Hello,"."""
    lines = text.split("\n")
    for delimiter in _DELIMITERS:
        if all(line.endswith(delimiter) for line in lines if line):
            lines = [line.rstrip(delimiter) for line in lines]
        if all(line.startswith(delimiter) for line in lines if line):
            lines = [line.lstrip(delimiter) for line in lines]
    pattern = rf'^({_QUOTED_CELL})|(?<=[?!."]),++$|(?<!,),{{2,}}+$'
    return re.sub(pattern, r"\1", "\n".join(lines), flags=re.MULTILINE)
