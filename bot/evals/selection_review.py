"""Loads the data for reviewing an action on selected simulations."""

from collections.abc import Collection
from dataclasses import dataclass

from bot.runs import selection
from bot.runs.display_names import get_display_names
from bot.services.context import Context
from storage import documents
from storage.domain.documents import Document
from storage.domain.simulations import Eval


@dataclass(frozen=True)
class SelectionReview:
    """A selection, with the display names of its simulations and the names of all Evals, each by key."""

    selection: selection.Selection
    names: dict[str, str]
    eval_names: dict[str, str]


async def load_selection_review(ctx: Context, revision_ids: Collection[int]) -> SelectionReview:
    """Return the current state of the simulations selected at `revision_ids`, or raise EmptySelectionError."""
    async with ctx.db.connection() as connection:
        current_selection = await selection.load_selection(connection, revision_ids)
        eval_names = await documents.get_names_by_key(connection, "eval")
    names = get_display_names({document.key: document.body for document in current_selection.simulations})
    return SelectionReview(current_selection, names, eval_names)


async def list_move_destinations(ctx: Context) -> list[tuple[Document[Eval], int]]:
    """Return each Eval on main with its number of simulations."""
    async with ctx.db.connection() as connection:
        evals = await documents.find_documents(connection, Eval)
        simulation_counts = await documents.count_simulations_by_eval(connection)
    return [(document, simulation_counts.get(document.key, 0)) for document in evals]
