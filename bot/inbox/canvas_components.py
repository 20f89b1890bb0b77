"""The ids of the sidebar app's components. Canvas Kit sends back the id of the one that was clicked."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self


class CanvasAction(StrEnum):
    """The action of a component. An open sidebar contains these values, so they must not change."""

    REFRESH = "refresh"
    SELECT_REPLY = "reply"
    SEARCH_EVALS = "find"
    ADD_TO_LISTED_EVAL = "eval"
    ADD_TO_NAMED_EVAL = "add"
    SHOW_REPLAY = "made"  # a list item that cannot be clicked


@dataclass(frozen=True)
class ComponentId:
    """A component's action, and the id of the part, Eval or replay that it applies to, if any."""

    action: CanvasAction
    target_id: str = ""

    def __str__(self) -> str:
        return f"{self.action}:{self.target_id}" if self.target_id else self.action.value

    @classmethod
    def parse_text(cls, text: str) -> Self:
        """Return the id written as `text`. Any other text, such as an initialize request's, means a refresh."""
        action, _, target_id = text.partition(":")
        return cls(CanvasAction(action), target_id) if action in CanvasAction else cls(CanvasAction.REFRESH)
