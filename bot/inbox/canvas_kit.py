"""Handles the requests of the Inbox sidebar app, which is built with Intercom's Canvas Kit."""

import asyncio

from aiohttp import web
from pydantic import AliasPath, Field, ValidationError

from bot.evals import eval_queries
from bot.i18n.translator import Translator
from bot.inbox import canvas_views, eval_commands, event_store, notes
from bot.inbox.canvas_components import CanvasAction, ComponentId
from bot.inbox.canvas_views import Json
from bot.inbox.signatures import read_signed_json
from bot.intercom.conversations import Author
from bot.intercom.payloads import Payload
from bot.services import name_queries
from bot.services.context import Context
from storage.domain.base import Name, Text, normalize_name
from storage.domain.errors import UserError
from storage.domain.messages import Translatable
from storage.job_types import AddInboxNoteJob

_RESPONSE_TIMEOUT_SECONDS = 4  # Intercom's own timeout is undocumented
_MAX_EVALS = 20


class CanvasRequest(Payload):
    """An initialize or submit request from Canvas Kit.

    `component_id` is the component that was clicked, and `part_id` the Fin reply selected in an earlier step.
    """

    workspace_id: str = ""
    admin: Author = Author()
    conversation_id: Name = Field(validation_alias=AliasPath("conversation", "id"))
    component_id: Text = ""
    input_text: Text | None = Field(None, validation_alias=AliasPath("input_values", "name"))
    part_id: Text | None = Field(None, validation_alias=AliasPath("current_canvas", "stored_data", "part"))


async def handle_canvas_request(ctx: Context, request: web.Request) -> web.Response:
    """Verify a Canvas Kit request and respond with the next canvas. Errors are shown in the canvas."""
    payload = await read_signed_json(
        request, "X-Body-Signature", "sha256", ctx.settings.intercom_client_secret
    )
    try:
        canvas_request = CanvasRequest.model_validate(payload)
    except ValidationError:
        raise web.HTTPBadRequest(text="The request names no conversation.") from None
    # The request has no locale of the teammate: `context.locale` is the Messenger's default language for customers.
    translator = Translator(ctx.settings.language)
    stored_data: Json = {}
    try:
        async with asyncio.timeout(_RESPONSE_TIMEOUT_SECONDS):
            components = await _dispatch_request(ctx, translator, canvas_request, stored_data)
    except UserError as error:
        components = canvas_views.render_error(translator, error.message)
    except TimeoutError:
        components = canvas_views.render_error(
            translator, Translatable("Intercom is slow to answer; press Refresh.")
        )
    return web.json_response({"canvas": {"content": {"components": components}, "stored_data": stored_data}})


async def _dispatch_request(
    ctx: Context, translator: Translator, canvas_request: CanvasRequest, stored_data: Json
) -> list[Json]:
    """Perform the clicked component's action, and return the components of the next canvas.

    Values that the next request needs are written to `stored_data`.
    """
    if canvas_request.workspace_id != (await ctx.intercom.get_workspace()).id_code:
        raise UserError("Evaldesk is connected to another Intercom workspace.")
    component_id = ComponentId.parse_text(canvas_request.component_id)
    action, target_id = component_id.action, component_id.target_id
    if action in (CanvasAction.SELECT_REPLY, CanvasAction.SEARCH_EVALS):
        stored_data["part"] = target_id or canvas_request.part_id
        search_text = (canvas_request.input_text or "") if action is CanvasAction.SEARCH_EVALS else ""
        evals = await name_queries.search_evals(ctx, normalize_name(search_text), _MAX_EVALS)
        return canvas_views.render_eval_picker(translator, evals, search_text)
    raw_conversation = await ctx.intercom.fetch_conversation(canvas_request.conversation_id)
    outcome_components = []
    if action in (CanvasAction.ADD_TO_LISTED_EVAL, CanvasAction.ADD_TO_NAMED_EVAL) and canvas_request.part_id:
        eval_name = (
            (await name_queries.load_eval_names(ctx)).get(target_id, "")
            if target_id
            else (canvas_request.input_text or "").strip()
        )
        outcome_message = await eval_commands.add_replay(
            ctx,
            eval_commands.build_teammate_actor(ctx, canvas_request.admin),
            raw_conversation,
            canvas_request.part_id,
            eval_name,
            None,
            may_wait_for_model=False,
        )
        job = AddInboxNoteJob(
            conversation_id=raw_conversation.id,
            after_part_id=canvas_request.part_id,
            text=notes.render_note(outcome_message, ctx.settings.language),
        )
        await event_store.enqueue_job(ctx, job)
        outcome_components = canvas_views.render_outcome(translator, outcome_message)
    if raw_conversation.is_synthetic:
        return canvas_views.render_test_notice(translator)
    replays = await eval_queries.list_conversation_replays(ctx, raw_conversation.id)
    return [*outcome_components, *canvas_views.render_overview(translator, raw_conversation, replays)]
