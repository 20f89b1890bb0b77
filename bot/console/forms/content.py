"""The editor forms for Fin's content, audiences and customers, and their conversion to and from document bodies."""

from collections.abc import Sequence
from typing import Any, Self

from wtforms import Field, SelectField, SelectMultipleField, StringField, TextAreaField

from bot.console.forms.base import IdField, PageQuery, add_error, normalize_newlines
from bot.console.forms.document import DocumentForm, LinesField
from bot.console.forms.rows import (
    AttributeRow,
    RowForm,
    RowsField,
    create_value_field,
    format_entries,
    match_rows,
    read_entries,
    read_value,
    record_json_source,
)
from bot.console.forms.typed_values import RESPONSE_TYPES, VALUE_TYPES, format_response, format_value
from bot.simulation.audiences import COMPARISON_LABELS, UNARY_COMPARISONS, find_rule_error
from storage.domain.configuration import (
    Article,
    Audience,
    Connector,
    Customer,
    Guidance,
    Procedure,
    Rule,
    Skill,
)
from storage.domain.documents import MAIN_BRANCH_ID, DocumentBody
from storage.domain.messages import Translatable

_TARGETING_FIELDS = ("audiences", "brands")


class ContentQuery(PageQuery):
    """The query of the content pages. `release` is the id of the Release to show, and defaults to main."""

    release = IdField(default=MAIN_BRANCH_ID)


class ContentForm[B: DocumentBody](DocumentForm[B]):
    """The base of the content editors' forms."""

    submit_action = StringField()  # the value of the pressed submit button, such as "delete"

    def list_visible_fields(self) -> list[Field]:
        """Return the fields to display, with the item's name first and the targeting fields last."""
        fields = [field for field in self if not field.flags.hidden and field is not self.submit_action]
        return sorted(fields, key=lambda field: field.short_name in (*_TARGETING_FIELDS, "channels"))


class TargetedForm[B: (Article, Guidance, Procedure, Skill, Connector)](ContentForm[B]):
    """The base for content that can be limited to audiences, brands and channels."""

    audiences = LinesField(
        Translatable("Audiences"), description=Translatable("One name a line. Empty means everyone.")
    )
    brands = LinesField(
        Translatable("Brands"), description=Translatable("One name a line. Empty means every brand.")
    )
    channels = SelectMultipleField(
        Translatable("Channels"),
        choices={"chat": Translatable("Chat"), "email": Translatable("Email")},
        description=Translatable("Neither means both."),
    )

    @classmethod
    def format_fields(cls, body: B) -> dict[str, Any]:
        """Return the initial value of `channels`."""
        return {"channels": body.channels}

    def read_fields(self, base_body: B | None, initial_form: Self) -> dict[str, Any]:
        """Return `channels` if the selection was edited."""
        channels = self.channels.data or []
        return {} if set(channels) == set(initial_form.channels.data or ()) else {"channels": channels}


class ArticleForm(TargetedForm[Article]):
    """Edits an article."""

    BODY_TYPE = Article
    COPIED_FIELDS = ("title", "body", "url", *_TARGETING_FIELDS)

    title = StringField(Translatable("Title"))
    body = TextAreaField(Translatable("Text"), filters=[normalize_newlines], render_kw={"rows": 10})
    url = StringField(Translatable("Address"))


class GuidanceForm(TargetedForm[Guidance]):
    """Edits a guidance rule."""

    BODY_TYPE = Guidance
    COPIED_FIELDS = ("title", "text", *_TARGETING_FIELDS)

    title = StringField(Translatable("Title"))
    text = TextAreaField(
        Translatable("Text"), description=Translatable("A rule that Fin follows in every reply.")
    )


class ProcedureForm(TargetedForm[Procedure]):
    """Edits a procedure."""

    BODY_TYPE = Procedure
    COPIED_FIELDS = ("name", "when", "steps", *_TARGETING_FIELDS)

    name = StringField(Translatable("Name"))
    when = TextAreaField(Translatable("When Fin starts it"))
    steps = LinesField(
        Translatable("Steps"), description=Translatable("One step a line."), render_kw={"rows": 5}
    )


