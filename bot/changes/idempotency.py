"""Idempotency keys that depend on the payload of a request."""

import hashlib


def derive_request_key(request_key: str | None, *payload: str | bytes) -> str | None:
    """Return a key that is equal only for the same `request_key` and `payload`, or None if `request_key` is
    None.

    As `payload`, pass what the client sent (form fields, a file's bytes). Edits that are built from it
    contain generated keys, which differ between requests.
    """
    if request_key is None:
        return None
    digest = hashlib.sha256()
    for part in payload:
        digest.update(
            hashlib.sha256(part if isinstance(part, bytes) else part.encode(errors="replace")).digest()
        )
    return f"{request_key}:{digest.hexdigest()[:32]}"
