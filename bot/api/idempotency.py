"""Stores the Idempotency-Key of each API request, to detect its reuse for a different request."""

import hashlib

from aiohttp import web

from bot.changes.idempotency import derive_request_key
from bot.services.context import Context
from storage import deliveries
from storage.domain.errors import UserError


class KeyReusedError(UserError):
    """An Idempotency-Key was first sent with another method, URL or body."""


async def claim_idempotency_key(
    ctx: Context, token_id: int, idempotency_key: str, request: web.Request, body: bytes
) -> str:
    """Record `idempotency_key` for `request`, and return the request key for the change or run that it creates.

    Raise KeyReusedError if the token `token_id` has used the key for a different request.
    """
    delivery_key = f"api:{token_id}:{hashlib.sha256(idempotency_key.encode(errors='replace')).hexdigest()}"
    fingerprint = hashlib.sha256(
        f"{request.method} {request.raw_path} ".encode(errors="replace") + body
    ).hexdigest()
    async with ctx.db.connection() as connection:
        await deliveries.record_delivery(connection, delivery_key, payload=fingerprint)
        if await deliveries.get_payload(connection, delivery_key) != fingerprint:
            raise KeyReusedError("This Idempotency-Key was used for a different request; use a new one.")
    # The stored fingerprint expires, but the key of a change or a run does not.
    request_key = derive_request_key(delivery_key, fingerprint)
    assert request_key
    return request_key
