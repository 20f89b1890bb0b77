"""The errors that are shown to users. Each message says why a request was rejected and what to do next."""

from typing import Any

from storage.domain.messages import Translatable

Language = str


class UserError(Exception):
    """A request was rejected, and nothing was changed. The message is written for the user.

    `message` is a `Translatable`, or a message id whose placeholders `parameters` fill.
    """

    def __init__(self, message: str, /, **parameters: Any) -> None:
        self.message = message if isinstance(message, Translatable) else Translatable(message, **parameters)
        super().__init__(self.message)


class MissingSettingError(UserError):
    """A required setting is missing.

    The message refers to the Set-up page. The command line prints `instructions`, which name the environment
    variables.
    """

    def __init__(self, problem: str, instructions: str) -> None:
        super().__init__(
            Translatable("{problem}; the console's Set-up page shows what to do.", problem=problem)
        )
        self.instructions = instructions


class NotFoundError(UserError):
    """The requested record does not exist."""


class ForbiddenError(UserError):
    """The user lacks the permission that the request needs."""


class NothingToChangeError(UserError):
    """The requested edit would change nothing."""


class OutdatedError(UserError):
    """The record was modified after the user read it."""


class ConfirmationRequiredError(UserError):
    """The request is allowed only after a publisher has confirmed it. The message says why."""


class TranscriptRemovedError(UserError):
    """The action needs a transcript that retention or erasure has removed."""

    def __init__(self, run_id: int) -> None:
        super().__init__(
            Translatable(
                "That needs a transcript of run {run_id} that is no longer stored; run it again, and use the new result.",
                run_id=run_id,
            )
        )


class UnavailableError(UserError):
    """An external service or the database is unavailable. The same request may succeed later."""
