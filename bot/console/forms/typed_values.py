"""Converts between a JSON value and the text and type that an editor shows for it."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from storage.domain.json_sources import needs_source
from storage.domain.json_text import sanitize_json
from storage.domain.messages import Translatable

VALUE_TYPES = {
    "text": Translatable("Text"),
    "number": Translatable("Number"),
    "boolean": Translatable("True or false"),
    "json": "JSON",
}
RESPONSE_TYPES = {"auto": Translatable("JSON or text"), "text": Translatable("Text"), "json": "JSON"}
MAX_JSON_DEPTH = 100
# Matches the start of a JSON object, or of a list of strings or containers, but not a text like "[VIP] gold".
_JSON_START_PATTERN = re.compile(r'\s*(\{|\[\s*["\[{])')


@dataclass(frozen=True)
class TypedValue:
    """A parsed value.

    `source` is the original JSON text to store in `json_sources`, or None if `value` alone reproduces it.
    """

    value: JsonValue
    source: str | None = None


def _create_unique_key_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries:
            raise ValueError(Translatable("The key “{key}” is there twice. Remove one of them.", key=key))
        entries[key] = value
    return entries


def _measure_depth(value: Any) -> int:
    depth, level_values = 0, [value]
    while containers := [item for item in level_values if isinstance(item, dict | list)]:
        depth += 1
        level_values = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    return depth


def _parse_json(text: str) -> TypedValue:
    """Raise JSONDecodeError if `text` is not JSON, and ValueError if it is JSON that cannot be stored."""
    try:
        value = json.loads(text, object_pairs_hook=_create_unique_key_object, parse_int=_parse_integer)
        if _measure_depth(value) > MAX_JSON_DEPTH:
            raise RecursionError
    except RecursionError:
        raise ValueError(
            Translatable("JSON can be nested at most {depth} levels deep.", depth=MAX_JSON_DEPTH)
        ) from None
    try:
        json.dumps(value, allow_nan=False)
    except ValueError:
        raise ValueError(
            Translatable("A number is infinite or undefined. Write it in quotes, or choose Text.")
        ) from None
    if sanitize_json(text.encode()) != text.encode():
        raise ValueError(Translatable("A \\u escape is NUL or half of a character, which cannot be stored."))
    return TypedValue(value, text if needs_source(text) else None)


def _parse_integer(digits: str) -> int:
    try:
        return int(digits)
    except ValueError:
        raise ValueError(
            Translatable("A number has too many digits. Write it in quotes, or choose Text.")
        ) from None


def parse_value(text: str, value_type: str) -> TypedValue:
    """Parse `text` as `value_type`, a key of VALUE_TYPES or RESPONSE_TYPES.

    Raise ValueError, with a `Translatable`, if `text` is not valid for that type.
    """
    if value_type == "text":
        return TypedValue(text)
    if value_type == "boolean":
        if text.strip().lower() not in ("true", "false"):
            raise ValueError(Translatable("Enter true or false, or choose another type."))
        return TypedValue(text.strip().lower() == "true")
    try:
        if value_type == "auto" and not text.lstrip().startswith(("{", "[")):
            return TypedValue(text)
        parsed = _parse_json(text)
    except json.JSONDecodeError as error:
        if value_type == "auto" and not _JSON_START_PATTERN.match(text):
            return TypedValue(text)
        if value_type != "number":
            raise ValueError(
                Translatable(
                    "This is not valid JSON, at line {line}, column {column}. Check its quotes and commas, or choose Text.",
                    line=error.lineno,
                    column=error.colno,
                )
            ) from None
        parsed = TypedValue(None)
    if value_type == "number" and type(parsed.value) not in (int, float):
        raise ValueError(Translatable("Enter a number such as 12 or 19.90, or choose Text."))
    return parsed


def format_value(value: JsonValue, source: str | None) -> dict[str, str]:
    """Return the `value` and `value_type` fields of an attribute or a rule."""
    if isinstance(value, str) and source is None:
        return {"value": value, "value_type": "text"}
    value_type = {bool: "boolean", int: "number", float: "number"}.get(type(value), "json")
    return {"value": source or json.dumps(value, ensure_ascii=False), "value_type": value_type}


def format_response(value: JsonValue, source: str | None) -> dict[str, str]:
    """Return the `value` and `value_type` fields of a connector's response."""
    if isinstance(value, str) and source is None:
        try:
            is_unambiguous = parse_value(value, "auto").value == value
        except ValueError:
            is_unambiguous = False
        return {"value": value, "value_type": "auto" if is_unambiguous else "text"}
    return format_value(value, source) | {"value_type": "auto" if isinstance(value, dict | list) else "json"}
