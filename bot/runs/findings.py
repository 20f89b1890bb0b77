"""The findings of a comparison: which simulations were fixed or broken, and whether publishing needs a confirmation."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from bot.runs.display_names import load_display_names
from bot.runs.replay_status import ReplayState, load_replay_states
from bot.runs.replay_transitions import HistoryScope
from bot.runs.statistics import Outcome, TrialStatistics, compare_pass_rates
from storage import documents, result_pairs, trials
from storage.database import Connection
from storage.domain.agents import get_agent_name
from storage.domain.documents import Document
from storage.domain.messages import Translatable, create_plural_message, join_messages
from storage.domain.results import Verdict
from storage.domain.simulations import Simulation
from storage.result_pairs import PairGroup

# In display order.
OUTCOMES: tuple[Outcome, ...] = ("broken", "fixed", "not_distinguishable", "not_compared", "unchanged")
MAX_LISTED_SIMULATIONS = 100


def _create_statistics(passed_count: int, failed_count: int) -> TrialStatistics:
    verdicts: Counter[Verdict] = Counter({"passed": passed_count, "failed": failed_count})
    return TrialStatistics(list(verdicts.elements()))


class GroupOutcome:
    """The outcome that all simulations of `group` share. `is_confirmed` is whether it is statistically significant."""

    def __init__(self, group: PairGroup) -> None:
        self.group, self.simulation_count = group, len(group.trials)
        self.before = _create_statistics(group.before_passed, group.before_failed)
        self.after = _create_statistics(group.after_passed, group.after_failed)
        self.outcome, self.is_confirmed = compare_pass_rates(self.before, self.after)
        self.is_stale = group.is_before_stale or group.is_after_stale
        self.has_fresh_grade = bool(self.after.graded_count) and not group.is_after_stale

    @property
    def is_worse(self) -> bool:
        """Whether the pass rate of `after` is below the baseline, even if not significantly.

        The baseline is the pass rate of `before`. It is 100% if that is unknown, or if it is stale while
        `after` is not.
        """
        is_baseline_outdated = self.group.is_before_stale and self.has_fresh_grade
        baseline = 1 if self.before.pass_rate is None or is_baseline_outdated else self.before.pass_rate
        return self.after.pass_rate is not None and self.after.pass_rate < baseline


@dataclass(frozen=True)
class SimulationComparison:
    """The results of one simulation on both sides. `name` is unique even among simulations with equal titles."""

    simulation: Document[Simulation]
    name: str
    before: TrialStatistics
    after: TrialStatistics
    trial_id: int
    outcome: Outcome
    is_confirmed: bool
    is_stale: bool
    replay_state: ReplayState | None

    @property
    def is_unproven_fix(self) -> bool:
        """Whether a replay went from failing to passing, and its status does not show a fix."""
        return self.outcome == "fixed" and self.replay_state is not None and not self.replay_state.is_fixed


@dataclass(frozen=True)
class ComparisonFindings:
    """The results of a comparison for one agent.

    The counts cover every simulation, and `simulation_comparisons` only the requested page. `error_reason`
    says why some simulation has no verdict. `other_agents` holds the findings of each other agent that ran
    the Release.
    """

    groups: Sequence[GroupOutcome] = ()
    simulation_comparisons: Sequence[SimulationComparison] = ()
    unproven_count: int = 0
    error_reason: str | None = None
    other_agents: Mapping[str, ComparisonFindings] = field(default_factory=dict)

    @property
    def counts(self) -> dict[Outcome, int]:
        """The number of simulations with each outcome."""
        return {
            outcome: sum(group.simulation_count for group in self.groups if group.outcome == outcome)
            for outcome in OUTCOMES
        }

    @property
    def simulation_count(self) -> int:
        return sum(group.simulation_count for group in self.groups)

    @property
    def has_results(self) -> bool:
        return self.simulation_count > 0

    @property
    def worse_count(self) -> int:
        return sum(group.simulation_count for group in self.groups if group.is_worse)

    @property
    def confirmation_reason(self) -> Translatable | None:
        """The reason why publishing needs a confirmation, or None if it needs none."""
        reasons = [self._describe_regressions()]
        for agent, findings in self.other_agents.items():
            if regressions := findings._describe_regressions():
                reasons += [regressions, Translatable("Agent: {agent}.", agent=get_agent_name(agent))]
        reasons.append(self._describe_missing_results())
        return join_messages(" ", filter(None, reasons)) or None

    def _describe_regressions(self) -> Translatable | None:
        """Return how many simulations the Release breaks or may make worse, or None.

        Stale results are included: a known regression counts until the simulation is run again.
        """
        if broken_count := self.counts["broken"]:
            return create_plural_message(
                "This Release breaks {count} passing simulation.",
                "This Release breaks {count} passing simulations.",
                broken_count,
            )
        if worse_count := self.worse_count:
            return create_plural_message(
                "This Release may make {count} simulation worse than on main.",
                "This Release may make {count} simulations worse than on main.",
                worse_count,
            )
        return None

    def _describe_missing_results(self) -> Translatable | None:
        if self.error_reason:
            return Translatable(
                "Some simulations got no verdict on this Release: {reason}", reason=self.error_reason
            )
        if any(group.has_fresh_grade for group in self.groups):
            if not any(group.group.has_passed_on_main and not group.has_fresh_grade for group in self.groups):
                return None
            return Translatable(
                "Some simulations that pass on main got no verdict on this Release since its last edit or main's."
            )
        if any(group.after.graded_count for group in self.groups):
            return Translatable(
                "This Release has not been run since its last edit, or main has changed since."
            )
        if self.has_results:
            return Translatable("No simulation, as it is now, has passed or failed on this Release.")
        if any(findings.has_results for findings in self.other_agents.values()):
            return Translatable("This Release has not been run on the default agent since its last edit.")
        return Translatable("This Release has not been run since its last edit.")


def rank_groups(groups: Collection[PairGroup]) -> list[GroupOutcome]:
    """Return the outcome of each of `groups`, sorted in the order of OUTCOMES and then by lowest trial id."""
    outcomes = sorted(
        map(GroupOutcome, groups), key=lambda group_outcome: min(group_outcome.group.trials, default=0)
    )
    return sorted(outcomes, key=lambda group_outcome: OUTCOMES.index(group_outcome.outcome))


async def load_simulations(
    connection: Connection, revision_ids: Collection[int]
) -> dict[int, Document[Simulation]]:
    """Return the simulations at `revision_ids`, by revision."""
    return {
        revision: Document(document.key, revision, document.body)
        for revision, document in (await documents.load_revisions(connection, revision_ids)).items()
        if isinstance(document.body, Simulation)
    }


async def _load_error_reason(connection: Connection, groups: Sequence[GroupOutcome]) -> str | None:
    for group_outcome in groups:
        is_undecided = not group_outcome.has_fresh_grade or group_outcome.outcome == "not_compared"
        trial_id = group_outcome.group.error_trial
        if (
            is_undecided
            and trial_id
            and (trial := await trials.get_trial(connection, trial_id))
            and trial.result
        ):
            check_reasons = (check.reason for check in trial.result.checks if check.verdict == "error")
            return trial.result.reason or next(check_reasons, None)
    return None


async def load_findings(
    connection: Connection,
    groups: Collection[PairGroup],
    scope: HistoryScope,
    offset: int = 0,
    limit: int | None = MAX_LISTED_SIMULATIONS,
) -> ComparisonFindings:
    """Return the findings of `groups`, listing the simulations from `offset` to `offset + limit` in display order."""
    ranked_groups = rank_groups(groups)
    entries = (
        (group_outcome, trial_id, revision)
        for group_outcome in ranked_groups
        for trial_id, revision in sorted(
            zip(group_outcome.group.trials, group_outcome.group.revisions, strict=True)
        )
    )
    page = list(islice(entries, offset, None if limit is None else offset + limit))
    fixed_replay_revisions = await result_pairs.filter_replay_revisions(
        connection,
        [
            revision
            for group_outcome in ranked_groups
            if group_outcome.outcome == "fixed"
            for revision in group_outcome.group.revisions
        ],
    )
    simulations = await load_simulations(
        connection, {*fixed_replay_revisions, *(revision for *_, revision in page)}
    )
    replay_states = await load_replay_states(connection, simulations.values(), scope)
    names = (
        await load_display_names(
            connection, {simulation.key: simulation.body for simulation in simulations.values()}
        )
        if page
        else {}
    )
    simulation_comparisons = [
        SimulationComparison(
            document := simulations[revision],
            names[document.key],
            group_outcome.before,
            group_outcome.after,
            trial_id,
            group_outcome.outcome,
            group_outcome.is_confirmed,
            group_outcome.is_stale,
            replay_states.get(document.key),
        )
        for group_outcome, trial_id, revision in page
    ]
    unproven_count = sum(
        not replay_states[simulations[revision].key].is_fixed for revision in fixed_replay_revisions
    )
    return ComparisonFindings(
        ranked_groups,
        simulation_comparisons,
        unproven_count,
        await _load_error_reason(connection, ranked_groups),
    )
