"""Commands that run Evals, and show and compare their results."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import runtime
lazy from bot.cli import local_run
lazy from bot.cli.comparison_report import report_comparison
lazy from bot.cli.remote_run import run_remotely
lazy from bot.formats.results import Results
lazy from bot.runs import comparisons, regrading
lazy from bot.runs.batch_runs import RunOptions
lazy from bot.services.context import Context
lazy from bot.workspace import exporter

commands = typer.Typer()
RunIdArgument = Annotated[int, typer.Argument(metavar="RUN", min=1, max=2**53)]
AgentOption = Annotated[
    str | None,
    typer.Option("--agent", metavar="builtin|fin|URL", help="The agent to test, in place of EVALDESK_AGENT."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the results as JSON.")]
JunitOption = Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")]
CsvOption = Annotated[Path | None, typer.Option("--csv", metavar="FILE", help="Also write CSV.")]
MarkdownOption = Annotated[
    Path | None, typer.Option("--markdown", metavar="FILE", help="Also write Markdown.")
]


@commands.command("run")
def run_evals(
    eval_names: Annotated[list[str] | None, typer.Argument(metavar="EVAL...", show_default=False)] = None,
    run_all: Annotated[bool, typer.Option("--all", help="Run every Eval.")] = False,
    release_name: Annotated[
        str | None, typer.Option("--release", metavar="NAME", help="Against this Release, in place of main.")
    ] = None,
    agent: AgentOption = None,
    repeat: Annotated[int, typer.Option("--repeat", metavar="N", help="Play each simulation N times.")] = 1,
    as_json: JsonOption = False,
    junit_path: JunitOption = None,
    csv_path: CsvOption = None,
    markdown_path: MarkdownOption = None,
    workspace_path: Annotated[
        Path | None, typer.Option("--file", help="Run this file or folder, in a throwaway database.")
    ] = None,
    server_url: Annotated[
        str | None,
        typer.Option("--server", metavar="URL", help="Ask that server, with the token in EVALDESK_TOKEN."),
    ] = None,
    token_budget: Annotated[
        int | None,
        typer.Option("--token-budget", min=1, max=2**50, help="Stop each run after this many tokens."),
    ] = None,
    max_cost: Annotated[
        float,
        typer.Option(
            "--max-cost", min=0, help="Confirms that the real Fin may cost this many US dollars in all."
        ),
    ] = 0,
) -> None:
    """Run Evals. Exits with 0 if all passed, 1 if any failed, 2 if refused, and 3 if some had no verdict."""
    if bool(eval_names) == run_all and not (workspace_path and not eval_names):
        runtime.exit_with_error("Name one or more Evals, or use --all.")
    if workspace_path and (server_url or release_name):
        runtime.exit_with_error(
            "--file runs in a database of its own, so it takes neither --server nor --release."
        )
    outputs = local_run.ResultWriter(as_json, {"xml": junit_path, "csv": csv_path, "md": markdown_path})
    run_options = RunOptions(eval_names or [], agent, release_name, repeat, token_budget, max_cost)
    if server_url:
        outputs.write_and_exit(runtime.run_coroutine(run_remotely(server_url, run_options)))
    outputs.write_and_exit(
        local_run.run_workspace_file(workspace_path, run_options)
        if workspace_path
        else local_run.run_locally(runtime.load_settings(), run_options)
    )


@commands.command("results")
def show_results(
    run_id: RunIdArgument,
    as_json: JsonOption = False,
    junit_path: JunitOption = None,
    csv_path: CsvOption = None,
    markdown_path: MarkdownOption = None,
) -> None:
    """Show or export an earlier run."""
    local_run.ResultWriter(as_json, {"xml": junit_path, "csv": csv_path, "md": markdown_path}).write_and_exit(
        runtime.run_with_context(lambda ctx: exporter.export_results(ctx, [run_id]))
    )


@commands.command("judge-again")
def regrade_run(run_id: RunIdArgument, as_json: JsonOption = False) -> None:
    """Grade a run's stored transcripts with today's checks and judge, as a new run."""

    async def regrade_and_wait(ctx: Context) -> Results:
        return await local_run.wait_for_results(
            ctx, [await regrading.regrade_run(ctx, runtime.get_actor(), run_id)]
        )

    local_run.ResultWriter(as_json, {}).write_and_exit(
        runtime.run_with_context(regrade_and_wait, with_private_worker=True)
    )


@commands.command("compare")
def compare_runs(
    before_run_id: RunIdArgument,
    after_run_id: RunIdArgument,
    budget: Annotated[
        int, typer.Option("--budget", min=0, help="Most trials to spend on repeating differences.")
    ] = 400,
) -> None:
    """Compare two runs of one Eval. Exits with 1 if the second breaks a simulation."""

    async def run_comparison(ctx: Context) -> None:
        await report_comparison(ctx, await comparisons.compare_runs(ctx, before_run_id, after_run_id, budget))

    runtime.run_with_context(run_comparison, with_private_worker=True)
