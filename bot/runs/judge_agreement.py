"""Measures how often a judge agrees with labels, such as the verdicts that users marked as wrong."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.judge.grader import ModelJudge
from bot.judge.grading_input import GradingInput
from bot.llm.usage import UsageTracker
from bot.runs import lifecycle
from bot.services.context import Context
from storage import trials
from storage.domain.labeled_cases import LabeledCase
from storage.domain.results import CheckResult, Turn
from storage.domain.simulations import Message


async def list_marked_labels(ctx: Context) -> list[LabeledCase]:
    """Return a label for each verdict that is marked as wrong, expecting the opposite verdict.

    Trials that have images, or whose transcript was removed, are omitted.
    """
    async with ctx.db.connection() as connection:
        disputed_trials = await trials.list_disputed_trials(connection)
    return [
        LabeledCase(
            id=f"trial {trial.id}, check {check_index + 1}",
            history=trial.simulation.initial_messages,
            transcript=tuple(Message(role=turn.role, text=turn.text) for turn in trial.turns),
            articles=tuple(
                str(event.detail)
                for turn in trial.turns
                for event in turn.events or ()
                if event.type == "source"
            ),
            criterion=check.subject,
            expected=check.verdict == "failed",
        )
        for trial in disputed_trials
        if not trial.is_transcript_removed
        for check_index, check in enumerate(trial.result.checks if trial.result else ())
        if check_index in trial.marked_wrong and not trial.simulation.image_digests  # a label holds only text
    ]


async def count_marks_without_transcript(ctx: Context) -> int:
    """Return the number of marks that `list_marked_labels` omits because their transcript was removed."""
    async with ctx.db.connection() as connection:
        disputed_trials = await trials.list_disputed_trials(connection)
    return sum(len(trial.marked_wrong) for trial in disputed_trials if trial.is_transcript_removed)


@dataclass(frozen=True)
class JudgeAgreement:
    """A judge's results on a set of labels. `outcomes` pairs each label with its result."""

    outcomes: Sequence[tuple[LabeledCase, CheckResult]]
    model_call_count: int

    def count_outcomes(self, expected: bool, verdict: str | None = None) -> int:
        """Return the number of labels with this `expected` value, and with this `verdict` if one is given."""
        return sum(
            label.expected == expected and verdict in (None, result.verdict)
            for label, result in self.outcomes
        )

    @property
    def agreed_count(self) -> int:
        return self.count_outcomes(True, "passed") + self.count_outcomes(False, "failed")

    @property
    def false_pass_count(self) -> int:
        """The number of cases labelled as failing that the judge passed."""
        return self.count_outcomes(False, "passed")

    @property
    def false_fail_count(self) -> int:
        """The number of cases labelled as passing that the judge failed."""
        return self.count_outcomes(True, "failed")

    @property
    def ungraded_count(self) -> int:
        return len(self.outcomes) - self.agreed_count - self.false_pass_count - self.false_fail_count


async def measure_agreement(
    ctx: Context,
    labels: Sequence[LabeledCase],
    model_name: str | None,
    on_graded: Callable[[LabeledCase, CheckResult], None],
) -> JudgeAgreement:
    """Grade `labels` with the judge `model_name`, and call `on_graded` with each result.

    The judge gets no examples, because they would reveal the marked verdicts that it is measured against.
    """
    model, usage_tracker = ctx.models.get_model("judge", model_name), UsageTracker()
    judge = ModelJudge(model)
    semaphore = asyncio.Semaphore(1 if model.is_local else lifecycle.TRIALS_PER_JOB)

    async def grade_label(label: LabeledCase) -> tuple[LabeledCase, CheckResult]:
        async def get_articles() -> Sequence[str]:
            return label.articles

        first_reply_index = next(
            (i for i, message in enumerate(label.transcript) if message.role == "agent"), 0
        )
        turns = [
            Turn(role="agent" if message.role == "agent" else "customer", text=message.text)
            for message in label.transcript[first_reply_index:]
        ]
        initial_messages = (*label.history, *label.transcript[:first_reply_index])
        async with semaphore:
            (result,) = await judge.grade_criteria(
                GradingInput(
                    initial_messages=initial_messages,
                    turns=turns,
                    criteria=[label.criterion],
                    get_articles=get_articles,
                ),
                usage_tracker,
            )
        on_graded(label, result)
        return label, result

    outcomes = await asyncio.gather(*map(grade_label, labels))
    return JudgeAgreement(outcomes, sum(usage.calls for usage in usage_tracker.usage.values()))
