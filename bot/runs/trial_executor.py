"""The job that executes one batch of a run's trials."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

import structlog
from async_lru import alru_cache
from prometheus_client import Counter

from bot.judge.grading_input import CorrectedExample
from bot.llm.usage import TokenBudget, UsageTracker
from bot.runs import original_grading
from bot.runs.judge_context import create_judge, load_examples
from bot.runs.lifecycle import TRIALS_PER_JOB, finish_run_if_complete
from bot.services import agents, customers
from bot.services.context import Context
from bot.simulation.agent_context import AgentContext
from bot.simulation.agents.builtin import BuiltinAgent
from bot.simulation.agents.fin import FinAgent
from bot.simulation.agents.http import HttpAgent
from bot.simulation.agents.protocol import Agent
from bot.simulation.context_builder import build_agent_context
from bot.simulation.history_images import explain_missing_image
from bot.simulation.turn_loop import TrialParticipants, grade_transcript, run_trial
from storage import images, runs, trials
from storage.database import OUTAGE_ERRORS, Connection
from storage.domain.agents import get_capabilities
from storage.domain.configuration import Configuration, Customer
from storage.domain.errors import NotFoundError, TranscriptRemovedError, UserError
from storage.domain.images import ImageFile
from storage.domain.messages import Translatable
from storage.domain.results import ModelRole, Result, Turn, combine_verdicts
from storage.domain.runs import Run, Trial
from storage.erasure import ERASED_REPLAY_RESULT
from storage.fin_events import FinEventStore

log = structlog.get_logger()
TRIAL_COUNTER = Counter("evaldesk_trials", "Trials played", ["verdict"])
_SAVE_INTERVAL_SECONDS = 0.5
# With low concurrency, a token budget completes some trials instead of running out midway through all of them.
_MAX_CONCURRENCY_WITH_BUDGET = 4


def _create_error_result(reason: str) -> Result:
    return Result(verdict="error", ending="not_played", reason=reason)


async def run_batch(ctx: Context, run_id: int, trial_ids: list[int]) -> None:
    """Execute the trials `trial_ids` that have no result yet, and finish the run if they were its last."""
    async with ctx.db.connection() as connection:
        run = await runs.get_run(connection, run_id)
        pending_trials = [
            trial for trial in await trials.list_trials_by_id(connection, trial_ids) if trial.result is None
        ]
        assert run
        spent_tokens = (
            sum(usage.tokens for usage in (await trials.sum_usage(connection, run_id)).values())
            if run.token_budget
            else 0
        )
    if pending_trials:
        budget = TokenBudget(run.token_budget - spent_tokens) if run.token_budget else None
        async with original_grading.grade_originals_concurrently(ctx, run):
            await _BatchExecutor(
                ctx, run, await ctx.load_configuration(run.configuration), budget
            ).run_trials(pending_trials)
    async with ctx.db.transaction() as connection:
        await finish_run_if_complete(connection, run_id)


async def abandon_batch(ctx: Context, run_id: int, trial_ids: list[int]) -> None:
    """Record an error for each unfinished trial in `trial_ids`, after the batch's job has used up its retries."""
    async with ctx.db.transaction() as connection:
        reason = Translatable("The worker kept crashing on this trial. See its log, then run again.")
        await trials.close_unfinished(connection, run_id, _create_error_result(reason), trial_ids)
        await finish_run_if_complete(connection, run_id)


