"""Computes a replay's status, as a pure function of its original reply's verdicts and its stored runs."""

import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

from bot.runs.statistics import TrialStatistics
from storage.domain.agents import get_capabilities
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.results import ReplayStatus, Verdict
from storage.domain.runs import Run
from storage.domain.simulations import Requirement
from storage.replay_history import RunRecord

# A run with this many trials can prove a fix even with replies that had passed by chance before the fix.
MIN_TRIALS_TO_PROVE_FIX = 5


@dataclass(frozen=True)
class HistoryScope:
    """The agent and branch whose runs determine a status. Runs after `last_run_id`, if it is set, are ignored."""

    agent: str | None
    branch: int = MAIN_BRANCH_ID
    last_run_id: int | None = None

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Return the scope of the agent and branch of `run`, up to `run` or the run that it repeats."""
        return cls(run.agent, run.branch, run.repeat_of or run.id)


@dataclass(frozen=True)
class _Observation:
    """The transcripts that the run `source_run_id` produced. `record` is the grading of them that counts."""

    source_run_id: int
    record: RunRecord
    has_passed: bool


@dataclass(frozen=True)
class ReplayHistory:
    """All runs of one replay, oldest first. Only those on `revisions` are comparable with its current version."""

    records: Sequence[RunRecord] = ()
    revisions: frozenset[int] = frozenset()
    requirement: Requirement | None = None

    def list_agents(self) -> list[str]:
        """Return the agents that ran a comparable revision on main, the most recent first."""
        records = (
            record
            for record in reversed(self.records)
            if record.branch == MAIN_BRANCH_ID and record.revision in self.revisions
        )
        return list(dict.fromkeys(record.agent for record in records))

    def list_observations(self, scope: HistoryScope) -> list[_Observation]:
        """Return the graded transcripts in `scope`, oldest first, with those on main before those on the Release."""
        source_run_ids: dict[int, int] = {}
        for record in self.records:
            if record.judged_from is None:
                source_run_ids[record.run_id] = record.run_id
            elif record.judged_from in source_run_ids:
                source_run_ids[record.run_id] = source_run_ids[record.judged_from]
        last_run_id = scope.last_run_id or sys.maxsize
        last_source_id = source_run_ids.get(last_run_id, last_run_id)
        observations: dict[int, _Observation] = {}
        overturned_run_ids: set[int] = set()
        for record in self.records:
            source_id, verdict = source_run_ids.get(record.run_id), self._get_verdict(record)
            if (
                source_id is None
                or verdict not in ("passed", "failed")
                or record.revision not in self.revisions
                or record.agent != scope.agent
                or record.branch not in (MAIN_BRANCH_ID, scope.branch)
                or record.run_id > last_run_id
                or source_id > last_source_id
            ):
                continue
            previous = observations.get(source_id)
            if verdict == "failed":
                if previous is None or previous.has_passed:
                    observations[source_id] = _Observation(source_id, record, has_passed=False)
            elif source_id in overturned_run_ids or (previous and not previous.has_passed):
                # Regrading turned a failure into a pass. The reply is the same, so it counts as neither.
                overturned_run_ids.add(source_id)
                observations.pop(source_id, None)
            else:
                observations[source_id] = _Observation(source_id, record, has_passed=True)
        return sorted(
            observations.values(),
            key=lambda observation: (observation.record.branch != MAIN_BRANCH_ID, observation.source_run_id),
        )

    def _get_verdict(self, record: RunRecord) -> Verdict | None:
        verdicts = [verdict for verdict in record.verdicts if verdict]
        return (
            TrialStatistics(verdicts).compute_verdict(self.requirement)
            if len(verdicts) == len(record.verdicts)
            else None
        )


def compute_replay_status(
    original_verdicts: Collection[Verdict], history: ReplayHistory, scope: HistoryScope
) -> ReplayStatus | None:
    """Return the status in `scope`, or None while it is unknown whether a check fails the original reply."""
    if "failed" in original_verdicts:
        return _compute_status_from_history(history, scope)
    return "original_passes" if original_verdicts and "error" not in original_verdicts else None


def _compute_status_from_history(history: ReplayHistory, scope: HistoryScope) -> ReplayStatus:
    status: ReplayStatus = "not_reproduced"
    failure: _Observation | None = None
    pass_count = 0
    replies_without_fix: set[str] = set()  # digests of replies that the agent gave before anything was fixed
    can_confirm_fix = scope.agent is not None and get_capabilities(scope.agent).confirms_fixes
    for observation in history.list_observations(scope):
        record = observation.record
        if not observation.has_passed:
            status = "reproduced" if status in ("not_reproduced", "reproduced") else "regressed"
            failure, pass_count, replies_without_fix = observation, 0, set()
            continue
        pass_count += record.verdicts.count("passed")
        reply_digests = _get_reply_digests(record, "passed")
        has_new_reply = not reply_digests <= replies_without_fix
        if failure is None:
            if (
                can_confirm_fix
                and has_new_reply
                and _is_fixed_by_other_agent(history, observation.source_run_id)
            ):
                status = "confirmed"
            else:
                replies_without_fix |= reply_digests
        elif (
            get_capabilities(record.agent).uses_workspace_content
            and record.inputs_digest == failure.record.inputs_digest
        ):
            replies_without_fix |= reply_digests
        elif _is_evidence_of_fix(failure, observation, pass_count) and (
            has_new_reply or len(record.verdicts) >= MIN_TRIALS_TO_PROVE_FIX
        ):
            status = "confirmed" if can_confirm_fix else "fixed"
    return status


def _is_evidence_of_fix(failure: _Observation, success: _Observation, pass_count: int) -> bool:
    """Return whether `success` shows that `failure` was fixed, and is not due to chance or to the judge.

    `pass_count` is the number of trials that passed since `failure`.
    """
    before, after = failure.record, success.record
    if before.judged_from and before.run_id > after.run_id:
        return False  # the judge that found the failure has not graded the later transcripts
    if _get_reply_digests(after, "passed") & _get_reply_digests(before, "failed"):
        return False
    was_flaky = "passed" in before.verdicts and after.configuration == before.configuration
    return not was_flaky or pass_count >= len(before.verdicts)


def _get_reply_digests(record: RunRecord, verdict: Verdict) -> set[str]:
    pairs = zip(record.reply_digests, record.verdicts, strict=True)
    return {digest for digest, trial_verdict in pairs if trial_verdict == verdict}


def _is_fixed_by_other_agent(history: ReplayHistory, run_id: int) -> bool:
    """Return whether another agent had the status `fixed`, on main or a Release, before `run_id`."""
    scopes = {
        HistoryScope(record.agent, record.branch, run_id)
        for record in history.records
        if not get_capabilities(record.agent).confirms_fixes
    }
    return any(_compute_status_from_history(history, scope) == "fixed" for scope in scopes)
