"""Generates the OpenAPI document from the signatures of the API operations."""

from functools import cache
from importlib.metadata import version
from typing import Any

from pydantic import TypeAdapter

from bot.api.operations import OPERATIONS
from bot.api.schemas import Error

_REF_TEMPLATE = "#/components/schemas/{model}"
_UPLOAD_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}


@cache
def build_openapi_document() -> dict[str, Any]:
    """Return the OpenAPI 3.1 document for /api/v1. The result is cached."""
    schema_inputs: list[Any] = [("error", "serialization", TypeAdapter(Error))]
    for operation in OPERATIONS:
        for role, mode in (("body", "validation"), ("return", "serialization")):
            if role in operation.type_hints:
                schema_inputs.append(
                    ((operation.handler.__name__, role), mode, TypeAdapter(operation.type_hints[role]))
                )
    schemas_by_key, definitions = TypeAdapter.json_schemas(schema_inputs, ref_template=_REF_TEMPLATE)
    content = {key: {"application/json": {"schema": schema}} for (key, _), schema in schemas_by_key.items()}
    paths: dict[str, dict[str, Any]] = {}
    for operation in OPERATIONS:
        operation_id, type_hints = operation.handler.__name__, operation.type_hints
        parameters = []
        if "id" in type_hints:
            parameters.append(
                {
                    "name": "id",
                    "in": "path",
                    "required": True,
                    "schema": TypeAdapter(type_hints["id"]).json_schema(),
                }
            )
        if "query" in type_hints:
            query_schema = type_hints["query"].model_json_schema()
            for field_name, schema in query_schema["properties"].items():
                parameters.append(
                    {
                        "name": field_name,
                        "in": "query",
                        "required": field_name in query_schema.get("required", ()),
                        "schema": schema.get("anyOf", [schema])[0],
                    }
                )
        if operation.method != "GET":
            parameters.append({"name": "Idempotency-Key", "in": "header", "schema": {"type": "string"}})
        paths.setdefault(operation.path, {})[operation.method.lower()] = {
            "operationId": operation_id,
            "summary": operation.handler.__doc__,
            "description": f"Needs the `{operation.scope}` scope.",
            "parameters": parameters,
            **(
                {"requestBody": {"required": True, "content": content[operation_id, "body"]}}
                if "body" in type_hints
                else {}
            ),
            **({"requestBody": _UPLOAD_BODY} if "upload" in type_hints else {}),
            "responses": {
                "200": {"description": "Done.", "content": content[operation_id, "return"]},
                "default": {"description": "Refused, with the reason.", "content": content["error"]},
            },
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Evaldesk", "version": version("evaldesk")},
        "servers": [{"url": "/api/v1"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }
