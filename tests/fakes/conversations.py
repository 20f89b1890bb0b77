"""Builders of synthetic conversations in the format of Intercom's API."""

import itertools

WORKSPACE_ID = "lumen01"
AUTHORS = {
    "customer": {"type": "user", "id": "c1"},
    "fin": {"type": "bot", "id": "7", "name": "Fin", "from_ai_agent": True, "is_ai_answer": True},
    "bot": {"type": "bot", "id": "7", "name": "Fin", "from_ai_agent": False, "is_ai_answer": False},
    "teammate": {"type": "admin", "id": "2", "name": "Member"},
}
_id_counter = itertools.count(1000)


def create_part(author_kind, text, part_type="comment", **extra_fields):
    """Return a conversation part by `author_kind`, a key of AUTHORS. Plain `text` is wrapped in a paragraph."""
    body = None if text is None else text if text.startswith("<") else f"<p>{text}</p>"
    part_id = next(_id_counter)
    return {
        "type": "conversation_part",
        "id": str(part_id),
        "part_type": part_type,
        "body": body,
        "created_at": 1_798_000_000 + part_id,
        "author": AUTHORS[author_kind],
        "redacted": False,
        "tags": [],
        **extra_fields,
    }


def create_raw_conversation(initial_message, *parts, **extra_fields):
    """Return a conversation with a new id. It has no source message if `initial_message` is None."""
    sequence_number = next(_id_counter)
    source = initial_message and {
        "type": "conversation",
        "id": str(next(_id_counter)),
        "body": f"<p>{initial_message}</p>",
        "author": AUTHORS["customer"],
        "redacted": False,
    }
    return {
        "type": "conversation",
        "id": str(215_470_000_000_000 + sequence_number),
        "created_at": 1_798_000_000,
        "updated_at": 1_798_000_000,
        "ai_agent_participated": True,
        "source": source,
        "contacts": {
            "type": "contact.list",
            "contacts": [{"type": "contact", "id": "c1", "external_id": "u-1"}],
        },
        "conversation_parts": {
            "type": "conversation_part.list",
            "conversation_parts": list(parts),
            "total_count": len(parts),
        },
        **extra_fields,
    }


def get_raw_parts(raw_conversation):
    """Return the mutable list of parts in `raw_conversation`."""
    return raw_conversation["conversation_parts"]["conversation_parts"]


def build_inbox_link(raw_conversation, workspace_id=WORKSPACE_ID):
    """Return the URL of `raw_conversation` in Intercom's Inbox."""
    return f"https://app.intercom.com/a/inbox/{workspace_id}/inbox/shared/all/conversation/{raw_conversation['id']}?view=List&x=1"
