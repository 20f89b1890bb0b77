"""Declares API operations, from which the router and the OpenAPI document are generated.

A handler's name is the operation id, its docstring is the summary, and its parameters `id`, `query`, `body`
and `upload` declare the parts of the request.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_origin, get_type_hints

from pydantic import BaseModel

from bot.services.api_tokens import Scope
from bot.services.context import Context
from storage.domain.documents import Actor


@dataclass(frozen=True)
class ApiRequest:
    """The context of an API request. `request_key` is derived from its Idempotency-Key header, if any."""

    ctx: Context
    actor: Actor
    request_key: str | None


@dataclass(frozen=True)
class Operation:
    """An API route, the token scope that it requires, and its handler."""

    method: str
    path: str
    scope: Scope
    handler: Callable[..., Awaitable[BaseModel]]

    @cached_property
    def type_hints(self) -> dict[str, Any]:
        """The handler's type hints for `id`, `query`, `body`, `upload` (the raw body) and `return`, if present."""
        return {
            name: type_hint
            for name, type_hint in get_type_hints(self.handler, include_extras=True).items()
            if name != "api_request"
        }

    @cached_property
    def repeatable_parameters(self) -> set[str]:
        """The query parameters that can be repeated."""
        fields = self.type_hints["query"].model_fields if "query" in self.type_hints else {}
        return {name for name, field in fields.items() if get_origin(field.annotation) is list}


class OperationTable(list[Operation]):
    """The operations on one resource, in the order of their declaration."""

    def register_handler[H: Callable[..., Awaitable[BaseModel]]](
        self, method: str, path: str, scope: Scope
    ) -> Callable[[H], H]:
        """Return a decorator that adds a handler to this table. The route requires a token with `scope`."""

        def add_operation(handler: H) -> H:
            self.append(Operation(method, path, scope, handler))
            return handler

        return add_operation
