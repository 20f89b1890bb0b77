"""Sends a single model request through LangChain. This module is slow to import, so it is loaded on demand."""

import asyncio
import inspect
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import httpx2
import langsmith
from langchain.chat_models import init_chat_model
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable, RunnableSequence
from pydantic import BaseModel
lazy import anthropic
lazy import openai

from bot.llm.conversion import convert_messages, convert_schema, parse_response
from bot.llm.error_classification import classify_call_error, classify_setup_error, validate_credential
from bot.llm.errors import ImagesUnsupportedError, ModelError, ModelTimeoutError, RejectedParameterError
from bot.llm.messages import AssistantMessage, ModelRequest, Tool
from storage.domain.messages import Translatable
from storage.domain.results import Usage
from storage.domain.setup_hints import create_setup_hint

MAX_INPUT_TOKENS = 1_000_000  # for a model whose context window LangChain does not know
_CONNECTION_LIMITS = httpx2.Limits(max_connections=1000, max_keepalive_connections=1000)
_OPENAI_PROVIDERS = ("openai", "azure_openai")

type _Options = tuple[tuple[str, Any], ...]


@dataclass(frozen=True)
class ProviderConfig:
    """A Provider's settings. `name` is LangChain's provider:model, and `options` are extra constructor arguments."""

    name: str
    timeout_seconds: float
    reasoning_effort: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)


