"""Regrading stored transcripts, and marking verdicts as wrong."""

from collections import Counter

import prompts
from bot.judge.grader import JUDGE_VERSION
from bot.runs import lifecycle
from bot.services import lookup
from bot.services.context import Context
from storage import documents, jobs, runs, trials
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Actor, Document
from storage.domain.errors import TranscriptRemovedError, UserError
from storage.domain.results import CheckResult
from storage.domain.runs import Run, RunSetup
from storage.domain.simulations import Simulation

_GRADING_FIELDS = {"title", "eval", "checks", "handoff", "require"}


def _can_grade_with(current: Simulation, executed: Simulation, trial_count: int) -> bool:
    """Return whether the transcripts of `executed` can be graded with the checks of `current`.

    The two may differ only in _GRADING_FIELDS, and `current` may require at most `trial_count` trials.
    """
    if current.require and current.require.of > trial_count:
        return False
    return current.model_dump(exclude=_GRADING_FIELDS) == executed.model_dump(exclude=_GRADING_FIELDS)


async def regrade_run(ctx: Context, actor: Actor, run_id: int, request_key: str | None = None) -> Run:
    """Start a run that grades the transcripts of `run_id` with the current checks and judge.

    The original run is not modified. A run and the repeats that a comparison added to it are graded together,
    whichever of them `run_id` identifies.
    """
    async with ctx.db.transaction() as connection:
        run_id = (
            lookup.require_record(await runs.get_run(connection, run_id), "run", run_id).repeat_of or run_id
        )
        run = lookup.require_record(await runs.get_run(connection, run_id, for_update=True), "run", run_id)
        if request_key and (existing_run := await runs.get_run_by_request_key(connection, request_key)):
            return existing_run
        if any(
            summary.status == "running"
            for summary in await runs.summarize_with_repeats(connection, {run_id, run.source_run or run_id})
        ):
            raise UserError(
                "Run {run_id} is still going; judge it again once it has ended.",
                run_id=run_id,
            )
        source_trials = await trials.list_with_repeats(connection, run_id)
        if any(trial.is_transcript_removed for trial in source_trials):
            raise TranscriptRemovedError(run_id)
        current_simulations = {
            document.key: document
            for document in await documents.find_documents(
                connection, Simulation, keys={trial.key for trial in source_trials}
            )
        }
        planned_trials, trial_counts = [], Counter(trial.key for trial in source_trials)
        for trial in source_trials:
            simulation = current_simulations.get(trial.key)
            if simulation is None or not _can_grade_with(
                simulation.body, trial.simulation, trial_counts[trial.key]
            ):
                simulation = Document(trial.key, trial.revision, trial.simulation)
            planned_trials.append(simulation)
        models = run.models | lifecycle.get_required_models(
            ctx, run.agent, [document.body for document in planned_trials], ["judge"]
        )
        setup_overrides = {
            "models": models,
            "prompts": prompts.compute_digests(),
            "judge_version": JUDGE_VERSION,
            "judged_from": run_id,
            "source_run": run.source_run or run_id,
            "repeat_of": None,
            "token_budget": None,
        }
        setup = RunSetup(
            **{**run.model_dump(by_alias=False, include=set(RunSetup.model_fields)), **setup_overrides}
        )
        return await lifecycle.create_run(ctx, connection, actor, setup, planned_trials, request_key)


async def mark_verdict(ctx: Context, trial_id: int, check_index: int, is_wrong: bool) -> None:
    """Mark the verdict of one check of a trial as wrong, or remove the mark if `is_wrong` is False.

    The verdict itself does not change. A mark becomes an example for later gradings of that check, and a
    label for `judge_agreement.measure_agreement`.
    """
    async with ctx.db.transaction() as connection:
        trial = lookup.require_record(await trials.get_trial(connection, trial_id), "trial")
        if trial.is_transcript_removed:
            raise TranscriptRemovedError(trial.run)
        checks = trial.result.checks if trial.result else ()
        if not (0 <= check_index < len(checks) and is_disputable(checks[check_index])):
            raise UserError("Only a reply check that passed or failed can be marked as wrong.")
        await trials.set_verdict_mark(connection, trial_id, check_index, is_wrong)
        await jobs.announce_updates(
            connection, *(CardReference(CardKind.TRIAL, trial_id), CardReference(CardKind.RUN, trial.run))
        )


def is_disputable(check: CheckResult) -> bool:
    """Return whether `check` can be marked as wrong: it is a graded reply check whose transcript is still stored."""
    return check.kind == "reply" and check.verdict in ("passed", "failed") and not check.is_transcript_removed
