"""Pages that start, show, cancel and regrade runs, and that show trials."""

from collections.abc import Sequence

from aiohttp import web

from bot.console.forms.runs import CompareRunsForm, CostForm, MarkForm, StartRunForm, TrialQuery
from bot.console.page_request import PageRequest, register_route
from bot.console.template_filters import format_dollars
from bot.content import fixes
from bot.formats.results import WRITERS
from bot.runs import lifecycle, regrading, reports, result_queries, run_requests
from bot.services import name_queries
from bot.workspace import exporter
from storage.domain.errors import ForbiddenError, UserError
from storage.domain.messages import Translatable, join_messages
from storage.domain.runs import Run


def _bind_valid_form[F: CostForm](page_request: PageRequest, form_type: type[F]) -> F:
    """Return the submitted form. Raise UserError naming each invalid field.

    Several pages post these forms, so there is no single page on which to show the errors inline.
    """
    form = form_type.from_request(page_request)
    if not form.validate():
        problems = [
            Translatable("{label}: {error}", label=field.label.text, error=field.errors[0])
            for field in form
            if field.errors
        ]
        raise UserError("No run was started. {problems}", problems=join_messages(" ", problems))
    return form


async def _start_runs(
    page_request: PageRequest, requested_runs: Sequence[lifecycle.RunRequest]
) -> web.Response:
    """Start `requested_runs` and redirect to them, or ask a publisher to confirm their cost first."""
    confirmed_cost = _bind_valid_form(page_request, CostForm).cost.data or 0
    try:
        started_runs = await run_requests.start_requested_runs(
            page_request.ctx, page_request.actor, requested_runs, confirmed_cost, page_request.request_key
        )
    except lifecycle.UnconfirmedCostError as error:
        if not page_request.actor.may_publish:
            raise ForbiddenError(error.message) from None
        label = Translatable("Run for up to {cost}", cost=format_dollars(page_request.translator, error.cost))
        return page_request.render_page(
            "confirm", message=error.message, label=label, extra_fields={"cost": error.cost}
        )
    return redirect_to_runs(page_request, started_runs)


def redirect_to_runs(page_request: PageRequest, started_runs: Sequence[Run]) -> web.Response:
    """Redirect to the page of the only run in `started_runs`, or to a list if there are several."""
    run_ids = ",".join(str(run.id) for run in started_runs)
    return page_request.redirect_to(
        f"/runs/{run_ids}" if len(started_runs) == 1 else f"/selection/runs?ids={run_ids}"
    )


@register_route("POST", "/runs")
async def start_run(page_request: PageRequest) -> web.Response:
    """Start a run of an Eval, or of one of its simulations."""
    form = _bind_valid_form(page_request, StartRunForm)
    release = (
        await name_queries.load_release(page_request.ctx, form.release.data) if form.release.data else None
    )
    run_request = lifecycle.RunRequest(
        eval=form.eval.data or "",
        agent=form.agent.data or None,
        only=[form.only.data] if form.only.data else None,
        release=release,
        repeat=form.repeat.data or 1,
        token_budget=form.token_budget.data,
    )
    return await _start_runs(page_request, [run_request])


@register_route("POST", "/runs/{id}/again")
async def start_rerun(page_request: PageRequest) -> web.Response:
    """Run the simulations of an earlier run again."""
    requested_runs = await run_requests.load_rerun_requests(page_request.ctx, page_request.id)
    return await _start_runs(page_request, requested_runs)


@register_route("POST", "/changes/{id}/run")
async def start_change_runs(page_request: PageRequest) -> web.Response:
    """Run the one simulation of a published change or, if it has several, every Eval that holds them."""
    requested_runs = await run_requests.load_change_requests(page_request.ctx, page_request.id)
    return await _start_runs(page_request, requested_runs)


@register_route("GET", "/runs/{id}")
async def show_run(page_request: PageRequest) -> web.Response:
    """Show the report of a run, with a form to compare it with an earlier run."""
    results = await result_queries.load_run_results(page_request.ctx, page_request.id)
    form, translator = CompareRunsForm.from_request(page_request), page_request.translator
    form.before.choices = {
        str(run.id): translator.translate(
            "Run {run_id} ({branch})", run_id=run.id, branch=run.release or Translatable("main")
        )
        for run in results.baseline_runs
    }
    return page_request.render_page(
        "run", report=results.report, run=results.report.run, trials=results.trials, compare_form=form
    )


@register_route("GET", "/runs/{id}/results.{format:csv|json|xml|md}")
async def download_results(page_request: PageRequest) -> web.Response:
    """Return the results of a run as a CSV, JSON, JUnit XML or Markdown attachment."""
    extension = page_request.request.match_info["format"]
    format_results, media_type = WRITERS[extension]
    headers = {"Content-Disposition": f'attachment; filename="run-{page_request.id}.{extension}"'}
    return web.Response(
        text=format_results(await exporter.export_results(page_request.ctx, [page_request.id])),
        content_type=media_type,
        headers=headers,
    )


@register_route("POST", "/runs/{id}/cancel")
async def cancel_run(page_request: PageRequest) -> web.Response:
    """Cancel a run and redirect to its page."""
    await lifecycle.cancel_run(page_request.ctx, page_request.actor, page_request.id)
    return page_request.redirect_to(f"/runs/{page_request.id}", Translatable("Cancelled."))


@register_route("POST", "/runs/{id}/judge-again")
async def regrade_run(page_request: PageRequest) -> web.Response:
    """Grade the transcripts of a run again, as a new run, and redirect to it."""
    run = await regrading.regrade_run(
        page_request.ctx, page_request.actor, page_request.id, page_request.request_key
    )
    return page_request.redirect_to(f"/runs/{run.id}")


@register_route("GET", "/trials/{id}")
async def show_trial(page_request: PageRequest) -> web.Response:
    """Show the transcript and the checks of a trial.

    `?beside=` adds a second column: another trial's id, or `original` for the original reply of a replay.
    """
    other_trial_id = TrialQuery.from_request(page_request).beside.data
    results = await result_queries.load_trial_results(page_request.ctx, page_request.id, other_trial_id)
    trial, run = results.details.trial, results.details.run
    return page_request.render_page(
        "trial",
        trial=trial,
        run=run,
        details=results.details,
        other_details=results.other_details,
        shows_original=page_request.query.get("beside") == "original",
        history=results.history,
        original_reply=trial.simulation.replay.original if trial.simulation.replay else None,
        replay_state=results.replay_state,
        caveat=reports.get_judge_caveat(run),
        is_fixable=fixes.is_fixable(trial),
        is_disputable=regrading.is_disputable,
    )


@register_route("POST", "/trials/{id}/marks")
async def mark_verdict(page_request: PageRequest) -> web.Response:
    """Mark the verdict on one check of a trial as wrong, or remove that mark."""
    form = MarkForm.from_request(page_request)
    await regrading.mark_verdict(page_request.ctx, page_request.id, form.position.data, bool(form.wrong.data))
    message = Translatable(
        "Marked as wrong. The judge gets it as an example the next time it grades this check."
    )
    return page_request.redirect_to(
        f"/trials/{page_request.id}", message if form.wrong.data else Translatable("Mark removed.")
    )
