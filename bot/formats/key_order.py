"""Derives `json_sources`, which preserves the key order and number types that a jsonb column would lose."""

import json

from storage.domain.documents import DocumentBody
from storage.domain.json_sources import HasJsonSources, is_altered_by_jsonb


def derive_json_sources(body: DocumentBody) -> dict[str, str]:
    """Return the JSON text, by path, of each value in `body` that storing as jsonb would alter."""
    slots = body.list_json_slots() if isinstance(body, HasJsonSources) else ()
    return {
        path: json.dumps(container[key], ensure_ascii=False, indent=2 if "response" in path else None)
        for path, container, key in slots
        if is_altered_by_jsonb(container[key])
    }
