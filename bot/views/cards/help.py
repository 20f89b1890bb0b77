"""Operator's reply to "help"."""

from bot.i18n.translator import Translator
from bot.views.blocks import Paragraph, Reply
from bot.views.replies import create_text_reply
from storage.domain.messages import Translatable, create_context_message

# Each translation of an example must be a command that Operator understands.
_EXAMPLES = (
    create_context_message(
        "example command", "create a simulation for this conversation (with an Inbox link or id)"
    ),
    create_context_message("example command", "update it to hand off to a teammate"),
    create_context_message("example command", "add a check that Fin says the refund takes 5 days"),
    create_context_message(
        "example command", 'add a check that the reply contains "SAVE10" · excludes "SAVE10"'
    ),
    create_context_message(
        "example command", "run Refunds · run it 5 times · run Refunds on release Spring · cancel the run"
    ),
    create_context_message(
        "example command", "run Refunds on the real Fin · on the built-in agent · on our agent"
    ),
    create_context_message("example command", "why did this fail? · fix it"),
    create_context_message("example command", "list evals · show Refunds · pending changes · history · undo"),
    create_context_message("example command", "create a release called Spring · compare release Spring"),
    create_context_message("example command", "run Refunds every weekday at 9"),
    create_context_message("example command", "find this week's worst Fin answers"),
    create_context_message("example command", "sign in"),
)


def create_help_reply(translator: Translator) -> Reply:
    """Return a reply that introduces Operator and lists example commands."""
    return create_text_reply(
        translator,
        Translatable(
            "I am Operator. I turn Fin's bad answers into tests, and run them. I only propose: a person publishes."
        ),
        Paragraph(text="\n".join(f"• {translator.localize(example)}" for example in _EXAMPLES)),
    )
