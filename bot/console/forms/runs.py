"""The forms of the run, trial, Release and comparison pages."""

from wtforms import BooleanField, FloatField, HiddenField, IntegerField, SelectField, StringField
from wtforms.validators import NumberRange, Optional

from bot.console.forms.base import IdField, PostForm, QueryForm
from storage.domain.messages import Translatable
from storage.domain.simulations import MAX_REPEATS

MAX_TOKEN_BUDGET = 10**12


class CostForm(PostForm):
    """A form that starts runs. `cost` is the amount, in US dollars, that a publisher confirmed."""

    cost = FloatField(Translatable("Cost"), [Optional(), NumberRange(min=0)])


class StartRunForm(CostForm):
    """Starts a run of the Eval `eval`, or only of the simulation whose key is `only`."""

    eval = HiddenField()
    only = HiddenField()
    agent = HiddenField()
    release = IdField()
    repeat = IntegerField(Translatable("Repeats"), [Optional(), NumberRange(1, MAX_REPEATS)])
    token_budget = IntegerField(Translatable("Token budget"), [Optional(), NumberRange(1, MAX_TOKEN_BUDGET)])


class CompareRunsForm(PostForm):
    """Compares a run with the earlier run whose id is `before`."""

    before = SelectField(Translatable("Compare with"), coerce=int, default=0, validate_choice=False)


class TrialQuery(QueryForm):
    """The query of the trial page. `beside` is the id of a second trial to show next to it."""

    beside = IdField()


class MarkForm(PostForm):
    """Marks the verdict on the check at index `position` as wrong, or removes the mark if `wrong` is 0."""

    position = IdField()
    wrong = IdField()


class NewReleaseForm(PostForm):
    """Creates a Release."""

    name = StringField(Translatable("New Release"))


class CompareReleaseForm(PostForm):
    """Compares a Release with main. The use case, not the form, rejects an unknown Eval or agent."""

    eval = SelectField(Translatable("Run on both sides"), default="", validate_choice=False)
    agent = SelectField(Translatable("Agent"), default="", validate_choice=False)


class PublishReleaseForm(PostForm):
    """Publishes the reviewed `version` of a Release. `confirmed` is set by the confirmation page."""

    version = IdField()
    confirmed = BooleanField()
