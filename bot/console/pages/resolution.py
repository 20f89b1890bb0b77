"""The page on which a user resolves overlapping edits, for a change or for a Release."""

from aiohttp import web

from bot.changes import change_review, merging, proposals, publishing, release_review, releases
from bot.changes.merge import Replacement
from bot.changes.rebasing import Choices
from bot.console.forms.changes import ResolutionForm, read_choices
from bot.console.page_request import PageRequest, register_route
from bot.views.conflict_formatters import format_versions
from bot.workspace.customer_names import load_customer_names
from storage.domain.documents import MAIN_BRANCH_ID, Change
from storage.domain.errors import UserError
from storage.domain.messages import Translatable

MAX_PREVIEWED_EDITS = 25
_NEW_OVERLAPS_WARNING = Translatable(
    "It was edited again while you were choosing. Your choices are kept, and these overlaps are new."
)


async def _render_resolution_page(
    page_request: PageRequest,
    resolution: change_review.Resolution,
    choices: Choices,
    error_message: str,
) -> web.Response:
    """Render the overlaps with `choices` selected. If there is no overlap and no error, redirect instead."""
    ctx, actor = page_request.ctx, page_request.actor
    change, overlaps = resolution.change, resolution.conflict_report.overlaps
    if not error_message and not overlaps:
        return page_request.redirect_to(f"/changes/{change.id}" if change else f"/releases/{page_request.id}")
    replacement_texts = {
        overlap_id: choice.text for overlap_id, choice in choices.items() if isinstance(choice, Replacement)
    }
    customer_names = await load_customer_names(ctx, resolution.differences, overlaps)
    overlap_ids = {overlap.id for overlap in overlaps}
    return page_request.render_page(
        "resolution",
        422 if error_message else 200,
        form=ResolutionForm.from_request(page_request),
        overlaps=[
            (overlap, format_versions(page_request.translator, overlap, customer_names))
            for overlap in overlaps
        ],
        selected={
            overlap_id: "text" if overlap_id in replacement_texts else choice
            for overlap_id, choice in choices.items()
        },
        typed_texts=replacement_texts,
        unapplied_texts=[
            text for overlap_id, text in replacement_texts.items() if overlap_id not in overlap_ids
        ],
        resolution=resolution,
        customer_names=customer_names,
        error=error_message,
        can_resolve=change is None or proposals.can_discard(actor, change),
        can_type_replacement=change is None or merging.can_type_replacement(ctx, actor, change),
        can_publish=change is not None
        and page_request.can_publish_directly
        and change.branch == MAIN_BRANCH_ID
        and change.size <= MAX_PREVIEWED_EDITS,
    )


@register_route("GET", "/changes/{id}/resolve")
async def show_change_overlaps(page_request: PageRequest) -> web.Response:
    """Show the overlaps of a change, or redirect to the change if it has none."""
    return await _render_change_overlaps(page_request, {}, "")


async def _render_change_overlaps(
    page_request: PageRequest, choices: Choices, error_message: str
) -> web.Response:
    resolution = await change_review.load_change_resolution(
        page_request.ctx, page_request.id, MAX_PREVIEWED_EDITS
    )
    return await _render_resolution_page(page_request, resolution, choices, error_message)


@register_route("POST", "/changes/{id}/resolve")
async def resolve_change(page_request: PageRequest) -> web.Response:
    """Merge a change using the submitted choices, and publish it if the form asks for that."""
    choices = read_choices(page_request)
    try:
        change = await merging.propose_again(page_request.ctx, page_request.actor, page_request.id, choices)
    except UserError as error:
        return await _render_change_overlaps(page_request, choices, error.message)
    if ResolutionForm.from_request(page_request).publish.data:
        change = await publishing.merge_and_publish_if_permitted(page_request.ctx, page_request.actor, change)
    if change.outdated:
        return page_request.redirect_to(f"/changes/{change.id}/resolve", warning=_NEW_OVERLAPS_WARNING)
    return redirect_to_merged_change(page_request, change)


def redirect_to_merged_change(page_request: PageRequest, change: Change) -> web.Response:
    """Redirect to `change`, or to its Release, with a message that states the result of the merge."""
    if change.status == "discarded":
        return page_request.redirect_to(
            f"/changes/{change.id}", Translatable("Nothing was left to change, so the change was discarded.")
        )
    if change.status == "pending":
        return page_request.redirect_to(
            f"/changes/{change.id}", Translatable("Merged with today's main, as a pending change.")
        )
    if change.branch == MAIN_BRANCH_ID:
        return page_request.redirect_to(f"/changes/{change.id}", Translatable("Merged and published."))
    return page_request.redirect_to(
        f"/releases/{change.branch}", Translatable("Merged and saved in the Release.")
    )


@register_route("GET", "/releases/{id}/resolve")
async def show_release_overlaps(page_request: PageRequest) -> web.Response:
    """Show the overlaps between a Release and main, or redirect to the Release if there are none."""
    return await _render_release_overlaps(page_request, {}, "")


async def _render_release_overlaps(
    page_request: PageRequest, choices: Choices, error_message: str
) -> web.Response:
    resolution = await release_review.load_release_resolution(page_request.ctx, page_request.id)
    return await _render_resolution_page(page_request, resolution, choices, error_message)


@register_route("POST", "/releases/{id}/resolve")
async def resolve_release(page_request: PageRequest) -> web.Response:
    """Merge main's edits into a Release using the submitted choices."""
    choices = read_choices(page_request)
    try:
        had_conflicts = await releases.update_from_main(
            page_request.ctx, page_request.actor, page_request.id, choices
        )
    except UserError as error:
        return await _render_release_overlaps(page_request, choices, error.message)
    if not had_conflicts:
        return page_request.redirect_to(
            f"/releases/{page_request.id}",
            warning=Translatable("This Release had already been updated from main."),
        )
    return page_request.redirect_to(
        f"/releases/{page_request.id}", Translatable("Merged main's edits into the Release.")
    )
