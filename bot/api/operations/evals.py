"""The API operations on Evals, their simulations and their schedules."""

from bot import schedules
from bot.api import schemas
from bot.api.registry import ApiRequest, OperationTable
from bot.api.schemas import Page, PageQuery
from bot.changes import merging, proposals
from bot.changes.document_deletion import propose_deletion
from bot.evals import eval_queries
from bot.runs.replay_status import ReplayState
from bot.workspace import exporter
from storage.domain.base import Name
from storage.domain.documents import Change, Document, Edit
from storage.domain.errors import NotFoundError, OutdatedError
from storage.domain.runs import CurrentResult
from storage.domain.simulations import Eval, Simulation

operations = OperationTable()


async def _propose_edits(api_request: ApiRequest, *edits: Edit) -> Change:
    return await proposals.propose_change(
        api_request.ctx, api_request.actor, edits, origin="API", request_key=api_request.request_key
    )


async def _propose_update(api_request: ApiRequest, query: schemas.RevisionQuery, edit: Edit) -> Change:
    """Propose `edit`. If its base revision is outdated, merge if `query.merge` is set, or raise OutdatedError."""
    if query.merge:
        return (
            await merging.save_edits(
                api_request.ctx, api_request.actor, [edit], origin="API", form_key=api_request.request_key
            )
        ).change
    try:
        return await _propose_edits(api_request, edit)
    except OutdatedError as error:
        raise OutdatedError(
            f"{error.message} To merge the two edits, repeat the request with merge=true."
        ) from None


def _convert_eval(document: Document[Eval]) -> schemas.StoredEval:
    return schemas.StoredEval(id=document.key, revision=document.revision, **dict(document.body))


def _convert_simulation(
    document: Document[Simulation], replay_state: ReplayState | None
) -> schemas.StoredSimulation:
    return schemas.StoredSimulation(
        id=document.key,
        revision=document.revision,
        **dict(document.body),
        **exporter.get_replay_fields(replay_state),
    )


@operations.register_handler("GET", "/evals", "read")
async def list_evals(api_request: ApiRequest, query: PageQuery) -> Page[schemas.StoredEval]:
    """Main's Evals, by name."""
    eval_documents = await eval_queries.list_evals(api_request.ctx, **query.fetch_options)
    return query.build_page([_convert_eval(document) for document in eval_documents])


@operations.register_handler("POST", "/evals", "propose")
async def create_eval(api_request: ApiRequest, body: Eval) -> Change:
    """Proposes a new Eval."""
    return await _propose_edits(api_request, Edit.create_document(body))


@operations.register_handler("GET", "/evals/{id}", "read")
async def get_eval(api_request: ApiRequest, id: Name) -> schemas.StoredEval:
    """One Eval, by id or by name."""
    return _convert_eval(await eval_queries.resolve_eval(api_request.ctx, id))


@operations.register_handler("PUT", "/evals/{id}", "propose")
async def update_eval(api_request: ApiRequest, id: Name, query: schemas.RevisionQuery, body: Eval) -> Change:
    """Proposes an edit of the revision that you read."""
    return await _propose_update(api_request, query, Edit("eval", id, query.revision, body))


@operations.register_handler("DELETE", "/evals/{id}", "propose")
async def delete_eval(api_request: ApiRequest, id: Name) -> Change:
    """Proposes to delete an Eval and all that it holds."""
    return await propose_deletion(
        api_request.ctx, api_request.actor, Eval, id, origin="API", request_key=api_request.request_key
    )


@operations.register_handler("GET", "/evals/{id}/simulations", "read")
async def list_simulations(
    api_request: ApiRequest, id: Name, query: PageQuery
) -> Page[schemas.StoredSimulation]:
    """An Eval's simulations on main."""
    simulations = await eval_queries.list_simulations(api_request.ctx, id, **query.fetch_options)
    return query.build_page([_convert_simulation(document, state) for document, state in simulations])


@operations.register_handler("GET", "/evals/{id}/schedules", "read")
async def list_schedules(api_request: ApiRequest, id: Name, query: PageQuery) -> Page[schemas.StoredSchedule]:
    """An Eval's schedules on main, with their next run times."""
    statuses = await schedules.list_schedule_statuses(api_request.ctx, id, **query.fetch_options)
    return query.build_page([schemas.StoredSchedule.from_status(status) for status in statuses])


@operations.register_handler("POST", "/simulations", "propose")
async def create_simulation(api_request: ApiRequest, body: schemas.SimulationBody) -> Change:
    """Proposes a new simulation."""
    return await _propose_edits(api_request, Edit.create_document(body))


@operations.register_handler("GET", "/simulations/{id}", "read")
async def get_simulation(api_request: ApiRequest, id: Name) -> schemas.StoredSimulation:
    """One simulation on main."""
    return _convert_simulation(*await eval_queries.load_simulation(api_request.ctx, id))


@operations.register_handler("GET", "/simulations/{id}/result", "read")
async def get_current_result(api_request: ApiRequest, id: Name, query: schemas.ResultQuery) -> CurrentResult:
    """A simulation's current result, and whether it is stale. It is 404 if there is none yet."""
    result = await eval_queries.load_current_result(api_request.ctx, id, query.agent, query.release)
    if result is None:
        raise NotFoundError("This simulation has no result on that branch with that agent; run it first.")
    return result


@operations.register_handler("PUT", "/simulations/{id}", "propose")
async def update_simulation(
    api_request: ApiRequest, id: Name, query: schemas.RevisionQuery, body: schemas.SimulationBody
) -> Change:
    """Proposes an edit of the revision that you read."""
    return await _propose_update(api_request, query, Edit("simulation", id, query.revision, body))


@operations.register_handler("DELETE", "/simulations/{id}", "propose")
async def delete_simulation(api_request: ApiRequest, id: Name) -> Change:
    """Proposes to delete a simulation."""
    return await propose_deletion(
        api_request.ctx, api_request.actor, Simulation, id, origin="API", request_key=api_request.request_key
    )
