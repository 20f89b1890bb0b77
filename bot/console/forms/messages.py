"""Replaces WTForms' built-in errors with translatable messages, through its translations interface."""

from collections.abc import Mapping
from typing import Any

from storage.domain.messages import Translatable

_INVALID_CHOICE_MESSAGE = Translatable("Choose one of the options.")
_INVALID_NUMBER_MESSAGE = Translatable("Enter a number.")
_REPLACEMENTS = {
    "This field is required.": Translatable("This is required."),
    "Field must be at least %(min)d character long.": Translatable("Use at least {min} characters."),
    "Field cannot be longer than %(max)d character.": Translatable("Use at most {max} characters."),
    "Field must be exactly %(max)d character long.": Translatable("Use exactly {max} characters."),
    "Field must be between %(min)d and %(max)d characters long.": Translatable(
        "Use {min} to {max} characters."
    ),
    "Number must be at least %(min)s.": Translatable("Enter {min} or more."),
    "Number must be at most %(max)s.": Translatable("Enter {max} or less."),
    "Number must be between %(min)s and %(max)s.": Translatable("Enter a number from {min} to {max}."),
    "Not a valid integer value.": Translatable("Enter a whole number."),
    "Not a valid decimal value.": _INVALID_NUMBER_MESSAGE,
    "Not a valid float value.": _INVALID_NUMBER_MESSAGE,
    "Not a valid datetime value.": Translatable("Enter a date and a time."),
    "Not a valid date value.": Translatable("Enter a date."),
    "Not a valid time value.": Translatable("Enter a time, such as 14:30."),
    "Invalid input.": Translatable("This is not in the expected format."),
    "Invalid URL.": Translatable("Enter an address that starts with http:// or https://."),
    "Invalid value, must be one of: %(values)s.": Translatable("Choose one of {values}."),
    "Not a valid choice.": _INVALID_CHOICE_MESSAGE,
    "Invalid Choice: could not coerce.": _INVALID_CHOICE_MESSAGE,
    "Invalid choice(s): one or more data inputs could not be coerced.": _INVALID_CHOICE_MESSAGE,
    "'%(value)s' is not a valid choice for this field.": Translatable("“{value}” is not among the options."),
}


class _MessageTemplate(str):
    """A message id with placeholders. WTForms fills it with `%`, which here returns a `Translatable`."""

    def __mod__(self, parameters: Mapping[str, Any]) -> Translatable:
        return Translatable(str(self), **parameters)


class ErrorMessageTranslations:
    """A WTForms translations object that returns `Translatable` errors, which the template translates."""

    def gettext(self, string: str) -> str:
        """Return the replacement for `string`, or `string` itself if it has none."""
        if (replacement := _REPLACEMENTS.get(string)) is None:
            return string
        return _MessageTemplate(replacement.id) if "%(" in string else replacement

    def ngettext(self, singular: str, plural: str, n: int) -> str:
        """Return the replacement for `singular`, or else the original message for the count `n`."""
        return self.gettext(singular if n == 1 or singular in _REPLACEMENTS else plural)
