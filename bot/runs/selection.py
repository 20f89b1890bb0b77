"""Simulations that a user selected in a list, identified by the revisions that the list showed."""

from collections.abc import Collection
from dataclasses import dataclass

from bot.runs import lifecycle, run_requests
from bot.runs.findings import load_simulations
from bot.services.context import Context
from storage import documents
from storage.database import Connection
from storage.domain.documents import Actor, Document
from storage.domain.errors import OutdatedError, UserError
from storage.domain.messages import Translatable
from storage.domain.runs import Run
from storage.domain.simulations import Simulation


class EmptySelectionError(UserError):
    """No simulation is selected."""

    def __init__(self) -> None:
        super().__init__(Translatable("Select at least one simulation first."))


class OutdatedSelectionError(OutdatedError):
    """The documents in a list have changed since the user made the selection."""

    def __init__(self) -> None:
        super().__init__(
            Translatable(
                "Someone added, edited or deleted an item after this list was shown. Check the list again.",
            )
        )


@dataclass(frozen=True)
class Selection:
    """The selected simulations at their current revisions on main, and the names of those deleted since."""

    simulations: list[Document[Simulation]]
    deleted_names: list[str]


async def load_selected_revisions(
    connection: Connection, revision_ids: Collection[int]
) -> list[Document[Simulation]]:
    """Return the simulations as they were at `revision_ids`. Raise EmptySelectionError if there is none."""
    simulations = list((await load_simulations(connection, revision_ids)).values())
    if not simulations:
        raise EmptySelectionError
    return simulations


async def load_selection(connection: Connection, revision_ids: Collection[int]) -> Selection:
    """Return the current state on main of the simulations that were selected at `revision_ids`."""
    names = {
        simulation.key: simulation.name
        for simulation in await load_selected_revisions(connection, revision_ids)
    }
    simulations = await documents.find_documents(connection, Simulation, keys=names)
    current_keys = {simulation.key for simulation in simulations}
    return Selection(simulations, [name for key, name in names.items() if key not in current_keys])


async def run_selection(
    ctx: Context, actor: Actor, revision_ids: Collection[int], base_request: lifecycle.RunRequest
) -> list[Run]:
    """Start one run for each Eval in the selection: all of them or none, under one cost confirmation.

    `base_request.eval` and `base_request.only` are ignored. The simulations run at their current revisions on
    main. Raise OutdatedSelectionError if one has been deleted.
    """
    async with ctx.db.connection() as connection:
        selection = await load_selection(connection, revision_ids)
    if selection.deleted_names:
        raise OutdatedSelectionError
    eval_requests = run_requests.split_by_eval(base_request, selection.simulations)
    return await run_requests.start_requested_runs(
        ctx, actor, eval_requests, base_request.confirmed_cost, base_request.request_key
    )
