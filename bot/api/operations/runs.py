"""The API operations on runs and their trials."""

from bot.api import schemas
from bot.api.registry import ApiRequest, OperationTable
from bot.api.schemas import Id, Page, PageQuery
from bot.changes import release_queries
from bot.formats.results import Results, TrialResult
from bot.runs import lifecycle, run_queries
from bot.workspace import exporter, trial_export
from storage.domain.runs import Run

operations = OperationTable()


@operations.register_handler("POST", "/runs", "run")
async def start_run(api_request: ApiRequest, body: schemas.NewRun) -> Run:
    """Starts a run. Poll it until its status is no longer `running`."""
    release = await release_queries.resolve_release(api_request.ctx, body.release) if body.release else None
    run_request = lifecycle.RunRequest(
        **{**dict(body), "release": release}, request_key=api_request.request_key
    )
    return await lifecycle.start_run(api_request.ctx, api_request.actor, run_request)


@operations.register_handler("GET", "/runs", "read")
async def list_runs(api_request: ApiRequest, query: schemas.RunQuery) -> Page[Run]:
    """Runs, newest first."""
    return query.build_page(await run_queries.list_runs(api_request.ctx, query.agent, **query.fetch_options))


@operations.register_handler("GET", "/runs/{id}", "read")
async def get_run(api_request: ApiRequest, id: Id) -> Run:
    """One run."""
    return await run_queries.load_run(api_request.ctx, id)


@operations.register_handler("GET", "/runs/{id}/progress", "read")
async def get_progress(api_request: ApiRequest, id: Id) -> schemas.Progress:
    """How far a run has got. This is the cheap one to poll."""
    run = await run_queries.load_run(api_request.ctx, id)
    finished_count = await run_queries.count_finished_trials(api_request.ctx, run)
    return schemas.Progress(status=run.status, done=finished_count, size=run.size)


@operations.register_handler("POST", "/runs/{id}/cancel", "run")
async def cancel_run(api_request: ApiRequest, id: Id) -> Run:
    """Cancels a run. Its unfinished trials become errors."""
    await lifecycle.cancel_run(api_request.ctx, api_request.actor, id)
    return await run_queries.load_run(api_request.ctx, id)


@operations.register_handler("GET", "/runs/{id}/results", "read")
async def get_results(api_request: ApiRequest, id: Id) -> Results:
    """What `evaldesk run --json` prints."""
    return await exporter.export_results(api_request.ctx, [id])


@operations.register_handler("GET", "/runs/{id}/trials", "read")
async def list_trials(api_request: ApiRequest, id: Id, query: PageQuery) -> Page[TrialResult]:
    """A run's trials."""
    return query.build_page(await trial_export.export_trials(api_request.ctx, id, **query.fetch_options))


@operations.register_handler("GET", "/trials/{id}", "read")
async def get_trial(api_request: ApiRequest, id: Id) -> TrialResult:
    """One trial, with its messages and checks."""
    return await trial_export.export_trial(api_request.ctx, id)
