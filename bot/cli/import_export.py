"""Commands that import, export and synchronize workspace content."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from bot.cli import runtime
from bot.cli.changes import report_change
lazy from bot.changes import releases
lazy from bot.cli.progress import show_progress
lazy from bot.content import sync
lazy from bot.formats import workspace, yaml_json
lazy from bot.formats.column_mapping import (
    ATTRIBUTE_PREFIX,
    FIELD_LABELS,
    ColumnMappingError,
    ColumnOptions,
    Table,
)
lazy from bot.formats.file_dispatch import YAML_JSON_SUFFIXES
lazy from bot.formats.input_file import MAX_FILE_BYTES, InputFile, enforce_size_limit
lazy from bot.services.context import Context
lazy from bot.workspace import exporter, importer
lazy from bot.workspace.importer import TooManySimulationsError
lazy from storage.domain.documents import MAIN_BRANCH_ID
lazy from storage.domain.errors import UserError

commands = typer.Typer()
PublishOption = Annotated[bool, typer.Option("--publish", help="Publish the change at once.")]
TargetReleaseOption = Annotated[
    str | None,
    typer.Option("--release", metavar="NAME", help="Into this Release, which is made if it is new."),
]


def read_files(path: Path) -> list[InputFile]:
    """Read the file at `path`, or every YAML and JSON file under it if it is a directory.

    Exit if a directory has no such file. Raise FileTooLargeError if the total size exceeds the import limit.
    """
    paths = [path]
    if path.is_dir():
        paths = sorted(
            file_path
            for file_path in path.rglob("*")
            if file_path.suffix.lower() in YAML_JSON_SUFFIXES
            and not str(file_path.relative_to(path)).startswith(".")
        )
        if not paths:
            runtime.exit_with_error(f"{path}: this folder holds no YAML or JSON file.")
    enforce_size_limit(str(path), sum(file_path.stat().st_size for file_path in paths))
    return [InputFile(str(file_path), file_path.read_bytes()) for file_path in paths]


@contextmanager
def add_import_option_hints() -> Iterator[None]:
    """Re-raise an import error with the command-line options that resolve it added to its message."""
    try:
        yield
    except TooManySimulationsError as error:
        raise UserError(f"{error.message} To do so, add --split.") from None
    except ColumnMappingError as error:
        hints = [hint for table in error.tables for hint in _list_mapping_hints(table)]
        field_list = f"FIELD is one of: {', '.join(FIELD_LABELS)}, {ATTRIBUTE_PREFIX}NAME."
        raise UserError("\n".join([error.message, *hints, field_list])) from None


def _list_mapping_hints(table: Table) -> Iterator[str]:
    references = [table.get_reference(column) for column in table.columns if column.field is None]
    options = (f"--column {shlex.quote(f'{reference}=FIELD')}" for reference in references or ["HEADER"])
    yield f"Use `evaldesk import` with: {' '.join(options)}"
    if not table.has_opening_column:
        if table.header_row:
            yield f"Row {table.header_row} was read as the header. If there is none, add --header-row 0."
        else:
            yield "Every row was read as data. If one is the header, add --header-row NUMBER."
        if table.sheet:
            yield f"To skip the sheet, add --column {shlex.quote(f'{table.sheet}!*=ignore')}."


async def _resolve_branch(ctx: Context, release_name: str | None) -> int:
    """Return the id of the Release `release_name`, which is created if needed, or MAIN_BRANCH_ID for None."""
    return (
        (await releases.get_or_create_release(ctx, runtime.get_actor(), release_name)).id
        if release_name is not None
        else MAIN_BRANCH_ID
    )


@commands.command("import")
def import_file(
    input_path: Annotated[
        Path,
        typer.Argument(
            metavar="file", help="A workspace file or folder, a spreadsheet, or Intercom's conversation JSON."
        ),
    ],
    eval_name: Annotated[
        str | None, typer.Option("--eval", metavar="NAME", help="Put its simulations in this Eval.")
    ] = None,
    release_name: TargetReleaseOption = None,
    publish: PublishOption = False,
    prune: Annotated[bool, typer.Option("--prune", help="Delete what its sections leave out.")] = False,
    split: Annotated[
        bool, typer.Option("--split", help="Spread more than 50 simulations over several Evals.")
    ] = False,
    column_assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            metavar="HEADER=FIELD",
            help="Map a spreadsheet's column to a field. The field `ignore` drops it. Repeatable.",
        ),
    ] = None,
    header_row: Annotated[
        int | None,
        typer.Option(
            "--header-row", min=0, metavar="NUMBER", help="The spreadsheet's header row, or 0 if it has none."
        ),
    ] = None,
) -> None:
    """Bring a file in, as one change."""
    if release_name and publish:
        runtime.exit_with_error(
            "A Release is published on its own, with `evaldesk release publish`; leave out --publish."
        )

    async def run_import(ctx: Context) -> None:
        files = read_files(input_path)
        columns = ColumnOptions.parse_assignments(column_assignments or (), header_row)
        options = importer.ImportOptions(
            eval=eval_name, release=release_name, prune=prune, split=split, columns=columns
        )
        with add_import_option_hints():
            try:
                import_result = await importer.import_files(ctx, runtime.get_actor(), files, options)
            except importer.TooManySimulationsError as error:
                if not (sys.stdin.isatty() and typer.confirm(f"{error.message}\nSplit them?")):
                    raise
                import_result = await importer.import_files(
                    ctx, runtime.get_actor(), files, replace(options, split=True)
                )
        for note in import_result.notes:
            runtime.print_stderr(note)
        if import_result.conversations and eval_name is None:
            print(
                f"Stored {len(import_result.conversations)} conversation(s). Name one to Operator, or import again with --eval NAME to make replays."
            )
        else:
            await report_change(ctx, import_result.change, publish, release_name)

    runtime.run_with_context(run_import)


@commands.command("export")
def export_workspace(
    as_json: Annotated[bool, typer.Option("--json", help="JSON in place of YAML.")] = False,
    output_directory: Annotated[
        Path | None, typer.Option("--folder", help="Write a file for each Eval and section there.")
    ] = None,
    release_name: Annotated[
        str | None, typer.Option("--release", metavar="NAME", help="As this Release sees it.")
    ] = None,
) -> None:
    """Print main as a workspace file."""

    async def write_export(ctx: Context) -> None:
        workspace_data = await exporter.export_workspace(ctx, release_name)
        if output_directory:
            byte_count = _write_directory(output_directory, workspace_data)
        else:
            byte_count = sys.stdout.buffer.write(
                (yaml_json.dump_json if as_json else yaml_json.dump_yaml)(workspace_data).encode()
            )
        if byte_count > MAX_FILE_BYTES:
            runtime.print_stderr(
                f"This export is over the {MAX_FILE_BYTES // 1_000_000} MB that one import reads. Import it in parts."
            )

    runtime.run_with_context(write_export)


def _write_directory(output_directory: Path, workspace_data: dict[str, Any]) -> int:
    """Write `workspace_data` as YAML files in `output_directory`, and return the number of bytes written.

    Files from an earlier export that are not part of this one are deleted. They are recognized by their
    header comment, so no other file is deleted.
    """
    header_comment = "# Exported by Evaldesk.\n"
    text_by_path = {
        output_directory / relative_path: header_comment + yaml_json.dump_yaml(file_data)
        for relative_path, file_data in workspace.split_into_files(workspace_data).items()
    }
    for path, text in text_by_path.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    for existing_path in (*output_directory.glob("*.yaml"), *output_directory.glob("evals/*.yaml")):
        if existing_path not in text_by_path and existing_path.read_bytes().startswith(
            header_comment.encode()
        ):
            existing_path.unlink()
    print(f"Wrote {len(text_by_path)} file(s) to {output_directory}.")
    return sum(path.stat().st_size for path in text_by_path)


@commands.command("schema")
def print_schema() -> None:
    """Print the workspace file's JSON Schema, for editors."""
    print(yaml_json.dump_json(workspace.build_json_schema()), end="")


@commands.command("sync")
def sync_content(release_name: TargetReleaseOption = None, publish: PublishOption = False) -> None:
    """Read articles, audiences, brands and connectors from Intercom, as one change."""

    async def run_sync(ctx: Context) -> None:
        with show_progress() as report_progress:
            sync_result = await sync.sync_content(
                ctx, runtime.get_actor(), await _resolve_branch(ctx, release_name), report_progress
            )
        if sync_result.change is None:
            for note in sync_result.skipped:
                runtime.print_stderr(note)
        await report_change(ctx, sync_result.change, publish and not sync_result.overwritten, release_name)
        if publish and sync_result.overwritten and not release_name:
            runtime.exit_with_error(
                "It was not published, because it overwrites edits made here. Read them above first."
            )

    runtime.run_with_context(run_sync)
