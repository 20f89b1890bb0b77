"""User-facing messages for pydantic's validation errors."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import ErrorDetails

from storage.domain.messages import Translatable, create_plural_message
from storage.domain.simulations import EXPLICIT_CHECK_KINDS

_REQUIRED_MESSAGE = Translatable("This is required")
# The messages that need no context, keyed by error type or by its first word.
_MESSAGES = {
    "missing": _REQUIRED_MESSAGE,
    "extra_forbidden": Translatable("This field is unknown"),
    "string_pattern_mismatch": Translatable("This is not in the expected format"),
    "finite_number": Translatable("Enter a finite number"),
    "json_invalid": Translatable("This is not valid JSON"),
    "recursion_loop": Translatable("This is nested too deeply"),
    "check_kind": Translatable("A check starts with one of: {kinds}", kinds=EXPLICIT_CHECK_KINDS),
    "string": Translatable("Enter text"),
    "int": Translatable("Enter a whole number"),
    "float": Translatable("Enter a number"),
    "bool": Translatable("Enter true or false"),
    "datetime": Translatable("Enter a date and a time, such as 2027-03-01 14:30"),
    "date": Translatable("Enter a date, such as 2027-03-01"),
    "url": Translatable("Enter an address that starts with http:// or https://"),
    **dict.fromkeys(("tuple", "list", "set"), Translatable("Give a list")),
    **dict.fromkeys(("dict", "model"), Translatable("Give names with their values")),
}


def describe_error(details: ErrorDetails) -> str:
    """Return a translatable sentence for `details`, without its full stop. A validator's own message is kept."""
    error_type, context = details["type"], details.get("ctx", {})
    if error_type == "value_error":
        return get_exception_message(context["error"])
    return (
        _describe_constraint(error_type, context)
        or _MESSAGES.get(error_type)
        or _MESSAGES.get(error_type.partition("_")[0])
        or Translatable("This value is not valid")
    )


def get_exception_message(error: object) -> str:
    """Return the `Translatable` that `error` was raised with, which `str(error)` would lose, or else its text."""
    arguments = getattr(error, "args", ())
    return arguments[0] if arguments and isinstance(arguments[0], Translatable) else str(error)


def append_full_stop(message: str) -> Translatable:
    """Return `message` followed by a full stop, keeping it translatable."""
    return Translatable("{sentence}.", sentence=message)


def _describe_constraint(error_type: str, context: Mapping[str, Any]) -> Translatable | None:
    """Return the message for a violated limit or list of choices, or None for any other `error_type`."""
    match error_type, context:
        case "string_too_short", {"min_length": 1}:
            return _REQUIRED_MESSAGE
        case "too_short", {"min_length": 1}:
            return Translatable("Add at least one entry")
        case "string_too_short", {"min_length": count}:
            return create_plural_message(
                "Use at least {count:,} character", "Use at least {count:,} characters", count
            )
        case "string_too_long", {"max_length": count}:
            return create_plural_message(
                "Use at most {count:,} character", "Use at most {count:,} characters", count
            )
        case "too_short", {"min_length": count}:
            return create_plural_message(
                "Give at least {count:,} entry", "Give at least {count:,} entries", count
            )
        case "too_long", {"max_length": count}:
            return create_plural_message(
                "Give at most {count:,} entry", "Give at most {count:,} entries", count
            )
        case "greater_than", {"gt": limit}:
            return Translatable("Enter a number above {limit}", limit=limit)
        case "greater_than_equal", {"ge": limit}:
            return Translatable("Enter {limit} or more", limit=limit)
        case "less_than", {"lt": limit}:
            return Translatable("Enter a number below {limit}", limit=limit)
        case "less_than_equal", {"le": limit}:
            return Translatable("Enter {limit} or less", limit=limit)
        case "literal_error" | "enum", {"expected": expected}:
            choices, _, last_choice = expected.rpartition(" or ")  # pydantic joins the choices in English
            if not choices:
                return Translatable("Choose one of {choices}", choices=last_choice)
            return Translatable(
                "Choose one of {choices} or {last_choice}", choices=choices, last_choice=last_choice
            )
    return None
