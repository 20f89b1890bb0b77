"""The three-way merge of one document: by key for maps, by item for lists and by line for text.

`base` is the version that the author started from, `mine` is the author's, and `theirs` is the current one.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from pydantic import ValidationError

from bot.changes.alignment import align_lines, identify_items, merge_order, remove_added_duplicates
from bot.changes.field_names import get_field_name
from storage.domain.base import Model, Text
from storage.domain.documents import DocumentBody, replace_fields
from storage.domain.equality import is_same_value
from storage.domain.errors import UserError
from storage.domain.messages import Translatable

DOCUMENT_INDEX = 0  # the index of the overlap that covers a whole document
# These fields are merged as a whole, because their parts are only meaningful together.
_ATOMIC_FIELDS = ("replay", "intercom", "require")
_SOURCES_FIELD = "json_sources"  # derived from the merged values, so it never causes an overlap


class Missing(Enum):
    """The type of the MISSING sentinel."""

    MISSING = "missing"


MISSING = Missing.MISSING  # a key, an item or a range of lines that a version does not have


class Replacement(Model):
    """A value that the user typed to replace both versions of an overlap."""

    text: Text


type Side = Literal["theirs", "mine", "both"]
type Choice = Side | Replacement
type Path = tuple[str, ...]
SIDES: Mapping[str, Side] = {"theirs": "theirs", "mine": "mine", "both": "both"}


class InvalidChoiceError(UserError):
    """The choices for the overlaps do not produce a valid document."""


@dataclass(frozen=True)
class Overlap:
    """A part of a document that both sides changed differently.

    `base`, `theirs` and `mine` are JSON values or MISSING. If `unit` is "document", they are bodies or None.
    """

    index: int
    unit: Literal["document", "value", "item", "lines"]
    path: Path
    base: Any
    theirs: Any
    mine: Any

    @property
    def allows_both(self) -> bool:
        """Whether the overlap can be resolved by keeping both sides."""
        return self.unit in ("item", "lines") and MISSING not in (self.theirs, self.mine)

    @property
    def allows_replacement(self) -> bool:
        """Whether the overlap can be resolved with a value that is neither side."""
        return self.unit != "document" and self.path[0] not in ("eval", *_ATOMIC_FIELDS)

    @property
    def _reference_value(self) -> Any:
        """The version that determines the type of a replacement."""
        return self.theirs if self.mine is MISSING or self.mine is None else self.mine

    @property
    def text_key(self) -> str | None:
        """The key of the text, if the overlap is a check that consists of one text. Otherwise None."""
        if self.path != ("checks",) or self.unit != "item":
            return None
        return next((key for key, value in self._reference_value.items() if isinstance(value, str)), None)

    @property
    def is_text(self) -> bool:
        """Whether a replacement is read as plain text. Otherwise it is read as JSON."""
        return isinstance(self._reference_value, str) or self.text_key is not None

    def format_replacement(self) -> str:
        """Return the initial text of the input in which the user types a replacement."""
        value = self._reference_value[self.text_key] if self.text_key else self._reference_value
        return value if self.is_text else json.dumps(value, ensure_ascii=False, indent=2)

    def apply_choice(self, choice: Choice) -> list[Any]:
        """Return the values that `choice` puts in place of the overlap: none, one or two."""
        if isinstance(choice, Replacement) and self.allows_replacement:
            if not choice.text.strip():
                return []
            if self.is_text:
                return [{self.text_key: choice.text} if self.text_key else choice.text]
            try:
                return [json.loads(choice.text)]
            except ValueError, RecursionError:
                raise InvalidChoiceError(
                    Translatable(
                        "The replacement for “{field}” is not valid JSON; check its quotes and commas.",
                        field=self.path[-1],
                    )
                ) from None
        if choice == "both" and self.allows_both:
            return [self.theirs, self.mine]
        if choice not in ("theirs", "mine"):
            raise InvalidChoiceError(
                Translatable("This overlap takes one of its two versions; choose theirs or mine.")
            )
        return [value for value in [self.theirs if choice == "theirs" else self.mine] if value is not MISSING]


@dataclass(frozen=True)
class MergeResult:
    """The merged body, and the overlaps that have no choice yet.

    `body` holds the `mine` version of each of `overlaps`, so it is final only if `overlaps` is empty.
    """

    body: DocumentBody | None
    overlaps: list[Overlap]


def merge_bodies(
    base: DocumentBody | None,
    theirs: DocumentBody | None,
    mine: DocumentBody | None,
    choices: Mapping[int, Choice] = frozendict(),
) -> MergeResult:
    """Merge `mine` into `theirs`. A body of None is an absent document. `choices` are keyed by
    `Overlap.index`.

    Raise InvalidChoiceError if `choices` produce an invalid document.
    """
    if mine in (base, theirs):
        return MergeResult(theirs, [])
    if theirs == base:
        return MergeResult(mine, [])
    if theirs is None or mine is None:
        return resolve_whole_document(base, theirs, mine, choices)
    try:
        result = _Merger({}).merge_fields(base, theirs, mine)
    except ValidationError:  # each side is valid, but their combination is not
        return resolve_whole_document(base, theirs, mine, choices)
    try:
        return _Merger(choices).merge_fields(base, theirs, mine) if choices else result
    except ValidationError as error:
        location = error.errors()[0]["loc"]
        field = get_field_name(str(location[0])) if location else Translatable("its fields")
        raise InvalidChoiceError(
            Translatable(
                "These choices give “{name}” an invalid value for {field}; choose one of the versions, or type another value.",
                name=mine.name,
                field=field,
            )
        ) from None


def resolve_whole_document(
    base: DocumentBody | None,
    theirs: DocumentBody | None,
    mine: DocumentBody | None,
    choices: Mapping[int, Choice],
) -> MergeResult:
    """Treat the whole document as one overlap, and resolve it if `choices` has an entry for DOCUMENT_INDEX."""
    overlap = Overlap(DOCUMENT_INDEX, "document", (), base, theirs, mine)
    if DOCUMENT_INDEX not in choices:
        return MergeResult(mine, [overlap])
    return MergeResult(overlap.apply_choice(choices[DOCUMENT_INDEX])[0], [])


def _dump_fields(body: DocumentBody) -> dict[str, Any]:
    return body.model_dump(mode="json", exclude={_SOURCES_FIELD})


def _merge_sources(
    merged: DocumentBody, base: DocumentBody | None, theirs: DocumentBody, mine: DocumentBody
) -> DocumentBody:
    """Return `merged` with the source text that each of its JSON values was typed as.

    Validation drops a source text that does not match its value.
    """
    base_sources, their_sources, my_sources = (
        getattr(body, _SOURCES_FIELD, {}) for body in (base, theirs, mine)
    )
    sources: dict[str, str] = {}
    for side_sources, other_sources in ((their_sources, my_sources), (my_sources, their_sources)):
        if retained_sources := {
            path: text
            for path, text in side_sources.items()
            if text != base_sources.get(path) or text == other_sources.get(path)
        }:
            sources |= getattr(replace_fields(merged, **{_SOURCES_FIELD: retained_sources}), _SOURCES_FIELD)
    return replace_fields(merged, **{_SOURCES_FIELD: sources}) if sources else merged


@dataclass
class _Merger:
    """Merges the fields of one document recursively, and collects the overlaps that have no choice."""

    choices: Mapping[int, Choice]
    overlaps: list[Overlap] = field(default_factory=list)
    overlap_count: int = 0

    def merge_fields(
        self, base: DocumentBody | None, theirs: DocumentBody, mine: DocumentBody
    ) -> MergeResult:
        their_fields, my_fields = _dump_fields(theirs), _dump_fields(mine)
        if base:
            base_fields = _dump_fields(base)
        else:  # both sides created the document, so a field's default is its base
            base_fields = {
                name: fields[name]
                for body, fields in ((theirs, their_fields), (mine, my_fields))
                for name in fields.keys() - body.model_dump(exclude_defaults=True).keys()
            }
        merged = self._merge_maps((), base_fields, their_fields, my_fields)
        return MergeResult(
            _merge_sources(type(mine).model_validate(merged), base, theirs, mine), self.overlaps
        )

    def _merge_versions(
        self, unit: Literal["value", "item", "lines"], path: Path, *versions: Any
    ) -> list[Any]:
        """Merge `versions` (base, theirs and mine), and return the resulting values: none, one or two."""
        base, theirs, mine = versions
        if is_same_value(mine, base) or is_same_value(mine, theirs):
            return [] if theirs is MISSING else [theirs]
        if is_same_value(theirs, base):
            return [] if mine is MISSING else [mine]
        if unit == "value" and path[0] not in _ATOMIC_FIELDS:
            match versions:
                case dict(), dict(), dict():
                    return [self._merge_maps(path, base, theirs, mine)]
                case list(), list(), list():
                    if (items := self._merge_lists(path, base, theirs, mine)) is not None:
                        return [items]
                case str(), str(), str() if any("\n" in text for text in versions):
                    return [self._merge_texts(path, base, theirs, mine)]
        self.overlap_count += 1
        overlap = Overlap(self.overlap_count, unit, path, base, theirs, mine)
        if overlap.index not in self.choices:
            self.overlaps.append(overlap)
        return overlap.apply_choice(self.choices.get(overlap.index, "mine"))

    def _merge_maps(
        self, path: Path, base: dict[str, Any], theirs: dict[str, Any], mine: dict[str, Any]
    ) -> dict[str, Any]:
        return {
            key: value
            for key in theirs | mine
            for value in self._merge_versions(
                "value", (*path, key), *(version.get(key, MISSING) for version in (base, theirs, mine))
            )
        }

    def _merge_lists(
        self, path: Path, base: list[Any], theirs: list[Any], mine: list[Any]
    ) -> list[Any] | None:
        """Return the merged items, or None if the whole list has to be treated as one overlap."""
        their_items, my_items = identify_items(base, theirs), identify_items(base, mine)
        order = merge_order(list(their_items), list(my_items))
        if order is None:
            return None
        base_items: dict[Any, Any] = dict(enumerate(base))
        versions = [
            [items.get(item_id, MISSING) for items in (base_items, their_items, my_items)]
            for item_id in order
        ]
        # Report an overlap if the deletions of both sides would together empty the list. Neither side chose
        # that, and an empty list of audiences means everyone.
        if (
            theirs
            and mine
            and all(
                MISSING in sides
                and any(is_same_value(base_item, side) for side in sides)
                and base_item is not MISSING
                for base_item, *sides in versions
            )
        ):
            return None
        merged: list[Any] = []
        for item_versions in versions:
            merged += self._merge_versions("item", path, *item_versions)
        return remove_added_duplicates(merged, base, theirs, mine)

    def _merge_texts(self, path: Path, base: str, theirs: str, mine: str) -> str:
        parts: list[str] = []
        for region in align_lines(base.split("\n"), theirs.split("\n"), mine.split("\n")):
            versions = (
                "\n".join(version) if version else MISSING
                for version in (region.base, region.theirs, region.mine)
            )
            parts += self._merge_versions("lines", path, *versions)
        return "\n".join(parts)
