"""Shows the progress of a comparison on the command line."""

import asyncio
import signal

from bot.cli import runtime
from bot.cli.progress import show_progress
from bot.runs import comparisons
from bot.runs.run_queries import load_comparison_report
from bot.services.context import Context

POLL_INTERVAL_SECONDS = 0.2
_PHASE_LABELS = {"running": "Trials on both sides", "confirming": "Trials, with the repeats of differences"}


async def follow_comparison(ctx: Context, comparison_id: int) -> comparisons.ComparisonReport:
    """Show progress until the comparison finishes, and return its report. Ctrl-C or SIGTERM cancels it."""
    task = asyncio.current_task()
    assert task
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
    trial_counts = dict.fromkeys(_PHASE_LABELS.values(), 0)
    try:
        with show_progress(trial_counts) as report_progress:
            while not (report := await load_comparison_report(ctx, comparison_id)).is_finished:
                label = _PHASE_LABELS[report.comparison.status]
                trial_counts[label] = report.trial_count
                report_progress(label, report.done_count)
                await asyncio.sleep(POLL_INTERVAL_SECONDS)
                await comparisons.advance_comparisons(ctx, comparison_id)  # in case no server is running
    except asyncio.CancelledError:
        await comparisons.cancel_comparison(ctx, runtime.get_actor(), comparison_id)
        return await load_comparison_report(ctx, comparison_id)
    return report
