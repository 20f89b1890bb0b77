"""The names of document fields, as they are written inside a sentence."""

from storage.domain.messages import create_context_message

_FIELD_NAMES = {
    "body": create_context_message("field", "text"),
    "text": create_context_message("field", "text"),
    "title": create_context_message("field", "title"),
    "name": create_context_message("field", "name"),
    "description": create_context_message("field", "description"),
    "eval": create_context_message("field", "eval"),
    "first_message": create_context_message("field", "first message"),
    "follow_up": create_context_message("field", "follow up"),
    "checks": create_context_message("field", "checks"),
    "handoff": create_context_message("field", "handoff"),
    "customer": create_context_message("field", "customer"),
    "brand": create_context_message("field", "brand"),
    "channel": create_context_message("field", "channel"),
    "time": create_context_message("field", "time"),
    "attributes": create_context_message("field", "attributes"),
    "connector_responses": create_context_message("field", "connector responses"),
    "replay": create_context_message("field", "history"),
    "audiences": create_context_message("field", "audiences"),
    "rules": create_context_message("field", "rules"),
    "response": create_context_message("field", "response"),
    "instructions": create_context_message("field", "instructions"),
    "max_replies": create_context_message("field", "max replies"),
    "time_zone": create_context_message("field", "time zone"),
    "spending_cap": create_context_message("field", "spending cap"),
}


def get_field_name(field: str) -> str:
    """Return the translatable name of `field`. A field without one keeps its key in the workspace file."""
    return _FIELD_NAMES.get(field) or field.replace("_", " ")
