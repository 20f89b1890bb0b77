"""Grades procedure, skill, connector and handoff checks from the agent's events, without a model."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from storage.domain.base import normalize_name
from storage.domain.messages import Translatable
from storage.domain.results import CheckResult, Turn, Verdict
from storage.domain.simulations import (
    ConnectorCheck,
    Handoff,
    ProcedureSwitched,
    ProcedureTriggered,
    SkillCheck,
)

StepCheck = ProcedureTriggered | ProcedureSwitched | SkillCheck | ConnectorCheck


class _StepReasons(NamedTuple):
    """The reasons for one type of event: when the agent reported some, reported none, or reports no events."""

    present: Translatable
    absent: Translatable
    unreported: Translatable


_EVENT_TYPES = {
    "procedure_triggered": "procedure",
    "procedure_switched": "procedure",
    "skill": "skill",
    "connector": "connector",
}
_STEP_REASONS = {
    "procedure": _StepReasons(
        Translatable("Fin started {names}.", names=()),
        Translatable("Fin started no procedure."),
        Translatable("This agent does not report which procedures it started."),
    ),
    "skill": _StepReasons(
        Translatable("Fin used {names}.", names=()),
        Translatable("Fin used no skill."),
        Translatable("This agent does not report which skills it used."),
    ),
    "connector": _StepReasons(
        Translatable("Fin called {names}.", names=()),
        Translatable("Fin called no connector."),
        Translatable("This agent does not report which connectors it called."),
    ),
}
_HANDOFF_REASONS = {
    "none": Translatable("Fin did not hand off."),
    "team": Translatable("Fin handed off to a team or teammate."),
    "workflow": Translatable("Fin handed off to a workflow."),
    "unknown": Translatable("Fin handed off, and this agent does not say where to."),
}


def grade_step(check: StepCheck, turns: Sequence[Turn]) -> CheckResult:
    """Grade `check` against the events in `turns`. An unmet check is unverifiable if the agent reports no events."""
    replies = [turn for turn in turns if turn.role == "agent"]
    event_type = _EVENT_TYPES[check.kind]
    reasons = _STEP_REASONS[event_type]
    names = [event.name for turn in replies for event in turn.events or () if event.type == event_type]
    if isinstance(check, ProcedureSwitched):
        expected_switch = check.procedure_switched
        switches = [
            (old_name, new_name)
            for old_name, new_name in pairwise(names)
            if normalize_name(old_name) != normalize_name(new_name)
        ]
        is_met = any(
            _matches_name(old_name, expected_switch.from_) and _matches_name(new_name, expected_switch.to)
            for old_name, new_name in switches
        )
        reason = _describe_switches(switches)
    else:
        is_met = any(_matches_name(name, check.subject) for name in names)
        quoted_names = [Translatable("“{name}”", name=name) for name in dict.fromkeys(names)]
        reason = reasons.present.replace_parameters(names=quoted_names) if names else reasons.absent
    verdict: Verdict = "passed" if is_met else "failed"
    if not is_met and any(turn.events is None for turn in replies):
        verdict, reason = "unverifiable", reasons.unreported
    return CheckResult(kind=check.kind, subject=check.subject, verdict=verdict, reason=reason)


def _describe_switches(switches: Sequence[tuple[str, str]]) -> Translatable:
    if not switches:
        return Translatable("Fin did not switch procedures.")
    descriptions = [
        Translatable("then from “{old_name}” to “{new_name}”", old_name=old_name, new_name=new_name)
        if index
        else Translatable("from “{old_name}” to “{new_name}”", old_name=old_name, new_name=new_name)
        for index, (old_name, new_name) in enumerate(switches)
    ]
    return Translatable("Fin switched {switches}.", switches=descriptions)


def _matches_name(name: str, expected_name: str | None) -> bool:
    """Return whether `name` equals `expected_name` after normalization. None matches any name."""
    return expected_name is None or normalize_name(name) == normalize_name(expected_name)


def grade_handoff(expected: Handoff, turns: Sequence[Turn], is_default: bool) -> CheckResult:
    """Compare the first handoff in `turns` with `expected`.

    The result is unverifiable if a handoff is expected and the agent does not report its destination.
    `is_default` marks a check that the simulation does not state explicitly.
    """
    actual = next((turn.handoff for turn in turns if turn.handoff), "none")
    verdict: Verdict = "passed" if actual == expected else "failed"
    if actual == "unknown" and expected != "none":
        verdict = "unverifiable"
    return CheckResult(
        kind="handoff",
        subject=expected,
        verdict=verdict,
        reason=_HANDOFF_REASONS[actual],
        default=is_default,
    )
