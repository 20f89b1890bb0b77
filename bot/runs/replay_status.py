"""Loads the status of replays from the stored verdicts and runs."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bot.runs.original_grading import get_original_reply, get_original_results
from bot.runs.replay_transitions import HistoryScope, ReplayHistory, compute_replay_status
from storage import documents, original_verdicts, replay_history, runs
from storage.database import Connection
from storage.domain.agents import get_capabilities
from storage.domain.documents import Difference, Document, DocumentBody
from storage.domain.results import CheckResult, ReplayStatus
from storage.domain.runs import Run, Trial
from storage.domain.simulations import Simulation

_IGNORED_FIELDS = {"eval", "title", "tags", "checks", "handoff"}


@dataclass(frozen=True)
class ReplayState:
    """The status of a replay for one agent, with the check results of its original reply.

    `status` is None while the verdict of the original reply is unknown. `agent` is None if no agent has run
    the replay.
    """

    simulation: Simulation
    original_results: Sequence[CheckResult]
    status: ReplayStatus | None
    agent: str | None
    # The status on main of each agent that has run the replay.
    statuses_by_agent: Sequence[tuple[str, ReplayStatus | None]]

    @property
    def original_failures(self) -> list[CheckResult]:
        """The failed check results of Fin's original reply."""
        return [result for result in self.original_results if result.verdict == "failed"]

    @property
    def is_fixed(self) -> bool:
        return self.status in ("fixed", "confirmed")

    @property
    def can_offer_real_fin(self) -> bool:
        """Whether the replay is not reproduced, on an agent that cannot confirm fixes."""
        return self.status == "not_reproduced" and not (
            self.agent and get_capabilities(self.agent).confirms_fixes
        )


def _get_test_definition(simulation: DocumentBody) -> object:
    """Return what has to be equal for the verdicts of two revisions to be comparable."""
    assert isinstance(simulation, Simulation)
    checks = {(check.kind, check.subject) for check in simulation.checks}
    return simulation.model_dump(exclude=_IGNORED_FIELDS), checks, simulation.expected_handoff


async def _load_histories(
    connection: Connection, replays: Sequence[Document[Simulation]]
) -> dict[str, ReplayHistory]:
    if not replays:
        return {}
    all_records = await replay_history.list_runs(connection, [document.key for document in replays])
    revisions = await documents.load_revisions(connection, {record.revision for record in all_records})
    definitions = {revision: _get_test_definition(document.body) for revision, document in revisions.items()}
    records_by_key = defaultdict(list)
    for record in all_records:
        records_by_key[record.key].append(record)
    histories = {}
    for document in replays:
        definition, executed_revisions = (
            _get_test_definition(document.body),
            {record.revision for record in records_by_key[document.key]},
        )
        comparable_revisions = frozenset(
            revision for revision in executed_revisions if definitions[revision] == definition
        )
        histories[document.key] = ReplayHistory(
            records_by_key[document.key], comparable_revisions, document.body.require
        )
    return histories


async def load_replay_states(
    connection: Connection, simulations: Iterable[Document[Simulation]], scope: HistoryScope | None = None
) -> dict[str, ReplayState]:
    """Return the state of each replay among `simulations`, by key.

    Without `scope`, it is the current state on main, for the agent that ran the replay last.
    """
    replays = [document for document in simulations if document.body.replay]
    if not replays:
        return {}
    stored_verdicts = await original_verdicts.load_verdicts(
        connection, [document.key for document in replays]
    )
    results = {
        document.key: await get_original_results(document, stored_verdicts)
        if get_original_reply(document.body)
        else []
        for document in replays
    }
    verdicts = {key: {result.verdict for result in replay_results} for key, replay_results in results.items()}
    histories = await _load_histories(
        connection, [document for document in replays if "failed" in verdicts[document.key]]
    )
    states = {}
    for document in replays:
        key, history = document.key, histories.get(document.key, ReplayHistory())
        agents = [] if scope else history.list_agents()
        replay_scope = scope or HistoryScope(next(iter(agents), None))
        states[key] = ReplayState(
            document.body,
            results[key],
            compute_replay_status(verdicts[key], history, replay_scope),
            replay_scope.agent,
            [(agent, compute_replay_status(verdicts[key], history, HistoryScope(agent))) for agent in agents],
        )
    return states


async def load_replay_state(connection: Connection, simulation: Document[Simulation]) -> ReplayState | None:
    """Return the current state of `simulation`, or None if it is not a replay."""
    return (await load_replay_states(connection, [simulation])).get(simulation.key)


async def load_trial_states(
    connection: Connection, trials: Iterable[Trial], run: Run
) -> dict[str, ReplayState]:
    """Return the state of each replay among `trials` as of `run`, by simulation key."""
    simulations = {trial.key: Document(trial.key, trial.revision, trial.simulation) for trial in trials}
    return await load_replay_states(connection, simulations.values(), HistoryScope.from_run(run))


async def load_trial_state(connection: Connection, trial: Trial) -> ReplayState | None:
    """Return the state as of the run of `trial`, or None if its simulation is not a replay."""
    run = trial.simulation.replay and await runs.get_run(connection, trial.run)
    return (await load_trial_states(connection, [trial], run))[trial.key] if run else None


async def load_change_states(
    connection: Connection, differences: Iterable[Difference]
) -> dict[str, ReplayState]:
    """Return the state of each replay that `differences` add or edit, by key."""
    return await load_replay_states(
        connection,
        [
            Document(difference.key, difference.revision, difference.after)
            for difference in differences
            if isinstance(difference.after, Simulation)
        ],
    )
