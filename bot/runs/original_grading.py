"""Grades the original reply of a replay against its checks, separately from any new reply."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from weakref import WeakValueDictionary

import structlog

from bot.judge.checks import get_criteria, grade_checks
from bot.judge.grading_input import GradingInput, Judge
from bot.llm.usage import UsageTracker
from bot.runs.judge_context import create_judge
from bot.services.context import Context
from bot.simulation.agent_context import AgentContext
from bot.simulation.context_builder import build_agent_context
from bot.simulation.history_images import explain_missing_image
from bot.simulation.turn_loop import grade_transcript
from storage import documents, images, jobs, original_verdicts, replay_history, runs, trials
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID, Document
from storage.domain.messages import Translatable
from storage.domain.results import CheckResult, ModelRole, Turn
from storage.domain.runs import Run
from storage.domain.simulations import ReplyCheck, Simulation
from storage.original_verdicts import FINAL_VERDICTS, compute_digest

log = structlog.get_logger()
MAX_CONCURRENT_GRADINGS = 8
MAX_REVISIONS_PER_SWEEP = 200
BACKGROUND_RANK = 10**9  # queued model calls of trials go first
NOT_GRADED_REASON = Translatable("It has not been graded yet.")
StoredVerdicts = Mapping[tuple[str, str], CheckResult]

# By simulation key. Jobs and batches in one process wait for a grading in progress instead of repeating it.
# They cannot share its result, because another revision of the simulation may have other criteria.
_grading_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()


def get_original_reply(simulation: Simulation) -> str:
    """Return the text of the original reply, or "" if `simulation` has none."""
    return (simulation.replay and simulation.replay.original) or ""


def _create_original_turn(simulation: Simulation) -> Turn:
    handoff = simulation.replay and simulation.replay.original_handoff
    return Turn(
        role="agent", text=get_original_reply(simulation), handoff=None if handoff == "none" else handoff
    )


class _StoredJudge:
    """A judge that returns the stored results on one original reply, and an error where there is none."""

    version = "stored"

    def __init__(self, document: Document[Simulation], stored_verdicts: StoredVerdicts) -> None:
        self._key, self._original_reply, self._stored_verdicts = (
            document.key,
            get_original_reply(document.body),
            stored_verdicts,
        )

    def prepare_criteria(self, criteria: Sequence[str], usage_tracker: UsageTracker) -> None:
        pass

    async def grade_criteria(
        self, grading_input: GradingInput, usage_tracker: UsageTracker
    ) -> list[CheckResult]:
        return [self.get_result(criterion) for criterion in grading_input.criteria]

    def get_result(self, criterion: str) -> CheckResult:
        return self._stored_verdicts.get(
            (self._key, compute_digest(self._original_reply, criterion))
        ) or CheckResult(kind="reply", subject=criterion, verdict="error", reason=NOT_GRADED_REASON)


async def _get_no_articles() -> list[str]:
    return []


async def get_original_results(
    document: Document[Simulation], stored_verdicts: StoredVerdicts
) -> list[CheckResult]:
    """Return the result of every check on the original reply, without a model call."""
    simulation = document.body
    grading_input = GradingInput(
        initial_messages=simulation.initial_messages,
        turns=[_create_original_turn(simulation)],
        criteria=get_criteria(simulation),
        get_articles=_get_no_articles,
    )
    results = await grade_checks(
        simulation, grading_input, _StoredJudge(document, stored_verdicts), UsageTracker()
    )
    handoff = simulation.replay and simulation.replay.original_handoff
    # With follow-up instructions the check is on the end of the conversation, which one reply does not show.
    is_handoff_known = handoff is not None and not (handoff == "none" and simulation.follow_up)
    unverifiable_fields = {
        "verdict": "unverifiable",
        "reason": Translatable("The conversation does not show whether Fin handed off."),
    }
    return [
        result.model_copy(update=unverifiable_fields)
        if result.kind == "handoff" and not is_handoff_known
        else result
        for result in results
    ]


async def create_main_agent_context(ctx: Context, simulation: Simulation, role: ModelRole) -> AgentContext:
    """Return the agent context of `simulation` on main, with the Test customer.

    The model for `role` writes the search queries.
    """
    async with ctx.db.connection() as connection:
        digest = await documents.pin_configuration(connection, MAIN_BRANCH_ID)
        image_files = await images.load_files(connection, simulation.image_digests)
    return build_agent_context(
        simulation,
        conversation_id="original",
        customer=None,
        configuration=await ctx.load_configuration(digest),
        release=None,
        now=datetime.now(UTC),
        retriever=ctx.create_retriever(ctx.models.get_model(role)),
        image_files=image_files,
    )


async def judge_original(
    ctx: Context, simulation: Simulation, criteria: Sequence[str], judge: Judge, usage_tracker: UsageTracker
) -> list[CheckResult]:
    """Return the result of each of `criteria` on the original reply of `simulation`."""
    if reason := explain_missing_image(simulation):
        return [
            CheckResult(kind="reply", subject=criterion, verdict="unverifiable", reason=reason)
            for criterion in criteria
        ]
    checks = tuple(ReplyCheck(reply=criterion) for criterion in criteria)
    simulation = simulation.model_copy(update={"checks": checks, "handoff": None})
    agent_context = await create_main_agent_context(ctx, simulation, "judge")
    return list(
        await grade_transcript(
            simulation, agent_context, [_create_original_turn(simulation)], judge, usage_tracker
        )
    )


async def save_results(
    ctx: Context, simulation_key: str, original_reply: str, results: Sequence[CheckResult]
) -> None:
    """Store the check `results` of a replay's original reply, and refresh the cards that show the replay."""
    if not results:
        return
    async with ctx.db.transaction() as connection:
        await original_verdicts.save_verdicts(connection, simulation_key, original_reply, results)
        await _refresh_cards(connection, [simulation_key], include_results=True)


