"""Pages that import an uploaded file and export the workspace."""

import asyncio
from collections.abc import Sequence

from aiohttp import web

from bot.changes.idempotency import derive_request_key
from bot.console.forms.imports import MappingForm, UploadForm
from bot.console.page_request import ORIGIN, PageRequest, register_route
from bot.formats import file_dispatch, yaml_json
from bot.formats.input_file import MAX_FILE_BYTES, InputFile, MultilineError, list_error_lines
from bot.workspace import exporter, importer
from bot.workspace.preview import preview_import
from storage.domain.base import sanitize_text
from storage.domain.errors import UserError
from storage.domain.messages import Translatable, create_plural_message, join_messages


def _render_upload_page(
    page_request: PageRequest, form: UploadForm, error: UserError | None = None
) -> web.Response:
    if isinstance(error, importer.TooManySimulationsError):
        form.split.data = True
    error_messages = list_error_lines(error) if error else []
    return page_request.render_page(
        "files", 422 if error else 200, form=form, error_messages=error_messages, max_bytes=MAX_FILE_BYTES
    )


@register_route("GET", "/files")
async def show_upload_form(page_request: PageRequest) -> web.Response:
    """Show the page for import and export."""
    return _render_upload_page(page_request, UploadForm.from_request(page_request))


@register_route("POST", "/files")
async def upload_file(page_request: PageRequest) -> web.Response:
    """Show the preview of an uploaded spreadsheet, or import any other file at once.

    An import into main becomes a pending change, even for a publisher.
    """
    form, upload = UploadForm.from_request(page_request), (await page_request.request.post()).get("file")
    try:
        if not isinstance(upload, web.FileField):
            raise UserError("Choose a file.")
        file = InputFile(sanitize_text(upload.filename), await asyncio.to_thread(upload.file.read))
        if not file_dispatch.is_spreadsheet(file.name):
            return await _import_file(page_request, file, form.create_options(release=form.release.data))
        if form.release.data:
            raise UserError(
                "A Release cannot hold simulations. Clear “Into this Release” to import a spreadsheet."
            )
        return await _render_preview(
            page_request, MappingForm.from_request(page_request), file, form.create_options()
        )
    except UserError as error:
        return _render_upload_page(page_request, form, error)


@register_route("POST", "/files/preview")
@register_route("POST", "/files/import")
async def submit_mapping(page_request: PageRequest) -> web.Response:
    """Apply a spreadsheet's column mapping: import it at /files/import, or else show the updated preview."""
    form, import_errors = MappingForm.from_request(page_request), []
    try:
        file = await asyncio.to_thread(form.decode_file)
        options = form.create_options(columns=form.read_column_options())
        if page_request.request.path == "/files/import":
            try:
                return await _import_file(page_request, file, options)
            except UserError as error:
                import_errors = list_error_lines(error)
        return await _render_preview(page_request, form, file, options, import_errors)
    except UserError as error:
        return _render_upload_page(page_request, UploadForm.from_request(page_request), error)


async def _render_preview(
    page_request: PageRequest,
    form: MappingForm,
    file: InputFile,
    options: importer.ImportOptions,
    import_errors: Sequence[str] = (),
) -> web.Response:
    preview = await preview_import(page_request.ctx, file, options)
    if not preview.tables:
        raise MultilineError(preview.error_messages)
    preview.error_messages = preview.error_messages or list(import_errors)
    form.set_tables(preview.tables)
    await asyncio.to_thread(form.set_file, file)
    status = 422 if import_errors else 200
    return page_request.render_page(
        "import_preview", status, form=form, preview=preview, was_rejected=bool(import_errors)
    )


async def _import_file(
    page_request: PageRequest, file: InputFile, options: importer.ImportOptions
) -> web.Response:
    """Import `file`, and redirect to the resulting change, Release or conversation."""
    request_key = derive_request_key(page_request.request_key, file.name, file.data)
    import_result = await importer.import_files(
        page_request.ctx, page_request.actor, [file], options, ORIGIN, request_key
    )
    if (change := import_result.change) and change.outdated:
        path, message = f"/changes/{change.id}/resolve", ""
    elif change:
        is_on_main = options.release is None
        path = f"/changes/{change.id}" if is_on_main else f"/releases/{change.branch}"
        message = (
            Translatable("Imported as a change.")
            if is_on_main
            else Translatable("Imported into the Release.")
        )
    elif (conversation_count := len(import_result.conversations)) and options.eval is None:
        path = (
            f"/conversations/{import_result.conversations[0].id}"
            if conversation_count == 1
            else "/conversations"
        )
        message = create_plural_message(
            "Imported {count} conversation.", "Imported {count} conversations.", conversation_count
        )
    else:
        path, message = "/files", Translatable("Nothing to change: the file matches what is there.")
    return page_request.redirect_to(path, message, warning=join_messages(" ", import_result.notes))


@register_route("GET", "/files/workspace.{format:yaml|json}")
async def download_workspace(page_request: PageRequest) -> web.Response:
    """Return the workspace as a YAML or JSON attachment."""
    extension = page_request.request.match_info["format"]
    text = await asyncio.to_thread(
        yaml_json.dump_json if extension == "json" else yaml_json.dump_yaml,
        await exporter.export_workspace(page_request.ctx),
    )
    return web.Response(
        text=text,
        content_type=f"application/{extension}",
        headers={"Content-Disposition": f'attachment; filename="workspace.{extension}"'},
    )
