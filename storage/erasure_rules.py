"""The rule types of `erasure_policies`. A rule's SQL can use the fields of `ErasureScope` as bind parameters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from storage.erasure_matching import TextMatcher


@dataclass(frozen=True)
class Exempt:
    """Leave `columns` unchanged. `reason` says why they need no erasure."""

    reason: str
    columns: Collection[str]


@dataclass(frozen=True)
class DeleteRows:
    """Delete the rows that satisfy `condition`. `columns` are those that may hold a customer's text."""

    condition: str
    columns: Collection[str]


@dataclass(frozen=True)
class Overwrite:
    """In the rows that satisfy `condition`, set each column in `values` to its SQL expression."""

    condition: str
    values: dict[str, str]

    @property
    def columns(self) -> Collection[str]:
        return self.values.keys()


@dataclass(frozen=True)
class Redact:
    """Pass each value of `column` through `redact`, for text that no key links to a customer."""

    column: str
    redact: Callable[[Any, TextMatcher], Any]

    @property
    def columns(self) -> Collection[str]:
        return [self.column]


type ErasureRule = Exempt | DeleteRows | Overwrite | Redact
