"""The `evaldesk agreement` command, which measures a judge model against labelled cases."""

from pathlib import Path
from typing import Annotated

import typer

from bot.cli import runtime
lazy from bot.cli.import_export import read_files
lazy from bot.formats import file_dispatch
lazy from bot.llm.client import describe_missing_model
lazy from bot.runs import judge_agreement
lazy from bot.runs.statistics import compute_wilson_interval
lazy from bot.services.context import Context
lazy from storage.domain.labeled_cases import LabeledCase
lazy from storage.domain.results import CheckResult

commands = typer.Typer()


@commands.command("agreement")
def measure_judge_agreement(
    labels_path: Annotated[
        Path | None,
        typer.Argument(
            metavar="file", help="Labelled cases as JSON lines. By default, the verdicts marked as wrong."
        ),
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", help="The judge to measure, in place of the one that is set.")
    ] = None,
) -> None:
    """Measure a judge model against known verdicts."""

    def print_proportion(name: str, count: int, total: int) -> None:
        lower_bound, upper_bound = compute_wilson_interval(count, total)
        print(
            f"{name}: {count} of {total}"
            + (
                f" ({count / total:.0%}; 95% interval {lower_bound:.0%} to {upper_bound:.0%})"
                if total
                else ""
            )
        )

    def print_case_result(label: LabeledCase, result: CheckResult) -> None:
        is_correct = result.verdict == ("passed" if label.expected else "failed")
        runtime.print_stderr(
            f"{'agrees ' if is_correct else 'DIFFERS'} {label.id} {result.verdict}"
            + ("" if is_correct else f": {result.reason}")
        )

    async def print_agreement(ctx: Context) -> None:
        labels = (
            file_dispatch.read_labeled_cases(read_files(labels_path)[0])
            if labels_path
            else await judge_agreement.list_marked_labels(ctx)
        )
        if not labels_path and (mark_count := await judge_agreement.count_marks_without_transcript(ctx)):
            runtime.print_stderr(
                f"Skipped {mark_count} marked verdict(s) whose transcript is no longer stored."
            )
        if not labels:
            runtime.exit_with_error(
                "There is no case to measure on. Mark some verdicts as wrong, or give a labelled file."
            )
        if not (model_name := model or ctx.settings.get_model_name("judge")):
            runtime.exit_with_error(describe_missing_model("judge"))
        agreement_report = await judge_agreement.measure_agreement(ctx, labels, model_name, print_case_result)
        print(f"Judge {model_name}, {agreement_report.model_call_count} calls")
        print_proportion("Agreement", agreement_report.agreed_count, len(labels))
        print_proportion(
            "False passes", agreement_report.false_pass_count, agreement_report.count_outcomes(False)
        )
        print_proportion(
            "False fails", agreement_report.false_fail_count, agreement_report.count_outcomes(True)
        )
        print_proportion("No verdict", agreement_report.ungraded_count, len(labels))

    runtime.run_with_context(print_agreement, prepare_database=labels_path is None)
