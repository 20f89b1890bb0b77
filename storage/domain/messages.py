"""Text that is written in one place and shown in another, in the reader's language."""

from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

from pydantic import (
    JsonValue,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    WithJsonSchema,
)

from storage.domain.base import sanitize_text

# The pydantic serialization context under which a `Translatable` keeps its id and parameters.
STORAGE_CONTEXT = {"keep_message_ids": True}


class Translatable(str):
    """English text that also carries its catalogue id and parameters, so that a view can translate it.

    The id is the English template, with `{name}` placeholders. A parameter may be another `Translatable`, or a
    list, which is joined with commas. String operations return plain English: combine messages as
    parameters, or with `join_messages`.
    """

    id: str
    plural_id: str | None = None
    context: str | None = None
    parameters: Mapping[str, Any]

    def __new__(cls, message_id: str, /, **parameters: Any) -> Translatable:
        return _create_message(message_id, parameters)

    def replace_parameters(self, **parameters: Any) -> Translatable:
        """Return a copy of this message in which `parameters` override those of the same name."""
        return _create_message(self.id, {**self.parameters, **parameters}, self.plural_id, self.context)

    def __reduce__(self) -> tuple[Any, ...]:
        return _create_message, (self.id, self.parameters, self.plural_id, self.context)


class LocaleFormatted(str):
    """A message parameter that a library formats for each language, with no catalogue entry. Its value is English."""

    format_in_language: Callable[[str], str]

    def __new__(cls, format_in_language: Callable[[str], str]) -> LocaleFormatted:
        text = super().__new__(cls, format_in_language("en"))
        text.format_in_language = format_in_language
        return text

    def __reduce__(self) -> tuple[Any, ...]:
        return LocaleFormatted, (self.format_in_language,)


def create_plural_message(singular_id: str, plural_id: str, count: int, /, **parameters: Any) -> Translatable:
    """Return a message whose form depends on `count`, which its templates refer to as `{count}`."""
    return _create_message(singular_id, {"count": count, **parameters}, plural_id)


def create_context_message(context: str, message_id: str, /, **parameters: Any) -> Translatable:
    """Return a message whose English text has several meanings. `context` tells them apart in a catalogue."""
    return _create_message(message_id, parameters, context=context)


def join_messages(separator: str, parts: Iterable[str]) -> Translatable:
    """Join `parts` with `separator`, keeping each one translatable."""
    parameters = {f"part_{index}": part for index, part in enumerate(parts)}
    return _create_message(separator.join(f"{{{name}}}" for name in parameters), parameters)


def format_template(template: str, parameters: Mapping[str, Any], convert: Callable[[str], str] = str) -> str:
    """Fill the placeholders of `template`, passing each text parameter through `convert`."""
    if not parameters:
        return template
    return template.format_map({name: _format_value(value, convert) for name, value in parameters.items()})


def _format_value(value: Any, convert: Callable[[str], str]) -> Any:
    if isinstance(value, list | tuple):
        return ", ".join(str(_format_value(item, convert)) for item in value)
    return (
        value if isinstance(value, int | float) else convert(value if isinstance(value, str) else str(value))
    )


def _create_message(
    message_id: str, parameters: Mapping[str, Any], plural_id: str | None = None, context: str | None = None
) -> Translatable:
    template = plural_id if plural_id and parameters["count"] != 1 else message_id
    message = str.__new__(Translatable, sanitize_text(format_template(template, parameters)))
    message.id, message.parameters = message_id, parameters
    message.plural_id, message.context = plural_id, context
    return message


def dump_text(value: Any) -> JsonValue:
    """Return `value` as JSON: an object for a `Translatable`, and other text or numbers unchanged."""
    if isinstance(value, Translatable):
        fields = {
            "id": value.id,
            "plural_id": value.plural_id,
            "context": value.context,
            "parameters": {name: dump_text(parameter) for name, parameter in value.parameters.items()},
        }
        return {name: field for name, field in fields.items() if field or name == "id"}
    if isinstance(value, list | tuple):
        return [dump_text(item) for item in value]
    return value if isinstance(value, int | float) else str(value)


def load_text(value: Any) -> Any:
    """Return the text that `dump_text` turned into `value`."""
    if isinstance(value, dict):
        parameters = {name: load_text(parameter) for name, parameter in value.get("parameters", {}).items()}
        return _create_message(value["id"], parameters, value.get("plural_id"), value.get("context"))
    if isinstance(value, list):
        return [load_text(item) for item in value]
    return sanitize_text(value) if type(value) is str else value


def _validate_text(value: Any) -> str:
    if not isinstance(text := load_text(value), str):
        raise ValueError(f"expected text; received {type(value).__name__}")
    return text


def _serialize_text(value: str, info: SerializationInfo) -> Any:
    return dump_text(value) if info.context == STORAGE_CONTEXT else str(value)


# A field that holds a `Translatable` or literal text, such as a model's words. Outside storage it is English text.
LocalizableText = Annotated[
    str, PlainValidator(_validate_text), PlainSerializer(_serialize_text), WithJsonSchema({"type": "string"})
]