class SkillForm(TargetedForm[Skill]):
    """Edits a skill."""

    BODY_TYPE = Skill
    COPIED_FIELDS = ("name", "when", "instructions", *_TARGETING_FIELDS)

    name = StringField(Translatable("Name"))
    when = TextAreaField(Translatable("When Fin uses it"))
    instructions = TextAreaField(Translatable("Instructions"))


class ConnectorForm(TargetedForm[Connector]):
    """Edits a connector and its saved test response."""

    BODY_TYPE = Connector
    COPIED_FIELDS = ("name", "description", "inputs", *_TARGETING_FIELDS)

    name = StringField(Translatable("Name"))
    description = TextAreaField(Translatable("What it does"))
    inputs = LinesField(Translatable("Inputs"), description=Translatable("One name a line."))
    response = create_value_field(
        Translatable("Saved test response"),
        description=Translatable("Simulations get this, and never live data."),
        render_kw={"rows": 6, "class": "code"},
    )
    response_type = SelectField(
        Translatable("Type of the response"),
        choices=RESPONSE_TYPES,
        default="auto",
        description=Translatable(
            "“JSON or text” reads an object or a list as JSON, and anything else as text."
        ),
    )

    @classmethod
    def format_fields(cls, body: Connector) -> dict[str, Any]:
        """Return the initial values of `channels`, `response` and `response_type`."""
        fields = super().format_fields(body)
        if body.response is None:
            return fields
        response = format_response(body.response, body.json_sources.get("response"))
        return fields | {"response": response["value"], "response_type": response["value_type"]}

    def read_fields(self, base_body: Connector | None, initial_form: Self) -> dict[str, Any]:
        """Return `channels` and the parsed `response`, each only if it was edited."""
        fields = super().read_fields(base_body, initial_form)
        if all(self[name].data == initial_form[name].data for name in ("response", "response_type")):
            return fields
        json_sources: dict[str, str] = {}
        response = None
        if self.response.data:
            response = record_json_source(
                json_sources, "response", read_value(self.response, self.response_type)
            )
        return fields | {"response": response, "json_sources": json_sources}


class RuleRow(RowForm):
    """One rule of an audience: an attribute, a comparison and a typed value."""

    attribute = StringField(Translatable("Attribute"))
    comparison = SelectField(
        Translatable("Comparison"), choices=COMPARISON_LABELS, default="eq", validate_choice=False
    )
    value = create_value_field()
    value_type = SelectField(Translatable("Type"), choices=VALUE_TYPES, default="text")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Add the rule's comparison to the menu if it is missing, so that saving keeps a rule from Intercom."""
        super().__init__(*args, **kwargs)
        if (comparison := self.comparison.data) not in COMPARISON_LABELS:
            self.comparison.choices = {
                **COMPARISON_LABELS,
                comparison: Translatable("{comparison} (cannot be evaluated)", comparison=comparison),
            }

    def read_rule(self, path: str, json_sources: dict[str, str]) -> dict[str, Any]:
        """Return the rule's fields, and record its value's JSON text in `json_sources` at `path`.

        An invalid rule gets an error on its comparison or its value.
        """
        comparison, value = self.comparison.data, None
        if self.value.data:
            value = record_json_source(json_sources, path, read_value(self.value, self.value_type))
        if not self.value.errors and (error := find_rule_error(comparison, value)):
            add_error(self.value if comparison in COMPARISON_LABELS else self.comparison, error.message)
        elif not self.value.data and comparison not in UNARY_COMPARISONS:
            add_error(self.value, Translatable("Enter a value, or choose “is set” or “is not set”."))
        return {"attribute": self.attribute.data, "comparison": comparison, "value": value}


