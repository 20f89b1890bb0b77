"""Which links a terminal prints."""

from types import SimpleNamespace

import pytest

from bot.cli.reply_renderer import ReplyRenderer
from bot.i18n.translator import Translator
from bot.views.blocks import Link, Reply
from bot.views.cards.context import CardContext
from storage.domain.card_references import CardKind, CardReference


@pytest.mark.parametrize("language", ["en", "fr", "de"])
@pytest.mark.parametrize("is_private", [False, True])
def test_console_link_is_printed_only_in_a_private_reply(language, is_private, capsys):
    ctx = SimpleNamespace(settings=SimpleNamespace(base_url="https://evaldesk.example"))
    card_context = CardContext(ctx, Translator(language), CardReference(CardKind.RUN, 1), 0)
    link = card_context.create_console_link("/runs/1")
    ReplyRenderer().print_reply(Reply(summary="", blocks=(link,), private=is_private))
    assert ("https://evaldesk.example/runs/1" in capsys.readouterr().out) == is_private


def test_other_link_is_printed_although_its_label_contains_console(capsys):
    link = Link(label="Reset your console", url="https://help.example/reset")
    ReplyRenderer().print_reply(Reply(summary="", blocks=(link,)))
    assert capsys.readouterr().out == "  Reset your console: https://help.example/reset\n"
