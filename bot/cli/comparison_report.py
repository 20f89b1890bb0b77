"""Prints the report of a comparison."""

import typer

from bot.cli.comparison_progress import follow_comparison
from bot.cli.reply_renderer import ReplyRenderer, strip_control_characters
from bot.i18n.translator import Translator
from bot.runs import reports
from bot.runs.findings import ComparisonFindings
from bot.services.context import Context
from bot.views import formatters, result_formatters


def print_findings(findings: ComparisonFindings) -> None:
    """Print each simulation's outcome in a comparison, followed by the totals."""
    renderer = ReplyRenderer()
    for contrast in findings.simulation_comparisons:
        renderer.print_line(
            f"{formatters.format_simulation_outcome(Translator(), contrast)}  {contrast.name}", indent=2
        )
    renderer.print_line(formatters.format_outcome_counts(Translator(), findings), style="bold")


async def report_comparison(ctx: Context, comparison_id: int) -> None:
    """Wait for a comparison to finish, print its report, and exit.

    The exit status is 1 if a simulation broke, 3 if one was not compared or the comparison was cancelled, and
    0 otherwise.
    """
    report = await follow_comparison(ctx, comparison_id)
    print(strip_control_characters(result_formatters.get_comparison_title(Translator(), report)))
    if interruption := result_formatters.describe_interruption(Translator(), report):
        print(strip_control_characters(interruption))
    if notice := reports.get_notice(report.after):
        print(notice)
    print_findings(report.findings)
    budget_summary = (
        f"{report.repeat_trial_count} of {report.comparison.budget} allowed trials went on repeats"
    )
    print(
        f"Against {reports.get_agent_label(report.after.agent)}. {budget_summary}. {report.caveat or ''}".strip()
    )
    counts = report.findings.counts
    raise typer.Exit(1 if counts["broken"] else 3 if counts["not_compared"] or report.is_cancelled else 0)
