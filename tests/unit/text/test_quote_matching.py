"""Finding quotes and literals in the visible text of a reply, ignoring its Markdown and HTML markup."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.text.quote_matching import find_literal, find_quote


@pytest.mark.parametrize(
    ("quote", "reply", "expected"),
    [
        ("refunds take 5 days", "Sure!  Refunds\ntake **5** days.", "Refunds\ntake **5** days"),
        (
            "See our returns page for details",
            "See [our returns page](https://x.example/r) for details.",
            "See [our returns page](https://x.example/r) for details",
        ),
        (
            "our page for details",
            "our page (https://x.example/r) for details",
            "our page (https://x.example/r) for details",
        ),
        ("https://x.example/r", "See [this](https://x.example/r).", "https://x.example/r"),
        ("It is free & quick", "It is <b>free</b> &amp; quick", "It is <b>free</b> &amp; quick"),
        ("x now", 'See [x](https://x.example/a_(b) "Title") now', 'x](https://x.example/a_(b) "Title") now'),
        ("un café été", "Un cafe\u0301 &eacute;t&eacute;.", "Un cafe\u0301 &eacute;t&eacute;"),
        ("✅", "All done ✅", "✅"),
        ("!!!", "Hurry!!!", "!!!"),
        ("we can’t", "We can't.", "We can't"),
        ("5営業日", "返金には５営業日かかります。", "５営業日"),
        ("환불", "환불은 5일 걸립니다", "환불"),
        ("We can ... refund it", "We can never refund it.", None),
        ("We refund it", "We never refund it.", None),
        ("You can", "You can't return it.", None),
        ("5 days", "It takes 15 days, or 1.5 days.", None),
        ("$15", "It costs €15.", None),
        ("5% off", "5 off", None),
        ("", "Anything.", None),
    ],
)
def test_a_quote_matches_a_contiguous_span_of_the_visible_text(quote, reply, expected):
    span = find_quote(quote, ["Unrelated", reply])
    assert (span and span.text) == expected


def test_a_quote_or_a_literal_does_not_span_two_replies():
    assert (
        find_quote("5 days", ["It takes 5", "days"]) is find_literal("5 days", ["It takes 5", "days"]) is None
    )


@pytest.mark.parametrize(
    ("literal", "reply", "expected"),
    [
        ("SAVE10", "Use save10!", "save10"),
        ("x.example/returns", "See [this](https://X.example/returns).", "X.example/returns"),
        ("5 business days", "In **5**\u00a0business\n days.", "5**\u00a0business\n days"),
        ("REF 123", "It is REF123.", "REF123"),
        ("1000 €", "C'est 1 000€.", "1 000€"),
        ("café", "Un cafe\u0301.", "cafe\u0301"),
        ("refund", "Refunds are slow.", "Refund"),
        ("5 days", "It takes **15** days, or 1.5 days.", None),
        ("$5", "It is $50, or $5.99.", None),
        ("SAVE10", "Use SAVE100 or SAVE10.", "SAVE10"),
        ("can't refund", "We can’t refund it.", "can’t refund"),
        ("see our policy", "Please see [our policy](https://x.example).", "see [our policy"),
        ("within 5 days", "It is within _5 days_.", "within _5 days"),
        ("SAVE_10", "Use SAVE\\_10.", "SAVE\\_10"),
        ("Q&A", "See the Q&amp;A.", "Q&amp;A"),
        ("sale", "This is a lens.", None),
        ("SAVE-10", "Use SAVE10.", None),
        ("a.b", "axb", None),
    ],
)
def test_a_literal_match_ignores_case_whitespace_and_markup(literal, reply, expected):
    span = find_literal(literal, [reply])
    assert (span and span.text) == expected


@given(st.text(min_size=1).filter(str.strip))
def test_a_reply_always_contains_itself(reply):
    reply = reply.replace("\0", "x")
    assert find_quote(reply, [reply]) and find_literal(reply, [reply])
