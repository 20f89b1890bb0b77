"""Comparisons between a Release and main, or between two runs.

Simulations whose results differ are repeated, to distinguish a real difference from random variation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from bot.llm.model_names import LOCAL_MODEL_NAME
from bot.runs import lifecycle, reports
from bot.runs.findings import (
    MAX_LISTED_SIMULATIONS,
    ComparisonFindings,
    load_findings,
    load_simulations,
    rank_groups,
)
from bot.runs.replay_transitions import HistoryScope
from bot.runs.statistics import CONFIRMING_TRIALS, count_required_repeats
from bot.services import agents, lookup
from bot.services.context import Context
from storage import documents, jobs, releases, result_pairs, runs, trials
from storage.database import Connection, acquire_advisory_lock
from storage.domain.agents import get_capabilities
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Release
from storage.domain.errors import UserError
from storage.domain.runs import Comparison, Run, RunSetup
from storage.domain.simulations import MAX_SIMULATIONS
from storage.runs import RunSummary

# Enough trials to confirm a difference in every simulation of an Eval of the maximum size.
DEFAULT_REPEAT_BUDGET = 2 * (CONFIRMING_TRIALS - 1) * MAX_SIMULATIONS
COMMAND_TIMEOUT_SECONDS = 60


async def review_release(
    ctx: Context, connection: Connection, release: Release, limit: int | None = MAX_LISTED_SIMULATIONS
) -> ComparisonFindings:
    """Compare each agent's last graded results on `release` with those on main, listing up to `limit` simulations."""
    default_agent = agents.get_release_agent(ctx.settings)
    findings_by_agent = {}
    for agent in dict.fromkeys([default_agent, *await runs.list_agents(connection, branch=release.id)]):
        groups = await result_pairs.group_current_results(connection, release.id, agent)
        findings_by_agent[agent] = await load_findings(
            connection, groups, HistoryScope(agent, release.id), limit=limit
        )
    default_findings = findings_by_agent.pop(default_agent)
    return replace(default_findings, other_agents=findings_by_agent)


async def compare_release(
    ctx: Context,
    actor: Actor,
    run_request: lifecycle.RunRequest,
    eval_names: Sequence[str] = (),
    budget: int = DEFAULT_REPEAT_BUDGET,
) -> int:
    """Run each Eval on main and on `run_request.release`, and return the id of their comparison.

    An empty `eval_names` means all Evals. `budget` is the maximum number of repeat trials.
    """
    if not get_capabilities(agents.resolve_agent(ctx.settings, run_request.agent)).supports_releases:
        raise UserError(
            "The real Fin cannot be given a Release; compare on the built-in agent or your own.",
        )
    async with ctx.db.transaction() as connection:
        if existing_comparison := await _find_requested_comparison(connection, run_request.request_key):
            return existing_comparison.id
        pairs = []
        for name in eval_names or list(await documents.count_simulations_by_eval(connection)):
            eval_request = replace(run_request, eval=name, request_key=None)
            before, after = [
                await lifecycle.start_run_in_transaction(ctx, connection, actor, side_request)
                for side_request in (replace(eval_request, release=None), eval_request)
            ]
            pairs.append((before.id, after.id))
        if not pairs:
            raise UserError(
                "There is no simulation on main to compare with; add one first.",
            )
        return await runs.insert_comparison(connection, pairs, budget, run_request.request_key)


async def _find_requested_comparison(connection: Connection, request_key: str | None) -> Comparison | None:
    if request_key is None:
        return None
    await acquire_advisory_lock(connection, request_key)
    return await runs.find_comparison(connection, request_key=request_key)


