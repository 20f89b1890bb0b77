"""Parses and serializes YAML and JSON as plain dicts and lists, with limits on size and depth.

An unquoted YAML scalar is parsed as text (`no`, `007`, `12:30`). The schema then converts it where it expects
a number, and `infer_types` does so in free-form data.
"""

import json
import re
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import accumulate
from typing import Any

import yaml

from bot.formats.input_file import (
    MAX_ALIASED_CHARACTERS,
    MAX_ALIASED_VALUES,
    MAX_DEPTH,
    MAX_VALUES,
    InputFile,
    InvalidFileError,
)
from bot.formats.locations import format_line_location, prefix_location
from storage.domain.messages import Translatable

FieldPath = tuple[str | int, ...]
_JSON_LITERAL = re.compile(r"true|false|-?(?:0|[1-9][0-9]{0,3999})(?:\.[0-9]+)?(?:e[+-][0-9]{2,3})?")
_JSON_NON_BRACKETS = re.compile(r"""(?:"(?:[^"\\]++|\\.)*+"?|[^][{}"]++)++""")


class UnquotedScalar(str):
    """An unquoted YAML scalar, whose type is not yet determined."""


class JsonDecimal(float):
    """A JSON number with a fraction or an exponent. `source` is its original text, for fields that expect text."""

    source: str


def _parse_json_decimal(source: str) -> JsonDecimal:
    number = JsonDecimal(source)
    number.source = source
    return number


def _parse_unquoted_scalar(text: str) -> Any:
    """Return `text` as a boolean, or as a number if that serializes back to `text`. `2.10` and `12e45` stay text."""
    if not _JSON_LITERAL.fullmatch(text.lower()):
        return text
    value = json.loads(text.lower())
    # PyYAML serializes 1e+22 as 1.0e+22.
    return value if isinstance(value, bool) or repr(value) in (text, text.replace(".0e", "e")) else text


def infer_types(value: Any) -> Any:
    """Return `value` with its unquoted scalars converted to booleans and numbers, recursively.

    A JSON number that a float cannot represent is returned as text.
    """
    if isinstance(value, dict):
        return {str(key): infer_types(item) for key, item in value.items()}
    if isinstance(value, list):
        return [infer_types(item) for item in value]
    if isinstance(value, UnquotedScalar):
        return _parse_unquoted_scalar(str(value))
    if isinstance(value, JsonDecimal):
        with suppress(InvalidOperation):
            if Decimal(value.source) == Decimal(repr(value)):
                return float(value)
        return value.source
    return value


class _ParseError(Exception):
    """A syntax error or an exceeded limit. `line_number` is None if it concerns the whole file."""

    def __init__(self, line_number: int | None, message: Translatable) -> None:
        super().__init__(message)
        self.line_number, self.message = line_number, message


def parse_file(file: InputFile) -> Any:
    """Parse `file` as JSON if its name ends in .json, and otherwise as YAML. Raise InvalidFileError on failure."""
    text = file.text
    if not text or text.isspace():
        raise InvalidFileError([Translatable("{file_name}: it is empty.", file_name=file.name)])
    try:
        return _parse_json(text) if file.name.lower().endswith(".json") else _parse_yaml(text)
    except _ParseError as error:
        raise InvalidFileError(
            [prefix_location(format_line_location(file.name, error.line_number), error.message)]
        ) from None


def get_line_numbers(file: InputFile) -> dict[FieldPath, int]:
    """Return the line number of each value in `file`, by path.

    This parses the file again, so call it only to report an error. JSON is parsed as YAML, which nearly
    always works.
    """
    line_numbers: dict[FieldPath, int] = {}
    with suppress(_ParseError):
        _parse_yaml(file.text, line_numbers)
    return line_numbers


