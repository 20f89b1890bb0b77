"""Starting, cancelling and ending runs."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import prompts
from bot.judge.grader import JUDGE_VERSION
from bot.llm.client import describe_missing_model
from bot.runs import reports
from bot.runs.cost_limit import find_unconfirmed_cost
from bot.services import agents, lookup
from bot.services.authorization import require_publisher
from bot.services.context import Context
from bot.simulation.agents import fin
from bot.simulation.history_images import explain_missing_image
from storage import changes, current_results, documents, jobs, releases, runs, trials
from storage.database import Connection, acquire_advisory_lock
from storage.domain.agents import get_capabilities
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Document, Release
from storage.domain.errors import ConfirmationRequiredError, MissingSettingError, UserError
from storage.domain.messages import Translatable, create_plural_message
from storage.domain.results import VERDICTS, ModelRole, Result, Verdict
from storage.domain.runs import Run, RunSetup
from storage.domain.simulations import MAX_REPEATS, ReplyCheck, Simulation
from storage.job_types import RunTrialsJob

# Trials are batched because the overhead of one job per trial would exceed the latency of a fast model.
TRIALS_PER_JOB = 50
_MAX_SMALL_RUN_TRIALS = 5  # such a run uses the default queue, so it does not wait behind large runs


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """The parameters of a run to start.

    `eval` is the name or key of an Eval. `only` restricts the run to the simulations with those keys. `agent`
    is the kind or name of a configured agent, or None for the default, EVALDESK_AGENT.
    """

    eval: str
    agent: str | None = None
    release: Release | None = None
    only: Collection[str] | None = None
    repeat: int = 1
    token_budget: int | None = None
    confirmed_cost: float = 0
    request_key: str | None = None


class UnconfirmedCostError(ConfirmationRequiredError):
    """A run on the real Fin can cost more than the confirmed amount. `cost` is in US dollars."""

    def __init__(self, conversation_count: int, cost: float) -> None:
        super().__init__(
            create_plural_message(
                "This starts {count} billed conversation with the real Fin and can cost up to ${cost:.2f}. Fin will call live connectors and create test users. A publisher has to confirm.",
                "This starts {count} billed conversations with the real Fin and can cost up to ${cost:.2f}. Fin will call live connectors and create test users. A publisher has to confirm.",
                conversation_count,
                cost=cost,
            )
        )
        self.conversation_count, self.cost = conversation_count, cost


class MissingModelError(MissingSettingError):
    """No model is configured for a role that the run needs."""

    def __init__(self, role: ModelRole) -> None:
        super().__init__(Translatable("No model is set"), describe_missing_model(role))


async def start_run(ctx: Context, actor: Actor, run_request: RunRequest) -> Run:
    """Start the run that `run_request` describes, in a new transaction, and return it."""
    async with ctx.db.transaction() as connection:
        return await start_run_in_transaction(ctx, connection, actor, run_request)


async def start_run_in_transaction(
    ctx: Context, connection: Connection, actor: Actor, run_request: RunRequest
) -> Run:
    """Pin the revisions that `run_request` selects, enqueue their trials and return the run.

    A repeated `run_request.request_key` returns the existing run.
    """
    if run_request.request_key:
        await acquire_advisory_lock(connection, run_request.request_key)
        if existing_run := await runs.get_run_by_request_key(connection, run_request.request_key):
            return existing_run
    setup, planned_trials = await plan_run(ctx, connection, actor, run_request)
    return await create_run(ctx, connection, actor, setup, planned_trials, run_request.request_key)


async def start_runs(
    ctx: Context,
    connection: Connection,
    actor: Actor,
    run_requests: Sequence[RunRequest],
    confirmed_cost: float,
) -> list[Run]:
    """Start a run for each of `run_requests`. Raise UnconfirmedCostError if their total cost exceeds
    `confirmed_cost`.
    """
    billed_count = 0
    for run_request in run_requests:
        if not get_capabilities(agents.resolve_agent(ctx.settings, run_request.agent)).is_billed:
            continue
        try:
            await plan_run(ctx, connection, actor, run_request)
        except UnconfirmedCostError as error:
            billed_count += error.conversation_count
    _require_confirmed_cost(ctx, billed_count, confirmed_cost)
    return [
        await start_run_in_transaction(
            ctx, connection, actor, replace(run_request, confirmed_cost=confirmed_cost)
        )
        for run_request in run_requests
    ]


def _require_confirmed_cost(ctx: Context, billed_count: int, confirmed_cost: float) -> None:
    if (
        cost := find_unconfirmed_cost([billed_count * ctx.settings.fin_price_usd], confirmed_cost)
    ) is not None:
        raise UnconfirmedCostError(billed_count, cost)


async def plan_run(
    ctx: Context, connection: Connection, actor: Actor, run_request: RunRequest
) -> tuple[RunSetup, list[Document[Simulation]]]:
    """Return the setup of the requested run and the simulation of each of its trials, without starting it.

    Raise UserError if the run cannot start.
    """
    if not 1 <= run_request.repeat <= MAX_REPEATS:
        raise UserError(
            "Repeat a run 1 to {maximum} times; received {repeat}.",
            maximum=MAX_REPEATS,
            repeat=run_request.repeat,
        )
    agent = agents.resolve_agent(ctx.settings, run_request.agent)
    await changes.lock_main_for_share(connection)
    if run_request.release:
        # The Release may have been closed since the caller loaded it.
        release = lookup.require_record(
            await releases.get_release(connection, run_request.release.id), "Release"
        )
        if release.status != "open":
            raise UserError(
                "The Release “{release_name}” is closed, so it cannot be run or compared. Use main or an open Release.",
                release_name=release.name,
            )
    eval_document = await lookup.resolve_eval(connection, run_request.eval)
    all_simulations = await documents.find_documents(connection, Simulation, eval_keys=[eval_document.key])
    selected_simulations = [
        document
        for document in all_simulations
        if run_request.only is None or document.key in run_request.only
    ]
    if not selected_simulations:
        if pending_change_id := await changes.find_pending_change_for_eval(connection, "", eval_document.key):
            raise lookup.create_pending_change_error(pending_change_id)
        raise UserError(
            "“{eval_name}” has no such simulation to run; add one first.",
            eval_name=eval_document.name,
        )
    planned_trials = [
        document
        for document in selected_simulations
        for _ in range(max(run_request.repeat, document.body.require.of if document.body.require else 1))
    ]
    release_name = run_request.release.name if run_request.release else None
    if get_capabilities(agent).is_billed:
        billed_count = sum(
            not (
                document.body.erased
                or explain_missing_image(document.body)
                or fin.check_compatibility(document.body, release_name).unsupported_reason
            )
            for document in planned_trials
        )
        _require_confirmed_cost(ctx, billed_count, run_request.confirmed_cost)
        if billed_count:
            require_publisher(actor)
    branch = run_request.release.id if run_request.release else MAIN_BRANCH_ID
    digest = await documents.pin_configuration(connection, branch)
    setup = RunSetup(
        eval=eval_document.key,
        eval_name=eval_document.name,
        branch=branch,
        release=release_name,
        configuration=digest,
        lacks_content=get_capabilities(agent).uses_workspace_content
        and not await documents.has_content(connection, digest),
        agent=agent,
        models=get_required_models(ctx, agent, [document.body for document in selected_simulations]),
        prompts=prompts.compute_digests(),
        judge_version=JUDGE_VERSION,
        covers_all_simulations=len(selected_simulations) == len(all_simulations),
        repeat=run_request.repeat,
        token_budget=run_request.token_budget or ctx.settings.token_budget,
    )
    return setup, planned_trials


def get_required_models(
    ctx: Context,
    agent: str,
    simulations: Sequence[Simulation],
    roles: Collection[ModelRole] = ("agent", "customer", "judge"),
) -> dict[ModelRole, str]:
    """Return the model name for each of `roles` that running `simulations` on `agent` needs.

    Raise MissingModelError if one is not configured: there is no fallback model.
    """
    is_required_by_role: dict[ModelRole, bool] = {
        "agent": get_capabilities(agent).uses_agent_model
        and not all(simulation.erased for simulation in simulations),
        "customer": any(simulation.follow_up and simulation.max_replies > 1 for simulation in simulations),
        "judge": any(
            isinstance(check, ReplyCheck) for simulation in simulations for check in simulation.checks
        ),
    }
    models = {role: ctx.settings.get_model_name(role) or "" for role in roles if is_required_by_role[role]}
    if missing_role := next((role for role, name in models.items() if not name), None):
        raise MissingModelError(missing_role)
    return models


async def create_run(
    ctx: Context,
    connection: Connection,
    actor: Actor,
    setup: RunSetup,
    planned_trials: Sequence[Document[Simulation]],
    request_key: str | None = None,
) -> Run:
    """Store a run with one trial for each of `planned_trials`, and enqueue the trials in batches."""
    run = await runs.insert_run(connection, setup, len(planned_trials), actor, request_key)
    trial_ids = await trials.insert_trials(
        connection, run.id, [document.revision for document in planned_trials]
    )
    # A token budget is tracked in one process's memory, so a run that has one is a single job.
    batch_size = len(trial_ids) if setup.token_budget else TRIALS_PER_JOB
    queue = ctx.queue or (
        jobs.DEFAULT_QUEUE if len(trial_ids) <= _MAX_SMALL_RUN_TRIALS else jobs.TRIALS_QUEUE
    )
    for batch_index, start_index in enumerate(range(0, len(trial_ids), batch_size)):
        # The priority puts the first batch of every run before the second batch of any run.
        await jobs.enqueue_jobs(
            connection,
            RunTrialsJob(
                run_id=run.id,
                trial_ids=trial_ids[start_index : start_index + batch_size],
                queue=queue,
                priority=-batch_index,
            ),
        )
    return run


async def cancel_run(ctx: Context, actor: Actor, run_id: int) -> None:
    """Cancel a run. Raise UserError if it has already finished.

    Finished trials keep their verdicts. The others get the verdict "error", since they were not graded.
    """
    async with ctx.db.transaction() as connection:
        run = lookup.require_record(await runs.get_run(connection, run_id, for_update=True), "run")
        if run.status == "finished":
            raise UserError("Run {run_id} has already finished.", run_id=run_id)
        await cancel_runs_in_transaction(connection, actor, [run_id])


async def cancel_runs_in_transaction(connection: Connection, actor: Actor, run_ids: Collection[int]) -> None:
    """Cancel those of `run_ids` that are still running."""
    active_runs = await runs.lock_active_runs(connection, run_ids)
    cancelled_result = Result(
        verdict="error", ending="stopped", reason=Translatable("{name} cancelled the run.", name=actor.name)
    )
    for run in active_runs:
        await trials.close_unfinished(connection, run.id, cancelled_result)
        await _end_run(connection, run, "cancelled")
    await current_results.refresh_results(connection, run_ids=[run.id for run in active_runs])


async def finish_run_if_complete(connection: Connection, run_id: int) -> None:
    """Mark the run as finished if all its trials have a result.

    Each batch calls this after its last write. The run is locked, so exactly one batch ends it.
    """
    run = await runs.get_run(connection, run_id, for_update=True)
    if run and run.status == "running" and not await trials.count_unfinished(connection, [run_id]):
        await _end_run(connection, run, "finished")
        await current_results.refresh_results(connection, run_ids=[run_id])


async def update_totals(connection: Connection, run_id: int) -> None:
    """Count the verdicts of an ended run again, after erasure has changed some."""
    if (run := await runs.get_run(connection, run_id)) and run.status != "running":
        await runs.set_totals(connection, run_id, await _count_verdicts(connection, run))


async def _count_verdicts(connection: Connection, run: Run) -> dict[Verdict, int]:
    counts = Counter(row.verdict for row in await reports.load_rows(connection, [run]))
    return {verdict: counts[verdict] for verdict in VERDICTS}


async def _end_run(connection: Connection, run: Run, status: str) -> None:
    await runs.finish_run(connection, run.id, status, await _count_verdicts(connection, run))
    await jobs.announce_updates(connection, CardReference(CardKind.RUN, run.id))
    if run.release:
        await jobs.announce_updates(connection, CardReference(CardKind.RELEASE, run.branch))
