"""The judge's stored inputs: its analyses of criteria, and the verdicts that users marked as wrong."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from bot.judge.grader import ModelJudge
from bot.judge.grading_input import CorrectedExample, Judge
from bot.services.context import Context
from storage import trials
from storage.criterion_analyses import CriterionAnalysisStore
from storage.domain.results import Turn

MAX_EXAMPLES_PER_CHECK = 3


def create_judge(ctx: Context, model_name: str | None = None) -> Judge:
    """Return a judge that uses `model_name`, or the configured judge model if it is None."""
    return ModelJudge(ctx.models.get_model("judge", model_name), CriterionAnalysisStore(ctx.db))


async def load_examples(ctx: Context, simulation_keys: Collection[str]) -> dict[str, list[CorrectedExample]]:
    """Return the newest MAX_EXAMPLES_PER_CHECK marked verdicts of each check as examples, by simulation key."""
    async with ctx.db.connection() as connection:
        marked_trials = [
            trial
            for trial in await trials.list_disputed_trials(connection, simulation_keys)
            if not trial.is_transcript_removed
        ]
    examples: dict[str, list[CorrectedExample]] = defaultdict(list)
    for trial in sorted(marked_trials, key=lambda trial: -trial.id):
        for check_index, check in enumerate(trial.result.checks if trial.result else ()):
            check_examples = [
                example for example in examples[trial.key] if example.criterion == check.subject
            ]
            # If the same transcript was marked twice, only the newer mark is used.
            is_new = all(_get_texts(example.turns) != _get_texts(trial.turns) for example in check_examples)
            if check_index in trial.marked_wrong and is_new and len(check_examples) < MAX_EXAMPLES_PER_CHECK:
                examples[trial.key].append(
                    CorrectedExample(check.subject, trial.turns, met=check.verdict == "failed")
                )
    return examples


def _get_texts(turns: Sequence[Turn]) -> list[str]:
    return [turn.text for turn in turns]
