"""Pages that create, edit, duplicate and delete a simulation."""

from aiohttp import web

from bot.changes import base_revisions
from bot.console.editor_state import EditorSource, create_copy_name, load_document
from bot.console.form_submission import save_and_redirect
from bot.console.forms import IdField, QueryForm
from bot.console.forms.simulation import SimulationForm
from bot.console.intercom_timeout import limit_intercom_wait
from bot.console.page_request import PageRequest, register_route
from bot.evals import editors
from bot.services import customers
from storage.domain.documents import Edit, replace_fields
from storage.domain.errors import UserError
from storage.domain.simulations import Eval, Simulation


class EditorQuery(QueryForm):
    """The query string of the simulation editor."""

    added = IdField()  # the id of the change that has just added this replay, for the Undo button


@register_route("GET", "/evals/{key}/new")
@register_route("POST", "/evals/{key}/new")
async def create_simulation(page_request: PageRequest) -> web.Response:
    """Show or save the editor for a new simulation in an Eval. A GET requires that the Eval exists."""
    if page_request.request.method == "GET":
        await base_revisions.load_current_revision(page_request.ctx, Eval, page_request.key)
    return await _handle_editor(page_request, EditorSource(), eval=page_request.key)


@register_route("GET", "/simulations/{key}")
@register_route("POST", "/simulations/{key}")
async def edit_simulation(page_request: PageRequest) -> web.Response:
    """Show or save the editor of an existing simulation."""
    document = await load_document(page_request, Simulation)
    return await _handle_editor(page_request, EditorSource(document.body, document, document.revision))


@register_route("GET", "/simulations/{key}/duplicate")
@register_route("POST", "/simulations/{key}/duplicate")
async def duplicate_simulation(page_request: PageRequest) -> web.Response:
    """Show or save a copy of a simulation. Raise UserError if it is an erased replay."""
    original = await load_document(page_request, Simulation)
    if original.body.erased:
        raise UserError("This replay was erased, so it cannot be duplicated.")
    body = replace_fields(original.body, title=create_copy_name(page_request.translator, original.name))
    return await _handle_editor(page_request, EditorSource(body, revision=original.revision))


@register_route("POST", "/simulations/{key}/delete")
async def delete_simulation(page_request: PageRequest) -> web.Response:
    """Delete a simulation and redirect to its Eval."""
    document = await load_document(page_request, Simulation)
    return await save_and_redirect(
        page_request, [Edit.delete_document(document)], f"/evals/{document.body.eval}"
    )


async def _handle_editor(
    page_request: PageRequest, source: EditorSource[Simulation], **initial_values: str
) -> web.Response:
    """Save the simulation on a valid POST. Otherwise render the form, with any errors or customer search results."""
    form = SimulationForm.from_body(page_request, source.body, revision=source.revision, **initial_values)
    search_result = None
    if form.submit_action.data == "search":
        with form.capture_errors(error_field=form.customer_query):
            async with limit_intercom_wait():
                search_result = await customers.search_customers(
                    page_request.ctx, form.customer_query.data or "", form.audience.data
                )
    elif page_request.request.method == "POST" and (simulation := form.read_body(source.body)):
        edit = source.create_edit(simulation, form.get_new_key(page_request))
        with form.capture_errors(error_field=form.customer):
            async with limit_intercom_wait():
                await customers.require_known_customers(page_request.ctx, [edit])
        if not form.has_errors:
            with form.capture_errors():
                return await save_and_redirect(page_request, [edit], f"/simulations/{edit.key}")
    if form.needs_customer_name():
        customer_handle = form.get_customer_handle()
        form.set_customer(
            customer_handle,
            customer_handle and await customers.get_display_name(page_request.ctx, customer_handle),
        )
    return await _render_editor(page_request, form, source, search_result)


async def _render_editor(
    page_request: PageRequest,
    form: SimulationForm,
    source: EditorSource[Simulation],
    search_result: customers.SearchResult | None,
) -> web.Response:
    editor_data = await editors.load_simulation_editor(page_request.ctx, source.document)
    form.set_choices(editor_data.names["eval"], editor_data.audience_names)
    return page_request.render_page(
        "simulation",
        422 if form.has_errors else 200,
        form=form,
        document=source.document,
        body=source.body,
        added_change_id=EditorQuery.from_request(page_request).added.data,
        search_result=search_result,
        get_handle=customers.get_handle,
        **vars(editor_data),
    )
