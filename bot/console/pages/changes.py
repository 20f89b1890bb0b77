"""Pages that list, show, publish, discard and revert changes."""

from itertools import chain

from aiohttp import web

from bot.changes import change_review, merging, proposals, publishing
from bot.changes.errors import OverlapError, describe_overlaps
from bot.console.forms import PageQuery
from bot.console.forms.changes import ChangeListQuery, PublishForm
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.console.pages.resolution import redirect_to_merged_change
from bot.workspace.customer_names import load_customer_names
from storage.domain.errors import OutdatedError
from storage.domain.messages import Translatable

PAGE_SIZE = 25


@register_route("GET", "/changes")
async def list_changes(page_request: PageRequest) -> web.Response:
    """List the pending changes, or with `?show=history` the changes published to main."""
    query = ChangeListQuery.from_request(page_request)
    page_index, is_history = query.page.data, query.show.data == "history"
    change_list = await change_review.load_change_list(
        page_request.ctx, page_index, PAGE_SIZE, is_history=is_history
    )
    differences = chain.from_iterable(review.differences for review in change_list.reviews.values())
    return page_request.render_page(
        "changes",
        change_list=change_list,
        customer_names=await load_customer_names(page_request.ctx, differences),
        is_history=is_history,
        page_index=page_index,
    )


@register_route("GET", "/changes/{id}")
async def show_change(page_request: PageRequest) -> web.Response:
    """Show a change and one page of its differences."""
    return await _render_change(page_request, "")


async def _render_change(page_request: PageRequest, error_message: str) -> web.Response:
    """Render the page of a change. A non-empty `error_message` is shown with status 409."""
    page_index = PageQuery.from_request(page_request).page.data
    details = await change_review.load_change_details(
        page_request.ctx, page_request.id, page_index, PAGE_SIZE
    )
    return page_request.render_page(
        "change",
        409 if error_message else 200,
        details=details,
        change=details.change,
        customer_names=await load_customer_names(page_request.ctx, details.review.differences),
        describe_overlaps=describe_overlaps,
        error=error_message,
        page_index=page_index,
    )


@register_route("POST", "/changes/{id}/publish")
async def publish_change(page_request: PageRequest) -> web.Response:
    """Publish a pending change. If it is outdated, show it again with the error."""
    try:
        await publishing.publish_change(
            page_request.ctx,
            page_request.actor,
            page_request.id,
            original_was_right=PublishForm.from_request(page_request).original_was_right.data,
        )
    except OutdatedError as error:
        return await _render_change(page_request, error.message)
    return page_request.redirect_to(f"/changes/{page_request.id}", Translatable("Published to main."))


@register_route("POST", "/changes/{id}/discard")
async def discard_change(page_request: PageRequest) -> web.Response:
    """Discard a pending change and redirect to the list of changes."""
    await proposals.discard_change(page_request.ctx, page_request.actor, page_request.id)
    return page_request.redirect_to(
        "/changes", Translatable("Discarded change {change_id}.", change_id=page_request.id)
    )


@register_route("POST", "/changes/{id}/again")
async def propose_change_again(page_request: PageRequest) -> web.Response:
    """Merge an outdated or discarded change into the current documents, or redirect to its overlaps."""
    try:
        change = await merging.propose_again(page_request.ctx, page_request.actor, page_request.id)
    except OverlapError as error:
        return page_request.redirect_to(error.path)
    return redirect_to_merged_change(page_request, change)


@register_route("POST", "/changes/{id}/revert")
async def revert_change(page_request: PageRequest) -> web.Response:
    """Propose the reverse of a published change, and publish it if the actor can publish directly."""
    change = await publishing.undo_change(
        page_request.ctx,
        page_request.actor,
        page_request.id,
        origin=ORIGIN,
        request_key=page_request.request_key,
    )
    if change.status == "discarded":
        return redirect_to_merged_change(page_request, change)
    if change.outdated:
        return page_request.redirect_to(f"/changes/{change.id}/resolve")
    return page_request.redirect_to(
        f"/changes/{change.id}",
        Translatable("Reverted.") if change.status == "published" else Translatable("The revert is pending."),
    )
