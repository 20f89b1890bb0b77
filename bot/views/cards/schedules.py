"""The lines that show published schedules on cards."""

from collections.abc import Sequence

from bot import schedules
from bot.views import formatters, schedule_formatters
from bot.views.blocks import Aside, Block, Paragraph
from bot.views.cards.context import CardContext, describe_omitted_items
from storage.domain.documents import Document
from storage.domain.schedules import Schedule

MAX_EVAL_CARD_SCHEDULES = 5


async def create_eval_schedule_lines(
    card_context: CardContext, schedule_documents: Sequence[Document[Schedule]]
) -> list[Block]:
    """Return a line for each of an Eval's `schedule_documents`, starting with those that have a problem."""
    translator = card_context.translator
    statuses = await schedules.load_schedule_statuses(card_context.ctx, schedule_documents)
    statuses.sort(key=lambda status: not (status.start_error or status.failed_at))
    title = translator.translate("Schedule")
    lines: list[Block] = [
        _create_line(card_context, title, status) for status in statuses[:MAX_EVAL_CARD_SCHEDULES]
    ]
    if omitted_count := len(statuses) - len(lines):
        lines.append(Aside(text=translator.localize(describe_omitted_items(omitted_count))))
    return lines


async def create_schedule_page(card_context: CardContext) -> tuple[list[Block], list[Block]]:
    """Return the lines of the current page of all schedules, and its pager."""
    schedule_documents, eval_names = await schedules.load_all_schedules(card_context.ctx)
    page_items, pager = card_context.paginate_items(schedule_documents)
    statuses = await schedules.load_schedule_statuses(card_context.ctx, page_items)
    return [
        _create_line(card_context, eval_names[status.document.body.eval], status) for status in statuses
    ], pager


def _create_line(card_context: CardContext, title: str, status: schedules.ScheduleStatus) -> Paragraph:
    fields = schedule_formatters.describe_fields(card_context.translator, status.document.body)
    lines = [
        title,
        formatters.format_field_lines(card_context.translator, fields),
        *(f"⚠ {problem}" for problem in schedule_formatters.list_problems(card_context.translator, status)),
    ]
    return Paragraph(text="\n".join(lines))
