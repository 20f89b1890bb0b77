"""The form of Operator's panel: a typed message, or a pressed button."""

from wtforms import HiddenField, StringField, ValidationError
from wtforms.validators import Length

from bot.console.forms import PostForm
from bot.operator import command_patterns
from bot.operator.schedule_fields import get_time_zones
from storage.domain.messages import Translatable


class OperatorForm(PostForm):
    """A message to Operator. `press` is a pressed button's "action|value", and `zone` the browser's time zone."""

    text = StringField(Translatable("Message to Operator"), [Length(max=command_patterns.MAX_MESSAGE_LENGTH)])
    press = StringField()
    zone = HiddenField(filters=[lambda name: get_time_zones().get((name or "").lower())])

    def validate_text(self, field: StringField) -> None:
        """Require a message unless a button was pressed."""
        if not (field.data or self.press.data):
            raise ValidationError(Translatable("Type a message, such as “help”."))
