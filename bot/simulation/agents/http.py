"""The team's own agent, called with one HTTP POST for each turn."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import Annotated, Any, Literal

import aiohttp
from pydantic import AfterValidator, BaseModel, JsonValue, ValidationError
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_chain, wait_fixed

from bot.http_responses import read_body
from bot.llm.usage import UsageTracker
from bot.settings import Settings
from bot.simulation.agent_context import AgentContext
from bot.simulation.agents.protocol import AgentError, Compatibility, ImagesNotReadError
from storage.domain.base import Content, Name, list_field_errors
from storage.domain.configuration import TargetedContent
from storage.domain.json_text import sanitize_json
from storage.domain.messages import Translatable
from storage.domain.results import Event, Turn
from storage.domain.setup_hints import create_setup_hint
from storage.domain.simulations import Simulation

MAX_RESPONSE_BYTES = 1_000_000
MAX_DETAIL_DEPTH = 100  # the parser that reads a stored trial stops at 200 levels
# A request is retried only after one of these statuses or a connection error, which show it was not accepted.
_RETRY_STATUSES = (429, 502, 503)
_IMAGE_REJECTION_STATUSES = (400, 413, 415, 422)
_RETRY_DELAYS_SECONDS = (0.5, 2.0, 5.0)


class _StatusError(Exception):
    def __init__(self, status: int) -> None:
        self.status = status


def _normalize_detail(value: JsonValue, depth: int = 0) -> JsonValue:
    """Return `value` as it can be stored and read back: NaN and infinities become null."""
    if depth > MAX_DETAIL_DEPTH:
        raise ValueError(f"The nesting exceeds {MAX_DETAIL_DEPTH} levels")
    if isinstance(value, dict):
        return {key: _normalize_detail(child, depth + 1) for key, child in value.items()}
    if isinstance(value, list):
        return [_normalize_detail(child, depth + 1) for child in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _ResponseEvent(BaseModel):
    type: str
    name: Name
    detail: Annotated[JsonValue, AfterValidator(_normalize_detail)] = None


class _AgentResponse(BaseModel):
    reply: Content
    handoff: Literal["none", "team", "workflow"] | None = None
    resolved: bool | None = None
    events: list[_ResponseEvent] | None = None
    images_read: bool | None = None


class HttpAgent:
    """An agent that posts the conversation to the URL in the settings and validates the JSON response."""

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self._settings, self._http = settings, http

    async def check_compatibility(self, simulation: Simulation, agent_context: AgentContext) -> Compatibility:
        """Accept any simulation, unless a Release's configuration is sent and an audience rule cannot be evaluated."""
        return Compatibility(agent_context.explain_unknown_visibility() if agent_context.release else None)

    async def generate_reply(
        self, agent_context: AgentContext, turns: Sequence[Turn], usage_tracker: UsageTracker
    ) -> Turn:
        """Post the conversation and return the response as a turn. Events of unknown types are dropped."""
        try:
            response = _AgentResponse.model_validate_json(
                sanitize_json(
                    await self._post_with_retries(
                        _build_request_body(agent_context, turns), bool(agent_context.images)
                    )
                )
            )
        except ValidationError as error:
            field, problem = list_field_errors(error)[0]
            raise AgentError(
                Translatable(
                    "The agent's answer breaks the contract: {field}: {problem}.",
                    field=field or "body",
                    problem=problem,
                )
            ) from None
        if agent_context.images and not response.images_read:
            raise ImagesNotReadError(
                Translatable('The history has an image, and the agent did not answer "images_read": true.')
            )
        handoff = None if response.handoff == "none" else response.handoff
        if not response.reply.strip() and not handoff:
            raise AgentError(Translatable("The agent's reply was empty."))
        events = [
            Event.model_validate(dict(event))
            for event in response.events or ()
            if event.type in ("procedure", "skill", "connector", "source")
        ]
        return Turn(
            role="agent",
            text=response.reply,
            events=None if response.events is None else tuple(events),
            handoff=handoff,
            resolved=bool(response.resolved),
        )

    async def _post_with_retries(self, body: dict[str, Any], has_images: bool) -> bytes:
        """Post `body` and return the response body. Raise AgentError or ImagesNotReadError on failure."""
        settings = self._settings
        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_retryable),
            stop=stop_after_attempt(len(_RETRY_DELAYS_SECONDS) + 1),
            wait=wait_chain(
                *(wait_fixed(min(delay, settings.model_retry_seconds)) for delay in _RETRY_DELAYS_SECONDS)
            ),
            reraise=True,
        )
        try:
            return await retrying(self._post_once, body)
        except _StatusError as error:
            if has_images and error.status in _IMAGE_REJECTION_STATUSES:
                raise ImagesNotReadError(
                    Translatable(
                        "The history has an image, and the agent rejected the request with HTTP {status}.",
                        status=error.status,
                    )
                ) from None
            message = Translatable(
                "The agent at {address} answered HTTP {status}. Check it and its address, then run again.",
                address=settings.agent_name,
                status=error.status,
            )
            if error.status in (401, 403):
                raise AgentError(
                    Translatable(
                        "The agent at {address} answered HTTP {status}. {hint}.",
                        address=settings.agent_name,
                        status=error.status,
                        hint=create_setup_hint(
                            Translatable("Check {variable}", variable="EVALDESK_AGENT_AUTH")
                        ),
                    )
                ) from None
        except TimeoutError:
            message = Translatable(
                "The agent at {address} did not answer within {seconds:g} s. Check it and its address, then run again.",
                address=settings.agent_name,
                seconds=settings.agent_timeout_seconds,
            )
        except aiohttp.ClientError, ValueError:
            message = Translatable(
                "The agent at {address} could not be reached. Check it and its address, then run again.",
                address=settings.agent_name,
            )
        raise AgentError(message)

    async def _post_once(self, body: dict[str, Any]) -> bytes:
        settings = self._settings
        headers = {"Authorization": settings.agent_auth.get_secret_value()} if settings.agent_auth else {}
        timeout = aiohttp.ClientTimeout(total=settings.agent_timeout_seconds)
        async with self._http.post(
            settings.agent, json=body, headers=headers, timeout=timeout, allow_redirects=False
        ) as response:
            if not 200 <= response.status < 300:
                raise _StatusError(response.status)
            if (response_body := await read_body(response, MAX_RESPONSE_BYTES)) is None:
                raise AgentError(Translatable("The agent's answer is over the limit of 1 MB."))
            return response_body


