"""Pages for Releases, and for comparisons between runs."""

from aiohttp import web

from bot.changes import publishing, release_review, releases
from bot.changes.errors import OverlapError
from bot.console.forms import PageQuery
from bot.console.forms.runs import CompareReleaseForm, CompareRunsForm, NewReleaseForm, PublishReleaseForm
from bot.console.page_request import PageRequest, register_route
from bot.runs import comparisons, lifecycle
from bot.services import name_queries
from bot.workspace.customer_names import load_customer_names
from storage.domain.agents import get_capabilities
from storage.domain.errors import ConfirmationRequiredError
from storage.domain.messages import Translatable

PAGE_SIZE = 25


@register_route("GET", "/releases")
async def list_releases(page_request: PageRequest) -> web.Response:
    """List the open Releases, followed by the most recent others."""
    return await _render_release_list(page_request, NewReleaseForm.from_request(page_request))


async def _render_release_list(page_request: PageRequest, form: NewReleaseForm) -> web.Response:
    return page_request.render_page(
        "releases",
        422 if form.errors else 200,
        releases=await release_review.list_open_and_recent_releases(page_request.ctx),
        form=form,
    )


@register_route("POST", "/releases")
async def create_release(page_request: PageRequest) -> web.Response:
    """Create a Release with the submitted name, or reuse the open one of that name, and redirect to it."""
    form = NewReleaseForm.from_request(page_request)
    with form.capture_errors(error_field=form.name):
        release = await releases.get_or_create_release(
            page_request.ctx, page_request.actor, form.name.data or ""
        )
        return page_request.redirect_to(f"/releases/{release.id}")
    return await _render_release_list(page_request, form)


@register_route("GET", "/releases/{id}")
async def show_release(page_request: PageRequest) -> web.Response:
    """Show a Release with one page of its differences from main, its conflicts and its comparison results."""
    page_index = PageQuery.from_request(page_request).page.data
    details = await release_review.load_release_details(page_request.ctx, page_request.actor, page_request.id)
    form = CompareReleaseForm.from_request(page_request)
    form.eval.choices = {
        "": page_request.translator.translate("Every Eval"),
        **dict(sorted(details.eval_names.items(), key=lambda item: item[1].casefold())),
    }
    form.agent.choices = {
        kind: label for kind, label in page_request.agent_options if get_capabilities(kind).supports_releases
    }
    differences = details.differences[page_index * PAGE_SIZE : (page_index + 1) * PAGE_SIZE]
    return page_request.render_page(
        "release",
        release=details.release,
        differences=differences,
        customer_names=await load_customer_names(page_request.ctx, differences),
        page_index=page_index,
        has_next_page=len(details.differences) > (page_index + 1) * PAGE_SIZE,
        findings=details.findings,
        conflicts=details.conflicts,
        compare_form=form,
        can_publish=details.can_publish,
    )


@register_route("POST", "/releases/{id}/compare")
async def compare_release(page_request: PageRequest) -> web.Response:
    """Run the selected Eval, or every Eval, on main and on the Release, and redirect to the comparison."""
    form = CompareReleaseForm.from_request(page_request)
    run_request = lifecycle.RunRequest(
        eval="",
        agent=form.agent.data or None,
        release=await name_queries.load_release(page_request.ctx, page_request.id),
        request_key=page_request.request_key,
    )
    eval_keys = [form.eval.data] if form.eval.data else []
    comparison_id = await comparisons.compare_release(
        page_request.ctx, page_request.actor, run_request, eval_keys
    )
    return page_request.redirect_to(f"/comparisons/{comparison_id}")


@register_route("POST", "/runs/{id}/compare")
async def compare_runs(page_request: PageRequest) -> web.Response:
    """Compare the run in the path with the selected earlier run, and redirect to the comparison."""
    baseline_run_id = CompareRunsForm.from_request(page_request).before.data or 0
    comparison_id = await comparisons.compare_runs(
        page_request.ctx, baseline_run_id, page_request.id, request_key=page_request.request_key
    )
    return page_request.redirect_to(f"/comparisons/{comparison_id}")


@register_route("GET", "/comparisons/{id}")
async def show_comparison(page_request: PageRequest) -> web.Response:
    """Show the progress or the results of a comparison."""
    report, can_publish = await release_review.load_comparison(
        page_request.ctx, page_request.actor, page_request.id
    )
    return page_request.render_page("comparison", report=report, can_publish=can_publish)


@register_route("POST", "/comparisons/{id}/cancel")
async def cancel_comparison(page_request: PageRequest) -> web.Response:
    """Cancel a comparison and redirect to its page."""
    await comparisons.cancel_comparison(page_request.ctx, page_request.actor, page_request.id)
    return page_request.redirect_to(f"/comparisons/{page_request.id}")


@register_route("POST", "/releases/{id}/publish")
async def publish_release(page_request: PageRequest) -> web.Response:
    """Publish a Release to main, or show a confirmation page if publishing requires one."""
    form = PublishReleaseForm.from_request(page_request)
    try:
        await publishing.publish_release(
            page_request.ctx,
            page_request.actor,
            page_request.id,
            form.version.data,
            is_confirmed=form.confirmed.data,
        )
    except ConfirmationRequiredError as error:
        return page_request.render_page(
            "confirm",
            message=error.message,
            label=Translatable("Publish anyway"),
            extra_fields={"confirmed": "yes"},
        )
    return page_request.redirect_to(
        f"/releases/{page_request.id}",
        Translatable("Published to main. Intercom is unchanged: make the same edit there."),
    )


@register_route("POST", "/releases/{id}/discard")
async def discard_release(page_request: PageRequest) -> web.Response:
    """Discard a Release and redirect to the list of Releases."""
    await releases.discard_release(page_request.ctx, page_request.actor, page_request.id)
    return page_request.redirect_to("/releases", Translatable("Discarded."))


@register_route("POST", "/releases/{id}/update")
async def update_release(page_request: PageRequest) -> web.Response:
    """Merge main's edits into a Release, or redirect to the resolution page if they overlap its edits."""
    try:
        await releases.update_from_main(page_request.ctx, page_request.actor, page_request.id)
    except OverlapError as error:
        return page_request.redirect_to(error.path)
    return page_request.redirect_to(
        f"/releases/{page_request.id}", Translatable("Merged main's edits into the Release.")
    )
