"""Converts requests to LangChain's messages, and LangChain's messages to responses."""

import json
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.messages.content import ImageContentBlock, TextContentBlock
from langchain_core.utils.json import parse_json_markdown
from pydantic import BaseModel

from bot.llm import error_classification as causes
from bot.llm.errors import DEFAULT_SUBJECT, MalformedOutputError, ModelError
from bot.llm.messages import AssistantMessage, ChatMessage, ModelRequest, ToolCall, ToolResult, UserMessage
from storage.domain.messages import Translatable

# LangChain's normalized finish reasons, then those of Bedrock and Gemini, whose packages do not normalize them.
_FINISH_REASON_KEYS = (
    "normalized_finish_reason",
    "finish_reason",
    "stopReason",
    "stop_reason",
    "done_reason",
)
_FAILED_FINISH_REASONS = {
    "length": causes.TRUNCATED,
    "refusal": causes.REFUSED,
    "content_filter": causes.CONTENT_FILTERED,
    "context_exceeded": causes.CONTEXT_EXCEEDED,
    "max_tokens": causes.TRUNCATED,
    "model_context_window_exceeded": causes.CONTEXT_EXCEEDED,
    "content_filtered": causes.CONTENT_FILTERED,
    "guardrail_intervened": causes.CONTENT_FILTERED,
    "safety": causes.CONTENT_FILTERED,
    "prohibited_content": causes.CONTENT_FILTERED,
}
_MALFORMED_OUTPUT_CAUSE = Translatable(
    "{model} kept writing output that does not match the schema. Choose a model with JSON-schema output.",
    model=DEFAULT_SUBJECT,
)


def convert_messages(request: ModelRequest) -> list[BaseMessage]:
    """Return the system prompt and the messages of `request` as LangChain messages."""
    return [SystemMessage(request.system_prompt), *map(_convert_message, request.messages)]


def _convert_message(message: ChatMessage) -> BaseMessage:
    match message:
        case UserMessage(text, images) if images:
            blocks = [
                ImageContentBlock(type="image", mime_type=image.media_type, base64=image.encode_base64())
                for image in images
            ]
            return HumanMessage(content_blocks=[*blocks, TextContentBlock(type="text", text=text)])
        case UserMessage(text):
            return HumanMessage(text)
        case AssistantMessage(provider_message=AIMessage() as provider_message):
            return provider_message
        case AssistantMessage(text, calls):
            return AIMessage(
                text,
                tool_calls=[{"id": call.id, "name": call.name, "args": call.arguments} for call in calls],
            )
        case ToolResult(call_id, text):
            return ToolMessage(text, tool_call_id=call_id)


def convert_schema(schema: type[BaseModel]) -> dict[str, Any]:
    """Return the JSON schema without pydantic's field titles, which repeat the names and are billed on every call."""
    return {**_remove_titles(schema.model_json_schema()), "title": schema.__name__}


def _remove_titles(node: Any) -> Any:
    if isinstance(node, dict):
        return {
            key: _remove_titles(value)
            for key, value in node.items()
            if not (key == "title" and isinstance(value, str))
        }
    return [_remove_titles(item) for item in node] if isinstance(node, list) else node


def parse_response(message: AIMessage, schema: type[BaseModel] | None) -> BaseModel | AssistantMessage:
    """Return an instance of `schema` or, without one, the text and the tool calls of `message`."""
    for key in _FINISH_REASON_KEYS:
        if cause := _FAILED_FINISH_REASONS.get(str(message.response_metadata.get(key)).lower()):
            raise ModelError(cause)
    if message.invalid_tool_calls:
        raise MalformedOutputError(_MALFORMED_OUTPUT_CAUSE)
    if schema is None:
        calls = [ToolCall(call["id"] or "", call["name"], call["args"]) for call in message.tool_calls]
        return AssistantMessage(str(message.text), calls, message)
    try:
        # A provider with no JSON-schema output returns the value as the arguments of a forced tool call.
        return schema.model_validate(
            message.tool_calls[0]["args"] if message.tool_calls else _parse_json(message.text)
        )
    except ValueError, RecursionError:
        raise MalformedOutputError(_MALFORMED_OUTPUT_CAUSE) from None


def _parse_json(text: str) -> Any:
    """Parse the JSON value in `text`, which may follow a <think> block or be inside a Markdown code fence."""
    if not text.lstrip().startswith("{"):
        if not text.lstrip().startswith("```"):
            reasoning, closing_tag, final_text = text.partition("</think>")
            if "<think>" in reasoning and not closing_tag:
                raise ValueError("The output is unfinished reasoning, and any JSON in it is a draft")
            text = final_text if closing_tag else text
        text = text.replace("```JSON", "```json", 1)
    return parse_json_markdown(text, parser=_parse_single_value)


def _parse_single_value(text: str) -> Any:
    """Parse one JSON value. Unlike LangChain's default parser, raise on truncated JSON or a second object."""
    value, end = json.JSONDecoder(strict=False).raw_decode(text)
    if "{" in text[end:]:
        raise json.JSONDecodeError("More than one JSON value", "", end)
    return value
