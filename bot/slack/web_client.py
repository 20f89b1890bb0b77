"""A Slack Web API client that raises different exceptions for outages and for rejected requests."""

from typing import Any, override

import aiohttp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from storage.domain.errors import UnavailableError
from storage.domain.messages import Translatable

TOKEN_ERROR_CODES = frozenset(
    {
        "account_inactive",
        "invalid_auth",
        "not_allowed_token_type",
        "not_authed",
        "token_expired",
        "token_revoked",
    }
)
_TRANSIENT_ERROR_CODES = frozenset(
    {
        "fatal_error",
        "internal_error",
        "org_login_required",
        "rate_limited",
        "ratelimited",
        "request_timeout",
        "service_unavailable",
        "team_added_to_org",
    }
)


class SlackUnavailableError(UnavailableError):
    """A call to the Web API `method` failed for a transient `cause`, and can be retried."""

    def __init__(self, method: str, cause: str) -> None:
        super().__init__(
            Translatable(
                "Slack is not answering ({method}: {cause}); try again in a minute.",
                method=method,
                cause=cause,
            )
        )


class SlackWebClient(AsyncWebClient):
    """An AsyncWebClient that raises SlackApiError only when Slack rejects a request with an error code."""

    @override
    async def api_call(self, api_method: str, **options: Any) -> AsyncSlackResponse:
        """Call `api_method`. Raise SlackUnavailableError for a network error or a transient Slack error."""
        try:
            response = await super().api_call(api_method, **options)
        except SlackApiError as error:
            if cause := _get_outage_cause(error):
                raise SlackUnavailableError(api_method, cause) from None
            raise
        # The SDK raises AttributeError for a body that is plain text, or JSON other than an object.
        except (aiohttp.ClientError, OSError, UnicodeDecodeError, AttributeError) as error:
            raise SlackUnavailableError(api_method, type(error).__name__) from None
        return response


def _get_outage_cause(error: SlackApiError) -> str | None:
    """Return the cause if `error` indicates an outage, or None if Slack rejected the request."""
    if not isinstance(error.response, AsyncSlackResponse):
        return Translatable("invalid JSON")
    status, body = error.response.status_code, error.response.data
    code = body.get("error") if isinstance(body, dict) else None
    if status == 429 or status >= 500 or not isinstance(code, str):
        return Translatable("invalid response") if status == 200 else f"HTTP {status}"
    return code if code in _TRANSIENT_ERROR_CODES else None


def get_error_code(error: SlackApiError) -> str:
    """Return Slack's error code, such as `channel_not_found`."""
    return str(error.response["error"])
