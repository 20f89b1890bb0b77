"""Form fields for lists of rows that the user adds and removes, and the rows that hold a typed value."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pydantic import JsonValue
from wtforms import FieldList, FormField, SelectField, StringField, TextAreaField

from bot.console.forms.base import BaseForm, add_error, normalize_newlines
from bot.console.forms.typed_values import RESPONSE_TYPES, VALUE_TYPES, TypedValue, parse_value
from storage.domain.base import MAX_NAME_LENGTH, normalize_name
from storage.domain.messages import Translatable
from storage.domain.validation_messages import get_exception_message

_VALUE_LABEL = Translatable("Value")


class RowForm(BaseForm):
    """One row of a `RowsField`."""

    def is_blank(self) -> bool:
        """Return whether every field has its default value. A blank row is ignored when the form is read."""
        return all(field.data == (field.default or "") for field in self)


class RowsField(FieldList):  # type: ignore[type-arg]
    """A variable-length list of `row_class` forms, with at least one row.

    `row_kind` selects the labels of the controls and of the Add button in forms.html.
    """

    def __init__(self, row_class: type[RowForm], label: str, row_kind: str, **kwargs: Any) -> None:
        super().__init__(FormField(row_class), label, min_entries=1, **kwargs)
        self.row_kind = row_kind

    @property
    def filled_rows(self) -> list[Any]:
        return [entry.form for entry in self.entries if not entry.form.is_blank()]

    def list_display_rows(self) -> list[Any]:
        """Return the rows, with a blank one at the end so that one can be added without JavaScript."""
        if not self.entries[-1].form.is_blank():
            self.append_entry()
        return [entry.form for entry in self.entries]


def create_value_field(label: str = _VALUE_LABEL, **kwargs: Any) -> TextAreaField:
    """Return a text area that keeps the leading and trailing spaces of its value."""
    return TextAreaField(label, filters=[normalize_newlines], **kwargs)


def read_value(text_field: StringField, type_field: SelectField) -> TypedValue:
    """Return the typed value. If it is invalid, attach the error to `text_field` and return a placeholder."""
    try:
        return parse_value(text_field.data or "", type_field.data)
    except ValueError as error:
        add_error(text_field, get_exception_message(error))
        return TypedValue(None)


class AttributeRow(RowForm):
    """An attribute's name, with its value and the value's type."""

    # Called `key` because `name` would be shadowed by the enclosing FormField's own attribute.
    key = StringField(Translatable("Name"))
    value = create_value_field()
    value_type = SelectField(Translatable("Type"), choices=VALUE_TYPES, default="text")


class ResponseRow(AttributeRow):
    """A connector's name, with its response and the response's type."""

    value_type = SelectField(Translatable("Type"), choices=RESPONSE_TYPES, default="auto")


def format_entries(
    path: str,
    values: Mapping[str, JsonValue],
    json_sources: Mapping[str, str],
    format_fields: Callable[[JsonValue, str | None], dict[str, str]],
) -> list[dict[str, str]]:
    """Return one row of initial values for each entry of `values`, sorted by name.

    An entry's original JSON text is looked up in `json_sources` under `<path>.<name>`.
    """
    return [
        {"key": name, **format_fields(values[name], json_sources.get(f"{path}.{name}"))}
        for name in sorted(values, key=normalize_name)
    ]


def match_rows[T](
    field: RowsField, initial_field: RowsField, items: list[T]
) -> Iterator[tuple[Any, T | None]]:
    """Yield each filled row of `field` with the item that it shows, or with None if it is new or edited.

    `initial_field` holds the rows as they were first rendered, in the order of `items`.
    """
    unmatched_items = list(zip(initial_field.data, items, strict=False))
    for row in field.filled_rows:
        index = next((i for i, (data, _) in enumerate(unmatched_items) if data == row.data), None)
        yield row, None if index is None else unmatched_items.pop(index)[1]


def read_entries(
    path: str,
    field: RowsField,
    initial_field: RowsField,
    stored_values: Mapping[str, JsonValue],
    json_sources: dict[str, str],
) -> dict[str, JsonValue]:
    """Return the rows of `field` as a dictionary, and attach an error to each invalid row.

    An unedited row keeps its value from `stored_values`. The JSON text of an edited row is recorded in
    `json_sources` under `<path>.<name>`.
    """
    values: dict[str, JsonValue] = {}
    for row, stored_name in match_rows(field, initial_field, sorted(stored_values, key=normalize_name)):
        name = stored_name or row.key.data
        if not 0 < len(name) <= MAX_NAME_LENGTH:
            add_error(
                row.key,
                Translatable("Use at most {max} characters.", max=MAX_NAME_LENGTH)
                if name
                else Translatable("Give this value a name."),
            )
        elif name in values:
            add_error(row.key, Translatable("“{name}” is there twice.", name=name))
        elif stored_name:
            values[name] = stored_values[name]
        else:
            values[name] = record_json_source(
                json_sources, f"{path}.{name}", read_value(row.value, row.value_type)
            )
    return values


def record_json_source(json_sources: dict[str, str], path: str, typed_value: TypedValue) -> JsonValue:
    """Set `json_sources[path]` to the source of `typed_value`, or remove it if there is none. Return the value."""
    json_sources.pop(path, None)
    if typed_value.source is not None:
        json_sources[path] = typed_value.source
    return typed_value.value
