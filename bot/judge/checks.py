"""Grades all the checks of a simulation."""

from collections.abc import Sequence

from bot.judge.event_checks import grade_handoff, grade_step
from bot.judge.grading_input import GradingInput, Judge
from bot.judge.text_checks import grade_text
from bot.llm.usage import UsageTracker
from storage.domain.results import CheckResult
from storage.domain.simulations import ReplyCheck, ReplyContains, ReplyExcludes, Simulation


def get_criteria(simulation: Simulation) -> list[str]:
    """Return the text of each reply check of `simulation`. These are the checks that a model grades."""
    return [check.reply for check in simulation.checks if isinstance(check, ReplyCheck)]


async def grade_checks(
    simulation: Simulation, grading_input: GradingInput, judge: Judge, usage_tracker: UsageTracker
) -> Sequence[CheckResult]:
    """Return one result for each check of `simulation`, in order, followed by the result of the handoff check."""
    judge_results = iter(
        await judge.grade_criteria(grading_input, usage_tracker) if grading_input.criteria else ()
    )
    results = []
    for check in simulation.checks:
        match check:
            case ReplyCheck():
                results.append(next(judge_results))
            case ReplyContains() | ReplyExcludes():
                results.append(grade_text(check, grading_input.turns))
            case _:
                results.append(grade_step(check, grading_input.turns))
    if expected_handoff := simulation.expected_handoff:
        results.append(grade_handoff(expected_handoff, grading_input.turns, simulation.has_default_check))
    return results
