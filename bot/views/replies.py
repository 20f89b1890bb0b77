"""Builds Operator's replies that are not cards."""

from bot.i18n.translator import Translator
from bot.views.blocks import Block, Paragraph, Reply
from storage.domain.errors import UserError


def create_text_reply(translator: Translator, text: str, *blocks: Block, private: bool = False) -> Reply:
    """Return a reply whose summary and first paragraph are `text`, which is translated if it is a `Translatable`."""
    text = translator.localize(text)
    return Reply(
        summary=text, blocks=(Paragraph(text=text), *blocks), language=translator.language, private=private
    )


def create_error_reply(
    translator: Translator, error: UserError, *blocks: Block, private: bool = False
) -> Reply:
    """Return a reply that shows the translated message of `error`, followed by `blocks`."""
    return create_text_reply(translator, error.message, *blocks, private=private)