class _BatchExecutor:
    """Executes trials concurrently.

    Their turns and results are buffered and written together every _SAVE_INTERVAL_SECONDS, so no trial waits
    for a database write.
    """

    def __init__(
        self, ctx: Context, run: Run, configuration: Configuration, budget: TokenBudget | None
    ) -> None:
        self._ctx, self._run, self._configuration, self._budget = ctx, run, configuration, budget
        self._unsaved_progress: dict[int, trials.TrialProgress] = {}
        self._semaphore = asyncio.Semaphore(
            _MAX_CONCURRENCY_WITH_BUDGET if budget else 1 if self._uses_local_model else TRIALS_PER_JOB
        )
        # Trials with the same customer share one lookup.
        self._resolve_customer = alru_cache(maxsize=None)(self._fetch_customer)
        self._workspace_customers: dict[str, Customer] = {}
        self._examples: dict[str, list[CorrectedExample]] = {}
        query_role: ModelRole = (
            "agent" if get_capabilities(run.agent).uses_agent_model and not run.judged_from else "judge"
        )
        self._retriever = ctx.create_retriever(ctx.models.get_model(query_role, run.models.get(query_role)))
        self._image_files: dict[str, ImageFile] = {}
        customer_model = ctx.models.get_model("customer", run.models.get("customer"))
        self._participants = TrialParticipants(
            self._create_agent(), customer_model, create_judge(ctx, run.models.get("judge"))
        )

    @property
    def _uses_local_model(self) -> bool:
        """Whether the agent uses the local model, whose trials run one at a time.

        That model handles one call at a time, and is fastest on a prompt that continues the previous one.
        """
        return self._run.models.get("agent") == "local"

    def _create_agent(self) -> Agent:
        ctx = self._ctx
        if self._run.agent == "builtin":
            return BuiltinAgent(ctx.models.get_model("agent", self._run.models.get("agent")))
        if self._run.agent == "fin":
            return FinAgent(ctx.settings, ctx.intercom, FinEventStore(ctx.db))
        return HttpAgent(ctx.settings, ctx.http)

    async def run_trials(self, pending_trials: Sequence[Trial]) -> None:
        """Execute `pending_trials`, saving their progress periodically. Return early if the run is cancelled."""
        if any(trial.simulation.customer for trial in pending_trials):
            self._workspace_customers = await customers.load_workspace_customers(self._ctx)
        self._examples = await load_examples(self._ctx, {trial.key for trial in pending_trials})
        if digests := {digest for trial in pending_trials for digest in trial.simulation.image_digests}:
            async with self._ctx.db.connection() as connection:
                self._image_files = await images.load_files(connection, digests)
        trials_future = asyncio.gather(*map(self._run_and_record_trial, pending_trials))
        try:
            while not trials_future.done():
                await asyncio.wait([trials_future], timeout=_SAVE_INTERVAL_SECONDS)
                with suppress(
                    *OUTAGE_ERRORS
                ):  # progress stays buffered until the database is available again
                    async with self._ctx.db.connection() as connection:
                        await self._save_progress(connection)
                        if not trials_future.done() and not await runs.is_running(connection, self._run.id):
                            return
            trials_future.result()
        finally:
            trials_future.cancel()
            with suppress(asyncio.CancelledError, Exception):
                await trials_future
            if self._unsaved_progress:
                async with self._ctx.db.connection() as connection:
                    await self._save_progress(connection)

    async def _save_progress(self, connection: Connection) -> None:
        if saved_progress := dict(self._unsaved_progress):
            await trials.save_progress(connection, saved_progress)
            self._unsaved_progress = {
                trial_id: latest_progress
                for trial_id, latest_progress in self._unsaved_progress.items()
                if latest_progress is not saved_progress.get(trial_id)
            }

    async def _run_and_record_trial(self, trial: Trial) -> None:
        usage_tracker = UsageTracker(rank=self._run.size, budget=self._budget, usage=dict(trial.usage))
        async with self._semaphore:
            try:
                result = await self._compute_result(trial, usage_tracker)
            except UserError as error:
                result = _create_error_result(error.message)
            except OUTAGE_ERRORS:
                raise
            except Exception:
                log.exception("trial_crashed", trial=trial.id)
                result = _create_error_result(
                    Translatable(
                        "Evaldesk itself failed on this trial. Its log has the details under trial {trial_id}.",
                        trial_id=trial.id,
                    )
                )
        TRIAL_COUNTER.labels(result.verdict).inc()
        self._unsaved_progress[trial.id] = trials.TrialProgress(
            result.turns, dict(usage_tracker.usage), result
        )

    async def _compute_result(self, trial: Trial, usage_tracker: UsageTracker) -> Result:
        simulation, run = trial.simulation, self._run
        if simulation.erased:
            return ERASED_REPLAY_RESULT
        if reason := explain_missing_image(simulation, self._image_files):
            return Result(verdict="unverifiable", ending="not_played", reason=reason)
        if run.judged_from:
            return await self._regrade_trial(trial, usage_tracker)
        if run.agent not in agents.list_agents(self._ctx.settings):
            return _create_error_result(
                Translatable(
                    "This run is for {agent}, which the worker does not have. Give it the same agent settings as the web process.",
                    agent=run.agent,
                )
            )
        customer, is_customer_missing = None, False
        if simulation.customer and get_capabilities(run.agent).accepts_customer:
            try:
                customer = await self._resolve_customer(simulation.customer)
            except NotFoundError:
                if not simulation.replay:
                    raise
                is_customer_missing = True

        def record_turns(turns: Sequence[Turn]) -> None:
            self._unsaved_progress[trial.id] = trials.TrialProgress(tuple(turns), dict(usage_tracker.usage))

        result = await run_trial(
            simulation,
            self._create_agent_context(trial, customer),
            self._participants,
            usage_tracker,
            trial.progress,
            record_turns,
            self._examples.get(trial.key, ()),
        )
        if is_customer_missing:
            note = Translatable("the conversation's customer, who was not found: the Test customer stood in")
            return result.model_copy(update={"not_honoured": (*result.not_honoured, note)})
        return result

    async def _regrade_trial(self, trial: Trial, usage_tracker: UsageTracker) -> Result:
        """Grade the transcript of the corresponding trial in the source run, without calling the agent."""
        async with self._ctx.db.connection() as connection:
            source_result = await trials.get_corresponding_result(
                connection, trial.id, self._run.judged_from or 0
            )
        if source_result.is_transcript_removed:  # removed after this run was started
            raise TranscriptRemovedError(self._run.judged_from or 0)
        if not source_result.checks:  # the source trial ended early, so there is nothing to grade
            return source_result
        checks = await grade_transcript(
            trial.simulation,
            self._create_agent_context(trial, source_result.customer),
            source_result.turns,
            self._participants.judge,
            usage_tracker,
            self._examples.get(trial.key, ()),
        )
        return source_result.model_copy(
            update={"checks": tuple(checks), "verdict": combine_verdicts(check.verdict for check in checks)}
        )

    async def _fetch_customer(self, name: str) -> Customer:
        return await customers.resolve_customer(self._ctx, name, self._workspace_customers)

    def _create_agent_context(self, trial: Trial, customer: Customer | None) -> AgentContext:
        return build_agent_context(
            trial.simulation,
            # The timestamp distinguishes this trial from one with the same id in another database.
            conversation_id=f"{self._run.created_at:%Y%m%d%H%M%S%f}-{trial.id}",
            customer=customer,
            configuration=self._configuration,
            release=self._run.release,
            now=datetime.now(UTC),
            retriever=self._retriever,
            image_files=self._image_files,
        )
