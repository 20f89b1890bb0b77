"""The API's request and response models. Their names and docstrings appear in the OpenAPI document."""

from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, JsonValue, RootModel
from pydantic_core import to_jsonable_python

from bot.changes.merge import MISSING, Choice
from bot.changes.rebasing import OVERLAP_ID_PATTERN, DocumentOverlap
from bot.formats.results import ReplayFields
from bot.schedules import ScheduleStatus
from storage.domain.base import Model, Name, Text
from storage.domain.documents import Change, ChangeStatus, Difference
from storage.domain.schedules import Schedule
from storage.domain.simulations import (
    MAX_CHECKS,
    MAX_HISTORY_MESSAGES,
    MAX_REPEATS,
    Channel,
    Check,
    Eval,
    Handoff,
    Message,
    Simulation,
)

Id = Annotated[int, Field(ge=1, lt=2**53)]


class Page[T](Model):
    """One page of a list."""

    data: Sequence[T]
    next_offset: int | None = Field(description="The offset of the next page, or null on the last")


class PageQuery(Model):
    """The pagination parameters of a list operation."""

    offset: int = Field(0, ge=0, lt=2**31)
    limit: int = Field(50, ge=1, le=200)

    @property
    def fetch_options(self) -> dict[str, Any]:
        """The `offset` and `limit` to fetch with. One extra row shows whether there is a next page."""
        return {"offset": self.offset, "limit": self.limit + 1}

    def build_page[T](self, items: Sequence[T]) -> Page[T]:
        """Return the page for `items`, which were fetched with `fetch_options`."""
        return Page(
            data=items[: self.limit],
            next_offset=self.offset + self.limit if len(items) > self.limit else None,
        )


class RunQuery(PageQuery):
    """The parameters for listing runs."""

    agent: Name | None = Field(None, description="Only the runs whose `agent` is this")


class ResultQuery(Model):
    """The agent and the branch whose current result is requested."""

    agent: Name | None = Field(None, description="`builtin`, `fin` or `http`. By default, EVALDESK_AGENT")
    release: Name | None = Field(None, description="An open Release. By default, main")


class ChangeQuery(PageQuery):
    """The parameters for listing changes."""

    status: ChangeStatus | None = None


class RevisionQuery(Model):
    """The revision that an edit is based on, and whether to merge it with later edits."""

    revision: Id = Field(
        description="The revision that you read. If it is no longer current, the answer is 409"
    )
    merge: bool = Field(
        False,
        description="Merge with later edits in place of the 409. With overlaps, the change is `outdated`",
    )


class StoredEval(Eval):
    """An Eval with its id and current revision."""

    id: str
    revision: int


class StoredSimulation(ReplayFields, Simulation):
    """A simulation with its id, current revision and replay status."""

    id: str
    revision: int


def _drop_replay_fields(body: Any) -> Any:
    if not isinstance(body, dict):
        return body
    return {key: value for key, value in body.items() if key not in ReplayFields.model_fields}


# The read-only replay status is ignored, so that a client can send back the fields that it received.
SimulationBody = Annotated[Simulation, BeforeValidator(_drop_replay_fields)]


class PublishQuery(Model):
    """The parameters for publishing a change."""

    original_was_right: bool = Field(
        False, description="Publishes a suggested replay whose original reply passes"
    )


class ScheduleTiming(Model):
    """When a schedule runs."""

    description: str = Field(description="When it runs, in English")
    next_run_times: Sequence[datetime] = Field(description="The next three, in its time zone")

    @classmethod
    def from_schedule(cls, schedule: Schedule) -> Self:
        """Return the description and the next run times of `schedule`."""
        return cls(description=schedule.describe_triggers(), next_run_times=schedule.list_next_run_times())


class StoredSchedule(Schedule):
    """A schedule with its id, current revision, timing and start errors."""

    id: str
    revision: int
    timing: ScheduleTiming
    start_error: str | None = Field(description="Why it could not start now")
    failed_at: datetime | None = Field(description="When it was last due, if that run did not start")

    @classmethod
    def from_status(cls, status: ScheduleStatus) -> Self:
        """Convert a schedule's `status` to its API representation."""
        document = status.document
        return cls(
            **dict(document.body),
            id=document.key,
            revision=document.revision,
            timing=ScheduleTiming.from_schedule(document.body),
            start_error=status.start_error.message if status.start_error else None,
            failed_at=status.failed_at,
        )


class Edited(Model):
    """One document of a change, before and after the edit."""

    kind: str
    id: str
    before: JsonValue
    after: JsonValue
    timing: ScheduleTiming | None = Field(description="Set if `after` is a schedule")

    @classmethod
    def from_difference(cls, difference: Difference) -> Self:
        """Convert `difference` to its API representation."""
        before, after = (
            body and body.model_dump(mode="json") for body in (difference.before, difference.after)
        )
        timing = (
            ScheduleTiming.from_schedule(difference.after) if isinstance(difference.after, Schedule) else None
        )
        return cls(kind=difference.kind, id=difference.key, before=before, after=after, timing=timing)


