"""Verifies the signatures of Intercom's requests. Each route has its own header, algorithm and secret."""

import hmac
import json
from typing import Any

from aiohttp import web
from pydantic import SecretStr


async def read_signed_json(
    request: web.Request, header_name: str, algorithm: str, secret: SecretStr | None
) -> dict[str, Any]:
    """Verify the HMAC signature in the header `header_name`, and return the body as a JSON object.

    Raise HTTPUnauthorized if the signature is wrong or `secret` is None, and HTTPBadRequest if the body is
    not a JSON object.
    """
    body = await request.read()
    signature = request.headers.get(header_name, "").removeprefix(f"{algorithm}=").encode(errors="replace")
    if secret is None or not hmac.compare_digest(
        signature, hmac.new(secret.get_secret_value().encode(), body, algorithm).hexdigest().encode()
    ):
        raise web.HTTPUnauthorized(text="Bad or missing signature.")
    try:
        payload = json.loads(body)
    except ValueError, RecursionError:
        payload = None
    if not isinstance(payload, dict):
        raise web.HTTPBadRequest(text="The body is not a JSON object.")
    return payload
