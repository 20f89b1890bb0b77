"""The forms that list changes, publish a change and resolve its overlaps."""

import re

from wtforms import BooleanField, StringField, TextAreaField
from wtforms.validators import AnyOf

from bot.changes.merge import SIDES, Choice, Replacement
from bot.changes.rebasing import OVERLAP_ID_PATTERN
from bot.console.forms.base import BaseForm, PageQuery, PostForm
from bot.console.page_request import PageRequest


class ChangeListQuery(PageQuery):
    """The query of the list of changes. `show=history` lists published changes instead of pending ones."""

    show = StringField()


class PublishForm(PostForm):
    """Publishes a change. `original_was_right` confirms a suggested replay whose original reply has not failed."""

    original_was_right = BooleanField()


class ResolutionForm(PostForm):
    """Submits the choices for overlaps. `publish` also publishes the merged change."""

    publish = BooleanField()


class OverlapForm(BaseForm):
    """The controls of one overlap. Their names are prefixed with the overlap's id."""

    choice = StringField(validators=[AnyOf([*SIDES, "text"])])
    text = TextAreaField(default="", filters=[])


def read_choices(page_request: PageRequest) -> dict[str, Choice]:
    """Return the submitted choices by overlap id. The ids come from the page, so they may be outdated."""
    forms = {
        overlap_id: OverlapForm(page_request.fields, prefix=overlap_id)
        for name in page_request.fields
        if re.fullmatch(OVERLAP_ID_PATTERN, overlap_id := name.removesuffix("-choice"))
    }
    return {
        overlap_id: SIDES.get(form.choice.data or "") or Replacement(text=form.text.data or "")
        for overlap_id, form in forms.items()
        if form.validate()
    }
