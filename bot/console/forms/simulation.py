"""The simulation editor's form, and its conversion to and from a `Simulation`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, get_args

from wtforms import (
    DateTimeLocalField,
    Field,
    HiddenField,
    IntegerField,
    SelectField,
    StringField,
    TextAreaField,
)
from wtforms.validators import Optional, ValidationError

from bot.console.forms.base import add_error
from bot.console.forms.document import DocumentForm
from bot.console.forms.rows import (
    AttributeRow,
    ResponseRow,
    RowForm,
    RowsField,
    format_entries,
    match_rows,
    read_entries,
)
from bot.console.forms.typed_values import format_response, format_value
from bot.i18n.terms import TERMS
from storage.domain.messages import Translatable, create_context_message
from storage.domain.simulations import (
    FROZEN_FIELDS,
    MAX_REPLIES,
    Check,
    CheckKind,
    Handoff,
    ProcedureSwitched,
    Simulation,
)

_ENTRY_FORMATTERS = {"attributes": format_value, "connector_responses": format_response}
_MISSING_TEXT_MESSAGES = {
    "procedure_triggered": Translatable("Name the procedure, or remove this check."),
    "skill": Translatable("Name the skill, or remove this check."),
    "connector": Translatable("Name the connector, or remove this check."),
}


class CheckRow(RowForm):
    """One check of a simulation. `to` is used only by the kind `procedure_switched`."""

    kind = SelectField(
        Translatable("Kind of check"),
        choices={kind: TERMS[kind] for kind in get_args(CheckKind) if kind != "handoff"},
        default="reply",
    )
    text = TextAreaField(Translatable("What to check, or the procedure that Fin leaves"))
    to = StringField(Translatable("The procedure that Fin switches to"))

    def is_blank(self) -> bool:
        """Return whether the row has the default kind and no text."""
        return self.kind.data == "reply" and not self.text.data

    def validate_text(self, field: Field) -> None:
        """Require a text, except in a blank row or a `procedure_switched` check."""
        if not (field.data or self.is_blank() or self.kind.data == "procedure_switched"):
            raise ValidationError(
                _MISSING_TEXT_MESSAGES.get(
                    self.kind.data, Translatable("Enter the text, or remove this check.")
                )
            )

    def read_check(self) -> dict[str, Any]:
        """Return the check as a dictionary in the format that `Simulation.checks` accepts."""
        if self.kind.data == "procedure_switched":
            return {self.kind.data: {"from": self.text.data or None, "to": self.to.data or None}}
        return {self.kind.data: self.text.data}


def _format_check(check: Check) -> dict[str, str | None]:
    if isinstance(check, ProcedureSwitched):
        return {"kind": check.kind, "text": check.procedure_switched.from_, "to": check.procedure_switched.to}
    return {"kind": check.kind, "text": check.subject}


class SimulationForm(DocumentForm[Simulation]):
    """Edits a simulation. For a replay, the fields in `FROZEN_FIELDS` keep their stored values."""

    BODY_TYPE = Simulation
    COPIED_FIELDS = (
        "eval",
        "title",
        "first_message",
        "follow_up",
        "brand",
        "channel",
        "max_replies",
        "handoff",
    )

    title = StringField(
        Translatable("Title"),
        description=Translatable("Optional. Without one, it is named after the first message."),
    )
    eval = SelectField(Translatable("Eval"), validate_choice=False)
    customer = StringField(
        Translatable("Simulate as"),
        description=Translatable(
            "A user's or lead's name, email or id. The Test customer is in every audience."
        ),
    )
    # The chosen customer's stored identifier, and the display name that `customer` shows instead of it.
    customer_handle = HiddenField()
    customer_name = HiddenField()
    selected_customer = StringField(filters=[])  # the handle of a search result; "" is the Test customer
    customer_query = StringField(Translatable("Name, email or customer id"))
    audience = SelectField(Translatable("Within audience"), default="", validate_choice=False)
    brand = StringField(Translatable("Brand"))
    channel = SelectField(
        Translatable("Channel"),
        choices={"chat": Translatable("Chat"), "email": Translatable("Email")},
        default="chat",
    )
    time = DateTimeLocalField(
        Translatable("Simulation time"),
        [Optional()],
        format=["%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S"],
        description=Translatable("In the customer's time zone, or GMT. Empty is now."),
    )
    first_message = TextAreaField(Translatable("First message"))
    follow_up = TextAreaField(
        Translatable("Follow-up instructions"),
        description=Translatable(
            "What the customer knows, shares when asked, and how they write. Without them, Fin replies once."
        ),
    )
    max_replies = SelectField(
        Translatable("Most Fin replies"),
        choices={str(count): str(count) for count in range(1, MAX_REPLIES + 1)},
        coerce=int,
        default=MAX_REPLIES,
    )
    attributes = RowsField(
        AttributeRow,
        Translatable("Starting attributes"),
        "attribute",
        description=Translatable(
            "These override the customer's own. A value is text unless you choose a type."
        ),
    )
    connector_responses = RowsField(
        ResponseRow,
        Translatable("Connector responses"),
        "connector",
        description=Translatable("In place of the saved test response, for this simulation alone."),
    )
    checks = RowsField(
        CheckRow,
        Translatable("Checks"),
        "check",
        description=Translatable(
            "One thing each, such as “Says that the refund takes 5 business days”. Reply contains and Reply excludes take a literal text, such as a URL or a code."
        ),
    )
    handoff = SelectField(
        Translatable("How should Fin end the conversation?"),
        choices={"": Translatable("Not checked")}
        | {handoff: TERMS[handoff] for handoff in get_args(Handoff)},
        default="",
    )
    passes = IntegerField(
        Translatable("Has to pass"), [Optional()], description=Translatable("Optional, such as 8…")
    )
    of = IntegerField(Translatable("Out of"), [Optional()], description=Translatable("…of 10 trials."))
    submit_action = StringField()  # the value of the pressed submit button, such as "search"

    @classmethod
    def format_fields(cls, body: Simulation) -> dict[str, Any]:
        """Return the initial values of the customer, time, handoff, pass requirement and row fields."""
        return {
            "customer": body.customer,
            "customer_handle": body.customer,
            "customer_name": body.customer,
            "time": body.time and body.time.replace(second=0, microsecond=0, tzinfo=None),
            "handoff": body.handoff or "",
            "checks": [_format_check(check) for check in body.checks],
            **(dict(body.require) if body.require else {}),
            **{
                name: format_entries(name, getattr(body, name), body.json_sources, formatter)
                for name, formatter in _ENTRY_FORMATTERS.items()
            },
        }

    def get_customer_handle(self) -> str:
        """Return the selected search result, else the stored handle if its name is unedited, else the typed text."""
        if self.selected_customer.data is not None:
            return self.selected_customer.data
        is_chosen = self.customer.data and self.customer.data == self.customer_name.data
        return (self.customer_handle.data if is_chosen else self.customer.data) or ""

    def needs_customer_name(self) -> bool:
        """Return whether `customer` shows a handle that was stored or selected, not one that was typed."""
        return self.selected_customer.data is not None or self.customer.data == self.customer_handle.data

    def set_choices(self, eval_names: Mapping[str, str], audience_names: Sequence[str]) -> None:
        """Fill the Eval and audience menus. A deleted Eval stays listed, or the browser would select another."""
        eval_choices = dict(sorted(eval_names.items(), key=lambda item: item[1].casefold()))
        self.eval.choices = (
            eval_choices
            if self.eval.data in eval_choices
            else {self.eval.data or "": Translatable("(deleted)")} | eval_choices
        )
        self.audience.choices = {"": create_context_message("audience", "Any")} | {
            name: name for name in audience_names
        }

    def set_customer(self, handle: str, name: str) -> None:
        """Select the customer with `handle`, and display `name` in the `customer` field."""
        self.customer_handle.data = handle
        self.customer.data = self.customer_name.data = name

    def read_fields(self, base_body: Simulation | None, initial_form: Self) -> dict[str, Any]:
        """Return the attributes, connector responses, checks and pass requirement, and the customer and time
        if edited.
        """
        json_sources = dict(base_body.json_sources) if base_body else {}
        fields: dict[str, Any] = {
            name: read_entries(
                name,
                getattr(self, name),
                getattr(initial_form, name),
                getattr(base_body, name, {}),
                json_sources,
            )
            for name in _ENTRY_FORMATTERS
        }
        check_rows = match_rows(self.checks, initial_form.checks, list(base_body.checks) if base_body else [])
        fields |= {
            "json_sources": json_sources,
            "checks": [stored_check or row.read_check() for row, stored_check in check_rows],
            "require": self._read_requirement(),
        }
        if base_body and base_body.replay:
            if self.follow_up.data and not fields["checks"]:
                add_error(
                    self.follow_up,
                    Translatable("On a replay, these need at least one check other than the handoff."),
                )
            return fields | {name: getattr(base_body, name) for name in FROZEN_FIELDS}
        if not self.first_message.data:
            add_error(self.first_message, Translatable("Write the customer's first message."))
        if (handle := self.get_customer_handle()) != initial_form.get_customer_handle():
            fields["customer"] = handle or None
        if self.time.data != initial_form.time.data:
            fields["time"] = self.time.data
        return fields

    def _read_requirement(self) -> dict[str, int | None] | None:
        if self.passes.data is None and self.of.data is None:
            return None
        for field in (self.passes, self.of):
            if field.data is None and not field.errors:
                add_error(field, Translatable("Enter both numbers, or neither."))
        return {"passes": self.passes.data, "of": self.of.data}

    def find_field(self, location: Sequence[int | str]) -> Field | None:
        """Return the field for an error's `location`, including those in `require` and `checks`."""
        match location:
            case ():  # a model-level error, which `read_fields` has already attached to one of these fields
                return next((field for field in (self.first_message, self.follow_up) if field.errors), None)
            case ("require", *rest):
                return self.of if rest == ["of"] else self.passes
            case ("checks", int(index), *rest):
                row = self.checks.filled_rows[index]
                return row.to if rest[-1:] == ["to"] else row.text  # type: ignore[no-any-return]
        return super().find_field(location)
