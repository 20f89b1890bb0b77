"""The input file type, size limits and errors that all file readers share."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

lazy import chardet

from storage.domain.errors import UserError
from storage.domain.messages import Translatable, join_messages

MAX_FILE_BYTES = 250_000_000
MAX_SPREADSHEET_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_DEPTH = 110  # the console accepts JSON nested 100 levels deep, and an export adds more levels
MAX_VALUES = 20_000_000
MAX_ALIASED_VALUES = 2_000_000
MAX_ALIASED_CHARACTERS = 50_000_000
MAX_ROWS = 20_000
MAX_COLUMNS = 200
_MAX_LISTED_ERRORS = 100


@dataclass(frozen=True)
class InputFile:
    """The name and bytes of a file to import. Raises FileTooLargeError above MAX_FILE_BYTES."""

    name: str
    data: bytes

    def __post_init__(self) -> None:
        enforce_size_limit(self.name, len(self.data))

    @cached_property
    def text(self) -> str:
        """The contents, decoded with the detected encoding. Raises InvalidFileError if they are not text."""
        # Examine the whole file, because its only non-ASCII character may be in the last row.
        encoding = chardet.detect(
            self.data, encoding_era=chardet.EncodingEra.MODERN_WEB, max_bytes=MAX_FILE_BYTES
        )["encoding"]
        if encoding:
            with suppress(UnicodeDecodeError):
                return self.data.decode(encoding)
        raise InvalidFileError(
            [
                Translatable(
                    "{file_name}: this is not text in a known encoding. Save it again as UTF-8.",
                    file_name=self.name,
                )
            ]
        )


def enforce_size_limit(file_name: str, byte_count: int, max_bytes: int = MAX_FILE_BYTES) -> None:
    """Raise FileTooLargeError if `byte_count` exceeds `max_bytes`."""
    if byte_count > max_bytes:
        raise FileTooLargeError(
            [
                Translatable(
                    "{file_name}: it is over the limit of {megabytes} MB. Split it.",
                    file_name=file_name,
                    megabytes=max_bytes // 1_000_000,
                )
            ]
        )


class MultilineError(UserError):
    """An error whose message has several `lines`, each of which a view can translate and list."""

    def __init__(self, lines: Sequence[str]) -> None:
        super().__init__(join_messages("\n", lines))
        self.lines = list(lines)


class InvalidFileError(MultilineError):
    """One or more errors in the imported files.

    Each of `error_messages` has the form "file, line or row, field: the problem and its likely fix". `lines`
    holds those that are shown, followed by the number of any others.
    """

    def __init__(self, error_messages: Sequence[str]) -> None:
        overflow_lines = (
            [Translatable("… and {count} more.", count=len(error_messages) - _MAX_LISTED_ERRORS)]
            if len(error_messages) > _MAX_LISTED_ERRORS
            else []
        )
        super().__init__([*error_messages[:_MAX_LISTED_ERRORS], *overflow_lines])
        self.error_messages = list(error_messages)


class FileTooLargeError(InvalidFileError):
    """The file has more bytes than an import accepts."""


def list_error_lines(error: UserError) -> list[str]:
    """Return the lines of the message of `error`, keeping each one translatable."""
    return error.lines if isinstance(error, MultilineError) else [error.message]
