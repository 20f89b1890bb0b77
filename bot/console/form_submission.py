"""Saves the edits submitted from an editor, and chooses the page to redirect to."""

from collections.abc import Sequence

from aiohttp import web
from yarl import URL

from bot.changes import merging, publishing
from bot.console.page_request import ORIGIN, PageRequest
from storage.domain.documents import MAIN_BRANCH_ID, Change, Edit
from storage.domain.errors import NothingToChangeError
from storage.domain.messages import Translatable, create_plural_message, join_messages


async def save_and_redirect(
    page_request: PageRequest, edits: Sequence[Edit], next_path: str, branch: int = MAIN_BRANCH_ID
) -> web.Response:
    """Merge `edits` with what was published since their base revisions, save them, and redirect.

    Callers need no conflict handling: they pass the base revision that the form carried. A publisher is
    redirected to `next_path`, a member to their pending change, and anyone whose edits overlap another
    person's to the resolution page. A form that is submitted again is saved once, or amends its earlier
    submission if its values differ.
    """
    try:
        result = await merging.save_edits(
            page_request.ctx,
            page_request.actor,
            edits,
            origin=ORIGIN,
            branch=branch,
            form_key=page_request.form_key,
        )
    except NothingToChangeError:
        return page_request.redirect_to(next_path, Translatable("Nothing had changed."))
    change = await publishing.merge_and_publish_if_permitted(
        page_request.ctx, page_request.actor, result.change
    )
    if change.status == "discarded":
        return page_request.redirect_to(next_path, Translatable("Nothing had changed."))
    next_path = "/".join(result.keys.get(segment, segment) for segment in next_path.split("/"))
    sentences = [describe_saved_change(change, is_deletion=all(edit.body is None for edit in edits))]
    if result.amends_earlier_submission:
        sentences.append(Translatable("This form had been saved before, so the same item was updated."))
    if result.is_merged or change.id != result.change.id:
        sentences.append(Translatable("It was merged with the edits that others made in the meantime."))
    return redirect_after_save(page_request, change, next_path, join_messages(" ", sentences))


def describe_saved_change(change: Change, *, is_deletion: bool) -> str:
    """Return the flash message for `change`, which was applied to main or to a Release."""
    if not is_deletion:
        return (
            Translatable("Saved and published.")
            if change.branch == MAIN_BRANCH_ID
            else Translatable("Saved in the Release.")
        )
    is_main, subject, other_count = change.branch == MAIN_BRANCH_ID, change.subject, change.size - 1
    if not other_count:
        if is_main:
            return Translatable("Deleted {subject}.", subject=subject)
        return Translatable("Deleted {subject} in the Release.", subject=subject)
    if is_main:
        return create_plural_message(
            "Deleted {subject} and {count} more item.",
            "Deleted {subject} and {count} more items.",
            other_count,
            subject=subject,
        )
    return create_plural_message(
        "Deleted {subject} and {count} more item in the Release.",
        "Deleted {subject} and {count} more items in the Release.",
        other_count,
        subject=subject,
    )


def redirect_after_save(
    page_request: PageRequest, change: Change, next_url: str | URL, message: str
) -> web.Response:
    """Redirect to `next_url` with `message`, or to the page of `change` if it is pending or outdated."""
    if change.outdated:
        return page_request.redirect_to(f"/changes/{change.id}/resolve")
    if change.status == "pending":
        return page_request.redirect_to(f"/changes/{change.id}", Translatable("Saved as a pending change."))
    return page_request.redirect_to(next_url, message, warning=join_messages(" ", change.warnings))
