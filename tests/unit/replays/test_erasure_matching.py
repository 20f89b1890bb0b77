import pytest

from storage.domain.messages import Translatable, dump_text, load_text
from storage.erasure_matching import ERASED_NOTICE, TextMatcher, redact_thread, replace_if_matching

MATCHER = TextMatcher(["Zed"], [], [], {"de": "Gelöscht"})


@pytest.mark.parametrize("text", ["Delete “Zed”?", "Supprimer « Zed » ?", "„Zed“ löschen?"])
def test_a_quotation_matches_in_each_language(text):
    assert MATCHER.has_match(text)
    assert not MATCHER.has_match(text.replace("Zed", "Ada"))


def test_a_stored_message_is_replaced_if_a_parameter_is_erased_text():
    erased, retained = (dump_text(Translatable("No “{name}”.", name=name)) for name in ("Zed", "Ada"))
    assert load_text(replace_if_matching(erased, MATCHER)).id == ERASED_NOTICE.id
    assert replace_if_matching(retained, MATCHER) == retained


def test_a_redacted_reply_keeps_its_language():
    state = {"exchanges": [{"replies": [{"language": "de", "summary": "„Zed“"}]}]}
    assert redact_thread(state, MATCHER)["exchanges"][0]["replies"][0]["summary"] == "Gelöscht"
