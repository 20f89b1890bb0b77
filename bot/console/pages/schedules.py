"""The schedule editor. It saves only values whose preview has been displayed."""

from aiohttp import web

from bot.changes import base_revisions
from bot.console.form_submission import save_and_redirect
from bot.console.forms.schedule import ScheduleForm, ScheduleRevisionForm, compute_preview_digest
from bot.console.page_request import PageRequest, register_route
from bot.schedules import load_eval_with_start_error
from storage.domain.documents import Document, Edit
from storage.domain.schedules import Schedule


@register_route("GET", "/evals/{key}/schedules/new")
@register_route("POST", "/evals/{key}/schedules/new")
async def create_schedule(page_request: PageRequest) -> web.Response:
    """Show, preview or save a new schedule for an Eval."""
    return await _handle_editor(page_request, page_request.key, None)


@register_route("GET", "/schedules/{key}")
@register_route("POST", "/schedules/{key}")
async def edit_schedule(page_request: PageRequest) -> web.Response:
    """Show, preview or save an existing schedule."""
    document = await _load_schedule(page_request)
    return await _handle_editor(page_request, document.body.eval, document)


@register_route("POST", "/schedules/{key}/delete")
async def delete_schedule(page_request: PageRequest) -> web.Response:
    """Delete a schedule and redirect to its Eval."""
    document = await _load_schedule(page_request)
    return await save_and_redirect(
        page_request, [Edit.delete_document(document)], f"/evals/{document.body.eval}"
    )


async def _load_schedule(page_request: PageRequest) -> Document[Schedule]:
    """Return the current schedule or, on a POST, the revision that the form displayed, even if it is outdated."""
    revision = ScheduleRevisionForm.from_request(page_request).revision.data
    ctx, key = page_request.ctx, page_request.key
    if revision and (document := await base_revisions.find_revision(ctx, Schedule, key, revision)):
        return document
    return await base_revisions.load_current_revision(ctx, Schedule, key)


async def _handle_editor(
    page_request: PageRequest, eval_key: str, document: Document[Schedule] | None
) -> web.Response:
    """Save the form if its values match the displayed preview. Otherwise render it with a new preview."""
    ctx = page_request.ctx
    form = ScheduleForm.from_document(page_request, document)
    bodies = (
        form.read_schedules(eval_key, ctx.settings.agent) if page_request.request.method == "POST" else []
    )
    preview_digest = compute_preview_digest(bodies)
    is_save_requested = bool(bodies and form.save.data)
    if is_save_requested and form.preview_digest.data == preview_digest:
        edits = [Edit.create_document(body) for body in bodies]
        if document:
            edits[0] = Edit.update_document(document, bodies[0])
        with form.capture_errors():
            return await save_and_redirect(page_request, edits, f"/evals/{eval_key}")
    form.preview_digest.data = preview_digest
    form.append_empty_times()
    eval_document, start_error = await load_eval_with_start_error(
        ctx, eval_key, bodies[0] if bodies else None
    )
    return page_request.render_page(
        "schedule",
        422 if form.errors else 200,
        form=form,
        eval=eval_document,
        document=document,
        previews=bodies,
        start_error=start_error,
        is_preview_outdated=is_save_requested and not form.errors,
    )