class Provider:
    """The LangChain client of one model. It never retries, and omits parameters that the provider has rejected."""

    def __init__(self, config: ProviderConfig) -> None:
        # If LANGSMITH_TRACING were set for another program, it would send customers' transcripts to a third party.
        langsmith.configure(enabled=False)
        self.config = config
        self.rejected_parameters: set[str] = set()
        self._provider_name, _, self._model_name = config.name.partition(":")
        validate_credential(self._provider_name)
        self._http_client = self._create_http_client()
        self._get_chat_model = lru_cache(self._create_chat_model)
        self._get_runnable = lru_cache(maxsize=512)(self._create_runnable)
        chat_model = self._get_chat_model(())
        self.profile: dict[str, Any] = dict(chat_model.profile or {})
        self._has_effort_parameter = "reasoning_effort" in type(chat_model).model_fields

    async def close(self) -> None:
        """Close the HTTP client, if this provider has its own."""
        if self._http_client:
            await self._http_client.aclose()

    async def send_request(
        self, request: ModelRequest, record_usage: Callable[[Usage], None]
    ) -> BaseModel | AssistantMessage:
        """Send `request` once. `record_usage` is called for every attempt that the provider may bill."""
        self._validate_request(request)
        parameters = self._select_parameters(request)
        runnable = self._get_runnable(request.schema, request.tools, tuple(parameters.items()))
        try:
            async with asyncio.timeout(self.config.timeout_seconds):
                message = await runnable.ainvoke(convert_messages(request))
        except Exception as library_error:
            error = classify_call_error(library_error, self._provider_name, parameters, request.has_images)
            if isinstance(error, RejectedParameterError):
                self.rejected_parameters.add(error.parameter)
            elif isinstance(error, ModelTimeoutError):
                record_usage(Usage(calls=1, input_tokens=request.estimated_tokens))
            elif usage := getattr(getattr(library_error, "completion", None), "usage", None):
                # OpenAI's SDK raises on truncated or filtered output, and attaches the billed response.
                record_usage(
                    Usage(calls=1, input_tokens=usage.prompt_tokens, output_tokens=usage.completion_tokens)
                )
            raise error from None
        token_counts = message.usage_metadata
        record_usage(
            Usage(
                calls=1,
                input_tokens=token_counts["input_tokens"] if token_counts else 0,
                output_tokens=token_counts["output_tokens"] if token_counts else 0,
            )
        )
        return parse_response(message, request.schema)

    def _validate_request(self, request: ModelRequest) -> None:
        max_tokens = self.profile.get("max_input_tokens") or MAX_INPUT_TOKENS
        if request.estimated_tokens > max_tokens:
            raise ModelError(
                "{model} accepts at most {max_tokens:,} input tokens, and this request has about {token_count:,}. Shorten the simulation or the content.",
                max_tokens=max_tokens,
                token_count=request.estimated_tokens,
            )
        if request.has_images and self.profile.get("image_inputs") is False:
            raise ImagesUnsupportedError("{model} does not accept images.")
        if request.tools and self.profile.get("tool_calling") is False:
            raise ModelError("{model} does not accept tools.")

    def _select_parameters(self, request: ModelRequest) -> dict[str, Any]:
        """Return the optional parameters to send: those that apply, and that the provider has not rejected."""
        parameters: dict[str, Any] = {}
        effort, effort_levels = self.config.reasoning_effort, self.profile.get("reasoning_effort_levels")
        if effort and effort_levels and effort not in effort_levels:
            raise ModelError(
                "{model} does not accept the reasoning effort {effort}. {hint}.",
                effort=effort,
                hint=create_setup_hint(
                    Translatable(
                        "Change EVALDESK_REASONING_EFFORT={effort}. Use one of {levels}",
                        effort=effort,
                        levels=effort_levels,
                    )
                ),
            )
        if effort and self._has_effort_parameter and (effort_levels or not self.profile):
            parameters["reasoning_effort"] = effort
        # OpenAI's reasoning models accept a temperature only at effort "none", although their profiles list it.
        is_reasoning = parameters.get("reasoning_effort", "default" if effort_levels else "none") != "none"
        if request.deterministic and not is_reasoning and self.profile.get("temperature", True):
            parameters["temperature"] = 0
        if self._provider_name in _OPENAI_PROVIDERS and (self.profile.get("name") or request.tools):
            parameters["store"] = False  # by default, the Responses API keeps each transcript
        return {name: value for name, value in parameters.items() if name not in self.rejected_parameters}

    def _create_runnable(
        self, schema: type[BaseModel] | None, tools: tuple[Tool, ...], parameters: _Options
    ) -> Runnable[LanguageModelInput, AIMessage]:
        if schema is None:
            tool_definitions = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": convert_schema(tool.parameters),
                }
                for tool in tools
            ]
            chat_model = self._get_chat_model(parameters + self._select_tool_endpoint())
            return chat_model.bind_tools(tool_definitions) if tools else chat_model
        chat_model = self._get_chat_model(parameters)
        options: dict[str, Any] = {"strict": True} if self._provider_name in _OPENAI_PROVIDERS else {}
        # Anthropic's default method is a forced tool call, which its current models do not allow.
        has_schema_output = self._provider_name == "anthropic" or self.profile.get("structured_output")
        if has_schema_output and "method" in inspect.signature(chat_model.with_structured_output).parameters:
            options["method"] = "json_schema"
        sequence = chat_model.with_structured_output(convert_schema(schema), **options)
        if not isinstance(sequence, RunnableSequence):
            raise ModelError("{model} does not support structured output. Choose another model.")
        # The steps after the first would discard the usage and the finish reason, and complete truncated JSON.
        return sequence.first

    def _select_tool_endpoint(self) -> _Options:
        """Return the option that selects OpenAI's /v1/responses endpoint, if a request with tools should use
        it.

        OpenAI's reasoning models accept tools only there, but an OpenAI-compatible server may lack that
        endpoint.
        """
        is_openai_host = self._provider_name == "openai" and not (
            os.environ.get("OPENAI_BASE_URL") or self.config.options
        )
        if is_openai_host or (
            self._provider_name in _OPENAI_PROVIDERS and self.profile.get("reasoning_output")
        ):
            return (("use_responses_api", True),)
        return ()

    def _create_chat_model(self, parameters: _Options) -> BaseChatModel:
        # The timeout in `send_request` expires first. Anthropic's SDK rejects a large max_tokens without its own.
        options: dict[str, Any] = {"max_retries": 0, "timeout": math.ceil(self.config.timeout_seconds) + 1}
        options |= {**self.config.options, **dict(parameters)}
        if self._http_client:
            options["http_async_client"] = self._http_client
        try:
            chat_model: BaseChatModel = init_chat_model(
                self._model_name, model_provider=self._provider_name, **options
            )
        except Exception as error:
            raise classify_setup_error(error, self._provider_name) from None
        return chat_model

    def _create_http_client(self) -> Any:
        """Return an aiohttp transport for OpenAI's or Anthropic's SDK, whose default keeps only 100 idle connections."""
        if self._provider_name in _OPENAI_PROVIDERS:
            return openai.DefaultAioHttpClient(limits=_CONNECTION_LIMITS)
        if self._provider_name == "anthropic":
            return anthropic.DefaultAioHttpClient(limits=_CONNECTION_LIMITS)
        return None
