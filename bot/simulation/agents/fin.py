"""The real Fin, called through the Fin Agent API. Each conversation is billed, so none is ever started twice."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import reduce
from typing import Any, Protocol

from bot.intercom.client import IntercomClient
from bot.intercom.conversations import SYNTHETIC_ID_PREFIX
from bot.intercom.errors import NotProcessedError
from bot.intercom.html import html_to_text
from bot.llm.usage import UsageTracker
from bot.settings import Settings
from bot.simulation.agent_context import AgentContext
from bot.simulation.agents.protocol import AgentError, Compatibility
from bot.simulation.audiences import CONVERSATION_PREFIX
from storage.domain.errors import UnavailableError, UserError
from storage.domain.fin import FinEvent
from storage.domain.messages import Translatable
from storage.domain.results import Turn
from storage.domain.setup_hints import create_setup_hint
from storage.domain.simulations import Message, Simulation

MAX_HISTORY_MESSAGES = 10
MAX_ATTRIBUTES = 10
_POLL_INTERVAL_SECONDS = 0.2
_UNRESOLVED_REASON = "Conversation finished without resolution"


class FinEventStore(Protocol):
    """Durable storage for the turns sent to Fin and the events received from it.

    Fin replies by webhook, which may reach any web process, so the worker reads the events from this store.
    """

    async def claim_turn(self, conversation_id: str, turn_index: int) -> tuple[bool, datetime]:
        """Record an attempt to send a turn. Return whether it is the first attempt, and the time of the first."""

    async def set_sent_time(self, conversation_id: str, turn_index: int, sent_at: datetime) -> None:
        """Replace the turn's local send time with Intercom's `sent_at`, which is on the same clock as Fin's events."""

    async def list_events(self, conversation_id: str) -> list[FinEvent]:
        """Return every event received for `conversation_id`, in no particular order."""


class FinAgent:
    """An agent that sends each customer message to Fin and waits for the webhook events of its reply."""

    def __init__(self, settings: Settings, intercom: IntercomClient, event_store: FinEventStore) -> None:
        self._settings, self._intercom, self._event_store = settings, intercom, event_store

    async def check_compatibility(self, simulation: Simulation, agent_context: AgentContext) -> Compatibility:
        """Return whether the Fin Agent API accepts the inputs of `simulation`."""
        return check_compatibility(simulation, agent_context.release)

    async def generate_reply(
        self, agent_context: AgentContext, turns: Sequence[Turn], usage_tracker: UsageTracker
    ) -> Turn:
        """Send the customer's last message, unless an earlier attempt already did, and wait for Fin's reply."""
        conversation_id = SYNTHETIC_ID_PREFIX + agent_context.conversation_id
        is_first_attempt, sent_at = await self._event_store.claim_turn(conversation_id, len(turns))
        send_error = None
        if is_first_attempt:
            try:
                receipt = await self._intercom.send_to_fin(
                    "reply" if turns else "start", _build_request_body(conversation_id, agent_context, turns)
                )
            except UserError as error:
                if isinstance(error, NotProcessedError) or not isinstance(error, UnavailableError):
                    raise AgentError(error.message) from None
                send_error = error  # The request may have been processed, in which case events follow.
            else:
                if receipt.rejected_attributes:
                    raise AgentError(
                        Translatable(
                            "Intercom refused these attributes: {names}. Define them in the workspace, or remove them from the simulation.",
                            names=list(receipt.rejected_attributes),
                        )
                    )
                sent_at = receipt.created_at_ms or sent_at
                await self._event_store.set_sent_time(conversation_id, len(turns), sent_at)
        return await self._wait_for_turn(conversation_id, sent_at, send_error)

    async def _wait_for_turn(
        self, conversation_id: str, sent_at: datetime, send_error: UnavailableError | None
    ) -> Turn:
        """Poll the events since `sent_at` until they form a complete turn. Raise AgentError on timeout.

        Message parts can arrive after the status that ends the turn, so the turn is returned only after a
        period with no new event.
        """
        deadline = time.monotonic() + self._settings.agent_timeout_seconds
        event_count, last_event_at = 0, time.monotonic()
        while True:
            all_events = await self._event_store.list_events(conversation_id)
            events = [event for event in all_events if event.created_at_ms >= sent_at]
            if len(events) != event_count:
                event_count, last_event_at = len(events), time.monotonic()
            turn = _parse_turn(events)
            if turn and time.monotonic() - last_event_at >= self._settings.fin_debounce_seconds:
                return turn
            if turn is None and time.monotonic() > deadline:
                raise AgentError(
                    Translatable(
                        "Fin did not finish its reply within {seconds:g} s, and was not asked again, since that is billed. {explanation}",
                        seconds=self._settings.agent_timeout_seconds,
                        explanation=self._explain_timeout(bool(all_events), send_error),
                    )
                )
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    def _explain_timeout(self, has_events: bool, send_error: UnavailableError | None) -> str:
        if send_error:
            return Translatable("The request failed: {cause}", cause=send_error.message)
        if has_events:
            return Translatable(
                "Fin's events do arrive. {hint}.",
                hint=create_setup_hint(Translatable("If it needs longer, raise EVALDESK_AGENT_TIMEOUT")),
            )
        return Translatable(
            "No event arrived. Check that Fin's callback URL is {url}. {hint}.",
            url=f"{self._settings.base_url}/intercom/fin",
            hint=create_setup_hint(Translatable("Also check FIN_WEBHOOK_SECRET")),
        )


