"""Finds a spreadsheet's header row, and maps each column to a simulation's field."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice

from bot.formats.cells import Row, SpanningCell, count_filled_cells, get_cell
from bot.formats.input_file import InvalidFileError
from bot.formats.locations import format_row_location, prefix_location
from bot.intercom.links import find_links
from storage.domain.base import normalize_name, shorten_text
from storage.domain.messages import Translatable, join_messages
from storage.domain.simulations import LITERAL_CHECK_KINDS

IGNORE = "ignore"
ATTRIBUTE_PREFIX = "attributes."
FIELD_LABELS = {
    "first_message": Translatable("First message"),
    "conversation": Translatable("Conversation to replay"),
    "title": Translatable("Title"),
    "expected_answer": Translatable("Expected answer"),
    "reply": Translatable("Reply check"),
    "reply_contains": Translatable("Reply contains"),
    "reply_excludes": Translatable("Reply does not contain"),
    "handoff": Translatable("Handoff"),
    "follow_up": Translatable("Follow-up instructions"),
    "eval": Translatable("Eval"),
    "customer": Translatable("Customer"),
    "brand": Translatable("Brand"),
    "channel": Translatable("Channel"),
    "time": Translatable("Time"),
    "max_replies": Translatable("Maximum replies"),
    IGNORE: Translatable("Ignore this column"),
}
CHECK_FIELDS = ("expected_answer", "reply", *LITERAL_CHECK_KINDS)
OPENING_FIELDS = frozenset({"first_message", "conversation"})
MAX_HEADER_ROW = 20
_MAX_LABEL_WORDS = 3
_MAX_LABEL_CHARACTERS = 40
_SENTENCE_ENDINGS = tuple("?!.？！。؟")
_SYNONYMS = {
    "first_message": "question, questions, message, query, queries, prompt, input, inquiry, enquiry, utterance, "
    "customer question, customer questions, customer message, customer query, user question, user message, "
    "user query, user input, test question, premier message, question client, question du client",
    "conversation": "conversations, conversation id, conversation link, conversation url, inbox link, inbox url",
    "expected_answer": "expected, expected answers, expected reply, expected response, expected output, "
    "correct answer, ideal answer, reference answer, réponse attendue",
    "reply": "check, checks, criteria, criterion, reply check, reply checks, fin reply, success criteria, "
    "pass criteria, critère, critères",
    "reply_contains": "contains, must contain",
    "reply_excludes": "excludes, reply does not contain, must not contain",
    "follow_up": "follow-up instructions",
    "title": "titre",
    # An email maps to an attribute, because `customer` must identify an existing contact.
    f"{ATTRIBUTE_PREFIX}email": "email, email address, customer email",
}


def _normalize_header(header: str) -> str:
    """Remove case, accents, spacing and punctuation, except "?", so that "Message?" is not taken for a header."""
    return re.sub(r"[^\w?]|_", "", unicodedata.normalize("NFKD", header.casefold()))


_FIELDS_BY_NAME = {_normalize_header(name): name for name in FIELD_LABELS}
_FIELDS_BY_HEADER = {key: name for key, name in _FIELDS_BY_NAME.items() if name != IGNORE} | {
    _normalize_header(synonym): name
    for name, synonyms in _SYNONYMS.items()
    for synonym in synonyms.split(",")
}


def _parse_attribute_field(text: str) -> str | None:
    name = text[len(ATTRIBUTE_PREFIX) :].strip()
    return ATTRIBUTE_PREFIX + name if name and text.casefold().startswith(ATTRIBUTE_PREFIX) else None


def _recognize_header(header: str) -> str | None:
    """Return the field that `header` names, or None.

    Only a check column may be numbered: "Reply 2" is a header, but "Question 2" is a question.
    """
    if len(header) > _MAX_LABEL_CHARACTERS:
        return _parse_attribute_field(header)
    name = _normalize_header(header)
    unnumbered_field = _FIELDS_BY_HEADER.get(name.rstrip("0123456789"))
    return (
        unnumbered_field
        if unnumbered_field in CHECK_FIELDS
        else _FIELDS_BY_HEADER.get(name) or _parse_attribute_field(header)
    )


def is_inbox_link(cell: str) -> bool:
    """Return whether `cell` consists of a link to a conversation in the Intercom Inbox."""
    return len(cell.split()) == 1 and bool(find_links(cell))


@dataclass(frozen=True)
class ColumnOptions:
    """The user's column mapping, which overrides the recognized headers.

    A key of `fields` is a case-folded header or `#NUMBER`, with an optional `SHEET!` prefix, or `SHEET!*`.
    `header_rows` is keyed by sheet title, where "" applies to every sheet. Row 0 means that there is no
    header.
    """

    fields: Mapping[str, str] = field(default_factory=dict)
    header_rows: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def parse_assignments(cls, assignments: Sequence[str], header_row: int | None = None) -> ColumnOptions:
        """Parse `HEADER=FIELD` assignments. Raise InvalidFileError for an invalid or contradictory one."""
        fields: dict[str, str] = {}
        for assignment in assignments:
            header, _, field_name = assignment.rpartition("=")
            name = _parse_attribute_field(field_name.strip()) or _FIELDS_BY_NAME.get(
                _normalize_header(field_name)
            )
            if not (header.strip() and name):
                raise InvalidFileError(
                    [
                        Translatable(
                            "“{assignment}” is not HEADER=FIELD. The fields are: {fields}, {attribute_prefix}NAME.",
                            assignment=shorten_text(assignment, 80),
                            fields=", ".join(FIELD_LABELS),
                            attribute_prefix=ATTRIBUTE_PREFIX,
                        )
                    ]
                )
            if fields.setdefault(normalize_name(header), name) != name:
                raise InvalidFileError(
                    [
                        Translatable(
                            "The column “{header}” is mapped to two fields. Keep one.",
                            header=shorten_text(header, 80),
                        )
                    ]
                )
        return cls(fields, {} if header_row is None else {"": header_row})

    def get_header_field(self, header: str, sheet: str = "") -> str | None:
        """Return the field that the user chose for `header`, or else the recognized field, or None."""
        chosen_field = self.fields.get(normalize_name(f"{sheet}!{header}")) or self.fields.get(
            normalize_name(header)
        )
        return (chosen_field or _recognize_header(header)) if header else None

    def is_known_header(self, header: str) -> bool:
        """Return whether `header` maps to a field."""
        return self.get_header_field(header) is not None


@dataclass
class Column:
    """A spreadsheet column and the field that it maps to.

    `field` is None while it is undecided, and `is_chosen` is True if the user set it. `references` lists the
    keys of `ColumnOptions.fields` that can select this column.
    """

    index: int
    header: str
    field: str | None
    is_empty: bool
    is_chosen: bool
    references: list[str]

    @property
    def label(self) -> str:
        """The shortened header, or the column's number if it has no header."""
        return shorten_text(self.header, _MAX_LABEL_CHARACTERS) or Translatable(
            "column {number}", number=self.index + 1
        )


