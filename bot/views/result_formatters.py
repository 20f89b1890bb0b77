"""Formats current results and comparisons as text for Slack, the terminal and the console."""

from bot.i18n.translator import Translator
from bot.runs.comparisons import ComparisonReport
from bot.runs.eval_status import EvalStatus
from bot.runs.trial_details import TrialDetails
from bot.views import formatters
from storage.domain.messages import Translatable, create_plural_message
from storage.domain.runs import CurrentResult, Run


def describe_staleness(translator: Translator, result: CurrentResult | None) -> str:
    """Return why `result` is stale, or "" if it is not."""
    if result and result.is_simulation_edited:
        return translator.translate("Edited since this result")
    if result and result.is_configuration_changed:
        return translator.translate("Content changed since this result")
    return ""


def describe_eval_status(translator: Translator, eval_status: EvalStatus) -> str:
    """Return an Eval's simulation count and verdict counts, noting missing results and changed content."""
    if not eval_status.simulation_count:
        return formatters.format_simulation_count(translator, 0)
    details = [
        formatters.describe_count(verdict, count) for verdict, count in eval_status.totals.items() if count
    ]
    if not eval_status.result_counts:
        details = [Translatable("never run")]
    elif eval_status.not_run_count:
        details.append(create_plural_message("{count} not run", "{count} not run", eval_status.not_run_count))
    if eval_status.is_configuration_changed:
        details.append(Translatable("content changed since"))
    return formatters.format_simulation_count(translator, eval_status.simulation_count, details)


def describe_trial_staleness(translator: Translator, details: TrialDetails) -> str:
    """Return why the trial does not show the simulation's present state, or "" if it does."""
    result = details.current_result
    if result is None or details.run.status == "running":
        return ""
    if details.is_superseded:
        return translator.translate(
            "This is not the current result, which is “{verdict}”, from run {run_id}.",
            verdict=translator.get_term(result.verdict),
            run_id=result.run,
        )
    staleness = describe_staleness(translator, result)
    return staleness and f"{staleness}."


def format_branch_name(translator: Translator, release_name: str | None) -> str:
    """Return `release_name`, or the translated name of main if it is None."""
    return release_name or translator.translate("main")


def _describe_side(translator: Translator, run: Run) -> str:
    return f"{run.id} ({format_branch_name(translator, run.release)})"


def get_comparison_title(translator: Translator, report: ComparisonReport) -> str:
    """Return a title that names both sides of the comparison."""
    if report.is_release_against_main:
        return translator.translate("“{release}” against main", release=report.after.release)
    after, before = _describe_side(translator, report.after), _describe_side(translator, report.before)
    return translator.translate("Run {after} against run {before}", after=after, before=before)


def describe_progress(translator: Translator, report: ComparisonReport) -> str:
    """Return the phase and the trial progress of an unfinished comparison."""
    phase = (
        translator.translate("Running both sides")
        if report.comparison.status == "running"
        else translator.translate("Repeating the simulations that differ")
    )
    progress = formatters.describe_trial_progress(translator, report.done_count, report.trial_count)
    return translator.format_labeled_text(phase, progress)


def describe_interruption(translator: Translator, report: ComparisonReport) -> str:
    """Return why a finished comparison lacks verdicts, or "" if it has them."""
    if report.is_cancelled:
        return translator.translate("This comparison was cancelled before it ended.")
    if reason := report.findings.error_reason:
        return translator.translate(
            "Some simulations got no verdict, so a break could be missing here. {reason}", reason=reason
        )
    return ""
