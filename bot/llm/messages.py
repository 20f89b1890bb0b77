"""Requests to a model and its responses, as types that do not import LangChain."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

CHARACTERS_PER_TOKEN = 4


@dataclass(frozen=True)
class Image:
    """An image attached to a user message."""

    media_type: str
    data: bytes = field(repr=False)

    def encode_base64(self) -> str:
        """Return `data` as a Base64 string."""
        return base64.b64encode(self.data).decode()


@dataclass(frozen=True)
class UserMessage:
    """A message to the model."""

    text: str
    images: Sequence[Image] = ()


@dataclass(frozen=True)
class ToolCall:
    """The model's request to call the tool `name` with `arguments`."""

    id: str
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class AssistantMessage:
    """A message from the model.

    `provider_message` is the unconverted message. It holds the signed reasoning that must be sent back with a
    tool result.
    """

    text: str
    tool_calls: Sequence[ToolCall] = ()
    provider_message: Any = field(default=None, repr=False, compare=False)


@dataclass(frozen=True)
class ToolResult:
    """The output of the tool call `call_id`."""

    call_id: str
    text: str


type ChatMessage = UserMessage | AssistantMessage | ToolResult


@dataclass(frozen=True)
class Tool:
    """A tool that the model may call. `parameters` is the schema of its arguments."""

    name: str
    description: str
    parameters: type[BaseModel]


@dataclass(frozen=True)
class ModelRequest:
    """A request for an instance of `schema` or, if that is None, for text and calls of `tools`.

    `deterministic` requests temperature 0 from the models that allow it.
    """

    system_prompt: str
    messages: Sequence[ChatMessage]
    schema: type[BaseModel] | None = None
    tools: tuple[Tool, ...] = ()
    deterministic: bool = False

    @property
    def estimated_tokens(self) -> int:
        return (
            len(self.system_prompt) + sum(len(message.text) for message in self.messages)
        ) // CHARACTERS_PER_TOKEN

    @property
    def has_images(self) -> bool:
        return any(isinstance(message, UserMessage) and message.images for message in self.messages)