OverlapId = Annotated[str, Field(pattern=OVERLAP_ID_PATTERN)]


class Overlap(Model):
    """A part of a document that two edits changed differently. A version that lacks the part is null."""

    id: OverlapId
    kind: str
    document: str
    name: str
    path: tuple[str, ...] = Field(description="The field, then the keys in it. Empty for the whole document")
    base: JsonValue
    theirs: JsonValue
    mine: JsonValue

    @classmethod
    def from_overlap(cls, document_overlap: DocumentOverlap) -> Self:
        """Convert `document_overlap` to its API representation."""
        overlap = document_overlap.overlap
        base, theirs, mine = (
            None if value is MISSING else to_jsonable_python(value)
            for value in (overlap.base, overlap.theirs, overlap.mine)
        )
        return cls(
            id=document_overlap.id,
            kind=document_overlap.kind,
            document=document_overlap.key,
            name=document_overlap.name,
            path=overlap.path,
            base=base,
            theirs=theirs,
            mine=mine,
        )


class Resolution(Model):
    """The version to keep in each overlap of a change."""

    choices: dict[OverlapId, Choice] = Field({}, description="One for each overlap, by its id")


class NewReplay(Model):
    """A transcript to create a replay from."""

    eval: Name = Field(
        description="The Eval's name. An unknown one gives a pending change that would create it"
    )
    conversation: Name = Field(description="The conversation's id in its helpdesk, which erasure goes by")
    messages: tuple[Message, ...] = Field(max_length=MAX_HISTORY_MESSAGES, description="Public messages only")
    reply: int | None = Field(
        None, ge=0, description="Position of the agent's message to replay; by default its last"
    )
    url: Text | None = Field(None, pattern=r"^https?://")
    channel: Channel = "chat"
    checks: tuple[Check, ...] = Field((), max_length=MAX_CHECKS)
    handoff: Handoff | None = None


class AddedReplay(Model):
    """The id of a replay's simulation, and the change that adds it."""

    simulation: str
    change: Change | None = Field(description="Null when the replay was on main already")


class ImportQuery(Model):
    """The parameters for importing a file."""

    name: Name = Field(description="The file's name. Its extension gives the format")
    eval: Name | None = Field(None, description="Puts the file's simulations in this Eval")
    release: Name | None = Field(
        None, description="Puts content into this Release, which is made if it is new"
    )
    prune: bool = Field(False, description="Deletes what the file's sections leave out")
    split: bool = Field(False, description="Spreads more than 50 simulations over several Evals")
    column: list[Text] = Field(
        [], description="`HEADER=FIELD` maps a spreadsheet's column. The field `ignore` drops it"
    )
    header_row: int | None = Field(
        None, ge=0, description="The spreadsheet's header row, or 0 if it has none"
    )


class ImportResult(Model):
    """The change and the conversations that an import created."""

    change: Change | None = Field(description="Null when the file changes nothing")
    conversations: list[str] = Field(description="Ids of the conversations that were stored")
    notes: list[str]


class ExportQuery(Model):
    """The parameters for exporting the workspace."""

    release: Name | None = Field(None, description="As this Release sees it")


class WorkspaceFile(RootModel[dict[str, Any]]):
    """`evaldesk schema` prints its full schema."""


class NewRun(Model):
    """The parameters of a run to start."""

    eval: Name = Field(description="The Eval's name or id")
    agent: Name | None = Field(
        None,
        description="`builtin`, `fin`, or `http` for the URL in EVALDESK_AGENT. By default, EVALDESK_AGENT",
    )
    release: Name | None = None
    only: tuple[Name, ...] | None = Field(None, description="Ids of the simulations to run; by default all")
    repeat: int = Field(1, ge=1, le=MAX_REPEATS)
    token_budget: Id | None = None
    confirmed_cost: float = Field(0, ge=0, description="US dollars that a run on the real Fin may cost")


class Progress(Model):
    """The status of a run and its trial counts."""

    status: str
    done: int = Field(description="Trials that have a result")
    size: int = Field(description="Trials in all")


class Problem(Model):
    """An error's code and message, with the details needed to resolve it."""

    code: str
    message: str
    cost: float | None = Field(None, description="The `confirmed_cost` that a run on the real Fin needs")
    next_action: str | None = Field(
        None, description="The step that the message names, such as `propose_again`"
    )
    url: str | None = Field(None, description="The console page that offers `next_action`")
    overlaps: tuple[Overlap, ...] | None = None


class Error(Model):
    """The body of every error response."""

    error: Problem
