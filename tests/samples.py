"""Synthetic workspace content and conversations that many tests share."""

from tests.fakes.conversations import build_inbox_link, create_part

ARTICLE = {"title": "Refund times", "body": "Refunds take 10 days."}
QUESTION = {
    "title": "Refund time",
    "first_message": "How long do refunds take?",
    "checks": [{"reply": "Says '5 days'"}],
}
SAMPLE_WORKSPACE = {
    "evals": [{"name": "Refunds", "simulations": [QUESTION]}, {"name": "Delivery"}],
    "articles": [ARTICLE],
}


def create_conversation_with_incorrect_reply(
    harness, initial_message="How long do refunds take?", **extra_fields
):
    """Add a conversation to the fake Intercom whose Fin reply fails QUESTION's check, and return it."""
    return harness.intercom.add_conversation(
        initial_message, create_part("fin", "Refunds take 10 days."), **extra_fields
    )


def format_replay_request(raw_conversation):
    """Return the Slack message that asks Operator to replay `raw_conversation`.

    The link is formatted as Slack sends it: escaped, and with a shortened label.
    """
    return f"create a simulation for this conversation <{build_inbox_link(raw_conversation).replace('&', '&amp;')}|app.intercom.com/a/inbox/…>"


def create_questions(count, **fields):
    """Return `count` simulations with numbered first messages. Each also has `fields`."""
    return [{"first_message": f"Question {i}?", **fields} for i in range(count)]
