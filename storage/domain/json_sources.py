"""Preserves the source text of JSON values, because jsonb discards their layout, key order and number format.

Only the value affects behaviour. A source that no longer parses to its value is dropped, so code that edits a
value can ignore sources.
"""

import json
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from storage.domain.base import Model, Text

JsonSources = Annotated[
    dict[Text, Text],
    Field(
        description="Written by the console: the text that each JSON value was typed as, by the value's path",
        exclude_if=lambda sources: not sources,
    ),
]
# A value's path in `json_sources`, the dictionary that holds the value, and its key there.
JsonSlot = tuple[str, dict[str, Any], str]


def _parse_exactly(text: str) -> Any:
    """Parse `text` so that 1e2 equals 100, and 1 does not equal true."""
    return json.loads(
        text, parse_int=lambda literal: (Decimal(literal),), parse_float=lambda literal: (Decimal(literal),)
    )


def _is_source_of(text: str, value: Any) -> bool:
    try:
        return bool(_parse_exactly(json.dumps(json.loads(text))) == _parse_exactly(json.dumps(value)))
    except ValueError, RecursionError:
        return False


def is_altered_by_jsonb(value: Any) -> bool:
    """Return whether storing `value` as jsonb would change its key order or number format.

    jsonb sorts keys by length and then by bytes, expands exponents, and drops the sign of zero.
    """
    if isinstance(value, dict):
        keys = [(len(key), key) for key in (key.encode(errors="replace") for key in value)]
        return keys != sorted(keys) or any(map(is_altered_by_jsonb, value.values()))
    if isinstance(value, list):
        return any(map(is_altered_by_jsonb, value))
    return isinstance(value, float) and ("e+" in repr(value) or repr(value) == "-0.0")


def needs_source(text: str) -> bool:
    """Return whether the JSON `text` would read back differently if only its value were stored."""
    value = json.loads(text)
    return is_altered_by_jsonb(value) or text != json.dumps(value, ensure_ascii=False)


def list_entry_slots(path: str, values: dict[str, Any]) -> Iterator[JsonSlot]:
    """Yield the slot of each entry of `values`, with `path` as the prefix of its path."""
    return ((f"{path}.{name}", values, name) for name in values)


class HasJsonSources(Model):
    """The base of models that preserve the source text of their JSON values.

    A subclass declares the field `json_sources` and implements `list_json_slots`.
    """

    def list_json_slots(self) -> Iterator[JsonSlot]:
        """Yield the slot of each JSON value of this model."""
        raise NotImplementedError

    @model_validator(mode="after")
    def _apply_sources(self) -> Self:
        """Drop outdated sources, and give each other value the key order of its source."""
        fields = vars(self)
        sources: Mapping[str, str] = fields["json_sources"]
        if sources:
            fields["json_sources"] = {}
            for path, container, key in self.list_json_slots():
                if path in sources and _is_source_of(sources[path], container[key]):
                    container[key] = json.loads(sources[path])
                    fields["json_sources"][path] = sources[path]
        return self
