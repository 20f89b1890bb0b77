"""The base model and string types of the domain, and functions for document keys and names."""

import hashlib
import secrets
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, StringConstraints, ValidationError

from storage.domain.equality import is_same_value

MAX_NAME_LENGTH = 200
MAX_MESSAGE_LENGTH = 20_000
MAX_CONTENT_LENGTH = 500_000


class Model(BaseModel):
    """The base of the domain models: immutable, and rejecting unknown fields."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        # A validation error may be logged, and its input may contain customer text.
        hide_input_in_errors=True,
    )

    def __eq__(self, other: object) -> bool:
        """Compare by type and field values. Unlike in pydantic, 1, 1.0 and True differ inside a JSON value."""
        return type(self) is type(other) and is_same_value(vars(self), vars(other))


def sanitize_text(text: str) -> str:
    """Return `text` without NUL characters and with lone surrogates replaced: PostgreSQL stores neither."""
    return text.replace("\0", "").encode(errors="replace").decode()


def _sanitize_if_string(value: Any) -> Any:
    return sanitize_text(value) if isinstance(value, str) else value


_Sanitized = BeforeValidator(_sanitize_if_string)
Text = Annotated[str, _Sanitized]
Name = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_NAME_LENGTH), _Sanitized
]
NonEmptyText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_MESSAGE_LENGTH), _Sanitized
]
Content = Annotated[str, StringConstraints(max_length=MAX_CONTENT_LENGTH), _Sanitized]


def generate_key() -> str:
    """Return a random document key. It starts with a letter, so spreadsheets and YAML do not parse it as a number."""
    return "k" + secrets.token_hex(6)


def derive_key(seed: str | None, label: str) -> str:
    """Return a document key that is determined by `seed` and `label`, or a random key if `seed` is None."""
    if seed is None:
        return generate_key()
    return "k" + hashlib.sha256(f"{seed}:{label}".encode(errors="replace")).hexdigest()[:12]


def normalize_name(name: str) -> str:
    """Return `name` case-folded and with whitespace collapsed, the form in which names are compared."""
    return " ".join(name.casefold().split())


def shorten_text(text: str, limit: int) -> str:
    """Return `text` as one line of at most `limit` characters, ending in an ellipsis if it was truncated."""
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 1].rstrip() + "…"


def list_field_errors(error: ValidationError) -> list[tuple[str, str]]:
    """Return (field path, message) pairs for `error`. The path is empty if the whole value is invalid."""
    return [
        (".".join(map(str, details["loc"])), details["msg"].removeprefix("Value error, "))
        for details in error.errors()
    ]
