"""The base classes of the forms that edit a document."""

import hashlib
from typing import Any, ClassVar, Self

from pydantic import ValidationError
from wtforms import Field, HiddenField, TextAreaField

from bot.console.forms.base import IdField, PostForm
from bot.console.page_request import PageRequest
from storage.domain.base import generate_key
from storage.domain.documents import DocumentBody


class LinesField(TextAreaField):
    """A text area that holds a list of strings, one per line."""

    def process_data(self, value: Any) -> None:
        """Set `data` to the items of `value`, one per line."""
        self.data = "\n".join(" ".join(item.splitlines()) for item in value or ())

    def get_items(self) -> list[str]:
        """Return the non-blank lines, stripped."""
        return [line.strip() for line in (self.data or "").split("\n") if line.strip()]


class RevisionForm(PostForm):
    """A form that carries the base revision of the document that it acts on."""

    revision = IdField()  # the revision that the form was opened on, or 0 for a new document


class DocumentForm[B: DocumentBody](RevisionForm):
    """A form that edits a document body of `BODY_TYPE`.

    A control cannot represent every stored value exactly, so a field that was not edited keeps its stored
    value. `COPIED_FIELDS` have the same name in the form and in `BODY_TYPE`. A subclass converts the other
    fields in `format_fields` and `read_fields`.
    """

    BODY_TYPE: type[B]
    COPIED_FIELDS: ClassVar[tuple[str, ...]] = ()

    key_seed = HiddenField()  # input to `get_new_key`; unlike `nonce`, it survives errors and restored drafts

    @classmethod
    def format_body(cls, body: B | None) -> dict[str, Any]:
        """Return the form's initial values for `body`."""
        if body is None:
            return {}
        return {name: getattr(body, name) for name in cls.COPIED_FIELDS} | cls.format_fields(body)

    @classmethod
    def format_fields(cls, body: B) -> dict[str, Any]:
        """Return the initial values of the form fields that are not in `COPIED_FIELDS`."""
        return {}

    def read_fields(self, base_body: B | None, initial_form: Self) -> dict[str, Any]:
        """Return the body fields that are not in `COPIED_FIELDS`, and attach an error to each invalid
        control.

        `initial_form` shows `base_body` unedited, so comparing with it tells which fields were edited.
        """
        return {}

    def read_body(self, base_body: B | None) -> B | None:
        """Validate the form, and return `base_body` with its edits applied, or None if it has errors."""
        self.validate()
        initial_form = type(self)(data=self.format_body(base_body))
        fields: dict[str, Any] = dict(base_body) if base_body else {}
        for name in self.COPIED_FIELDS:
            if base_body is None or self[name].data != initial_form[name].data:
                fields[name] = self._read_field(self[name], name)
        fields |= self.read_fields(base_body, initial_form)
        try:
            body = self.BODY_TYPE.model_validate(fields)
        except ValidationError as error:
            self.add_validation_errors(error)
            return None
        return None if self.has_errors else body  # type: ignore[return-value]

    def _read_field(self, field: Field, name: str) -> Any:
        if isinstance(field, LinesField):
            return field.get_items()
        is_optional = self.BODY_TYPE.model_fields[name].default is None
        return None if is_optional and field.data == "" else field.data

    @classmethod
    def from_body(cls, page_request: PageRequest, body: B | None, **initial_values: Any) -> Self:
        """Bind the submitted values on a POST, and `body` with `initial_values` on a GET."""
        form = cls.from_request(page_request, **(cls.format_body(body) | initial_values))
        form.key_seed.data = form.key_seed.data or page_request.fields.get("nonce") or generate_key()
        return form

    def get_new_key(self, page_request: PageRequest) -> str:
        """Return the key for a new document. It is deterministic, so a resubmitted form creates no duplicate."""
        return "k" + hashlib.sha256(f"{page_request.actor.id}:{self.key_seed.data}".encode()).hexdigest()[:12]
