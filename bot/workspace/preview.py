"""Previews the import of a spreadsheet without proposing a change."""

import asyncio
from dataclasses import dataclass, field

from bot.changes import validation
from bot.formats import file_dispatch
from bot.formats.column_mapping import Table
from bot.formats.input_file import InputFile, list_error_lines
from bot.services import customers
from bot.services.context import Context
from bot.workspace import importer
from storage import documents
from storage.domain.documents import MAIN_BRANCH_ID, Difference
from storage.domain.errors import UserError


@dataclass
class ImportPreview:
    """The column mapping of a spreadsheet, and the differences that importing it would make.

    `differences` is empty if there are `error_messages`. The `revision` of each difference is 0.
    """

    tables: list[Table]
    notes: list[str]
    is_mapped: bool
    error_messages: list[str] = field(default_factory=list)
    differences: list[Difference] = field(default_factory=list)
    needs_split: bool = False


async def preview_import(ctx: Context, file: InputFile, options: importer.ImportOptions) -> ImportPreview:
    """Validate the import of `file` into main, and return its differences or its errors."""
    contents = await asyncio.to_thread(file_dispatch.collect_contents, [file], options.eval, options.columns)
    preview = ImportPreview(contents.tables, contents.workspace.notes, not contents.unmapped_tables)
    try:
        contents.raise_for_errors()
        await importer.prepare_entries(ctx, contents, options, is_preview=True)
        plan = await importer.plan_edits(ctx, contents.workspace, options, MAIN_BRANCH_ID)
        await customers.require_known_customers(ctx, plan.edits)
        async with ctx.db.connection() as connection:
            base_documents = await documents.load_revisions(
                connection, [edit.base for edit in plan.edits if edit.base]
            )
            await validation.validate_change(connection, MAIN_BRANCH_ID, plan.edits, base_documents)
    except UserError as error:
        preview.error_messages = list_error_lines(error)
        preview.needs_split = isinstance(error, importer.TooManySimulationsError)
        return preview
    preview.notes += plan.notes
    for edit in plan.edits:
        base_body = base_documents[edit.base].body if edit.base else None
        if body := edit.body or base_body:
            preview.differences.append(
                Difference(edit.kind, edit.key, body.name, edit.base, 0, base_body, edit.body)
            )
    return preview
