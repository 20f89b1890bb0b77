"""Parsing Intercom conversations and links, including the edge cases that integrators have reported."""

import pytest

from bot.intercom.conversations import RawConversation
from bot.intercom.html import html_to_text
from bot.intercom.links import find_links
from bot.replays.conversations import get_replay_point, list_fin_replies, require_replayable_replies
from tests.fakes.conversations import create_part, create_raw_conversation
from tests.harness.messages import raises_message


def parse_conversation(*parts, initial_message="Hi", **extra_fields):
    return RawConversation.parse_payload(
        create_raw_conversation(initial_message, *parts, **extra_fields)
    ).to_conversation()


def list_roles_and_texts(conversation):
    return [(part.role, part.text) for part in conversation.parts]


def test_the_parts_are_parsed_when_the_source_is_null():
    assert list_roles_and_texts(
        parse_conversation(create_part("customer", "Hi"), create_part("fin", "Hello."), initial_message=None)
    ) == [
        ("customer", "Hi"),
        ("agent", "Hello."),
    ]


def test_assignment_and_close_parts_with_a_body_are_messages_but_notes_are_not():
    parts = [
        create_part("teammate", None, "assignment"),
        create_part("teammate", "Mine now.", "assignment"),
        create_part("teammate", "Psst", "note_and_reopen"),
        create_part("teammate", "Bye.", "close"),
    ]
    assert list_roles_and_texts(parse_conversation(*parts)) == [
        ("customer", "Hi"),
        ("teammate", "Mine now."),
        ("teammate", "Bye."),
    ]


def test_fin_is_identified_by_its_flags_and_not_by_its_name():
    renamed_fin_part = create_part("fin", "Mine.")
    renamed_fin_part["author"] = {**renamed_fin_part["author"], "name": "Lumi"}
    assert [
        reply.text
        for reply in list_fin_replies(
            parse_conversation(create_part("bot", "A workflow called Fin."), renamed_fin_part)
        )
    ] == ["Mine."]


def test_numeric_ids_and_null_assignees_are_accepted():
    unusual_part = create_part("fin", "Hello.", id=7, assigned_to={"type": "nobody_admin", "id": None})
    unusual_part["author"] = {**unusual_part["author"], "id": 1, "name": None, "email": ""}
    assert (
        require_replayable_replies(
            parse_conversation(unusual_part, id=5, team_assignee_id=0, admin_assignee_id=None)
        )[0].part_id
        == "7"
    )


def test_a_bot_message_is_included_in_the_history_but_cannot_be_replayed():
    conversation = parse_conversation(
        create_part("bot", "Stored, and perhaps never emailed."), create_part("fin", "Hello.")
    )
    with raises_message(
        "That reply cannot be replayed because Fin did not write it; choose another Fin reply."
    ):
        get_replay_point(conversation, conversation.parts[1].id)
    assert [message.role for message in require_replayable_replies(conversation)[0].history] == [
        "customer",
        "bot",
    ]


@pytest.mark.parametrize(
    ("parts", "message_id"),
    [
        (
            [create_part("bot", None, "assignment")] * 499 + [create_part("fin", "Late.")],
            "That reply cannot be replayed because Intercom no longer returns the start of this conversation; choose another Fin reply.",
        ),
        (
            [create_part("fin", "This message was deleted", redacted=True)],
            "That reply cannot be replayed because it was redacted; choose another Fin reply.",
        ),
        (
            [
                create_part("customer", "This message was deleted", redacted=True),
                create_part("fin", "Noted."),
            ],
            "That reply cannot be replayed because an earlier message was redacted; choose another Fin reply.",
        ),
        (
            [create_part("teammate", "Over to Fin."), create_part("fin", "Hello.")],
            "That reply cannot be replayed because it does not follow a customer's message; choose another Fin reply.",
        ),
        (
            [create_part("teammate", "Hello.")],
            "Fin wrote no reply in this conversation; choose one where it did.",
        ),
    ],
)
def test_an_unreplayable_conversation_raises_an_error_with_the_reason(parts, message_id):
    with raises_message(message_id):
        require_replayable_replies(parse_conversation(*parts))


def test_html_is_converted_to_its_visible_text():
    html = '<p>See <a href="https://shop.example/r">returns</a> &amp; <b>5*2</b><br>now</p><ul><li>One</li><li>Two</li></ul><img src="x">'
    assert html_to_text(html) == "See returns (https://shop.example/r) & 5*2\nnow\n\n- One\n- Two\n\n[image]"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("app.intercom.com/a/inbox/abc/inbox/conversation/12", ("12", None, "abc", "us")),
        (
            "app.eu.intercom.com/a/inbox/abc/inbox/admin/5/conversation/12?view=List#part_id=comment-12-34",
            ("12", "34", "abc", "eu"),
        ),
        ("app.au.intercom.com/a/apps/abc/inbox/inbox/all/conversations/12", ("12", None, "abc", "au")),
        ("app.intercom.io/a/apps/abc/conversations/12", ("12", None, "abc", "us")),
        ("app.intercom.com/a/inbox/_/inbox/conversation/12", ("12", None, None, "us")),
        ("notapp.intercom.com/a/inbox/abc/inbox/conversation/12", None),
    ],
)
def test_each_conversation_url_format_is_parsed(url, expected):
    assert [tuple(vars(link).values()) for link in find_links(f"See <https://{url}|this>.")] == (
        [expected] if expected else []
    )
