"""The validated records of an import, independent of the file format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from bot.formats.yaml_json import FieldPath
from bot.intercom.links import ConversationReference
from storage.domain.base import normalize_name
from storage.domain.documents import DocumentBody
from storage.domain.images import ImageFile
from storage.domain.messages import Translatable
from storage.domain.simulations import LITERAL_CHECK_KINDS, Eval
from storage.domain.validation_messages import append_full_stop, describe_error

# The spreadsheet columns that may be repeated. Each is named after its check kind.
CHECK_COLUMNS = ("reply", *LITERAL_CHECK_KINDS)
# The `eval` of a simulation or schedule until the importer resolves the real key.
PLACEHOLDER_EVAL_KEY = "unplaced"


@dataclass(eq=False)
class ImportEntry:
    """One document read from an imported file. `get_location` returns its position there, for error messages.

    `parent` is the entry of its Eval. `columns` is set if the file specifies only some fields; an existing
    document then keeps its other fields.

    `conversation` is set for a spreadsheet row that is a replay. Its `body` has no replay until the importer
    fetches the conversation.
    """

    body: DocumentBody
    get_location: Callable[[], str]
    id: str | None = None
    revision: int | None = None
    parent: ImportEntry | None = None
    columns: Collection[str] | None = None
    conversation: ConversationReference | None = None


@dataclass
class Workspace:
    """The entries of all imported files. `kinds` holds each document kind that has a section, even an empty one."""

    entries: list[ImportEntry] = field(default_factory=list)
    kinds: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    image_files: dict[str, ImageFile] = field(default_factory=dict)
    _evals_by_name: dict[str, ImportEntry] = field(default_factory=dict)

    def add_eval(self, name: str, get_location: Callable[[], str]) -> ImportEntry:
        """Add and return an entry for the Eval `name`. It changes no field of an existing Eval."""
        self.entries.append(entry := ImportEntry(Eval(name=name), get_location, columns=()))
        return entry

    def get_or_add_eval(self, name: str, get_location: Callable[[], str]) -> ImportEntry:
        """Return the entry for the Eval `name`, ignoring case and spacing, and add it on the first call."""
        if normalize_name(name) not in self._evals_by_name:
            self._evals_by_name[normalize_name(name)] = self.add_eval(name, get_location)
        return self._evals_by_name[normalize_name(name)]


def suggest_valid_name(name: str, valid_names: Collection[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names` to `name`, or else lists them all."""
    close_matches = get_close_matches(name.casefold(), valid_names, n=1)
    if close_matches:
        return Translatable("Did you mean “{name}”?", name=close_matches[0])
    return Translatable("Use one of: {names}.", names=list(valid_names))


def describe_field_errors(
    error: ValidationError, valid_names: Collection[str]
) -> Iterator[tuple[FieldPath, str]]:
    """Yield the field path and a message with the likely fix for each failure in `error`."""
    for error_details in error.errors():
        # Omit the tag that pydantic inserts in the path for a tagged union.
        path: Any = tuple(
            segment
            for i, segment in enumerate(error_details["loc"])
            if not (i == 2 and error_details["loc"][0] == "checks")
        )
        message = append_full_stop(describe_error(error_details))
        if error_details["type"] == "extra_forbidden":
            hint = (
                suggest_valid_name(str(path[-1]), valid_names)
                if len(path) == 1
                else Translatable("Check its spelling and indentation.")
            )
            message = Translatable("This is not a known field. {hint}", hint=hint)
        elif error_details["type"] == "missing":
            message = Translatable("This is required. Add it.")
        elif error_details["type"] == "string_type":
            message = Translatable("This should be text. Put it in quotes.")
        elif error_details["type"] == "tuple_type":
            message = Translatable("This should be a list. Start each item with “- ”.")
        elif error_details["type"] == "too_long":
            count, maximum = error_details["ctx"]["actual_length"], error_details["ctx"]["max_length"]
            message = (
                Translatable(
                    "There are {count}, and the limit is {maximum}. Remove some.",
                    count=count,
                    maximum=maximum,
                )
                if count
                else Translatable(
                    "There are too many, and the limit is {maximum}. Remove some.", maximum=maximum
                )
            )
        yield path, message