@dataclass
class Table:
    """One sheet with its column mapping.

    `sheet` is "" unless the workbook has several sheets. `rows` holds the data rows, each with its row
    number. `section_headings` holds the text of each skipped heading, by row number.
    """

    location: str
    sheet: str
    header_row: int
    columns: list[Column]
    rows: list[tuple[int, Row]]
    skipped_row_count: int
    section_headings: dict[int, str]

    @property
    def is_ignored(self) -> bool:
        """Whether this is a sheet whose non-empty columns are all mapped to IGNORE."""
        return bool(self.sheet) and all(
            column.field == IGNORE for column in self.columns if not column.is_empty
        )

    @property
    def has_opening_column(self) -> bool:
        """Whether a column holds the first message or the conversation to replay."""
        return any(column.field in OPENING_FIELDS for column in self.columns)

    def get_reference(self, column: Column) -> str:
        """Return the HEADER of a `HEADER=FIELD` assignment that selects only `column`."""
        is_unique = (
            column.header
            and sum(
                normalize_name(other_column.header) == normalize_name(column.header)
                for other_column in self.columns
            )
            == 1
        )
        reference = " ".join(column.header.split()) if is_unique else f"#{column.index + 1}"
        return f"{self.sheet}!{reference}" if self.sheet else reference

    def list_mapping_errors(self) -> Iterator[str]:
        """Yield an error message for each reason that the column mapping is incomplete or invalid."""
        location = format_row_location(self.location, self.header_row) if self.header_row else self.location
        for column in self.columns:
            if column.field is None:
                yield prefix_location(location, _describe_unmapped_column(column), column.label)
        for name in _find_repeated_fields(self.columns):
            labels = [
                Translatable("“{label}”", label=column.label)
                for column in self.columns
                if column.field == name
            ]
            yield Translatable(
                "{location}: {columns} and {last_column} have the same field, {field}. Keep it for one of them.",
                location=location,
                columns=labels[:-1],
                last_column=labels[-1],
                field=name,
            )
        for row_number, row in self.rows:
            if self.header_row and is_label_row(row) and _is_named_header(row):
                yield prefix_location(
                    format_row_location(self.location, row_number),
                    Translatable("This is a second, different header. Move its table to another file."),
                )
        if not self.has_opening_column:
            yield prefix_location(
                location,
                Translatable(
                    "Choose the column that holds the first message, or the conversation to replay."
                ),
            )


