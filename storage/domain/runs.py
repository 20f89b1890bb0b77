"""Runs, their trials, and comparisons between runs."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from storage.domain.base import Model
from storage.domain.documents import Actor
from storage.domain.messages import LocalizableText
from storage.domain.results import ModelRole, Result, Turn, Usage, Verdict, combine_verdicts
from storage.domain.simulations import Message, Simulation


class RunSetup(Model):
    """The inputs that are fixed when a run starts, other than the revisions of its simulations."""

    eval: str
    eval_name: str
    branch: int
    release: str | None
    configuration: str = Field(description="Digest of the revisions that the agent works from")
    agent: str
    models: dict[ModelRole, str]
    prompts: dict[str, str]
    judge_version: str
    covers_all_simulations: bool = Field(
        validation_alias="whole",
        serialization_alias="whole",
        description="It covers every simulation of its Eval",
    )
    lacks_content: bool = Field(
        False, description="The built-in agent has no content, so failures say nothing about Fin. Sync first"
    )
    token_budget: int | None = None
    repeat_of: int | None = Field(None, description="The run whose differences these trials confirm")
    judged_from: int | None = Field(None, description="The run whose transcripts are judged again")
    source_run: int | None = Field(
        None, description="With `judged_from`: the run that played the transcripts"
    )
    repeat: int = Field(1, description="Trials requested for each simulation")


class Run(RunSetup):
    """One execution of some or all of an Eval's simulations."""

    id: int
    status: Literal["running", "finished", "cancelled"]
    size: int = Field(description="The number of trials")
    requested_by: Actor
    created_at: datetime
    finished_at: datetime | None
    totals: dict[Verdict, int] | None = Field(description="Simulations by verdict, once it has ended")

    @property
    def verdict(self) -> Verdict | None:
        """The combined verdict of `totals`, or None if there are no totals."""
        return (
            combine_verdicts(verdict for verdict, count in self.totals.items() if count)
            if self.totals
            else None
        )


class Trial(Model):
    """One execution of one simulation in a run.

    `progress` holds the turns of an unfinished trial. When it finishes, they move to `result`.
    """

    id: int
    run: int
    key: str
    revision: int
    simulation: Simulation
    progress: tuple[Turn, ...]
    result: Result | None
    usage: dict[ModelRole, Usage]
    marked_wrong: tuple[int, ...] = Field(
        description="Indexes of the checks whose verdict a user marked as wrong"
    )
    finished_at: datetime | None

    @property
    def verdict(self) -> Verdict | None:
        return self.result.verdict if self.result else None

    @property
    def is_transcript_removed(self) -> bool:
        return self.result is not None and self.result.is_transcript_removed

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The turns of the result or, if there is no result yet, the turns so far."""
        return self.result.turns if self.result else self.progress

    @property
    def messages(self) -> list[Message | Turn]:
        """The simulation's initial messages, followed by `turns`."""
        return [*self.simulation.initial_messages, *self.turns]


class TrialSample(Model):
    """The trials of one simulation in a run and its repeats. `verdicts` is parallel to `trials`."""

    key: str
    revision: int
    trial: int = Field(description="The trial to read first: a failed one, if there is one")
    trials: tuple[int, ...]
    verdicts: tuple[Verdict | None, ...]
    disputed_trials: tuple[int, ...] = Field(description="The trials with a verdict that is marked as wrong")


class CurrentResult(Model):
    """The current result of one simulation, on one branch, with one agent."""

    key: str
    run: int
    trial: int = Field(description="The trial to read first: a failed one, if there is one")
    verdict: Verdict
    is_simulation_edited: bool = Field(description="Since the run, in more than its title or its Eval")
    is_configuration_changed: bool = Field(description="The branch's content has changed since the run")


class Comparison(Model):
    """Pairs of runs whose results are compared. `budget` limits the extra trials that confirm differences."""

    id: int
    pairs: tuple[tuple[int, int], ...] = Field(description="Runs, as (before, after)")
    budget: int
    status: Literal["running", "confirming", "finished"]


class Fix(Model):
    """The state of a "fix it" request for a failed trial.

    The Release `release` holds the edit of the latest attempt, and `run` tests it on the failed simulation
    only.
    """

    id: int
    trial: int
    requested_by: Actor
    status: Literal["working", "compared", "untested", "abandoned"]
    attempts: int
    release: int | None
    run: int | None
    comparison: int | None
    failure_reason: LocalizableText
