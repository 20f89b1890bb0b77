"""Errors that name the user's next action. Each interface renders the action as a button, a link or a command."""

from collections.abc import Sequence
from enum import Enum

from bot.changes.field_names import get_field_name
from bot.changes.rebasing import DocumentOverlap
from storage.domain.base import shorten_text
from storage.domain.erased_names import restore_erased_name
from storage.domain.errors import OutdatedError, UserError
from storage.domain.messages import Translatable, join_messages

MAX_NAMED_OVERLAPS = 5


class NextAction(Enum):
    """An action that resolves an error.

    Each value holds the label, the HTTP method and the console path, in which {}
    stands for the id of the change or Release.
    """

    PROPOSE_AGAIN = Translatable("Propose it again"), "POST", "/changes/{}/again"
    REVERT = Translatable("Undo"), "POST", "/changes/{}/revert"
    DISCARD = Translatable("Discard"), "POST", "/changes/{}/discard"
    SHOW_CHANGE = Translatable("Open that change"), "GET", "/changes/{}"
    RESOLVE_CHANGE = Translatable("Resolve the overlaps"), "GET", "/changes/{}/resolve"
    UPDATE_RELEASE = Translatable("Update from main"), "POST", "/releases/{}/update"
    SHOW_RELEASE = Translatable("Open the Release"), "GET", "/releases/{}"
    RESOLVE_RELEASE = Translatable("Resolve the overlaps"), "GET", "/releases/{}/resolve"
    CREATE_RELEASE = Translatable("Start a new Release"), "GET", "/releases"

    def __init__(self, label: Translatable, method: str, path_template: str) -> None:
        self.label, self.method, self.path_template = label, method, path_template


class ActionableError(UserError):
    """An error that the user can resolve by performing `action` on the change or Release `target_id`."""

    def __init__(self, message: Translatable, action: NextAction, target_id: int) -> None:
        super().__init__(message)
        self.action, self.target_id = action, target_id

    @property
    def path(self) -> str:
        """The console path that performs `action`."""
        return self.action.path_template.format(self.target_id)


class OutdatedBaseError(ActionableError, OutdatedError):
    """A revision that a change or a Release is based on is no longer the current one."""


class OverlapError(OutdatedBaseError):
    """A merge has `overlaps`, and the user has to choose a version for each."""

    def __init__(self, overlaps: Sequence[DocumentOverlap], action: NextAction, target_id: int) -> None:
        super().__init__(describe_overlaps(overlaps), action, target_id)
        self.overlaps = overlaps


def describe_overlaps(overlaps: Sequence[DocumentOverlap]) -> Translatable:
    """Return a sentence that names the documents and fields of `overlaps`."""
    names: list[str] = list(dict.fromkeys(map(format_overlap_name, overlaps)))
    if len(names) > MAX_NAMED_OVERLAPS:
        names[MAX_NAMED_OVERLAPS:] = ["…"]
    return Translatable("The edits overlap in {names}; choose which version to keep.", names=names)


def format_overlap_name(document_overlap: DocumentOverlap) -> Translatable:
    """Return the quoted name of the document, followed by the overlapping field or the name conflict, if any."""
    name = Translatable("“{name}”", name=restore_erased_name(shorten_text(document_overlap.name, 60)))
    if document_overlap.is_name_conflict:
        return Translatable("{name} (name already in use)", name=name)
    if not document_overlap.overlap.path:
        return name
    field, *keys = document_overlap.overlap.path
    path = join_messages(" / ", [get_field_name(field), *(shorten_text(key, 60) for key in keys)])
    return Translatable("{name} ({details})", name=name, details=path)
