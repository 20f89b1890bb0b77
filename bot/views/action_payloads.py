"""The actions of buttons, each with the type of its payload.

Posted Slack messages contain action ids and payload values, so neither may change.
"""

import secrets
from enum import StrEnum
from typing import Annotated, ClassVar, Literal, Self, get_args, override

from pydantic import Field, ValidationError

from storage.domain.base import Model, sanitize_text, shorten_text
from storage.domain.card_references import CardReference
from storage.domain.errors import UserError

_RowId = Annotated[int, Field(ge=0, lt=2**63)]


class ActionId(StrEnum):
    """The action that a button performs."""

    RUN = "run"
    COMPARE_RELEASE = "compare"
    START_FIX = "fix"
    SYNC_CONTENT = "sync"
    REGRADE_RUN = "judge_again"
    ANSWER = "answer"
    PUBLISH_CHANGE = "publish"
    PUBLISH_ORIGINAL = "publish_original"
    CORRECT_REPLAY = "correct"
    DISCARD_CHANGE = "discard"
    PROPOSE_AGAIN = "propose_again"
    REVERT_CHANGE = "undo"
    DROP_CHECK = "drop_check"
    PUBLISH_RELEASE = "publish_release"
    DISCARD_RELEASE = "discard_release"
    UPDATE_RELEASE = "rebase"
    CANCEL_RUN = "cancel"
    CANCEL_COMPARISON = "cancel_comparison"
    MARK_VERDICT = "mark"
    DECIDE_ERASURE = "decide_erasure"
    SHOW_CARD = "show"
    SHOW_PAGE = "page"
    SIGN_IN = "sign_in"


class ActionPayload(Model):
    """The arguments of the button action `action`.

    A button's value is the fields joined by colons, in the order of their declaration. Only the last field
    may contain a colon.
    """

    action: ClassVar[ActionId]

    @property
    def value(self) -> str:
        """The payload as a button's value. It is never empty, because Slack rejects an empty value."""
        return ":".join(_format_field(field_value) for _, field_value in self) or "-"

    @classmethod
    def parse_value(cls, value: str) -> Self:
        """Return the payload in the button value `value`. Raise UserError if it is malformed."""
        try:
            return cls._decode_value(value)
        except ValidationError:
            raise UserError(
                "The button action {action} received the invalid value “{value}”; use the latest message.",
                action=cls.action.value,
                value=shorten_text(sanitize_text(value), 80),
            ) from None

    @classmethod
    def _decode_value(cls, value: str) -> Self:
        segments = value.split(":", len(cls.model_fields) - 1)
        return cls.model_validate(dict(zip(cls.model_fields, segments, strict=False)))


def _format_field(field_value: object) -> str:
    return str(int(field_value) if isinstance(field_value, bool) else field_value)


