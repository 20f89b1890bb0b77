"""The current results of each Eval and each simulation on main, for one agent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bot.runs.display_names import load_display_names
from bot.runs.replay_status import ReplayState, load_replay_states
from bot.runs.replay_transitions import HistoryScope
from storage import current_results, documents, runs
from storage.current_results import ResultCount
from storage.database import Connection
from storage.domain.documents import Document
from storage.domain.results import VERDICTS, Verdict, combine_verdicts
from storage.domain.runs import CurrentResult, Run
from storage.domain.simulations import Eval, Simulation


@dataclass(frozen=True)
class EvalStatus:
    """The current results of one Eval.

    `totals` and `verdict` come from each simulation's current result. `trend` holds only runs of the whole
    Eval, oldest first.
    """

    eval: Document[Eval]
    simulation_count: int
    trend: list[Run]
    result_counts: Sequence[ResultCount]

    @property
    def last_run(self) -> Run | None:
        return self.trend[-1] if self.trend else None

    @property
    def totals(self) -> dict[Verdict, int]:
        """The number of simulations with each verdict, excluding those that were edited after their result."""
        counts = [count for count in self.result_counts if not count.is_simulation_edited]
        return {
            verdict: sum(count.simulation_count for count in counts if count.verdict == verdict)
            for verdict in VERDICTS
        }

    @property
    def not_run_count(self) -> int:
        """The number of simulations that have no result for their current version."""
        return self.simulation_count - sum(self.totals.values())

    @property
    def is_configuration_changed(self) -> bool:
        """Whether a verdict in `totals` predates an edit of the content."""
        return any(
            count.is_configuration_changed and not count.is_simulation_edited for count in self.result_counts
        )

    @property
    def verdict(self) -> Verdict | None:
        """The worst verdict, or None if there is none.

        It is "passed" only if every simulation has passed on the current content; an incomplete or stale pass
        is None.
        """
        verdicts = [verdict for verdict, count in self.totals.items() if count]
        is_unproven = verdicts == ["passed"] and (self.not_run_count or self.is_configuration_changed)
        return None if not verdicts or is_unproven else combine_verdicts(verdicts)

    @property
    def pass_rates(self) -> list[float | None]:
        """The pass rate of each run in `trend`, among graded simulations only, so that an outage does not lower it."""
        counts = [(run.totals["passed"], run.totals["failed"]) for run in self.trend if run.totals]
        return [passed / (passed + failed) if passed + failed else None for passed, failed in counts]


async def list_eval_statuses(
    connection: Connection,
    agent: str,
    search: str = "",
    offset: int = 0,
    limit: int | None = None,
    trend_length: int = 10,
) -> list[EvalStatus]:
    """Return the status for `agent` of each Eval that matches `search`, with its last `trend_length` full runs."""
    eval_documents = await documents.find_documents(
        connection, Eval, search=search, offset=offset, limit=limit
    )
    keys = [document.key for document in eval_documents]
    simulation_counts = await documents.count_simulations_by_eval(connection, keys)
    trends = await runs.list_trend_runs(connection, keys, agent, trend_length)
    result_counts = await current_results.count_by_eval(connection, keys, agent)
    return [
        EvalStatus(
            document,
            simulation_counts.get(document.key, 0),
            trends[document.key],
            result_counts.get(document.key, []),
        )
        for document in eval_documents
    ]


@dataclass(frozen=True)
class SimulationStatus:
    """The current result of one simulation. `name` is unique even among simulations with equal titles."""

    simulation: Document[Simulation]
    name: str
    result: CurrentResult | None
    replay_state: ReplayState | None

    @property
    def verdict(self) -> Verdict | None:
        """The current verdict. It is None after an edit of the simulation, and for a pass that predates a
        content edit.
        """
        if self.result is None or self.result.is_simulation_edited:
            return None
        is_stale_pass = self.result.verdict == "passed" and self.result.is_configuration_changed
        return None if is_stale_pass else self.result.verdict

    @property
    def trial_id(self) -> int | None:
        return self.result.trial if self.result else None


async def list_simulation_statuses(
    connection: Connection,
    agent: str,
    *,
    eval_key: str | None = None,
    conversation_id: str | None = None,
    keys: Collection[str] | None = None,
) -> list[SimulationStatus]:
    """Return the status for `agent` of each simulation on main that matches all the given filters."""
    simulation_documents = await documents.find_documents(
        connection,
        Simulation,
        eval_keys=[eval_key] if eval_key else None,
        conversation_id=conversation_id,
        keys=keys,
    )
    names = await load_display_names(
        connection, {document.key: document.body for document in simulation_documents}
    )
    results = await current_results.load_results(connection, names, agent)
    replay_states = await load_replay_states(
        connection, simulation_documents, HistoryScope(agent) if agent else None
    )
    return [
        SimulationStatus(
            document, names[document.key], results.get(document.key), replay_states.get(document.key)
        )
        for document in simulation_documents
    ]