class AudienceForm(ContentForm[Audience]):
    """Edits an audience and its rules."""

    BODY_TYPE = Audience
    COPIED_FIELDS = ("name", "match")

    name = StringField(Translatable("Name"))
    match = SelectField(
        Translatable("A member matches"),
        choices={"all": Translatable("All rules"), "any": Translatable("Any rule")},
        default="all",
    )
    rules = RowsField(
        RuleRow,
        Translatable("Rules"),
        "rule",
        description=Translatable(
            "For “is one of”, separate the values with commas: pro, enterprise. With no rule, everyone is a member."
        ),
    )

    @classmethod
    def format_fields(cls, body: Audience) -> dict[str, Any]:
        """Return one row of initial values for each rule."""
        rows = [
            {"attribute": rule.attribute, "comparison": rule.comparison}
            | (
                {}
                if rule.value is None
                else format_value(rule.value, body.json_sources.get(f"rules.{index}"))
            )
            for index, rule in enumerate(body.rules)
        ]
        return {"rules": rows}

    def read_fields(self, base_body: Audience | None, initial_form: Self) -> dict[str, Any]:
        """Return `rules` and `json_sources`. An unedited row keeps its stored rule."""
        rules: list[Rule | dict[str, Any]] = []
        json_sources: dict[str, str] = {}
        stored_indexes = list(range(len(base_body.rules))) if base_body else []
        for row, stored_index in match_rows(self.rules, initial_form.rules, stored_indexes):
            path = f"rules.{len(rules)}"
            if base_body is None or stored_index is None:
                rules.append(row.read_rule(path, json_sources))
                continue
            rules.append(base_body.rules[stored_index])
            if json_source := base_body.json_sources.get(f"rules.{stored_index}"):
                json_sources[path] = json_source
        return {"rules": rules, "json_sources": json_sources}

    def find_field(self, location: Sequence[int | str]) -> Field | None:
        """Return the field for an error's `location`. A rule's index counts only the filled rows."""
        match location:
            case ("rules", int(index), str(name), *_):
                return self.rules.filled_rows[index][name]  # type: ignore[no-any-return]
        return super().find_field(location)


class CustomerForm(ContentForm[Customer]):
    """Edits a customer, their attributes and their company."""

    BODY_TYPE = Customer
    COPIED_FIELDS = ("name", "email", "customer_id", "role", "time_zone", "tags")

    name = StringField(Translatable("Name"))
    email = StringField(Translatable("Email"))
    customer_id = StringField(
        Translatable("Customer id"), description=Translatable("The id that your own product gives them.")
    )
    role = SelectField(
        Translatable("Role"),
        choices={"user": Translatable("User"), "lead": Translatable("Lead")},
        default="user",
    )
    time_zone = StringField(
        Translatable("Time zone"), description=Translatable("Such as Europe/Paris. Empty is GMT.")
    )
    tags = LinesField(Translatable("Tags"), description=Translatable("One name a line."))
    attributes = RowsField(
        AttributeRow,
        Translatable("Attributes"),
        "attribute",
        description=Translatable("A value is text unless you choose a type."),
    )
    company = StringField(Translatable("Company"))
    company_attributes = RowsField(AttributeRow, Translatable("Company attributes"), "company_attribute")

    @classmethod
    def format_fields(cls, body: Customer) -> dict[str, Any]:
        """Return the initial values of the attribute rows and the company."""
        company_attributes = body.company.attributes if body.company else {}
        return {
            "attributes": format_entries("attributes", body.attributes, body.json_sources, format_value),
            "company": body.company and body.company.name,
            "company_attributes": format_entries(
                "company", company_attributes, body.json_sources, format_value
            ),
        }

    def read_fields(self, base_body: Customer | None, initial_form: Self) -> dict[str, Any]:
        """Return `attributes`, `company` and `json_sources`. Unedited values stay as stored."""
        json_sources = dict(base_body.json_sources) if base_body else {}
        company = base_body.company if base_body else None
        attributes = read_entries(
            "attributes",
            self.attributes,
            initial_form.attributes,
            base_body.attributes if base_body else {},
            json_sources,
        )
        company_attributes = read_entries(
            "company",
            self.company_attributes,
            initial_form.company_attributes,
            company.attributes if company else {},
            json_sources,
        )
        company_name = (
            company.name if company and self.company.data == initial_form.company.data else self.company.data
        )
        return {
            "attributes": attributes,
            "company": {"name": company_name, "attributes": company_attributes}
            if company_name or company_attributes
            else None,
            "json_sources": json_sources,
        }


CONTENT_FORMS: dict[str, type[ContentForm[Any]]] = {
    "article": ArticleForm,
    "guidance": GuidanceForm,
    "procedure": ProcedureForm,
    "skill": SkillForm,
    "connector": ConnectorForm,
    "audience": AudienceForm,
    "customer": CustomerForm,
}
