"""Shows progress on standard error: as progress bars on a terminal, and as plain lines otherwise."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn, TimeElapsedColumn

from bot.cli.reply_renderer import strip_control_characters

_LINE_INTERVAL_SECONDS = 5


@contextmanager
def show_progress(totals: dict[str, int] | None = None) -> Iterator[Callable[[str, int], None]]:
    """Yield a function `report_progress(label, completed_count)` that updates the display.

    `totals` maps a label to its total count, where that is known.
    """
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    task_ids: dict[str, TaskID] = {}
    last_line, last_printed_at = "", 0.0

    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as progress_bars:

        def report_progress(label: str, completed_count: int) -> None:
            nonlocal last_line, last_printed_at
            total, is_new = (totals or {}).get(label), label not in task_ids
            if is_new:
                task_ids[label] = progress_bars.add_task(strip_control_characters(label), total=total)
            progress_bars.update(task_ids[label], completed=completed_count)
            line = (
                f"{label}: {completed_count} of {total}"
                if total
                else f"{label}: {completed_count or 'reading'}"
            )
            is_due = (
                is_new
                or completed_count == total
                or time.monotonic() - last_printed_at > _LINE_INTERVAL_SECONDS
            )
            if not console.is_terminal and is_due and line != last_line:
                last_line, last_printed_at = line, time.monotonic()
                console.print(strip_control_characters(line))

        yield report_progress
