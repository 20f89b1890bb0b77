"""Handles the form "What should Fin have said?", whose text becomes checks on a replay."""

from aiohttp import web
from wtforms import TextAreaField

from bot.changes import publishing
from bot.console.forms import IdField, PostForm
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.replays import corrections
from storage.domain.messages import Translatable


class CorrectionForm(PostForm):
    """The user's description of the correct reply for a replay."""

    change = IdField()  # the pending change that holds the replay, or 0 if it is on main
    correction = TextAreaField(
        Translatable("What should Fin have said?"), description=Translatable("It becomes checks.")
    )


@register_route("POST", "/simulations/{key}/correction")
async def add_correction(page_request: PageRequest) -> web.Response:
    """Add checks derived from the correction to a replay.

    If the replay is in a pending change, the checks stay pending. If it is on main, they are saved like any
    other edit.
    """
    form = CorrectionForm.from_request(page_request)
    change_id = form.change.data or None
    with form.capture_errors(error_field=form.correction):
        change = await corrections.propose_correction(
            page_request.ctx,
            page_request.actor,
            page_request.key,
            change_id,
            form.correction.data or "",
            origin=ORIGIN,
            request_key=page_request.request_key,
        )
        if (
            change_id is None
            and (await publishing.publish_if_permitted(page_request.ctx, page_request.actor, change)).status
            == "published"
        ):
            return page_request.redirect_to(
                f"/simulations/{page_request.key}", Translatable("The checks were added and published.")
            )
        return page_request.redirect_to(
            f"/changes/{change.id}", Translatable("The checks were added, in a pending change.")
        )
    return page_request.render_page("correction", 422, form=form)
