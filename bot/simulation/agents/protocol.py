"""The protocol of an agent under test, and the errors that it may raise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from bot.llm.usage import UsageTracker
from bot.simulation.agent_context import AgentContext
from storage.domain.messages import Translatable
from storage.domain.results import Turn
from storage.domain.simulations import Simulation


@dataclass(frozen=True)
class Compatibility:
    """Whether an agent can run a simulation as written.

    If `unsupported_reason` is set, the trial is unverifiable. `ignored_inputs` describes the inputs that the
    trial runs without.
    """

    unsupported_reason: str | None = None
    ignored_inputs: tuple[str, ...] = ()


class TurnError(Exception):
    """A turn could not be generated. `message` becomes the trial's reason."""

    def __init__(self, message: Translatable) -> None:
        super().__init__(message)
        self.message = message


class AgentError(TurnError):
    """The agent gave no usable reply. The message is shown to users, so it must not contain a secret."""


class ImagesNotReadError(TurnError):
    """The agent did not read the images in the history, so its reply cannot be graded."""


class Agent(Protocol):
    """An agent under test."""

    async def check_compatibility(self, simulation: Simulation, agent_context: AgentContext) -> Compatibility:
        """Return whether this agent can run `simulation`, and which of its inputs it ignores."""

    async def generate_reply(
        self, agent_context: AgentContext, turns: Sequence[Turn], usage_tracker: UsageTracker
    ) -> Turn:
        """Return the agent's next turn after `turns`. Raise AgentError or ImagesNotReadError on failure."""
