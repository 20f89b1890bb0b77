"""The confirmation that is required to publish a suggested replay.

Such a replay is published only if its original reply fails a check, or if a user confirms that the reply was
right.
"""

from bot.runs import original_grading, replay_status
from bot.services.context import Context
from storage import documents, replay_history
from storage.database import Connection
from storage.domain.documents import Document
from storage.domain.errors import ConfirmationRequiredError
from storage.domain.messages import Translatable
from storage.domain.simulations import Simulation

SUGGESTION_ORIGIN = "suggestion"


class OriginalNotFailingError(ConfirmationRequiredError):
    """The change adds a suggested replay whose original reply is not known to fail any check."""

    def __init__(self, change_id: int) -> None:
        super().__init__(
            Translatable(
                "Change {change_id} is a suggested replay, and no check is known to fail its original reply. Say what Fin should have said, or confirm that the original was right.",
                change_id=change_id,
            )
        )


async def is_confirmation_required(connection: Connection, change_id: int) -> bool:
    """Return whether `change_id` adds a suggested replay whose original reply has not failed any check.

    Only stored verdicts are read; no model is called.
    """
    revision_ids = await replay_history.list_suggested_revisions(connection, change_id, SUGGESTION_ORIGIN)
    suggested_replays = [
        Document(document.key, document.revision, document.body)
        for document in (await documents.load_revisions(connection, revision_ids)).values()
        if isinstance(document.body, Simulation)
    ]
    return any(
        not state.original_failures
        for state in (await replay_status.load_replay_states(connection, suggested_replays)).values()
    )


async def grade_suggestion(ctx: Context, change_id: int) -> None:
    """Grade the original reply of the suggested replay in `change_id`, for a command that runs without a worker."""
    async with ctx.db.connection() as connection:
        revision_ids = await replay_history.list_suggested_revisions(connection, change_id, SUGGESTION_ORIGIN)
    await original_grading.grade_originals(ctx, revision_ids)
