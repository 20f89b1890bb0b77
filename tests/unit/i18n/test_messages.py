"""Translatable text: its English value, its storage and its translation."""

import copy
import json

from bot.i18n.translator import Translator
from storage.database import to_json
from storage.domain.base import Model
from storage.domain.messages import LocalizableText, Translatable, create_plural_message, join_messages

FRENCH = Translator("fr")


class Record(Model):
    reason: LocalizableText


def create_reason():
    return join_messages(" / ", [Translatable("failed"), "failed {x}"])


def test_only_a_message_is_translated_and_a_parameter_stays_literal():
    assert create_reason() == "failed / failed {x}"
    assert FRENCH.localize(create_reason()) == "échoué / failed {x}"
    assert FRENCH.localize("failed") == "failed"


def test_a_stored_message_is_translated_when_it_is_read():
    record = Record.model_validate(json.loads(to_json(Record(reason=create_reason()))))
    assert FRENCH.localize(record.reason) == "échoué / failed {x}"


def test_public_json_holds_english_text():
    assert Record(reason=create_reason()).model_dump_json() == '{"reason":"failed / failed {x}"}'


def test_text_that_was_stored_without_an_id_stays_literal():
    assert FRENCH.localize(Record.model_validate({"reason": "failed"}).reason) == "failed"


def test_a_copy_keeps_its_id():
    assert FRENCH.localize(copy.deepcopy(create_reason())) == "échoué / failed {x}"


def test_english_plurals_follow_the_count():
    texts = [create_plural_message("{count} lamp", "{count} lamps", count) for count in range(3)]
    assert texts == ["0 lamps", "1 lamp", "2 lamps"]
