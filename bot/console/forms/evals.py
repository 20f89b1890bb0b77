"""The forms that act on an Eval or on selected simulations."""

from typing import Any

from wtforms import Field, FloatField, HiddenField, IntegerField, SelectField, StringField, TextAreaField
from wtforms.validators import DataRequired, Length, NumberRange, Optional, ValidationError

from bot.console.forms.base import BaseForm, IdField, PageQuery, PostForm, QueryForm
from bot.console.forms.runs import MAX_TOKEN_BUDGET
from storage.domain.base import MAX_NAME_LENGTH
from storage.domain.messages import Translatable, create_plural_message

NEW_EVAL_CHOICE = "+"
REPEAT_CHOICES = {"1": Translatable("Once")} | {
    str(count): create_plural_message("{count} time", "{count} times", count) for count in (3, 5, 10)
}
_MAX_ID_DIGITS = 15
_NAME_VALIDATORS = (DataRequired(Translatable("Give the Eval a name.")), Length(max=MAX_NAME_LENGTH))


class IdListField(Field):
    """A sorted list of distinct ids. One value may hold several, separated by commas, as "Select all" sends."""

    data: list[int]

    def process_data(self, value: Any) -> None:
        """Set `data` to the initial ids in `value`."""
        self.data = list(value or ())

    def process_formdata(self, valuelist: list[Any]) -> None:
        """Set `data` to the submitted ids, ignoring invalid ones."""
        values = ",".join(valuelist).split(",")
        self.data = sorted({int(text) for text in values if text.isdecimal() and len(text) <= _MAX_ID_DIGITS})


class ResultsQuery(PageQuery):
    """The query of the Eval pages. `results` is the agent whose results are shown."""

    results = StringField()


class CreateEvalForm(PostForm):
    """Creates an empty Eval."""

    name = StringField(Translatable("New Eval"), _NAME_VALIDATORS)


class EditEvalForm(PostForm):
    """Edits the name and the description of an Eval, based on `revision`."""

    revision = IdField()
    name = StringField(Translatable("Name"), _NAME_VALIDATORS)
    description = TextAreaField(Translatable("Description"), filters=())


class DuplicateEvalForm(PostForm):
    """Names the copy of an Eval."""

    name = StringField(Translatable("Name of the copy"), _NAME_VALIDATORS)


class DeleteEvalForm(PostForm):
    """Deletes an Eval. `revisions` identifies the documents that the user reviewed."""

    revisions = IdListField()


class SelectionFields(BaseForm):
    """The `revisions` of selected simulations, and the `eval` or search text `q` of the list they came from."""

    revisions = IdListField()
    eval = HiddenField()
    q = HiddenField()


class SelectionQuery(SelectionFields, QueryForm):
    """A selection in the query string of a review page."""


class SelectionForm(SelectionFields, PostForm):
    """A selection that is submitted from a review page."""


class MoveSelectionForm(SelectionForm):
    """Moves a selection to the Eval `destination`, or to a new Eval called `name`."""

    destination = SelectField(Translatable("Move to"), [DataRequired(Translatable("Choose an Eval."))])
    name = StringField(Translatable("Name of the new Eval"), [Length(max=MAX_NAME_LENGTH)])

    def validate_name(self, field: Field) -> None:
        """Require a name if the destination is a new Eval."""
        if self.destination.data == NEW_EVAL_CHOICE and not field.data:
            raise ValidationError(Translatable("Give the Eval a name."))


class RunSelectionForm(SelectionForm):
    """Runs a selection. `cost` is the maximum cost, in US dollars, that a publisher confirmed."""

    release = SelectField(Translatable("Run on"), default="")
    agent = SelectField(Translatable("Agent"), default="", validate_choice=False)
    repeat = SelectField(
        Translatable("Repeats"),
        choices=REPEAT_CHOICES,
        coerce=int,
        default=1,
    )
    token_budget = IntegerField(
        Translatable("Token budget (optional)"), [Optional(), NumberRange(1, MAX_TOKEN_BUDGET)]
    )
    cost = FloatField(validators=[Optional()])


class RunListQuery(QueryForm):
    """The ids of the runs to list."""

    ids = IdListField()