_TOO_DEEP_MESSAGE = Translatable(
    "it is nested more than {maximum} levels deep. Flatten it.", maximum=MAX_DEPTH
)
_TOO_MANY_VALUES_MESSAGE = Translatable("it has more than {maximum:,} values. Split it.", maximum=MAX_VALUES)
_TOO_MANY_ALIASES_MESSAGE = Translatable(
    "its aliases expand to more than {maximum:,} values or {megabytes} MB. Use fewer aliases.",
    maximum=MAX_ALIASED_VALUES,
    megabytes=MAX_ALIASED_CHARACTERS // 1_000_000,
)


def _parse_json(text: str) -> Any:
    def build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            keys = [key for key, _ in pairs]
            raise _ParseError(
                None,
                Translatable(
                    "“{key}” is there twice. Keep one.",
                    key=next(key for key in mapping if keys.count(key) > 1),
                ),
            )
        return mapping

    # The depth is measured before parsing, because the parser's own limit depends on the size of the stack.
    brackets = _JSON_NON_BRACKETS.sub("", text)
    if len(brackets) > MAX_VALUES:
        raise _ParseError(None, _TOO_MANY_VALUES_MESSAGE)
    if any(depth > MAX_DEPTH for depth in accumulate(1 if bracket in "[{" else -1 for bracket in brackets)):
        raise _ParseError(None, _TOO_DEEP_MESSAGE)
    try:
        return json.loads(text, object_pairs_hook=build_unique_dict, parse_float=_parse_json_decimal)
    except json.JSONDecodeError as error:
        raise _ParseError(
            error.lineno,
            Translatable(
                "this is not valid JSON at column {column_number}. Check the commas, quotes and brackets there.",
                column_number=error.colno,
            ),
        ) from None
    except ValueError:
        raise _ParseError(None, Translatable("a number in it is too long. Put it in quotes.")) from None


def _parse_yaml(text: str, line_numbers: dict[FieldPath, int] | None = None) -> Any:
    try:
        return _YamlTreeBuilder(text, line_numbers).build_document()
    except yaml.MarkedYAMLError as error:
        line_number = error.problem_mark.line + 1 if error.problem_mark else None
        raise _ParseError(
            line_number,
            Translatable(
                "this is not valid YAML. Indent with spaces, not tabs, and quote text that holds “: ” or starts with a bracket or a quote."
            ),
        ) from None
    except yaml.YAMLError:
        raise _ParseError(
            None, Translatable("it holds control characters. Save it again as plain text.")
        ) from None