def _describe_unmapped_column(column: Column) -> Translatable:
    sentences = [Translatable("Choose this column's field, or ignore the column.")]
    if not column.header and column.index:
        sentences.append(Translatable("If a question was split at its punctuation, put it in quotes."))
    elif matches := get_close_matches(column.header.casefold(), FIELD_LABELS, n=1, cutoff=0.8):
        sentences.append(Translatable("Did you mean “{name}”?", name=matches[0]))
    return join_messages(" ", sentences)


def _find_repeated_fields(columns: Sequence[Column]) -> list[str]:
    counts = Counter(column.field for column in columns)
    return [
        name for name, count in counts.items() if name and count > 1 and name not in (*CHECK_FIELDS, IGNORE)
    ]


def is_label_row(row: Row) -> bool:
    """Return whether every cell of `row` has the form of a column name."""
    return all(
        len(cell) <= _MAX_LABEL_CHARACTERS
        and len(cell.split()) <= _MAX_LABEL_WORDS
        and not cell.endswith(_SENTENCE_ENDINGS)
        and not cell.isdecimal()
        for cell in row
    )


def _is_same_header(row: Row, header: Row) -> bool:
    return len(row) == len(header) and list(map(normalize_name, row)) == list(map(normalize_name, header))


def _is_named_header(row: Row) -> bool:
    """Return whether `row` names one of OPENING_FIELDS and at least one other field."""
    fields = set(map(_recognize_header, row)) - {None}
    return len(fields) > 1 and not OPENING_FIELDS.isdisjoint(fields)


def find_named_header(rows: Sequence[Row], options: ColumnOptions, sheet: str = "") -> int:
    """Return the 1-based number of the first row that names one of OPENING_FIELDS and another field.

    If there is none, return that of the widest row that names one of OPENING_FIELDS, or else 0.
    """
    scores: dict[int, tuple[int, int]] = {}
    previous_width = 0
    filled_rows = ((row_number, row) for row_number, row in enumerate(rows, 1) if any(row))
    for filled_index, (row_number, row) in enumerate(islice(filled_rows, MAX_HEADER_ROW)):
        fields, width = (
            list(filter(None, (options.get_header_field(cell, sheet) for cell in row))),
            count_filled_cells(row),
        )
        # A cell such as "Message" is data if it follows rows of the same width, other than a short title.
        is_data = len(fields) == 1 and (filled_index > 2 if width == 1 else previous_width >= width)
        is_repeated = any(_is_same_header(row, rows[candidate_number - 1]) for candidate_number in scores)
        if OPENING_FIELDS.intersection(fields) and not (is_data or is_repeated):
            if len(fields) > 1:
                return row_number
            scores[row_number] = width, row_number
        if width == 1 and "".join(row).endswith("?"):
            break
        previous_width = max(previous_width, width)
    return max(scores, key=scores.__getitem__, default=0)


def _guess_header(rows: Sequence[Row], options: ColumnOptions, sheet: str) -> int:
    """Return the number of a row that looks like a header although it names none of OPENING_FIELDS, or 0."""
    filled_rows = [(row_number, row) for row_number, row in enumerate(rows, 1) if any(row)]
    for row_number, row in filled_rows[:MAX_HEADER_ROW]:
        if count_filled_cells(row) > 1:
            has_field_name = any(options.get_header_field(cell, sheet) for cell in row)
            is_header = is_label_row(row) or (has_field_name and not any(cell.endswith("?") for cell in row))
            return row_number if is_header and row_number < filled_rows[-1][0] else 0
    (row_number, row), cells = filled_rows[0], ["".join(row) for _, row in filled_rows[1:]]
    precedes_sentences = len(cells) > 1 and all(cell.endswith(_SENTENCE_ENDINGS) for cell in cells)
    precedes_links = bool(cells) and all(map(is_inbox_link, cells))
    is_label = is_label_row(row) and not any(map(str.isdigit, "".join(row)))
    return row_number if is_label and (precedes_sentences or precedes_links) else 0