def _is_retryable(error: BaseException) -> bool:
    if isinstance(error, _StatusError):
        return error.status in _RETRY_STATUSES
    return isinstance(error, aiohttp.ClientConnectionError) and not isinstance(error, TimeoutError)


def _build_request_body(agent_context: AgentContext, turns: Sequence[Turn]) -> dict[str, Any]:
    """Return the JSON body for the next turn. It includes the visible configuration only for a Release."""
    customer_fields = (
        agent_context.customer.model_dump(mode="json", exclude={"json_sources"})
        if agent_context.customer
        else {"name": "Test customer"}
    )
    messages: list[dict[str, Any]] = [
        {"role": message.role, "text": message.text} for message in agent_context.get_messages(turns)
    ]
    for index, images in agent_context.images_by_message.items():
        messages[index]["images"] = [
            {"media_type": image.media_type, "data": image.encode_base64()} for image in images
        ]
    body = {
        "conversation_id": agent_context.conversation_id,
        "messages": messages,
        "customer": {
            **customer_fields,
            "attributes": agent_context.attributes,
            "test": agent_context.customer is None,
        },
        "brand": agent_context.brand,
        "channel": agent_context.channel,
        "time": agent_context.time.isoformat(),
        "connector_responses": {
            **{
                connector.name: connector.response
                for connector in agent_context.configuration.connectors
                if connector.response is not None and agent_context.is_visible(connector)
            },
            **agent_context.connector_responses,
        },
    }
    if agent_context.release:
        body["release"] = agent_context.release
        body["configuration"] = {
            section.name: [
                item.model_dump(mode="json", exclude={"intercom", "json_sources"})
                for item in getattr(agent_context.configuration, section.name)
                if not isinstance(item, TargetedContent) or agent_context.is_visible(item)
            ]
            for section in fields(agent_context.configuration)
        }
    return body
