"""The base forms, and the mapping of pydantic validation errors and UserErrors to form fields."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from markupsafe import Markup
from pydantic import ValidationError
from wtforms import (
    Field,
    FieldList,
    Form,
    FormField,
    HiddenField,
    SearchField,
    SelectField,
    StringField,
    TextAreaField,
)
from wtforms.meta import DefaultMeta
from wtforms.widgets import HiddenInput

from bot.changes.errors import ActionableError
from bot.console.forms.messages import ErrorMessageTranslations
from bot.console.page_request import PageRequest
from bot.i18n.translator import Translator
from storage.domain.errors import UserError
from storage.domain.messages import Translatable
from storage.domain.validation_messages import append_full_stop, describe_error

_MAX_ID_DIGITS = 15


def add_error(field: Field, message: str) -> None:
    """Attach `message` to `field`. Call it after `validate`, which clears the errors."""
    field.errors = [*field.errors, message]


def _has_errors(field: Field) -> bool:
    """Return whether `field` or a field nested in it has an error.

    Unlike `FieldList.errors`, this includes errors that were added to a row after validation.
    """
    if isinstance(field, FieldList | FormField):
        return bool(field.errors) or any(map(_has_errors, field))
    return bool(field.errors)


def normalize_newlines(value: Any) -> Any:
    """Convert line endings to LF and None to "", so that a stored text equals its unedited submitted value."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n").replace("\r", "\n")
    return "" if value is None else value


def _strip_text(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def _join_lines(value: Any) -> Any:
    """Replace line breaks with spaces, because a single-line input would drop them and join two words."""
    return value.replace("\n", " ") if isinstance(value, str) else value


class IdField(Field):
    """A hidden id, revision or page index. Any value but a non-negative integer is read as the default."""

    widget = HiddenInput()
    data: int

    def __init__(self, label: str | None = None, default: int = 0, **kwargs: Any) -> None:
        super().__init__(label, default=default, **kwargs)

    def process_formdata(self, valuelist: list[Any]) -> None:
        """Set `data` from the first submitted value if it is a valid id."""
        if valuelist and valuelist[0].isdecimal() and len(valuelist[0]) <= _MAX_ID_DIGITS:
            self.data = int(valuelist[0])

    def _value(self) -> str:
        return str(self.data or "")


class BaseForm(Form):
    """A form with reworded error messages and stripped text. A nested form extends this class directly."""

    actionable_error: ActionableError | None = (
        None  # a captured error whose suggested action is shown as a link
    )

    class Meta(DefaultMeta):
        """The WTForms hooks that all console forms share."""

        def get_translations(self, form: Any) -> ErrorMessageTranslations:
            """Return the replacements for WTForms' built-in error messages."""
            return ErrorMessageTranslations()

        def bind_field(self, form: Any, unbound_field: Any, options: Any) -> Any:
            """Bind a field. A text field is stripped unless it declares `filters`, even an empty list."""
            if issubclass(unbound_field.field_class, StringField) and "filters" not in unbound_field.kwargs:
                filters = [normalize_newlines, _strip_text]
                if not issubclass(unbound_field.field_class, TextAreaField | HiddenField):
                    filters.append(_join_lines)
                options = {**options, "filters": filters}
            return super().bind_field(form, unbound_field, options)

        def render_field(self, field: Field, render_kw: Any) -> Markup:
            """Render the control of `field`, translating its choices and attributes with `render_kw["translator"]`."""
            translator = render_kw.pop("translator", Translator())
            if isinstance(field, SelectField) and isinstance(field.choices, dict):
                field.choices = {value: translator.localize(label) for value, label in field.choices.items()}
            attributes = {
                name: translator.localize(value) if isinstance(value, str) else value
                for name, value in render_kw.items()
            }
            return super().render_field(field, attributes)

    @property
    def has_errors(self) -> bool:
        return bool(self.form_errors) or any(map(_has_errors, self))

    def find_field(self, location: Sequence[int | str]) -> Field | None:
        """Return the innermost field on a pydantic error's `location`, or None.

        A subclass overrides this if its field names differ from the model's.
        """
        field: Field | None = None
        container: object = self
        for part in location:
            if isinstance(container, FieldList) and isinstance(part, int) and part < len(container):
                field = container.entries[part]
            elif isinstance(container, Form) and isinstance(part, str) and part in container:
                field = container[part]
            else:
                break
            container = field.form if isinstance(field, FormField) else field
        return next(iter(field)) if isinstance(field, FormField) else field

    def add_validation_errors(self, error: ValidationError) -> None:
        """Give each field its first error. An error that belongs to no field goes to `form_errors`."""
        for details in error.errors():
            field, message = self.find_field(details["loc"]), append_full_stop(describe_error(details))
            if field is None:
                self.form_errors.append(message)
            elif not any(isinstance(existing, str) for existing in field.errors):
                add_error(field, message)

    @contextmanager
    def capture_errors(self, error_field: Field | None = None) -> Iterator[None]:
        """Suppress a pydantic ValidationError or a UserError in the block, and add it to this form's errors.

        A UserError is attached to `error_field`, or to `form_errors` if that is None. An ActionableError
        always goes to `form_errors`, or is re-raised if its action is not a GET.
        """
        try:
            yield
        except ValidationError as error:
            self.add_validation_errors(error)
        except UserError as user_error:
            if isinstance(user_error, ActionableError):
                if user_error.action.method != "GET":
                    raise  # the action needs a POST form of its own, which the error page renders
                self.actionable_error, error_field = user_error, None
            if error_field is None:
                self.form_errors.append(user_error.message)
            else:
                add_error(error_field, user_error.message)


class PostForm(BaseForm):
    """A form that is submitted by POST.

    `csrf` is the token that `SessionAuthenticator` checks. `nonce` is the random value from which
    `PageRequest.request_key` is derived.
    """

    csrf = HiddenField()
    nonce = HiddenField()

    @classmethod
    def from_request(cls, page_request: PageRequest, /, **initial_values: Any) -> Self:
        """Bind the submitted values on a POST, and `initial_values` on a GET."""
        form = cls(
            page_request.fields if page_request.request.method == "POST" else None, data=initial_values
        )
        form.reset_tokens(page_request)
        return form

    def reset_tokens(self, page_request: PageRequest) -> None:
        """Set the CSRF token and a new nonce, so that each rendering has its own idempotency key."""
        self.csrf.data, self.nonce.data = page_request.csrf_token, secrets.token_hex(8)


class QueryForm(BaseForm):
    """A form that is read from the query string."""

    @classmethod
    def from_request(cls, page_request: PageRequest, /, **initial_values: Any) -> Self:
        """Bind the query string, on a POST too."""
        return cls(page_request.query, data=initial_values)


class PageQuery(QueryForm):
    """The query string of a paginated list: the zero-based `page` index and the search text `q`."""

    page = IdField()
    q = SearchField(Translatable("Search"))
