"""Registers the background jobs that belong to no transport (Slack and the Inbox register their own)."""

from functools import partial

from bot import schedules
from bot.content import fixes
from bot.replays import auto_publish, retention
from bot.runs import comparisons, original_grading, trial_executor
from bot.services.context import Context
from storage.domain.card_references import CardKind, CardReference
from storage.job_types import (
    AdvanceFixJob,
    ApplyRetentionJob,
    GradeOriginalsJob,
    GradeRemainingOriginalsJob,
    HandleArticleChangeJob,
    RunTrialsJob,
    StartDueRunsJob,
    SuggestChecksJob,
)
from storage.jobs import JobRegistry


def register_jobs(ctx: Context, registry: JobRegistry) -> None:
    """Add the job handlers, the periodic jobs and the listener for run updates to `registry`."""

    async def handle_run_update(card_reference: CardReference) -> None:
        """If `card_reference` is a run's, update the comparisons, reports and cards that depend on the run."""
        if card_reference.kind is CardKind.RUN:
            await comparisons.advance_comparisons(ctx)
            await schedules.notify_if_verdicts_changed(ctx, card_reference.row_id)
            await original_grading.refresh_cards_after_run(ctx, card_reference.row_id)

    registry.register_task(
        RunTrialsJob,
        lambda job: trial_executor.run_batch(ctx, job.run_id, job.trial_ids),
        lambda job: trial_executor.abandon_batch(ctx, job.run_id, job.trial_ids),
    )
    registry.register_task(
        AdvanceFixJob,
        lambda job: fixes.advance_fix(ctx, job.fix_id),
        lambda job: fixes.abandon_fix(ctx, job.fix_id),
    )
    registry.register_task(
        SuggestChecksJob, lambda job: auto_publish.suggest_checks(ctx, job.simulation_key, job.change_id)
    )
    registry.register_task(
        GradeOriginalsJob, lambda job: original_grading.grade_ungraded_originals(ctx, job.change_id)
    )
    registry.register_task(
        HandleArticleChangeJob, lambda job: schedules.handle_article_change(ctx, job.changed_at)
    )
    registry.register_periodic_task(
        GradeRemainingOriginalsJob, partial(original_grading.grade_ungraded_originals, ctx)
    )
    registry.register_periodic_task(StartDueRunsJob, partial(schedules.start_due_runs, ctx))
    registry.register_periodic_task(ApplyRetentionJob, partial(retention.apply_retention, ctx))
    registry.update_listeners.append(handle_run_update)