async def compare_runs(
    ctx: Context,
    before_run_id: int,
    after_run_id: int,
    budget: int = DEFAULT_REPEAT_BUDGET,
    request_key: str | None = None,
) -> int:
    """Create a comparison of two runs of the same Eval and agent, and return its id.

    `budget` is the maximum number of repeat trials. A repeated `request_key` returns the existing comparison.
    """
    async with ctx.db.transaction() as connection:
        if existing_comparison := await _find_requested_comparison(connection, request_key):
            return existing_comparison.id
        before_run, after_run = [
            lookup.require_record(await runs.get_run(connection, run_id), "run", run_id)
            for run_id in (before_run_id, after_run_id)
        ]
        if (
            before_run.eval != after_run.eval
            or before_run_id == after_run_id
            or before_run.repeat_of
            or after_run.repeat_of
        ):
            raise UserError("Compare two different runs of the same Eval.")
        if before_run.agent != after_run.agent:
            raise UserError(
                "Run {before_run_id} used {before_run_agent} and run {after_run_id} used {after_run_agent}; compare two runs of one agent.",
                before_run_id=before_run_id,
                before_run_agent=before_run.agent,
                after_run_id=after_run_id,
                after_run_agent=after_run.agent,
            )
        # Only the built-in agent can be rerun on a pinned configuration. An external one may have changed.
        is_repeatable = get_capabilities(after_run.agent).uses_workspace_content and not (
            before_run.judged_from or after_run.judged_from
        )
        comparison_id = await runs.insert_comparison(
            connection, [(before_run_id, after_run_id)], budget if is_repeatable else 0, request_key
        )
        await jobs.announce_updates(connection, CardReference(CardKind.RUN, after_run_id))
        return comparison_id


@dataclass(frozen=True)
class ComparisonReport:
    """The progress and results of a comparison.

    `before` and `after` are its first pair of runs. `findings` is empty until the comparison has finished.
    """

    comparison: Comparison
    before: Run
    after: Run
    release: Release | None
    runs: Sequence[RunSummary]
    done_count: int
    findings: ComparisonFindings

    @property
    def is_finished(self) -> bool:
        return self.comparison.status == "finished"

    @property
    def is_cancelled(self) -> bool:
        return any(run.status == "cancelled" for run in self.runs)

    @property
    def is_release_against_main(self) -> bool:
        return self.before.branch == MAIN_BRANCH_ID and self.after.branch != MAIN_BRANCH_ID

    @property
    def can_offer_publishing(self) -> bool:
        """Whether this compared an open Release with main, and finished without cancellation or errors."""
        is_complete = self.is_finished and not self.is_cancelled and not self.findings.error_reason
        is_open = self.release is not None and self.release.status == "open"
        return is_complete and is_open and self.is_release_against_main

    @property
    def trial_count(self) -> int:
        return sum(run.size for run in self.runs)

    @property
    def repeat_trial_count(self) -> int:
        """The number of trials in the runs that repeat another run."""
        return sum(run.size for run in self.runs if run.repeat_of)

    @property
    def caveat(self) -> str | None:
        """The warning to show if any run was graded by the local model, or None."""
        return (
            reports.LOCAL_JUDGE_CAVEAT
            if any(run.judge_model == LOCAL_MODEL_NAME for run in self.runs)
            else None
        )


async def get_comparison_report(
    connection: Connection, comparison_id: int, offset: int = 0, limit: int | None = MAX_LISTED_SIMULATIONS
) -> ComparisonReport:
    """Return the report of `comparison_id`. `offset` and `limit` select the page of simulations in its findings."""
    comparison = lookup.require_record(await runs.find_comparison(connection, id=comparison_id), "comparison")
    before, after = [
        lookup.require_record(await runs.get_run(connection, run_id), "run") for run_id in comparison.pairs[0]
    ]
    summaries, findings = await _summarize_runs(connection, comparison), ComparisonFindings()
    if comparison.status == "finished":
        groups = await result_pairs.group_run_results(connection, comparison.pairs)
        scope = HistoryScope(after.agent, after.branch, comparison.pairs[-1][1])
        findings = await load_findings(connection, groups, scope, offset, limit)
    unfinished_count = await trials.count_unfinished(
        connection, [run.id for run in summaries if run.status == "running"]
    )
    done_count = sum(run.size for run in summaries) - unfinished_count
    release = await releases.get_release(connection, after.branch)
    return ComparisonReport(comparison, before, after, release, summaries, done_count, findings)


async def _summarize_runs(connection: Connection, comparison: Comparison) -> list[RunSummary]:
    """Return the compared runs and the repeats of `comparison`, without those that another comparison started."""
    run_ids = [run_id for pair in comparison.pairs for run_id in pair]
    return [
        run
        for run in await runs.summarize_with_repeats(connection, run_ids)
        if run.repeat_of is None or run.request_key in (None, _derive_repeat_key(comparison, run.repeat_of))
    ]


