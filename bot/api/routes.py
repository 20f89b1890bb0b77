"""Serves /api/v1: token authorization, request validation, idempotency and JSON error responses."""

from functools import partial
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import TypeAdapter, ValidationError

from bot.api import openapi
from bot.api.idempotency import KeyReusedError, claim_idempotency_key
from bot.api.operations import OPERATIONS
from bot.api.registry import ApiRequest, Operation
from bot.api.schemas import Overlap
from bot.changes.errors import ActionableError, OverlapError
from bot.formats.column_mapping import ColumnMappingError
from bot.formats.input_file import MAX_FILE_BYTES, FileTooLargeError, InvalidFileError, enforce_size_limit
from bot.runs.lifecycle import UnconfirmedCostError
from bot.services.api_tokens import Scope, find_token
from bot.services.context import Context
from storage.credentials import Credential
from storage.database import OUTAGE_ERRORS
from storage.domain.base import list_field_errors
from storage.domain.errors import (
    ConfirmationRequiredError,
    ForbiddenError,
    NotFoundError,
    OutdatedError,
    UserError,
)
from storage.domain.json_text import sanitize_json

PATH_PREFIX = "/api/v1"
_BASE_URL_KEY = web.AppKey("base_url", str)
_STATUS_AND_CODE_BY_ERROR: dict[type[Exception], tuple[int, str]] = {
    NotFoundError: (404, "not_found"),
    ForbiddenError: (403, "forbidden"),
    OutdatedError: (409, "outdated"),
    ConfirmationRequiredError: (409, "needs_confirmation"),
    FileTooLargeError: (413, "too_large"),
    ColumnMappingError: (422, "unmapped_columns"),
    InvalidFileError: (422, "invalid_file"),
    KeyReusedError: (409, "key_reused"),
    UserError: (409, "refused"),
}


def _build_error_response(
    status: int, code: str, message: str, headers: dict[str, str] | None = None, **details: Any
) -> web.Response:
    return web.json_response(
        {"error": {"code": code, "message": message, **details}}, status=status, headers=headers
    )


@web.middleware
async def handle_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Require an Authorization header on /api/ and /metrics, and convert their errors to JSON responses."""
    if not request.path.startswith(("/api/", "/metrics")):
        return await handler(request)
    try:
        if "Authorization" not in request.headers:
            raise _build_unauthorized_error()
        return await handler(request)
    except web.HTTPException as error:
        headers = {
            name: error.headers[name] for name in ("Allow", "WWW-Authenticate") if name in error.headers
        }
        return _build_error_response(
            error.status, error.reason.lower().replace(" ", "_"), error.text or error.reason, headers
        )
    except OUTAGE_ERRORS as outage:
        return _build_error_response(
            503,
            "unavailable",
            outage.message if isinstance(outage, UserError) else "The database is not answering.",
        )
    except UnconfirmedCostError as error:
        return _build_error_response(
            *_STATUS_AND_CODE_BY_ERROR[ConfirmationRequiredError], error.message, None, cost=error.cost
        )
    except UserError as error:
        return _build_error_response(
            *next(
                status_and_code
                for error_type, status_and_code in _STATUS_AND_CODE_BY_ERROR.items()
                if isinstance(error, error_type)
            ),
            error.message,
            None,
            **_describe_next_action(request, error),
        )


def _describe_next_action(request: web.Request, error: UserError) -> dict[str, Any]:
    """Return the response fields that tell the client how to resolve `error`, if it has a next action."""
    if not isinstance(error, ActionableError):
        return {}
    # A POST action has no page of its own: its button is on the page at the parent path.
    page_path = error.path if error.action.method == "GET" else error.path.rpartition("/")[0]
    details: dict[str, Any] = {
        "next_action": error.action.name.lower(),
        "url": request.app[_BASE_URL_KEY] + page_path,
    }
    if isinstance(error, OverlapError):
        details["overlaps"] = [Overlap.from_overlap(item).model_dump(mode="json") for item in error.overlaps]
    return details


def _build_unauthorized_error() -> web.HTTPException:
    return web.HTTPUnauthorized(
        text="Send a valid token as “Authorization: Bearer …”. `evaldesk token create` makes one.",
        headers={"WWW-Authenticate": "Bearer"},
    )


async def authorize_request(ctx: Context, request: web.Request, *scopes: Scope) -> Credential:
    """Return the credential for the bearer token of `request`.

    Raise HTTPUnauthorized for an invalid token, and ForbiddenError if `scopes` are given and it has none of
    them.
    """
    token = await find_token(ctx, request.headers["Authorization"].partition(" ")[2].strip())
    if token is None:
        raise _build_unauthorized_error()
    if scopes and not set(scopes) & set(token.scopes):
        raise ForbiddenError(f"This token lacks the {scopes[0]} scope; create one that has it.")
    return token


async def _handle_operation(
    ctx: Context, operation: Operation, type_adapters: dict[str, TypeAdapter[Any]], request: web.Request
) -> web.Response:
    """Authorize and validate `request`, check its Idempotency-Key, and call the handler of `operation`."""
    token = await authorize_request(ctx, request, operation.scope)
    if "upload" in type_adapters:
        enforce_size_limit("The file", request.content_length or 0)
        request = request.clone(client_max_size=MAX_FILE_BYTES)
    body = await request.read()
    query = {
        name: request.query.getall(name) if name in operation.repeatable_parameters else value
        for name, value in request.query.items()
    }
    raw_arguments = {"id": request.match_info.get("id"), "query": query, "upload": body}
    try:
        arguments = {
            name: type_adapter.validate_json(sanitize_json(body or b"{}"))
            if name == "body"
            else type_adapter.validate_python(raw_arguments[name])
            for name, type_adapter in type_adapters.items()
        }
    except ValidationError as error:
        return _build_error_response(
            422,
            "invalid",
            "; ".join(f"{field or 'request'}: {message}" for field, message in list_field_errors(error)[:20]),
        )
    request_key = None
    if operation.method != "GET" and (idempotency_key := request.headers.get("Idempotency-Key")):
        request_key = await claim_idempotency_key(ctx, token.id, idempotency_key, request, body)
    result = await operation.handler(ApiRequest(ctx, token.actor, request_key), **arguments)
    return web.Response(text=result.model_dump_json(), content_type="application/json")


def register_routes(ctx: Context, app: web.Application) -> None:
    """Add a route for each API operation, and one for the OpenAPI document, to `app`."""

    async def get_openapi_document(request: web.Request) -> web.Response:
        await authorize_request(ctx, request)
        return web.json_response(openapi.build_openapi_document())

    app[_BASE_URL_KEY] = ctx.settings.base_url
    app.router.add_get(f"{PATH_PREFIX}/openapi.json", get_openapi_document)
    for operation in OPERATIONS:
        type_adapters = {
            name: TypeAdapter(type_hint)
            for name, type_hint in operation.type_hints.items()
            if name != "return"
        }
        app.router.add_route(
            operation.method,
            PATH_PREFIX + operation.path,
            partial(_handle_operation, ctx, operation, type_adapters),
        )
