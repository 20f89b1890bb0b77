"""Grades the checks on literal text, without a model."""

from collections.abc import Sequence

from bot.text.quote_matching import find_literal
from storage.domain.messages import Translatable
from storage.domain.results import CheckResult, Turn
from storage.domain.simulations import ReplyContains, ReplyExcludes


def grade_text(check: ReplyContains | ReplyExcludes, turns: Sequence[Turn]) -> CheckResult:
    """Grade whether the agent's replies in `turns` contain, or do not contain, the text of `check`."""
    span = find_literal(check.subject, [turn.text for turn in turns if turn.role == "agent"])
    return CheckResult(
        kind=check.kind,
        subject=check.subject,
        verdict="passed" if bool(span) == isinstance(check, ReplyContains) else "failed",
        reason=Translatable("Fin wrote this text.") if span else Translatable("Fin did not write this text."),
        evidence=span and span.text,
    )
