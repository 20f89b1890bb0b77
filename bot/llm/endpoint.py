"""Applies the retry policy and the concurrency limit to the requests for one model."""

import asyncio
import time
from dataclasses import dataclass

from pydantic import BaseModel

from bot.llm.concurrency_limiter import ConcurrencyLimiter, Slot
from bot.llm.errors import (
    RECOMMENDED_MODEL,
    ModelError,
    ModelTimeoutError,
    ProviderUnavailableError,
    RateLimitError,
)
from bot.llm.local.process import LOCAL_TIMEOUT_SECONDS, LocalServer, escape_control_tokens
from bot.llm.messages import AssistantMessage, ModelRequest
from bot.llm.model_names import LOCAL_MODEL_NAME, is_model_name
from bot.llm.retry_policy import MAX_REQUESTED_WAIT_SECONDS, create_retry_loop
from bot.llm.usage import FAILURE_COUNTER, UsageTracker
from bot.settings import Settings
from storage.domain.results import ModelRole
lazy from bot.llm.provider import Provider, ProviderConfig

MIN_PAUSE_SECONDS = 1  # the pause after a rate limit response that has no Retry-After header


@dataclass
class _Outage:
    """A period, since `started_at`, in which every call has failed. `paused_seconds` of it were waits that
    the provider requested.
    """

    started_at: float
    message: str
    paused_seconds: float = 0


class Endpoint:
    """One named model, with the concurrency limit and the outage state that all its callers share."""

    def __init__(self, name: str, settings: Settings) -> None:
        self._name, self._settings = name, settings
        self._limiter = ConcurrencyLimiter(1 if name == LOCAL_MODEL_NAME else settings.model_concurrency)
        self._local_server = LocalServer(settings) if name == LOCAL_MODEL_NAME else None
        self._provider: Provider | None = None
        self._provider_lock = asyncio.Lock()
        self._outage: _Outage | None = None

    async def get_provider(self) -> Provider:
        """Return the provider. Create it on first use, and start the local server if it is needed and not running."""
        async with self._provider_lock:
            if self._local_server and not self._local_server.is_running:
                await self.close()
            if self._provider is None:
                local_options = await self._local_server.start_process() if self._local_server else None
                self._provider = await asyncio.to_thread(self._create_provider, local_options)
            return self._provider

    def _create_provider(self, local_options: dict[str, object] | None) -> Provider:
        if local_options:
            return Provider(ProviderConfig("openai:local", LOCAL_TIMEOUT_SECONDS, options=local_options))
        if not is_model_name(self._name):
            raise ModelError(
                "{model} is not a model name. Write provider:name, such as {example}, or local.",
                example=RECOMMENDED_MODEL,
            )
        return Provider(
            ProviderConfig(self._name, self._settings.model_timeout_seconds, self._settings.reasoning_effort)
        )

    async def close(self) -> None:
        """Close the provider and stop the local server. The next request starts them again."""
        if self._provider:
            await self._provider.close()
            self._provider = None
        if self._local_server:
            await self._local_server.stop_process()

    async def send_request(
        self,
        role: ModelRole,
        request: ModelRequest,
        usage_tracker: UsageTracker,
        retry_timeout_seconds: float,
    ) -> BaseModel | AssistantMessage:
        """Send `request`, retrying on RetryableModelError. Every billed attempt is recorded in `usage_tracker`."""
        if self._local_server:
            request = escape_control_tokens(request)
        requested_at = time.monotonic()

        async def send_once() -> BaseModel | AssistantMessage:
            async with self._limiter.acquire_slot(usage_tracker.rank) as slot:
                self._raise_if_outage_persists(requested_at)
                while pause_seconds := self._limiter.pause_seconds:
                    if not retry_timeout_seconds:
                        raise ModelError(
                            "{model} is rate limited for another {seconds} s.", seconds=round(pause_seconds)
                        )
                    await asyncio.sleep(pause_seconds)
                usage_tracker.require_budget()
                return await self._call_provider(role, request, usage_tracker, slot)

        return await create_retry_loop(retry_timeout_seconds)(send_once)

    def _raise_if_outage_persists(self, requested_at: float) -> None:
        """Raise ModelError if a call made at `requested_at` has spent longer than the retry timeout in the
        current outage.

        Queued calls therefore fail together, instead of each exhausting its own retries in turn.
        """
        if outage := self._outage:
            allowed_seconds = self._settings.model_retry_seconds + min(
                outage.paused_seconds, MAX_REQUESTED_WAIT_SECONDS
            )
            if time.monotonic() - max(outage.started_at, requested_at) > allowed_seconds:
                raise ModelError(outage.message)

    async def _call_provider(
        self, role: ModelRole, request: ModelRequest, usage_tracker: UsageTracker, slot: Slot
    ) -> BaseModel | AssistantMessage:
        provider = await self.get_provider()
        started_at = time.monotonic()
        try:
            response = await provider.send_request(
                request, lambda usage: usage_tracker.record_usage(role, usage, time.monotonic() - started_at)
            )
        except ModelError as error:
            FAILURE_COUNTER.labels(role).inc()
            self._record_failure(error, slot)
            raise
        self._outage = None
        self._limiter.record_success(slot, (time.monotonic() - started_at) / provider.config.timeout_seconds)
        return response

    def _record_failure(self, error: ModelError, slot: Slot) -> None:
        if not isinstance(error, ProviderUnavailableError):
            self._outage = None
            return
        outage = self._outage = self._outage or _Outage(time.monotonic(), error.cause)
        if isinstance(error, RateLimitError):
            outage.paused_seconds += max(0, error.retry_after_seconds - self._limiter.pause_seconds)
            self._limiter.record_rate_limit(error.retry_after_seconds or MIN_PAUSE_SECONDS)
        elif isinstance(error, ModelTimeoutError):
            self._limiter.record_timeout(slot)
