"""The outcome of a trial: its turns, check results, verdict and model usage."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, JsonValue

from storage.domain.base import Model, Text
from storage.domain.configuration import Customer
from storage.domain.messages import LocalizableText, Translatable
from storage.domain.simulations import CheckKind

Verdict = Literal["passed", "failed", "error", "unverifiable"]
VERDICTS: tuple[Verdict, ...] = ("passed", "failed", "error", "unverifiable")
TRANSCRIPT_REMOVED_REASON = Translatable("The transcript is no longer stored. The verdict stands.")
AgentKind = Literal["builtin", "fin", "http"]  # `http` is the URL in EVALDESK_AGENT
ReplayStatus = Literal["original_passes", "not_reproduced", "reproduced", "fixed", "confirmed", "regressed"]
ModelRole = Literal["agent", "customer", "judge", "operator"]
TerminationReason = Literal[
    "replied",  # one reply, as there were no follow-up instructions
    "resolved",
    "handoff",
    "closed",  # the real Fin ended the conversation without resolving it
    "customer_left",
    "max_replies",
    "agent_error",
    "customer_error",
    "not_played",
    "stopped",  # the run was cancelled, or exceeded its token budget
]


def _restore_removal_notice(reason: str) -> str:
    """Return the translatable form of TRANSCRIPT_REMOVED_REASON, which retention and erasure store as plain text."""
    return TRANSCRIPT_REMOVED_REASON if reason == TRANSCRIPT_REMOVED_REASON else reason


_Reason = Annotated[LocalizableText, AfterValidator(_restore_removal_notice)]


class Event(Model):
    """A step that the agent took to write a reply. For a "source", `detail` is the article passage that it used."""

    type: Literal["procedure", "skill", "connector", "source", "guidance"]
    name: Text
    detail: JsonValue = None


class Usage(Model):
    """The counts of model calls and tokens."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
        )

    @property
    def tokens(self) -> int:
        """The sum of input and output tokens."""
        return self.input_tokens + self.output_tokens


class Turn(Model):
    """One message that a trial generated after the simulation's initial messages."""

    role: Literal["customer", "agent"]
    text: Text
    events: tuple[Event, ...] | None = Field(
        None, description="None when the agent does not report its steps"
    )
    handoff: Literal["team", "workflow", "unknown"] | None = None
    resolved: bool = False
    closed: bool = False
    leaves: bool = False


class CheckResult(Model):
    """The verdict of one check, with its reason."""

    kind: CheckKind
    subject: Text = Field(description="The criterion, the name, or the expected handoff")
    verdict: Verdict
    reason: _Reason
    evidence: Text | None = Field(None, description="Fin's own words, verified to be in a reply under test")
    default: bool = False

    @property
    def is_transcript_removed(self) -> bool:
        return self.reason == TRANSCRIPT_REMOVED_REASON


class Result(Model):
    """The outcome of a finished trial. If the trial was not graded, `reason` says why."""

    verdict: Verdict
    ending: TerminationReason
    reason: _Reason = ""
    turns: tuple[Turn, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    customer: Customer | None = None
    audiences: tuple[str, ...] = ()
    not_honoured: tuple[LocalizableText, ...] = ()
    transcript_digest: str | None = Field(None, description="The MD5 of `turns`, once they have been removed")

    @property
    def is_transcript_removed(self) -> bool:
        return self.transcript_digest is not None


def combine_verdicts(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the most severe of `verdicts`, or "error" if there are none."""
    distinct_verdicts = set(verdicts)
    verdicts_by_severity: tuple[Verdict, ...] = ("failed", "error", "unverifiable", "passed")
    return next((verdict for verdict in verdicts_by_severity if verdict in distinct_verdicts), "error")
