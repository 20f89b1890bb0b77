"""Loads a trial with the data that every view of it shows: its name, its sources and the current result."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.runs.display_names import load_display_name
from bot.services import lookup
from storage import current_results, runs, trial_sources, trials
from storage.database import Connection
from storage.domain.base import normalize_name
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.results import Event
from storage.domain.runs import CurrentResult, Run, Trial
from storage.trial_sources import PinnedContent

_CONTENT_KINDS = {"source": "article", "guidance": "guidance"}


@dataclass(frozen=True)
class TrialDetails:
    """A trial with its context. `current_result` is that of its simulation, for the branch and agent of `run`."""

    trial: Trial
    run: Run
    name: str
    current_result: CurrentResult | None
    contents: Sequence[PinnedContent]

    @property
    def is_superseded(self) -> bool:
        """Whether the current result comes from another run."""
        trial_run_id = self.run.repeat_of or self.run.id
        result = self.current_result
        return result is not None and self.run.status != "running" and result.run != trial_run_id

    def find_content(self, event: Event) -> PinnedContent | None:
        """Return the article or guidance that `event` names, or None.

        If several have that title, return the one that contains most of the passage in `event.detail`.
        """
        matches = [
            content
            for content in self.contents
            if (content.kind, content.name) == (_CONTENT_KINDS.get(event.type), event.name)
        ]
        lines = [normalize_name(line) for line in str(event.detail or "").splitlines()]
        return max(
            matches,
            key=lambda content: sum(len(line) for line in lines if line in normalize_name(content.text)),
            default=None,
        )

    def get_content_path(self, event: Event) -> str | None:
        """Return the console path of the item that `event` names, if that item still exists."""
        content = self.find_content(event)
        if content is None or content.branch is None:
            return None
        return f"/content/{content.kind}/{content.key}" + f"?release={content.branch}" * (
            content.branch != MAIN_BRANCH_ID
        )


async def load_trial_details(connection: Connection, trial_id: int) -> TrialDetails:
    """Return the details of `trial_id`. Raise NotFoundError if it does not exist."""
    trial = lookup.require_record(await trials.get_trial(connection, trial_id), "trial")
    run = lookup.require_record(await runs.get_run(connection, trial.run), "run")
    content_names = {
        event.name for turn in trial.turns for event in turn.events or () if event.type in _CONTENT_KINDS
    }
    return TrialDetails(
        trial,
        run,
        await load_display_name(connection, trial.key, trial.simulation),
        (await current_results.load_results(connection, [trial.key], run.agent, run.branch)).get(trial.key),
        await trial_sources.load_pinned_content(connection, run, content_names),
    )