class RunPayload(ActionPayload):
    """Starts runs. Its value is JSON.

    `rerun` (a run id) or `change` (a change id) selects the simulations instead of `eval`. `only` restricts
    `eval` to one simulation key. `cost` is the amount in USD that the user confirms by clicking, and `nonce`
    identifies that confirmation.
    """

    action = ActionId.RUN
    eval: str = ""
    rerun: _RowId | None = None
    change: _RowId | None = None
    agent: str | None = None
    only: str | None = None
    release: _RowId | None = None
    repeat: int | None = None
    token_budget: int | None = None
    cost: float = 0
    nonce: str = ""

    @property
    @override
    def value(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @classmethod
    @override
    def _decode_value(cls, value: str) -> Self:
        return cls.model_validate_json(value)

    def confirm_cost(self, cost: float) -> RunPayload:
        """Return a copy that confirms spending up to `cost`, with a new nonce."""
        return self.model_copy(update={"cost": cost, "nonce": secrets.token_hex(8)})


class CompareReleasePayload(ActionPayload):
    """Starts comparing a Release with main."""

    action = ActionId.COMPARE_RELEASE
    release_id: _RowId


class StartFixPayload(ActionPayload):
    """Starts drafting a fix for a failed trial."""

    action = ActionId.START_FIX
    trial_id: _RowId


class SyncContentPayload(ActionPayload):
    """Proposes Intercom's content. `source` distinguishes the buttons of different cards, for the double-click check."""

    action = ActionId.SYNC_CONTENT
    source: str = ""


class RegradeRunPayload(ActionPayload):
    """Starts grading a run's transcripts again."""

    action = ActionId.REGRADE_RUN
    run_id: _RowId


class AnswerPayload(ActionPayload):
    """Answers the open question of a dialog draft."""

    action = ActionId.ANSWER
    draft_number: int
    question: str
    answer: str


class PublishChangePayload(ActionPayload):
    """Publishes a pending change."""

    action = ActionId.PUBLISH_CHANGE
    change_id: _RowId


class PublishOriginalPayload(ActionPayload):
    """Publishes a suggested replay, and confirms that Fin's original reply was right."""

    action = ActionId.PUBLISH_ORIGINAL
    change_id: _RowId


class CorrectReplayPayload(ActionPayload):
    """Asks what Fin should have said. `change_id` is the pending change that holds the replay, or 0."""

    action = ActionId.CORRECT_REPLAY
    change_id: _RowId
    simulation_key: str


class DiscardChangePayload(ActionPayload):
    """Discards a pending change."""

    action = ActionId.DISCARD_CHANGE
    change_id: _RowId


class ProposeAgainPayload(ActionPayload):
    """Proposes the edits of a discarded or outdated change again."""

    action = ActionId.PROPOSE_AGAIN
    change_id: _RowId


class RevertChangePayload(ActionPayload):
    """Reverts a published change."""

    action = ActionId.REVERT_CHANGE
    change_id: _RowId


class DropCheckPayload(ActionPayload):
    """Removes a check from a pending change. `check_number` is counted from 1."""

    action = ActionId.DROP_CHECK
    change_id: _RowId
    check_number: int


class PublishReleasePayload(ActionPayload):
    """Publishes the `version` of a Release that the user saw. `is_confirmed` overrides its warnings."""

    action = ActionId.PUBLISH_RELEASE
    release_id: _RowId
    version: int
    is_confirmed: bool


class DiscardReleasePayload(ActionPayload):
    """Discards a Release."""

    action = ActionId.DISCARD_RELEASE
    release_id: _RowId


class UpdateReleasePayload(ActionPayload):
    """Updates a Release from main."""

    action = ActionId.UPDATE_RELEASE
    release_id: _RowId


class CancelRunPayload(ActionPayload):
    """Cancels a run."""

    action = ActionId.CANCEL_RUN
    run_id: _RowId


class CancelComparisonPayload(ActionPayload):
    """Cancels a comparison."""

    action = ActionId.CANCEL_COMPARISON
    comparison_id: _RowId


class MarkVerdictPayload(ActionPayload):
    """Marks a check's verdict as wrong, or removes the mark."""

    action = ActionId.MARK_VERDICT
    trial_id: _RowId
    check_index: int
    is_wrong: bool


class DecideErasurePayload(ActionPayload):
    """Decides an erasure request."""

    action = ActionId.DECIDE_ERASURE
    request_id: _RowId
    decision: Literal["erase", "keep"]


class ShowCardPayload(ActionPayload):
    """Shows a card in a new message."""

    action = ActionId.SHOW_CARD
    card_reference: CardReference


class ShowPagePayload(ActionPayload):
    """Replaces a card with another of its pages. `page` is counted from 0."""

    action = ActionId.SHOW_PAGE
    page: Annotated[int, Field(lt=2**31)]
    card_reference: CardReference


class SignInPayload(ActionPayload):
    """Requests a link that signs the user in to the console."""

    action = ActionId.SIGN_IN


LongRunningPayload = (
    RunPayload | CompareReleasePayload | StartFixPayload | SyncContentPayload | RegradeRunPayload
)
ButtonPayload = (
    LongRunningPayload
    | AnswerPayload
    | PublishChangePayload
    | PublishOriginalPayload
    | CorrectReplayPayload
    | DiscardChangePayload
    | ProposeAgainPayload
    | RevertChangePayload
    | DropCheckPayload
    | PublishReleasePayload
    | DiscardReleasePayload
    | UpdateReleasePayload
    | CancelRunPayload
    | CancelComparisonPayload
    | MarkVerdictPayload
    | DecideErasurePayload
    | ShowCardPayload
    | ShowPagePayload
    | SignInPayload
)
PAYLOAD_TYPES: dict[str, type[ButtonPayload]] = {
    payload_type.action: payload_type for payload_type in get_args(ButtonPayload)
}