def _derive_repeat_key(comparison: Comparison, run_id: int) -> str:
    return f"repeat:{comparison.id}:{run_id}"


async def cancel_comparison(ctx: Context, actor: Actor, comparison_id: int) -> None:
    """Cancel the comparison's runs, and start no repeats. A comparison that has finished stays as it is."""
    async with ctx.db.transaction() as connection:
        lookup.require_record(await runs.find_comparison(connection, id=comparison_id), "comparison")
        for comparison in await runs.lock_open_comparisons(connection, comparison_id):
            await lifecycle.cancel_runs_in_transaction(
                connection, actor, [run.id for run in await _summarize_runs(connection, comparison)]
            )
            await _set_status(connection, comparison, "finished")


async def _set_status(connection: Connection, comparison: Comparison, status: str) -> None:
    await runs.set_comparison_status(connection, comparison.id, status)
    card_references = {CardReference(CardKind.COMPARISON, comparison.id)}
    for run_id in comparison.pairs[0]:
        # The outcome is also shown on the Release's card, and on the card of the fix that drafted it.
        if (run := await runs.get_run(connection, run_id)) and run.release:
            card_references.add(CardReference(CardKind.RELEASE, run.branch))
    await jobs.announce_updates(connection, *sorted(card_references))


async def advance_comparisons(ctx: Context, comparison_id: int | None = None) -> None:
    """Advance each open comparison whose runs have all ended, or only `comparison_id` if it is given.

    After the initial runs, start repeats of the simulations that differ. After the repeats, or if none is
    needed, mark the comparison as finished.
    """
    async with ctx.db.transaction() as connection:
        for comparison in await runs.lock_open_comparisons(connection, comparison_id):
            summaries = await _summarize_runs(connection, comparison)
            statuses = {run.status for run in summaries}
            if "running" in statuses:
                continue
            should_repeat = comparison.status == "running" and "cancelled" not in statuses
            if should_repeat and any(run.agent not in agents.list_agents(ctx.settings) for run in summaries):
                # Only the command that configured this agent can run its repeats. After the timeout, assume
                # that the command has exited, and finish without repeats.
                last_finished_at = max(run.last_active_at for run in summaries)
                if (datetime.now(UTC) - last_finished_at).total_seconds() < COMMAND_TIMEOUT_SECONDS:
                    continue
                should_repeat = False
            has_started_repeats = should_repeat and await _repeat_differences(ctx, connection, comparison)
            await _set_status(connection, comparison, "confirming" if has_started_repeats else "finished")


async def _repeat_differences(ctx: Context, connection: Connection, comparison: Comparison) -> bool:
    """Start repeats of the simulations that differ, within the comparison's budget. Return whether any started."""
    remaining_budget = comparison.budget
    for pair in comparison.pairs:
        planned_revisions: tuple[list[int], list[int]] = ([], [])
        for group_outcome in rank_groups(await result_pairs.group_run_results(connection, [pair])):
            repeat_counts = count_required_repeats(group_outcome.before, group_outcome.after)
            for revision in sorted(group_outcome.group.revisions):
                if sum(repeat_counts) <= remaining_budget:
                    remaining_budget -= sum(repeat_counts)
                    for revisions, count in zip(planned_revisions, repeat_counts, strict=True):
                        revisions += [revision] * count
        for run_id, revisions in zip(pair, planned_revisions, strict=True):
            if revisions:
                run = lookup.require_record(await runs.get_run(connection, run_id), "run")
                simulations = await load_simulations(connection, revisions)
                setup = RunSetup(
                    **{
                        **run.model_dump(by_alias=False, include=set(RunSetup.model_fields)),
                        "covers_all_simulations": False,
                        "repeat_of": run_id,
                    }
                )
                await lifecycle.create_run(
                    ctx,
                    connection,
                    run.requested_by,
                    setup,
                    [simulations[revision] for revision in revisions],
                    _derive_repeat_key(comparison, run_id),
                )
    return remaining_budget < comparison.budget