async def grade_originals(ctx: Context, revision_ids: Sequence[int], model_name: str | None = None) -> None:
    """Grade the original replies of `revision_ids` on each criterion without a final verdict, and store the
    results.

    Do nothing if no judge model is configured.
    """
    model = ctx.models.get_model("judge", model_name)
    if model.name is None or not revision_ids:
        return
    async with ctx.db.connection() as connection:
        revisions = await documents.load_revisions(connection, revision_ids)
    judge = create_judge(ctx, model.name)
    semaphore = asyncio.Semaphore(1 if model.is_local else MAX_CONCURRENT_GRADINGS)

    async def grade_revision(document: Document[Simulation]) -> None:
        async with semaphore, _grading_locks.setdefault(document.key, asyncio.Lock()):
            await _grade_missing_criteria(ctx, document, judge)

    async with asyncio.TaskGroup() as tasks:
        for revision in revisions.values():
            if (
                isinstance(revision.body, Simulation)
                and get_original_reply(revision.body)
                and get_criteria(revision.body)
            ):
                tasks.create_task(grade_revision(Document(revision.key, revision.revision, revision.body)))


async def _grade_missing_criteria(ctx: Context, document: Document[Simulation], judge: Judge) -> None:
    async with ctx.db.connection() as connection:
        stored_judge = _StoredJudge(
            document, await original_verdicts.load_verdicts(connection, [document.key])
        )
    criteria = [
        criterion
        for criterion in dict.fromkeys(get_criteria(document.body))
        if stored_judge.get_result(criterion).verdict not in FINAL_VERDICTS
    ]
    if criteria:
        results = await judge_original(
            ctx, document.body, criteria, judge, UsageTracker(rank=BACKGROUND_RANK)
        )
        await save_results(ctx, document.key, get_original_reply(document.body), results)


async def grade_ungraded_originals(ctx: Context, change_id: int | None = None) -> None:
    """Grade the ungraded original replies in `change_id`.

    Without `change_id`, grade up to MAX_REVISIONS_PER_SWEEP revisions from main and all pending changes.
    """
    async with ctx.db.connection() as connection:
        revision_ids = await original_verdicts.find_ungraded_revisions(
            connection, change_id, None if change_id else MAX_REVISIONS_PER_SWEEP
        )
    await grade_originals(ctx, revision_ids)


async def _grade_for_run(ctx: Context, run: Run) -> None:
    if model_name := run.models.get("judge"):
        async with ctx.db.connection() as connection:
            revision_ids = await replay_history.list_replay_revisions(connection, run.id)
        await grade_originals(ctx, revision_ids, model_name)


@asynccontextmanager
async def grade_originals_concurrently(ctx: Context, run: Run) -> AsyncIterator[None]:
    """Grade the originals of `run` concurrently with the block, and wait for them unless `run` was cancelled."""
    task = asyncio.create_task(_grade_for_run(ctx, run))
    try:
        yield
        async with ctx.db.connection() as connection:
            is_running = await runs.is_running(connection, run.id)
        if is_running:
            await asyncio.wait([task])
    finally:
        task.cancel()
        (error,) = await asyncio.gather(task, return_exceptions=True)
        # A failure is only logged: a periodic job retries it, and the run's verdicts do not depend on it.
        if isinstance(error, Exception):
            log.error("original_grading_failed", run=run.id, exc_info=error)


async def refresh_cards_after_run(ctx: Context, run_id: int) -> None:
    """Refresh the cards that show the status of a replay in `run_id`."""
    async with ctx.db.connection() as connection:
        await _refresh_cards(
            connection, list(await trials.load_samples(connection, [run_id])), include_results=False
        )


async def _refresh_cards(connection: Connection, keys: Sequence[str], *, include_results: bool) -> None:
    card_references = await replay_history.list_card_references(
        connection, keys, include_results=include_results
    )
    await jobs.announce_updates(connection, *card_references)
