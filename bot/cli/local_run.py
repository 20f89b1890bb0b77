"""`evaldesk run`: runs Evals in this process and writes their results."""

import asyncio
import signal
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NoReturn

import typer

from bot.changes import publishing
from bot.cli import runtime
from bot.cli.import_export import add_import_option_hints, read_files
from bot.cli.progress import show_progress
from bot.cli.reply_renderer import ReplyRenderer, format_verdict
from bot.formats import results as result_formats
from bot.formats.input_file import InputFile
from bot.i18n.translator import Translator
from bot.runs import lifecycle, reports
from bot.runs.batch_runs import RunOptions, start_batch
from bot.runs.statistics import TrialStatistics
from bot.services.context import Context
from bot.settings import Settings
from bot.views import formatters
from bot.workspace import exporter, importer
from storage.domain.agents import get_capabilities
from storage.domain.errors import UserError
from storage.domain.runs import Run
from storage.embedded_postgres import EmbeddedPostgres


@dataclass(frozen=True)
class ResultWriter:
    """Writes results to standard output, as JSON or as a summary, and to the requested files."""

    as_json: bool
    paths_by_extension: Mapping[str, Path | None]

    def __post_init__(self) -> None:
        """Create the output files now, so that an unwritable path fails before a run incurs any cost."""
        for path in filter(None, self.paths_by_extension.values()):
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(b"")
            except OSError as error:
                runtime.exit_with_error(f"{path}: {error.strerror}. Choose a file that can be written.")

    def write_and_exit(self, results: result_formats.Results) -> NoReturn:
        """Write `results` to every output, and exit with their exit code."""
        for extension, path in self.paths_by_extension.items():
            if path:
                path.write_bytes(result_formats.WRITERS[extension][0](results).encode())
        if self.as_json:
            sys.stdout.buffer.write(result_formats.render_json(results).encode())
        else:
            _print_summary(results)
        raise typer.Exit(results.exit_code)


def _print_summary(results: result_formats.Results) -> None:
    renderer, translator = ReplyRenderer(), Translator()
    for notice in results.notices:
        renderer.print_line(notice, style="bold")
    for run in results.runs:
        branch_label = f"the Release “{run.release}”" if run.release else "main"
        renderer.print_line(
            f"{run.eval}: run {run.id}{' (cancelled)' * (run.status == 'cancelled')} on {branch_label}, "
            f"against {reports.get_agent_label(run.agent)}",
            style="bold",
        )
        for simulation in (simulation for simulation in results.simulations if simulation.eval == run.eval):
            simulation_trials = [trial for trial in results.trials if trial.simulation == simulation.id]
            notes = [
                formatters.format_pass_rate(
                    translator,
                    TrialStatistics([trial.verdict for trial in simulation_trials if trial.verdict]),
                ),
                f"was {simulation.previous} on main"
                * (simulation.previous not in (None, simulation.verdict)),
                "default check: no handoff" * any(check.default for check in simulation_trials[0].checks),
                f"not honoured: {', '.join(simulation_trials[0].not_honoured)}"
                * bool(simulation_trials[0].not_honoured),
            ]
            notes_suffix = f"  ({'; '.join(filter(None, notes))})" * any(notes)
            renderer.print_line(
                format_verdict(simulation.verdict or "running"), simulation.title, notes_suffix, indent=2
            )
            if simulation.replay_summary:
                renderer.print_line(simulation.replay_summary, indent=6)
            for line in results.list_failure_reasons(simulation)[:5]:
                renderer.print_line(line, style="dim", indent=6)
        renderer.print_line(
            ". ".join(
                filter(
                    None,
                    [f"{run.seconds or 0:.1f} s", formatters.format_usage(translator, run.usage), run.caveat],
                )
            ),
            style="dim",
            indent=2,
        )
    renderer.print_line(formatters.format_verdict_counts(translator, results.totals), style="bold")


async def wait_for_results(ctx: Context, runs: Sequence[Run]) -> result_formats.Results:
    """Show progress until `runs` finish, and return their results.

    Ctrl-C or SIGTERM cancels the runs, so that no other worker continues them and incurs cost.
    """
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    try:
        with show_progress({run.eval_name: run.size for run in runs}) as report_progress:
            for run in runs:
                await reports.wait_for_report(ctx, run.id, partial(report_progress, run.eval_name))
    except asyncio.CancelledError:
        for run in runs:
            with suppress(UserError):
                await lifecycle.cancel_run(ctx, runtime.get_actor(), run.id)
    return await exporter.export_results(ctx, [run.id for run in runs])


def run_locally(
    settings: Settings, run_options: RunOptions, files: Sequence[InputFile] = ()
) -> result_formats.Results:
    """Import and publish `files`, if any, then run the selected Evals in this process and return the results.

    If the cost can exceed `run_options.max_cost`, ask for confirmation on a terminal, and otherwise exit with
    an error.
    """
    settings, agent = runtime.select_agent(settings, run_options.agent)
    run_options = replace(run_options, agent=agent)

    async def import_and_run(ctx: Context) -> result_formats.Results:
        if files:
            with add_import_option_hints():
                import_result = await importer.import_files(
                    ctx, runtime.get_actor(), files, importer.ImportOptions(split=True)
                )
            for note in (
                *import_result.notes,
                *(import_result.change.warnings if import_result.change else ()),
            ):
                runtime.print_stderr(note)
            if import_result.change:
                await publishing.publish_change(ctx, runtime.get_actor(), import_result.change.id)
        try:
            return await wait_for_results(
                ctx, await start_batch(ctx, runtime.get_actor(), run_options, run_options.max_cost)
            )
        except lifecycle.UnconfirmedCostError as error:
            if not (sys.stdin.isatty() and typer.confirm(f"{error.message} Go on?", err=True)):
                raise UserError(f"{error.message} To do so, add --max-cost {error.cost:.2f}.") from None
            return await wait_for_results(
                ctx, await start_batch(ctx, runtime.get_actor(), run_options, error.cost)
            )

    return runtime.run_with_context(import_and_run, settings, with_private_worker=True)


@contextmanager
def create_temporary_home() -> Iterator[Path]:
    """Yield a temporary EVALDESK_HOME. On exit, also by SIGTERM, remove it and its embedded database."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="evaldesk-") as directory:
        Path(directory).chmod(0o711)  # under root, PostgreSQL runs as another user, who must traverse it
        try:
            yield Path(directory)
        finally:
            EmbeddedPostgres(Path(directory)).delete_cluster()


def run_workspace_file(path: Path, run_options: RunOptions) -> result_formats.Results:
    """Import the file or directory at `path` into a temporary database, run it, and return the results."""

    async def read_input_files() -> list[InputFile]:
        return read_files(path)

    files = runtime.run_coroutine(read_input_files())
    with create_temporary_home() as home:
        settings = runtime.load_settings(database_url=None, home=home, requires_second_publisher=False)
        if get_capabilities(run_options.agent or settings.agent).replies_by_webhook:
            runtime.exit_with_error(
                "The real Fin answers by webhook, which a throwaway database cannot receive; use --server."
            )
        return run_locally(settings, run_options, files)
