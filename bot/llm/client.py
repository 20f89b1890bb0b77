"""The interface through which the rest of the application calls the model of each role."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict

from bot.llm.endpoint import Endpoint
from bot.llm.errors import RECOMMENDED_MODEL, ModelError
from bot.llm.messages import AssistantMessage, ChatMessage, ModelRequest, Tool, UserMessage
from bot.llm.model_names import LOCAL_MODEL_NAME
from bot.llm.usage import UsageTracker
from bot.settings import Settings
from storage.domain.messages import Translatable, create_context_message
from storage.domain.results import ModelRole
from storage.domain.setup_hints import create_setup_hint

_MODEL_INSTRUCTIONS = Translatable(
    "Set EVALDESK_MODEL to provider:name, such as {example}, or to local", example=RECOMMENDED_MODEL
)
MODEL_ROLES: tuple[ModelRole, ...] = get_args(ModelRole)
ROLE_NAMES: dict[ModelRole, Translatable] = {
    "agent": create_context_message("model role", "agent"),
    "customer": create_context_message("model role", "customer"),
    "judge": create_context_message("model role", "judge"),
    "operator": create_context_message("model role", "operator"),
}


class StructuredOutput(BaseModel):
    """The base class of a model's output schema. Strict JSON-schema output needs every field to be required.

    Providers cache schemas and restrict their strings, so users' text must never become part of one.
    """

    model_config = ConfigDict(extra="forbid", defer_build=True)


@dataclass(frozen=True)
class Model:
    """A model in one role. `name` and `endpoint` are None when no model is set."""

    role: ModelRole
    name: str | None
    endpoint: Endpoint | None
    retry_timeout_seconds: float

    @property
    def is_local(self) -> bool:
        """Whether this is the local model, which handles one call at a time and is fastest when consecutive
        prompts share a prefix.
        """
        return self.name == LOCAL_MODEL_NAME

    async def generate_output[T: BaseModel](
        self,
        schema: type[T],
        system_prompt: str,
        messages: str | Sequence[ChatMessage],
        usage_tracker: UsageTracker,
        *,
        deterministic: bool = False,
    ) -> T:
        """Return the model's response as an instance of `schema`, or raise ModelError. A string is sent as
        one user message.
        """
        history = [UserMessage(messages)] if isinstance(messages, str) else messages
        response: T = await self._send_request(
            system_prompt, history, usage_tracker, deterministic, schema=schema
        )
        return response

    async def generate_with_tools(
        self,
        tools: Sequence[Tool],
        system_prompt: str,
        messages: Sequence[ChatMessage],
        usage_tracker: UsageTracker,
    ) -> AssistantMessage:
        """Return the model's text and its calls of `tools`. The caller validates and runs the calls."""
        response: AssistantMessage = await self._send_request(
            system_prompt, messages, usage_tracker, tools=tuple(tools)
        )
        return response

    async def _send_request(
        self,
        system_prompt: str,
        messages: Sequence[ChatMessage],
        usage_tracker: UsageTracker,
        deterministic: bool = False,
        **output_options: Any,
    ) -> Any:
        if self.endpoint is None:
            raise ModelError(
                "No {role} model is set. {hint}.",
                role=ROLE_NAMES[self.role],
                hint=create_setup_hint(_MODEL_INSTRUCTIONS),
            )
        request = ModelRequest(
            system_prompt,
            messages,
            deterministic=deterministic or self.role in ("judge", "operator"),
            **output_options,
        )
        try:
            return await self.endpoint.send_request(
                self.role, request, usage_tracker, self.retry_timeout_seconds
            )
        except ModelError as error:
            error.subject = Translatable(
                "The {role} model ({name})", role=ROLE_NAMES[self.role], name=self.name
            )
            raise


def describe_missing_model(role: ModelRole | None = None) -> str:
    """Return the message that says that no model is set for `role`, and how to set one."""
    if role:
        return Translatable(
            "No {role} model is set. {hint}.", role=ROLE_NAMES[role], hint=_MODEL_INSTRUCTIONS
        )
    return Translatable("No model is set. {hint}.", hint=_MODEL_INSTRUCTIONS)


class ModelRegistry:
    """Creates the Model of each role. Roles with the same model name share one Endpoint."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._endpoints: dict[str, Endpoint] = {}

    def get_model(self, role: ModelRole, name: str | None = None) -> Model:
        """Return the model called `name`, or else the one that is set for `role`."""
        name = name or self._settings.get_model_name(role)
        if name and name not in self._endpoints:
            self._endpoints[name] = Endpoint(name, self._settings)
        return Model(role, name, self._endpoints[name] if name else None, self._settings.model_retry_seconds)

    async def preload_providers(self) -> None:
        """Import the providers' libraries now, so that no trial waits for that. An error is raised on first
        use instead.
        """
        endpoints = {self.get_model(role).endpoint for role in MODEL_ROLES}
        await asyncio.gather(
            *(endpoint.get_provider() for endpoint in endpoints if endpoint), return_exceptions=True
        )

    async def close(self) -> None:
        """Close every endpoint."""
        for endpoint in self._endpoints.values():
            await endpoint.close()
