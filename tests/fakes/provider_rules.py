"""Rejects the requests that OpenAI and Anthropic reject, according to their SDKs' types and documentation."""

import json
import re
from functools import cache
from typing import get_args

from aiohttp import web
lazy from anthropic.types import Model
lazy from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
lazy from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
lazy from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

# OpenAI's models from 5.4 on reason by default. Other model names in tests represent compatible servers.
_OPENAI_REASONING_MODEL = re.compile(r"gpt-(5\.[4-9]|[6-9])")
_OPENAI_SHUT_DOWN_MODELS = ("gpt-5", "gpt-5-mini", "gpt-5-nano", "o3")
_ANTHROPIC_CURRENT_MODEL = re.compile(r"claude-\w+-[5-9]")


class ProviderError(Exception):
    """An HTTP error response. `fields` go into the body's `error` object."""

    def __init__(self, status, message="", headers=None, **fields):
        self.status, self.headers = status, headers
        self.body = {
            "type": "error",
            "error": {"type": "invalid_request_error", "message": message, **fields},
        }

    def create_response(self):
        """Return this error as an aiohttp response."""
        return web.json_response(self.body, status=self.status, headers=self.headers)


@cache
def _get_parameter_names(endpoint):
    if endpoint == "messages":
        return {
            *MessageCreateParamsNonStreaming.__annotations__,
            "temperature",
        }  # earlier models still accept it
    if endpoint == "responses":
        return set(ResponseCreateParamsNonStreaming.__annotations__)
    return set(CompletionCreateParamsNonStreaming.__annotations__)


def _validate_parameter_names(endpoint, body):
    for name in body.keys() - _get_parameter_names(endpoint):
        raise ProviderError(400, f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")


def validate_openai_request(endpoint, body, output_format):
    """Raise ProviderError if OpenAI would reject `body` at `endpoint`, which is chat or responses."""
    _validate_parameter_names(endpoint, body)
    if body["model"] in _OPENAI_SHUT_DOWN_MODELS:
        raise ProviderError(404, "The model does not exist.", code="model_not_found")
    effort = body.get("reasoning_effort") or body.get("reasoning", {}).get("effort")
    if _OPENAI_REASONING_MODEL.match(body["model"]) and effort != "none":
        if "temperature" in body:
            raise ProviderError(400, "Unsupported value: 'temperature'.", param="temperature")
        if body.get("tools") and endpoint != "responses":
            raise ProviderError(400, "Function tools need /v1/responses.", param="reasoning_effort")
    if output_format:
        if not output_format["strict"] or not re.fullmatch(r"[\w-]{1,64}", output_format["name"], re.ASCII):
            raise ProviderError(400, "Invalid response format.", param="response_format")
        _validate_schema(output_format["schema"], {"oneOf", "allOf", "not", "default"})


def validate_anthropic_request(body, schema):
    """Raise ProviderError if Anthropic would reject `body` or its output `schema`."""
    _validate_parameter_names("messages", body)
    if body["model"] not in get_args(get_args(Model)[0]):
        raise ProviderError(404, f"model: {body['model']}", type="not_found_error")
    if _ANTHROPIC_CURRENT_MODEL.match(body["model"]):
        if "temperature" in body:
            raise ProviderError(400, "`temperature` is deprecated for this model.")
        if body.get("tool_choice", {}).get("type") in ("any", "tool"):
            raise ProviderError(400, "tool_choice: this model does not support forced tool use.")
    if schema:
        _validate_schema(schema, {"oneOf", "not", "maxItems", "minimum", "maximum", "maxLength"})


def _validate_schema(node, unsupported_keywords):
    """Raise ProviderError if `node` or a descendant uses `unsupported_keywords` or is not a strict schema.

    Both providers require that every object forbids additional properties and requires all its fields. OpenAI
    rejects a quotation mark or a newline in a literal.
    """
    if isinstance(node, dict):
        is_open_object = node.get("type") == "object" and (
            node.get("additionalProperties") is not False or set(node["required"]) != set(node["properties"])
        )
        literals = json.dumps([node.get("enum"), node.get("const")])
        if is_open_object or unsupported_keywords & node.keys() or '\\"' in literals or "\\n" in literals:
            raise ProviderError(400, "Invalid schema.", param="response_format")
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _validate_schema(child, unsupported_keywords)
