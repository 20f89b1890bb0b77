"""Pages that run, move and delete selected simulations. A GET shows the selection for review, and a POST acts."""

from typing import Any

from aiohttp import web
from yarl import URL

from bot.changes import bulk_edits, release_queries
from bot.console.form_submission import redirect_after_save
from bot.console.forms.evals import (
    NEW_EVAL_CHOICE,
    MoveSelectionForm,
    RunListQuery,
    RunSelectionForm,
    SelectionForm,
    SelectionQuery,
)
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.console.pages.results import redirect_to_runs
from bot.evals import selection_review
from bot.runs import lifecycle, run_queries, selection
from storage.domain.base import shorten_text
from storage.domain.messages import Translatable, create_plural_message
from storage.domain.simulations import MAX_SIMULATIONS, Eval

MAX_LISTED_RUNS = 50


def _bind_form[F: SelectionForm](page_request: PageRequest, form_type: type[F]) -> F:
    return form_type.from_request(page_request, **SelectionQuery.from_request(page_request).data)


def _get_list_url(form: SelectionForm) -> URL:
    """Return the URL of the list in which the selection was made."""
    if form.eval.data:
        return URL("/evals") / form.eval.data.lstrip("/")
    return URL("/").with_query({"q": form.q.data} if form.q.data else None)


async def _render_selection(
    page_request: PageRequest, action: str, form: SelectionForm, **template_values: Any
) -> web.Response:
    try:
        review = await selection_review.load_selection_review(page_request.ctx, form.revisions.data)
    except selection.EmptySelectionError as error:
        return page_request.redirect_to(_get_list_url(form), warning=error.message)
    return page_request.render_page(
        f"selection_{action}",
        422 if form.errors else 200,
        form=form,
        list_url=_get_list_url(form),
        **vars(review),
        **template_values,
    )


@register_route("GET", "/selection/move")
@register_route("POST", "/selection/move")
async def move_selection(page_request: PageRequest) -> web.Response:
    """Move the selected simulations to an existing or a new Eval."""
    form = _bind_form(page_request, MoveSelectionForm)
    form.destination.choices = {
        "": Translatable("Choose an Eval"),
        NEW_EVAL_CHOICE: Translatable("A new Eval…"),
    } | {
        eval_document.key: Translatable(
            "{name} ({count} of {maximum})",
            name=shorten_text(eval_document.name, 80),
            count=simulation_count,
            maximum=MAX_SIMULATIONS,
        )
        for eval_document, simulation_count in await selection_review.list_move_destinations(page_request.ctx)
        if eval_document.key != form.eval.data
    }
    if page_request.request.method == "POST" and form.validate():
        with form.capture_errors():
            is_new_eval = form.destination.data == NEW_EVAL_CHOICE
            change, destination_key = await bulk_edits.move_simulations(
                page_request.ctx,
                page_request.actor,
                form.revisions.data,
                Eval(name=form.name.data or "") if is_new_eval else form.destination.data,
                origin=ORIGIN,
                request_key=page_request.request_key,
            )
            return redirect_after_save(
                page_request, change, f"/evals/{destination_key}", Translatable("Moved to this Eval.")
            )
    return await _render_selection(page_request, "move", form)


@register_route("GET", "/selection/delete")
@register_route("POST", "/selection/delete")
async def delete_selection(page_request: PageRequest) -> web.Response:
    """Delete the selected simulations."""
    form = _bind_form(page_request, SelectionForm)
    if page_request.request.method == "POST":
        with form.capture_errors():
            change = await bulk_edits.delete_simulations(
                page_request.ctx,
                page_request.actor,
                form.revisions.data,
                origin=ORIGIN,
                request_key=page_request.request_key,
            )
            message = create_plural_message(
                "Deleted {count} simulation. You can revert this in Changes.",
                "Deleted {count} simulations. You can revert this in Changes.",
                change.size,
            )
            return redirect_after_save(page_request, change, _get_list_url(form), message)
    return await _render_selection(page_request, "delete", form)


@register_route("GET", "/selection/run")
@register_route("POST", "/selection/run")
async def run_selection(page_request: PageRequest) -> web.Response:
    """Run the selected simulations, asking for a confirmation of the cost if the agent is billed."""
    form, unconfirmed_cost = _bind_form(page_request, RunSelectionForm), None
    open_releases = {
        str(release.id): release for release in await release_queries.list_open_releases(page_request.ctx)
    }
    form.release.choices = {"": Translatable("main")} | {
        release_id: Translatable("Release: {name}", name=release.name)
        for release_id, release in open_releases.items()
    }
    form.agent.choices = dict(page_request.agent_options)
    if page_request.request.method == "POST" and form.validate():
        run_request = lifecycle.RunRequest(
            eval="",
            agent=form.agent.data or None,
            release=open_releases.get(form.release.data),
            repeat=form.repeat.data,
            token_budget=form.token_budget.data,
            confirmed_cost=form.cost.data or 0,
            request_key=page_request.request_key,
        )
        with form.capture_errors():
            try:
                started_runs = await selection.run_selection(
                    page_request.ctx, page_request.actor, form.revisions.data, run_request
                )
            except lifecycle.UnconfirmedCostError as error:
                unconfirmed_cost = error
            else:
                return redirect_to_runs(page_request, started_runs)
    return await _render_selection(page_request, "run", form, unconfirmed_cost=unconfirmed_cost)


@register_route("GET", "/selection/runs")
async def list_started_runs(page_request: PageRequest) -> web.Response:
    """List the runs in `?ids=`, which were started together for simulations of several Evals."""
    run_ids = RunListQuery.from_request(page_request).ids.data[:MAX_LISTED_RUNS]
    started_runs = await run_queries.load_runs(page_request.ctx, run_ids)
    return page_request.render_page("selection_runs", runs=started_runs)