def check_compatibility(simulation: Simulation, release: str | None) -> Compatibility:
    """Return whether the Fin Agent API accepts the inputs of `simulation`.

    An unsupported input that an author set makes the trial unverifiable. One that a replay inherited from its
    conversation, such as the brand, is only listed as ignored.
    """
    conversation_attribute_count = sum(name.startswith(CONVERSATION_PREFIX) for name in simulation.attributes)
    context_inputs = {
        Translatable("a fixed time"): simulation.time,
        Translatable("a real customer"): simulation.customer,
        Translatable("a brand"): simulation.brand,
        Translatable("the email channel"): simulation.channel == "email",
    }
    unsupported_inputs = {
        Translatable("a Release"): release,
        Translatable("an image outside the customer's last message"): any(
            image.sha256 and image.message != _find_question_index(simulation.initial_messages)
            for image in simulation.images
        ),
        Translatable("a connector override"): simulation.connector_responses,
        Translatable("a history of more than {maximum} messages", maximum=MAX_HISTORY_MESSAGES): len(
            simulation.initial_messages
        )
        - 1
        > MAX_HISTORY_MESSAGES,
        Translatable("more than {maximum} attributes", maximum=MAX_ATTRIBUTES): max(
            conversation_attribute_count, len(simulation.attributes) - conversation_attribute_count
        )
        > MAX_ATTRIBUTES,
        **({} if simulation.replay else context_inputs),
    }
    if descriptions := [description for description, is_present in unsupported_inputs.items() if is_present]:
        alternatives = reduce(
            lambda first, second: Translatable("{first} or {second}", first=first, second=second),
            descriptions,
        )
        return Compatibility(
            Translatable(
                "The real Fin cannot be given {inputs}. Run this on the built-in agent.", inputs=alternatives
            )
        )
    recorded_inputs = {
        Translatable("recorded connector responses"): simulation.replay
        and simulation.replay.recorded_responses
    }
    return Compatibility(
        ignored_inputs=tuple(
            description
            for description, is_present in {**context_inputs, **recorded_inputs}.items()
            if is_present
        )
    )


def _find_question_index(history: Sequence[Message]) -> int:
    """Return the index of the customer's last message, which is the only one that can have attachments."""
    return max(index for index, message in enumerate(history) if message.role == "customer")


def _build_request_body(
    conversation_id: str, agent_context: AgentContext, turns: Sequence[Turn]
) -> dict[str, Any]:
    """Return the body of /fin/start if `turns` is empty, else the body of /fin/reply."""
    # Intercom drops a message whose timestamp it has seen in the last five minutes, so timestamps are distinct.
    now = time.time()

    def create_message(author: str, text: str, age_seconds: int = 0) -> dict[str, str]:
        timestamp = (
            datetime.fromtimestamp(now - age_seconds, UTC)
            .isoformat(timespec="milliseconds")
            .replace("+00:00", "Z")
        )
        return {"author": author, "body": text, "timestamp": timestamp, "timestamp_ms": timestamp}

    # Intercom merges these fields into the user's record, so each conversation has a new user with no email.
    user: dict[str, Any] = {"id": conversation_id, "name": "Evaldesk test customer"}
    if turns:
        return {
            "conversation_id": conversation_id,
            "user": user,
            "message": create_message("user", turns[-1].text),
        }
    history = list(agent_context.initial_messages)
    question = history.pop(_find_question_index(history))
    attachments = [
        {
            "type": "file",
            "name": f"image-{image_number}.{image.media_type.removeprefix('image/')}",
            "content_type": image.media_type,
            "data": image.encode_base64(),
        }
        for image_number, image in enumerate(agent_context.images, 1)
    ]
    user_attributes = {
        name: value
        for name, value in agent_context.attributes.items()
        if not name.startswith(CONVERSATION_PREFIX)
    }
    conversation_attributes = {
        name.removeprefix(CONVERSATION_PREFIX): value
        for name, value in agent_context.attributes.items()
        if name not in user_attributes
    }
    return {
        "conversation_id": conversation_id,
        "user": {**user, "attributes": user_attributes},
        "message": create_message("user", question.text),
        **({"attachments": attachments} if attachments else {}),
        "conversation_metadata": {
            "history": [
                create_message(
                    "user" if history_message.role == "customer" else "agent",
                    history_message.text,
                    len(history) - index,
                )
                for index, history_message in enumerate(history)
            ],
            "attributes": conversation_attributes,
        },
    }


def _parse_turn(events: Sequence[FinEvent]) -> Turn | None:
    """Return the agent turn that `events` form, or None if it is not complete yet."""
    parts = sorted((event.message for event in events if event.message), key=lambda part: part.timestamp_ms)
    text = "\n\n".join(html_to_text(part.body) for part in parts)
    reasons_by_status = {event.status: event.reason for event in events}
    is_escalated = "escalated" in reasons_by_status and reasons_by_status["escalated"] != _UNRESOLVED_REASON
    is_closed = "complete" in reasons_by_status or "escalated" in reasons_by_status
    if is_escalated:
        return Turn(
            role="agent",
            text=text,
            handoff="team" if reasons_by_status["escalated"] == "Routed to team" else "unknown",
        )
    if is_closed or "resolved" in reasons_by_status or (text and "awaiting_user_reply" in reasons_by_status):
        return Turn(role="agent", text=text, resolved="resolved" in reasons_by_status, closed=is_closed)
    return None