def map_columns(file_name: str, sheet: str, rows: Sequence[Row], options: ColumnOptions) -> Table:
    """Find the header in `rows`, and map each column to a field. `rows` must have at least one non-empty cell."""
    header_row = options.header_rows.get(sheet, options.header_rows.get(""))
    if header_row is None:
        header_row = find_named_header(rows, options, sheet) or _guess_header(rows, options, sheet)
    header = rows[header_row - 1] if 0 < header_row <= len(rows) else []
    data_rows = [
        (row_number, row)
        for row_number, row in enumerate(rows, 1)
        if row_number > header_row and any(row) and not _is_same_header(row, header)
    ]
    section_headings = _find_section_headings(header, data_rows)
    data_rows = [(row_number, row) for row_number, row in data_rows if row_number not in section_headings]
    columns = []
    for index in range(max(map(len, rows))):
        name, cells = (
            get_cell(header, index),
            [cell for _, row in data_rows if (cell := get_cell(row, index))],
        )
        if name or cells:
            columns.append(_create_column(index, name, cells, sheet, options))
    if len(columns) == 1 and not (columns[0].header or columns[0].field or sheet):
        # Some programs start an export with comment lines, which are not questions.
        starts_with_comment = data_rows[0][1][-1].startswith("# ") and not options.header_rows
        columns[0].field = None if starts_with_comment else "first_message"
    _unset_conflicting_guesses(columns)
    skipped_row_count = sum(map(any, rows[: max(header_row - 1, 0)]))
    location = (
        Translatable("{file_name}, sheet {sheet}", file_name=file_name, sheet=sheet) if sheet else file_name
    )
    return Table(location, sheet, header_row, columns, data_rows, skipped_row_count, section_headings)


def _find_section_headings(header: Row, data_rows: Sequence[tuple[int, Row]]) -> dict[int, str]:
    """Return the text of each section heading in `data_rows`, by row number.

    A heading is a SpanningCell that is the only value in its row, and that either extends under another cell of
    `header` or is wider than another cell in its column.
    """
    spanning_cells = [
        (row_number, index, cell)
        for row_number, row in data_rows
        for index, cell in enumerate(row)
        if isinstance(cell, SpanningCell) and cell.is_only_value
    ]
    minimum_widths = {
        index: min(getattr(cell, "column_count", 1) for _, row in data_rows if (cell := get_cell(row, index)))
        for index in {index for _, index, _ in spanning_cells}
    }
    return {
        row_number: str(cell)
        for row_number, index, cell in spanning_cells
        if cell.column_count > minimum_widths[index] or any(header[index + 1 : index + cell.column_count])
    }


def _create_column(index: int, header: str, cells: list[str], sheet: str, options: ColumnOptions) -> Column:
    names = [f"#{index + 1}", *filter(None, [header])]
    references = [
        normalize_name(name) for name in (*(f"{sheet}!{name}" for name in names), *names, f"{sheet}!*")
    ]
    chosen_field = next((options.fields[key] for key in references if key in options.fields), None)
    guessed_field = _recognize_header(header)
    if guessed_field is None and cells and all(map(is_inbox_link, cells)):
        guessed_field = "conversation"
    return Column(
        index, header, chosen_field or guessed_field, not cells, chosen_field is not None, references
    )


def _unset_conflicting_guesses(columns: Sequence[Column]) -> None:
    """Unset each guessed field that another column has with equal or higher priority.

    An empty column that is left without a field is ignored.
    """

    def get_priority(column: Column) -> tuple[bool, bool, bool]:
        return (
            column.is_chosen,
            not column.is_empty,
            _FIELDS_BY_NAME.get(_normalize_header(column.header)) == column.field,
        )

    for name in _find_repeated_fields(columns):
        best_column, *other_columns = sorted(
            (column for column in columns if column.field == name), key=get_priority, reverse=True
        )
        for column in (
            *other_columns,
            *[best_column] * (get_priority(best_column) == get_priority(other_columns[0])),
        ):
            column.field = name if column.is_chosen else None
    # Beside a column of questions, links may be just their sources, and not conversations to replay.
    has_questions = any(column.field == "first_message" and not column.is_empty for column in columns)
    for column in columns:
        is_link_guess = column.field == "conversation" and not (
            column.is_chosen or normalize_name(column.header) == "conversation"
        )
        if has_questions and is_link_guess:
            column.field = None
        if column.field is None and column.is_empty:
            column.field = IGNORE


class ColumnMappingError(InvalidFileError):
    """The column mapping of `tables` is incomplete. Each interface appends its own instructions for mapping."""

    def __init__(self, error_messages: Sequence[str], tables: Sequence[Table]) -> None:
        super().__init__(error_messages)
        self.tables = tables
