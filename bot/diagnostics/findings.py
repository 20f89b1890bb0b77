"""The result of a probe, and the error handling that all probes share."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Literal

from bot.llm.errors import ModelError
from bot.simulation.agents.protocol import AgentError
from storage.domain.errors import MissingSettingError, UserError
from storage.domain.messages import Translatable
from storage.domain.results import ModelRole
from storage.domain.setup_hints import expand_setup_hints

type FindingState = Literal["ok", "note", "broken"]
type Probe = Callable[[], Awaitable[list[Finding]]]
PROBE_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Finding:
    """One line of the report. The `text` of a broken finding names the setting, permission or step that fixes it."""

    subject: str
    state: FindingState
    text: str
    model_roles: tuple[ModelRole, ...] = ()  # set if the subject is a model

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", expand_setup_hints(self.text))  # the Set-up page shows the hints too


async def create_finding(
    subject: str,
    request: Awaitable[tuple[FindingState, str]],
    address_setting: str,
    timeout_seconds: float | None = PROBE_TIMEOUT_SECONDS,
) -> Finding:
    """Await `request` and return its state and text. An expected error or a timeout becomes a broken finding.

    `address_setting` names the variable to check when `request` does not finish within `timeout_seconds`.
    """
    try:
        async with asyncio.timeout(timeout_seconds):
            return Finding(subject, *await request)
    except MissingSettingError as error:
        return Finding(subject, "broken", error.instructions)
    except (UserError, ModelError, AgentError) as error:
        return Finding(subject, "broken", error.message)
    except TimeoutError:
        return Finding(
            subject,
            "broken",
            Translatable(
                "No response within {seconds} s. Check the network and {variable}.",
                seconds=timeout_seconds,
                variable=address_setting,
            ),
        )
