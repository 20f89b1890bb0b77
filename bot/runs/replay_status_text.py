"""The user-facing label and explanation of each replay status."""

from bot.runs.original_grading import get_original_reply
from bot.runs.replay_status import ReplayState
from storage.domain.messages import Translatable, join_messages
from storage.domain.results import ReplayStatus

_LABELS: dict[ReplayStatus, Translatable] = {
    "original_passes": Translatable("The original passes"),
    "not_reproduced": Translatable("Not reproduced"),
    "reproduced": Translatable("Reproduced"),
    "fixed": Translatable("Fixed"),
    "confirmed": Translatable("Confirmed"),
    "regressed": Translatable("Regressed"),
}
_EXPLANATIONS: dict[ReplayStatus, Translatable] = {
    "original_passes": Translatable("No check fails Fin's original reply, so a pass proves no fix."),
    "not_reproduced": Translatable(
        "The original reply fails, but this agent has never failed these checks, so a pass proves no fix."
    ),
    "reproduced": Translatable(
        "The original reply fails, and the agent has failed too. No fix is proven yet."
    ),
    "fixed": Translatable("The agent reproduced the failure, and now passes."),
    "confirmed": Translatable("The real Fin passes after the fix."),
    "regressed": Translatable("It was fixed, and has failed again."),
}
CORRECTION_QUESTION = Translatable("What should Fin have said?")


def get_label(status: ReplayStatus | None) -> Translatable:
    """Return the short label of `status`. None is an unknown status."""
    return _LABELS[status] if status else Translatable("Status unknown")


def get_explanation(state: ReplayState) -> Translatable:
    """Return the explanation of the status of `state`."""
    if state.status is None:
        if get_original_reply(state.simulation):
            return Translatable("The judge model has not graded the original reply yet.")
        return Translatable("There is no original reply to grade, so a pass proves no fix.")
    if state.status == "not_reproduced" and state.agent is None:
        return Translatable("The original reply fails. No agent has been run on these checks yet.")
    return _EXPLANATIONS[state.status]


def describe_state(state: ReplayState) -> Translatable:
    """Return the label of the status of `state`, followed by its explanation."""
    return join_messages(". ", [get_label(state.status), get_explanation(state)])
