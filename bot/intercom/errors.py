"""Converts Intercom's error responses to exceptions that name the error code and the fix."""

import json
import re

from storage.domain.errors import ForbiddenError, NotFoundError, UnavailableError, UserError
from storage.domain.messages import Translatable, create_context_message
from storage.domain.setup_hints import create_setup_hint

_IDENTIFIER = re.compile(r"[\w.-]{1,100}", re.ASCII)
# The first matching path pattern applies. Quoted names are labels in the Developer Hub.
_PERMISSIONS = {
    "/admins": "“Read admins”",
    "/conversations/[^/]+/reply": "“Write conversations”",
    "/conversations": "“Read conversations”",
    "/contacts/[^/]+/tags": "“Read tags”",
    "/contacts": "“Read and list users and companies”",
    "/(internal_)?articles": "“Read and List articles”",
    "/ai/": "“Read and write AI content”",
    "/data_connectors": "“Read data connectors”",
    "/content_snippets": create_context_message("permission", "to read content snippets"),
    "/audiences": create_context_message("permission", "to read audiences"),
    "/brands": create_context_message("permission", "to read brands"),
    "/fin/": create_context_message("permission", "to use the Fin Agent API"),
}


class AuthenticationError(UserError):
    """The token is invalid, revoked or for another region, so every request will fail."""


class InvalidRequestError(UserError):
    """Intercom rejected the request's parameters."""


class PlanRestrictionError(ForbiddenError):
    """The workspace's plan does not include the endpoint."""


class NotProcessedError(UnavailableError):
    """Intercom did not process the request (HTTP 429, or no connection), so a write is safe to repeat."""


class MergedError(NotFoundError):
    """HTTP 410. `target_id` is the surviving contact, or None if the Link header names no contact."""

    def __init__(self, message: str, target_id: str | None) -> None:
        super().__init__(message)
        self.target_id = target_id


def create_outage_error(
    detail: str = "", error_type: type[UnavailableError] = UnavailableError
) -> UnavailableError:
    """Return an `error_type` that says that Intercom is unavailable, with `detail` in parentheses."""
    if detail:
        return error_type(
            Translatable("Intercom is not answering ({detail}); try again in a minute.", detail=detail)
        )
    return error_type(Translatable("Intercom is not answering; try again in a minute."))


def create_response_error(
    status: int, body: bytes, path: str, token_variable: str, canonical_path: str
) -> UserError:
    """Return the exception for a response with `status` >= 300.

    `token_variable` names the environment variable of the token that was sent. `canonical_path` is the path
    in the response's canonical Link header.
    """
    code = _parse_error_code(body)
    detail = f"HTTP {status}, {code}" if code else f"HTTP {status}"
    if status == 429:
        return NotProcessedError(
            Translatable(
                "Intercom's rate limit was exceeded ({detail}); try again in a minute.", detail=detail
            )
        )
    if status >= 500 or status == 408:
        return create_outage_error(detail if code else "")
    if status == 410:
        contact_match = re.fullmatch(r"/contacts/([\w-]{1,200})", canonical_path, re.ASCII)
        return MergedError(
            Translatable(
                "Intercom has merged {path} into another record ({detail}).", path=path, detail=detail
            ),
            contact_match and contact_match[1],
        )
    if status == 404:
        return NotFoundError("Intercom has nothing at {path} ({detail}).", path=path, detail=detail)
    # /me needs no permission, so any 401 from it is about the token itself.
    if status == 401 and (code != "token_unauthorized" or path == "/me"):
        return AuthenticationError(
            Translatable(
                "Intercom refused our key ({detail}). {hint}.",
                detail=detail,
                hint=create_setup_hint(
                    Translatable("Check {variable} and INTERCOM_REGION", variable=token_variable)
                ),
            )
        )
    if code == "api_plan_restricted":
        return PlanRestrictionError(
            Translatable(
                "The workspace's Intercom plan does not include {path} ({detail}); ask Intercom to enable it.",
                path=path,
                detail=detail,
            )
        )
    if status in (401, 403):
        permission = next(
            (name for pattern, name in _PERMISSIONS.items() if re.match(pattern, path)),
            create_context_message("permission", "for that endpoint"),
        )
        return ForbiddenError(
            "Intercom denied access to {path} ({detail}). In the Developer Hub, under Authentication, give the app the permission {permission}. {hint}.",
            path=path,
            detail=detail,
            permission=permission,
            hint=create_setup_hint(
                Translatable("Update {variable} if the token changes", variable=token_variable)
            ),
        )
    error_type = InvalidRequestError if status in (400, 422) else UserError
    advice = (
        Translatable("Check {variable}", variable="INTERCOM_VERSION")
        if code == "intercom_version_invalid"
        else Translatable("Run `{command}`", command="evaldesk doctor")
    )
    return error_type(
        Translatable(
            "Intercom refused the request to {path} ({detail}). {hint}.",
            path=path,
            detail=detail,
            hint=create_setup_hint(advice),
        )
    )


def _parse_error_code(body: bytes) -> str | None:
    """Return the first code of an `error.list`. Its message is omitted, because it can quote the request."""
    try:
        code = json.loads(body)["errors"][0]["code"]
    except ValueError, LookupError, TypeError:
        return None
    return code if isinstance(code, str) and _IDENTIFIER.fullmatch(code) else None
