"""Pages that list, search, create, edit, duplicate and delete Evals."""

from collections.abc import Collection

from aiohttp import web

from bot.changes import bulk_edits
from bot.console.form_submission import redirect_after_save, save_and_redirect
from bot.console.forms.evals import (
    REPEAT_CHOICES,
    CreateEvalForm,
    DeleteEvalForm,
    DuplicateEvalForm,
    EditEvalForm,
    ResultsQuery,
)
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.evals import overview
from storage.domain.base import derive_key
from storage.domain.documents import Edit
from storage.domain.messages import Translatable
from storage.domain.simulations import MAX_SIMULATIONS, Eval

PAGE_SIZE = 50


@register_route("GET", "/")
async def list_evals(page_request: PageRequest) -> web.Response:
    """List the Evals with their status. With `?q=`, list the matching Evals and simulations."""
    return await _render_eval_list(page_request, CreateEvalForm.from_request(page_request))


async def _render_eval_list(page_request: PageRequest, form: CreateEvalForm) -> web.Response:
    query = ResultsQuery.from_request(page_request)
    eval_list = await overview.load_eval_list(
        page_request.ctx, query.results.data or "", query.q.data or "", query.page.data * PAGE_SIZE, PAGE_SIZE
    )
    return page_request.render_page(
        "evals", 422 if form.errors else 200, form=form, query=query, **vars(eval_list)
    )


@register_route("POST", "/evals")
async def create_eval(page_request: PageRequest) -> web.Response:
    """Create an empty Eval with the submitted name."""
    form = CreateEvalForm.from_request(page_request)
    if form.validate():
        with form.capture_errors(form.name):
            body = Eval(name=form.name.data or "")
            edit = Edit.create_document(body, derive_key(page_request.request_key, body.name))
            return await save_and_redirect(page_request, [edit], f"/evals/{edit.key}")
    return await _render_eval_list(page_request, form)


@register_route("GET", "/evals/{key}")
async def show_eval(page_request: PageRequest) -> web.Response:
    """Show an Eval with its simulations, recent runs and schedules."""
    return await _render_eval(page_request, None)


async def _render_eval(page_request: PageRequest, invalid_form: EditEvalForm | None) -> web.Response:
    requested_agent = ResultsQuery.from_request(page_request).results.data or ""
    eval_overview = await overview.load_eval_overview(page_request.ctx, page_request.key, requested_agent)
    document = eval_overview.eval
    form = invalid_form or EditEvalForm.from_request(
        page_request, revision=document.revision, **dict(document.body)
    )
    return page_request.render_page(
        "eval",
        422 if invalid_form else 200,
        form=form,
        max_simulations=MAX_SIMULATIONS,
        repeat_choices=REPEAT_CHOICES,
        **vars(eval_overview),
    )


@register_route("POST", "/evals/{key}")
async def edit_eval(page_request: PageRequest) -> web.Response:
    """Save the name and the description of an Eval."""
    form = EditEvalForm.from_request(page_request)
    if form.validate():
        with form.capture_errors():
            body = Eval(name=form.name.data or "", description=form.description.data or "")
            edit = Edit("eval", page_request.key, form.revision.data, body)
            return await save_and_redirect(page_request, [edit], f"/evals/{page_request.key}")
    return await _render_eval(page_request, form)


@register_route("GET", "/evals/{key}/duplicate")
@register_route("POST", "/evals/{key}/duplicate")
async def duplicate_eval(page_request: PageRequest) -> web.Response:
    """Ask for the copy's name on a GET, and copy the Eval with its simulations on a POST."""
    preview = await overview.preview_duplication(page_request.ctx, page_request.key, page_request.translator)
    form = DuplicateEvalForm.from_request(page_request, name=preview.copy_name)
    if page_request.request.method == "POST" and form.validate():
        with form.capture_errors(form.name):
            change, copy_key = await bulk_edits.duplicate_eval(
                page_request.ctx,
                page_request.actor,
                page_request.key,
                form.name.data or "",
                origin=ORIGIN,
                request_key=page_request.request_key,
            )
            return redirect_after_save(
                page_request, change, f"/evals/{copy_key}", Translatable("Duplicated. This is the copy.")
            )
    return page_request.render_page("eval_duplicate", 422 if form.errors else 200, form=form, **vars(preview))


@register_route("GET", "/evals/{key}/delete")
async def review_eval_deletion(page_request: PageRequest) -> web.Response:
    """List the documents that deleting the Eval would delete."""
    return await _render_deletion_review(page_request, DeleteEvalForm.from_request(page_request), ())


@register_route("POST", "/evals/{key}/delete")
async def delete_eval(page_request: PageRequest) -> web.Response:
    """Delete an Eval with its simulations and schedules, unless they differ from the reviewed revisions."""
    form = DeleteEvalForm.from_request(page_request)
    with form.capture_errors():
        change = await bulk_edits.delete_eval(
            page_request.ctx,
            page_request.actor,
            page_request.key,
            form.revisions.data,
            origin=ORIGIN,
            request_key=page_request.request_key,
        )
        return redirect_after_save(
            page_request, change, "/", Translatable("Deleted the Eval. You can revert this in Changes.")
        )
    return await _render_deletion_review(page_request, form, form.revisions.data)


async def _render_deletion_review(
    page_request: PageRequest, form: DeleteEvalForm, seen_revision_ids: Collection[int]
) -> web.Response:
    """List what would be deleted now, and mark each document that is not at one of `seen_revision_ids`."""
    preview = await overview.preview_deletion(page_request.ctx, page_request.key)
    return page_request.render_page(
        "eval_delete",
        409 if form.errors else 200,
        form=form,
        seen_revision_ids=seen_revision_ids,
        **vars(preview),
    )