class _YamlTreeBuilder:
    """Builds dicts and lists from YAML parser events.

    PyYAML's own loaders neither limit alias expansion nor reject duplicate keys.
    """

    def __init__(self, text: str, line_numbers: dict[FieldPath, int] | None) -> None:
        self._next_event = yaml.CBaseLoader(text).get_event
        self._line_numbers = line_numbers
        # By anchor name: (value, value count, character count, nesting height).
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}
        self._value_count = self._character_count = self._max_depth = 0
        self._aliased_value_count = self._aliased_character_count = 0

    def build_document(self) -> Any:
        """Return the only document in the stream, or None if the stream is empty."""
        self._next_event()
        if isinstance(self._next_event(), yaml.StreamEndEvent):
            return None
        tree = self._build_node(self._next_event(), ())
        self._next_event()
        if (
            not isinstance(next_event := self._next_event(), yaml.StreamEndEvent)
            and self._build_node(self._next_event(), ()) is not None
        ):
            raise _ParseError(
                _get_line_number(next_event),
                Translatable("a second YAML document starts here. Merge the two, or use two files."),
            )
        return tree

    def _build_node(self, event: Any, path: FieldPath) -> Any:
        if self._line_numbers is not None:
            self._line_numbers.setdefault(path, _get_line_number(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise _ParseError(
                    _get_line_number(event),
                    Translatable(
                        "*{anchor} refers to no anchor. Put text that starts with * in quotes.",
                        anchor=event.anchor,
                    ),
                )
            value, value_count, character_count, height = self._anchors[event.anchor]
            self._aliased_value_count += value_count
            self._aliased_character_count += character_count
            if (
                self._aliased_value_count > MAX_ALIASED_VALUES
                or self._aliased_character_count > MAX_ALIASED_CHARACTERS
            ):
                raise _ParseError(_get_line_number(event), _TOO_MANY_ALIASES_MESSAGE)
            self._enforce_limits(event, value_count, character_count, len(path) + height)
            return value
        if event.tag and event.tag != "!" and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _ParseError(
                _get_line_number(event),
                Translatable(
                    "{tag} is read as a YAML tag. Put text that starts with ! in quotes.", tag=event.tag[:40]
                ),
            )
        value_count, character_count = self._value_count, self._character_count
        self._enforce_limits(event, 1, len(getattr(event, "value", "")), len(path))
        if isinstance(event, yaml.ScalarEvent):
            value = (
                event.value
                if event.style or event.tag
                else None
                if event.value in ("", "~", "null")
                else UnquotedScalar(event.value)
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item_event := self._next_event(), yaml.SequenceEndEvent):
                value.append(self._build_node(item_event, (*path, len(value))))
        else:
            value = self._build_mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = (
                value,
                self._value_count - value_count,
                self._character_count - character_count,
                self._max_depth - len(path),
            )
        return value

    def _build_mapping(self, path: FieldPath) -> dict[str, Any]:
        explicit_items: dict[str, Any] = {}
        merged_items: dict[str, Any] = {}
        while not isinstance(key_event := self._next_event(), yaml.MappingEndEvent):
            if not isinstance(key_event, yaml.ScalarEvent):
                raise _ParseError(
                    _get_line_number(key_event),
                    Translatable(
                        "a key has to be plain text. Put text that starts with a brace or a bracket in quotes."
                    ),
                )
            if key_event.value in explicit_items:
                raise _ParseError(
                    _get_line_number(key_event),
                    Translatable(
                        "“{key}” is there twice. Keep one, or start a new item with “- ”.",
                        key=key_event.value,
                    ),
                )
            self._enforce_limits(key_event, 0, len(key_event.value), 0)
            if self._line_numbers is not None:
                self._line_numbers[(*path, key_event.value)] = _get_line_number(key_event)
            value = self._build_node(self._next_event(), (*path, key_event.value))
            if key_event.value == "<<" and not key_event.style:
                for base in value if isinstance(value, list) else [value]:
                    if not isinstance(base, dict):
                        raise _ParseError(
                            _get_line_number(key_event), Translatable("<< can only merge mappings.")
                        )
                    merged_items = base | merged_items
            else:
                explicit_items[key_event.value] = value
        return merged_items | explicit_items if merged_items else explicit_items

    def _enforce_limits(self, event: Any, value_count: int, character_count: int, depth: int) -> None:
        """Add to the running totals, and raise _ParseError if MAX_DEPTH or MAX_VALUES is exceeded."""
        self._value_count += value_count
        self._character_count += character_count
        self._max_depth = max(self._max_depth, depth)
        if depth > MAX_DEPTH:
            raise _ParseError(_get_line_number(event), _TOO_DEEP_MESSAGE)
        if self._value_count > MAX_VALUES:
            raise _ParseError(_get_line_number(event), _TOO_MANY_VALUES_MESSAGE)


def _get_line_number(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        """Write multi-line text as a block, so that it diffs by line. Quote text that would parse as a non-string."""
        style = (
            "|" if "\n" in text else "'" if text == "<<" or _JSON_LITERAL.fullmatch(text.lower()) else None
        )
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump_yaml(tree: Any) -> str:
    """Serialize `tree` as YAML, keeping its key order and using no aliases."""
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10_000)


def dump_json(tree: Any) -> str:
    """Serialize `tree` as indented JSON with a trailing newline."""
    return json.dumps(tree, ensure_ascii=False, indent=2) + "\n"
