"""The report of a run, with one row for each simulation."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from bot.llm.model_names import LOCAL_MODEL_NAME
from bot.runs.display_names import load_display_names
from bot.runs.replay_status import ReplayState, load_replay_states
from bot.runs.replay_transitions import HistoryScope
from bot.runs.statistics import TrialStatistics
from bot.services import lookup
from bot.services.context import Context
from storage import current_results, documents, retention, runs, trials
from storage.database import Connection
from storage.domain.documents import Document
from storage.domain.messages import Translatable
from storage.domain.results import VERDICTS, ModelRole, Usage, Verdict
from storage.domain.runs import Run, TrialSample
from storage.domain.simulations import Simulation

LOCAL_JUDGE_CAVEAT = Translatable(
    "The small local judge gets about 1 check in 7 wrong, and often fails a “must not” check that Fin kept, so read the reply yourself."
)
NO_CONTENT_NOTICE = Translatable(
    "The built-in agent has no content, so a failure here says nothing about Fin. Sync from Intercom or import your content, publish it, and run again."
)


@dataclass(frozen=True)
class ReportRow:
    """The result of one simulation in a run.

    `verdict` is None until all its trials have finished. `name` is unique even among simulations with equal
    titles. `previous_verdict` is its last verdict on main before this run; if `verdict` is passed or failed,
    it is the last one that was passed or failed.
    """

    key: str
    simulation: Simulation
    trial_statistics: TrialStatistics
    sample: TrialSample
    verdict: Verdict | None
    name: str = ""
    previous_verdict: Verdict | None = None
    is_edited_since_previous: bool = False
    replay_state: ReplayState | None = None

    @property
    def trial_id(self) -> int:
        return self.sample.trial

    @property
    def is_regressed(self) -> bool:
        """Whether the simulation passed before and fails now."""
        return self.previous_verdict == "passed" and self.verdict == "failed"

    @property
    def is_recovered(self) -> bool:
        """Whether the simulation failed before and passes now. A replay must also count as fixed."""
        is_proven = self.replay_state is None or self.replay_state.is_fixed
        return self.previous_verdict == "failed" and self.verdict == "passed" and is_proven


@dataclass(frozen=True)
class RunReport:
    """A run with its results. `rows` lists regressions first, then the other simulations that did not pass."""

    run: Run
    rows: Sequence[ReportRow]
    usage: dict[ModelRole, Usage]
    removed_transcript_count: int = 0

    @property
    def can_be_judged_again(self) -> bool:
        """Whether the run used a judge and still has all of its transcripts."""
        return "judge" in self.run.models and not self.removed_transcript_count

    @property
    def totals(self) -> dict[Verdict, int]:
        """The number of simulations with each verdict."""
        counts = Counter(row.verdict for row in self.rows)
        return {verdict: counts[verdict] for verdict in VERDICTS}

    @property
    def done_count(self) -> int:
        """The number of trials that have a verdict."""
        return sum(len(row.trial_statistics.verdicts) for row in self.rows)

    @property
    def duration_seconds(self) -> float | None:
        return (self.run.finished_at - self.run.created_at).total_seconds() if self.run.finished_at else None

    @property
    def caveat(self) -> str | None:
        """The warning to show about the run's judge model, or None."""
        return get_judge_caveat(self.run)


def get_judge_caveat(run: Run) -> str | None:
    """Return a warning about the judge's accuracy if `run` used the local judge, or None."""
    return LOCAL_JUDGE_CAVEAT if run.models.get("judge") == LOCAL_MODEL_NAME else None


def get_notice(run: Run) -> str | None:
    """Return the notice to show above the verdicts of `run`, or None if it needs none."""
    return NO_CONTENT_NOTICE if run.lacks_content else None


def get_agent_label(agent: str) -> str:
    """Return the description of `agent` that is shown to users."""
    return {
        "builtin": Translatable("the built-in agent (a rehearsal, not Intercom's Fin)"),
        "fin": Translatable("the real Fin"),
    }.get(agent, agent)


async def load_rows(connection: Connection, source_runs: Sequence[Run]) -> list[ReportRow]:
    """Return a row for each simulation in `source_runs`, without its name, previous verdict or replay state."""
    samples = await trials.load_samples(connection, [run.id for run in source_runs])
    pinned_documents = await documents.load_revisions(
        connection, [sample.revision for sample in samples.values()]
    )
    report_rows = []
    for key, sample in samples.items():
        simulation, trial_statistics = (
            pinned_documents[sample.revision].body,
            TrialStatistics([verdict for verdict in sample.verdicts if verdict]),
        )
        assert isinstance(simulation, Simulation)
        verdict = trial_statistics.compute_verdict(simulation.require) if all(sample.verdicts) else None
        report_rows.append(ReportRow(key, simulation, trial_statistics, sample, verdict))
    return report_rows


async def load_report(connection: Connection, run_id: int) -> RunReport:
    """Return the report of `run_id`, compared with the previous results on main."""
    run = lookup.require_record(await runs.get_run(connection, run_id), "run", run_id)
    report_rows = await load_rows(connection, [run])
    replay_states = await load_replay_states(
        connection, [Document(row.key, 0, row.simulation) for row in report_rows], HistoryScope.from_run(run)
    )
    names = await load_display_names(connection, {row.key: row.simulation for row in report_rows})
    graded_keys = [row.key for row in report_rows if row.verdict in ("passed", "failed")]
    previous_results = await current_results.load_previous_results(connection, run, graded_keys)
    compared_rows = []
    for row in report_rows:
        previous_result = previous_results.get(row.key)
        compared_rows.append(
            replace(
                row,
                name=names[row.key],
                replay_state=replay_states.get(row.key),
                previous_verdict=previous_result.verdict if previous_result else None,
                is_edited_since_previous=bool(previous_result and previous_result.is_simulation_edited),
            )
        )
    verdict_ranks = {"failed": 1, "error": 2, "unverifiable": 3, "passed": 4, None: 5}
    compared_rows.sort(key=lambda row: 0 if row.is_regressed else verdict_ranks[row.verdict])
    return RunReport(
        run,
        compared_rows,
        await trials.sum_usage(connection, run_id),
        await retention.count_removed_transcripts(connection, run_id),
    )


async def wait_for_report(
    ctx: Context, run_id: int, on_progress: Callable[[int], None] = lambda done_count: None
) -> RunReport:
    """Poll until `run_id` ends, and return its report. Each poll calls `on_progress` with the finished trial count."""
    while True:
        async with ctx.db.connection() as connection:
            run = lookup.require_record(await runs.get_run(connection, run_id), "run")
            on_progress(run.size - await trials.count_unfinished(connection, [run_id]))
            if run.status != "running":
                return await load_report(connection, run_id)
        await asyncio.sleep(0.08)
