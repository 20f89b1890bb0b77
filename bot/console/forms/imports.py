"""The forms of an import: the upload, and a spreadsheet's column mapping."""

import base64
import zlib
from collections.abc import Sequence

from wtforms import BooleanField, FieldList, FileField, FormField, HiddenField, SelectField, StringField

from bot.console.forms.base import BaseForm, PostForm
from bot.formats.column_mapping import (
    ATTRIBUTE_PREFIX,
    FIELD_LABELS,
    MAX_HEADER_ROW,
    Column,
    ColumnOptions,
    Table,
)
from bot.formats.input_file import MAX_SPREADSHEET_BYTES, InputFile
from bot.workspace.importer import ImportOptions
from storage.domain.errors import UserError
from storage.domain.messages import Translatable

_HEADER_ROW_CHOICES = {"0": Translatable("No row: all rows are data")} | {
    str(row_number): Translatable("Row {number}", number=row_number)
    for row_number in range(1, MAX_HEADER_ROW + 1)
}


class _OptionsForm(PostForm):
    eval = StringField(
        Translatable("Into this Eval"),
        description=Translatable("Optional. By default, the file names the Eval."),
    )
    split = BooleanField(Translatable("Split more than 50 simulations over several Evals"))
    prune = BooleanField(Translatable("Delete what the file leaves out"))

    def create_options(
        self, *, release: str | None = None, columns: ColumnOptions | None = None
    ) -> ImportOptions:
        return ImportOptions(
            eval=self.eval.data or None,
            release=release or None,
            prune=self.prune.data,
            split=self.split.data,
            columns=columns or ColumnOptions(),
        )


class UploadForm(_OptionsForm):
    """Uploads a file, with the options for its import."""

    file = FileField(
        Translatable("File"),
        description=Translatable(
            "A spreadsheet of questions or Inbox links (CSV, TSV, xlsx), a workspace file (YAML, JSON), or conversations saved as Intercom JSON."
        ),
    )
    release = StringField(
        Translatable("Into this Release"),
        description=Translatable("Optional, for articles and other content."),
    )


class _ColumnForm(BaseForm):
    number = HiddenField()
    field = SelectField(choices={}, validate_choice=False)


class _SheetForm(BaseForm):
    title = HiddenField(filters=[])
    header_row = SelectField(
        Translatable("Column names are in"), choices=_HEADER_ROW_CHOICES, validate_choice=False
    )
    columns = FieldList(FormField(_ColumnForm))


class MappingForm(_OptionsForm):
    """Maps the columns of a spreadsheet to simulation fields.

    The form carries the file in a hidden field, so the server stores nothing until the import is confirmed.
    """

    file_name = HiddenField()
    file_content = HiddenField()
    sheets = FieldList(FormField(_SheetForm))

    def set_file(self, file: InputFile) -> None:
        """Store `file` in the hidden fields, compressed and Base64-encoded."""
        self.file_name.data = file.name
        self.file_content.data = base64.b64encode(zlib.compress(file.data, 1)).decode()

    def decode_file(self) -> InputFile:
        """Return the file in the hidden fields. Raise UserError if it is corrupt, truncated or too large."""
        decompressor = zlib.decompressobj()
        try:
            data = decompressor.decompress(
                base64.b64decode(self.file_content.data or ""), MAX_SPREADSHEET_BYTES + 1
            )
        except ValueError, zlib.error:
            data = b""
        if not decompressor.eof:
            raise UserError("The file did not arrive whole. Choose it again.")
        return InputFile(self.file_name.data or "", data)

    def read_column_options(self) -> ColumnOptions:
        """Return the selected field of each column and the header row of each sheet."""
        assignments = [
            f"{sheet.form.title.data or ''}!#{column.form.number.data}={column.form.field.data}"
            for sheet in self.sheets
            for column in sheet.form.columns
            if column.form.field.data
        ]
        header_rows = {
            sheet.form.title.data or "": int(sheet.form.header_row.data)
            for sheet in self.sheets
            if sheet.form.header_row.data in _HEADER_ROW_CHOICES
        }
        return ColumnOptions(ColumnOptions.parse_assignments(assignments).fields, header_rows)

    def set_tables(self, tables: Sequence[Table]) -> None:
        """Replace the submitted menus with a menu for each column of `tables`."""
        while self.sheets.entries:
            self.sheets.pop_entry()
        for table in tables:
            sheet = self.sheets.append_entry({"title": table.sheet, "header_row": str(table.header_row)}).form
            if table.header_row > MAX_HEADER_ROW:
                sheet.header_row.choices = {
                    **_HEADER_ROW_CHOICES,
                    str(table.header_row): Translatable("Row {number}", number=table.header_row),
                }
            for column in table.columns:
                entry = sheet.columns.append_entry({"number": column.index + 1, "field": column.field or ""})
                entry.form.field.choices = _list_field_choices(column)


def _list_field_choices(column: Column) -> dict[str, str]:
    choices: dict[str, str] = {} if column.field else {"": Translatable("Choose a field…")}
    choices |= FIELD_LABELS
    attribute_field = column.field or ""
    if not attribute_field.startswith(ATTRIBUTE_PREFIX):
        attribute_field = ATTRIBUTE_PREFIX + column.label.replace("=", " ").strip()
    return choices | {
        attribute_field: Translatable(
            "Attribute “{name}”", name=attribute_field.removeprefix(ATTRIBUTE_PREFIX)
        )
    }
