"""The entry point of `evaldesk`.

To start quickly, the command modules import their dependencies lazily. Typer evaluates the annotations of every
command, so those must not name a lazily imported type.
"""

import gc
import io
import sys
from typing import Annotated
lazy from importlib.metadata import version

import typer

from bot.cli import (
    administration,
    changes,
    customer_erasure,
    embedded_database,
    import_export,
    interactive,
    judge_agreement,
    model_download,
    releases,
    runs,
    server,
    tokens,
)

app = typer.Typer(
    name="evaldesk",
    help="Turn a bad answer from Fin into a lasting test. Start with: evaldesk demo",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command_module in (
    interactive,
    server,
    administration,
    model_download,
    customer_erasure,
    import_export,
    changes,
    runs,
    judge_agreement,
    embedded_database,
):
    app.add_typer(command_module.commands)
app.add_typer(
    releases.commands, name="release", help="Draft the agent's content, compare it with main, and publish it."
)
app.add_typer(tokens.commands, name="token", help="Tokens for the API and /metrics.")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"evaldesk {version('evaldesk')}")
        raise typer.Exit


@app.callback()
def declare_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Declare the options that precede the command name."""


def main() -> None:
    """Run the command given in `sys.argv`."""
    # Imports create many objects that live until exit. Garbage collection would scan them during import and
    # again at shutdown, which would add almost a second to a command.
    gc.set_threshold(50_000, 20, 20)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Replace characters that the terminal cannot encode, instead of raising UnicodeEncodeError.
        sys.stdout.reconfigure(errors="replace")
    try:
        app()
    finally:
        gc.freeze()
