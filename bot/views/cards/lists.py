"""Cards that show paginated lists of Evals, simulations, changes, runs, Releases, schedules and Fin replies."""

from collections.abc import Sequence
from datetime import UTC

from bot.changes import change_queries, release_queries
from bot.i18n.translator import Translator
from bot.replays import conversations, stored_records
from bot.runs import eval_status, run_queries, summaries
from bot.views import formatters, result_formatters
from bot.views.action_payloads import AnswerPayload, RunPayload
from bot.views.blocks import Aside, Block, Heading, Paragraph, Reply
from bot.views.cards.agent_controls import create_agent_buttons
from bot.views.cards.context import CardContext, create_button_row
from bot.views.cards.replay_status import prefix_replay_status
from bot.views.cards.schedules import create_eval_schedule_lines, create_schedule_page
from storage.domain.agents import get_agent_name
from storage.domain.base import shorten_text
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Change
from storage.domain.messages import Translatable
from storage.domain.runs import Run

_MAX_LISTED_ITEMS = 200


def _create_list_card(
    card_context: CardContext, heading: str, lines: Sequence[Block], empty_text: str, *footer_blocks: Block
) -> Reply:
    page_lines, pager = card_context.paginate_items(lines)
    return card_context.create_card(
        heading, Heading(text=heading), *(page_lines or [Paragraph(text=empty_text)]), *pager, *footer_blocks
    )


def create_eval_line(card_context: CardContext, status: eval_status.EvalStatus) -> Paragraph:
    """Return a list line with an Eval's name, its verdict counts and an Open button."""
    text = f"{status.eval.name}\n{result_formatters.describe_eval_status(card_context.translator, status)}"
    return Paragraph(
        text=text,
        verdict=status.verdict,
        control=card_context.create_open_button(CardReference(CardKind.EVAL, status.eval.key)),
    )


def create_change_line(card_context: CardContext, change: Change) -> Paragraph:
    """Return a list line with the summary, author and date of `change`, and an Open button."""
    translator = card_context.translator
    details = [
        translator.translate(
            "{author}, published by {publisher}", author=change.author.name, publisher=change.decided_by.name
        )
        if change.decided_by
        else change.author.name,
        translator.format_time((change.decided_at or change.created_at).astimezone(UTC)),
    ]
    if change.outdated:
        details.append(translator.translate_in_context("change", "outdated"))
    if change.reverts:
        details.append(translator.translate("undoes change {change_id}", change_id=change.reverts))
    if change.reverted_by:
        details.append(translator.translate("undone by change {change_id}", change_id=change.reverted_by))
    text = f"{change.id}. {translator.localize(change.summary)}\n{' · '.join(details)}"
    return Paragraph(
        text=text, control=card_context.create_open_button(CardReference(CardKind.CHANGE, change.id))
    )


def create_run_line(card_context: CardContext, run: Run) -> Paragraph:
    """Return a list line with the Eval, branch, agent and verdict counts of `run`, and an Open button."""
    translator = card_context.translator
    status_text = (
        formatters.format_verdict_counts(translator, run.totals)
        if run.totals
        else translator.translate("running")
    )
    if run.status == "cancelled":
        status_text = f"{translator.translate('Cancelled.')} {status_text}"
    branch_name = result_formatters.format_branch_name(translator, run.release)
    agent_name = translator.localize(get_agent_name(run.agent))
    text = f"{run.id}. {run.eval_name} ({branch_name}, {agent_name})\n{status_text}"
    return Paragraph(
        text=text,
        verdict=run.verdict,
        control=card_context.create_open_button(CardReference(CardKind.RUN, run.id)),
    )


def get_no_evals_text(translator: Translator) -> str:
    """Return the text that replaces an empty list of Evals."""
    return translator.translate(
        "There is no Eval yet. Say “create a simulation for this conversation”, with a link."
    )


async def render_eval_list_card(card_context: CardContext, key: str) -> Reply:
    """Render the list of Evals, with their current results for the default agent."""
    return _create_list_card(
        card_context,
        card_context.translator.translate("Evals"),
        [
            create_eval_line(card_context, status)
            for status in await summaries.load_eval_statuses(card_context.ctx)
        ],
        get_no_evals_text(card_context.translator),
    )


async def render_eval_card(card_context: CardContext, key: str) -> Reply:
    """Render the Eval `key`: its simulations and their verdicts, its schedules, and its Run buttons."""
    translator = card_context.translator
    summary = await summaries.load_eval_summary(card_context.ctx, key)
    lines = [
        Paragraph(
            text=f"{prefix_replay_status(card_context, row.replay_state, row.name)}\n{result_formatters.describe_staleness(translator, row.result)}".strip(),
            verdict=row.verdict,
            control=card_context.create_open_button(CardReference(CardKind.SIMULATION, row.simulation.key)),
        )
        for row in summary.simulation_statuses
    ]
    other_runs = [create_run_line(card_context, run) for run in summary.other_agent_runs]
    payload = RunPayload(eval=key)
    run_buttons = [
        card_context.create_run_button(payload),
        *create_agent_buttons(card_context, payload),
    ]
    note = translator.translate(
        "The verdicts above are for {agent}. Last run of each other agent:",
        agent=get_agent_name(summary.agent),
    )
    return _create_list_card(
        card_context,
        translator.format_labeled_text(translator.get_term("eval"), summary.name),
        lines,
        translator.translate("It has no simulation yet."),
        *([Aside(text=note)] if other_runs else []),
        *other_runs,
        *await create_eval_schedule_lines(card_context, summary.schedules),
        create_button_row(*(run_buttons if lines else [])),
        card_context.create_console_link(f"/evals/{key}"),
    )


async def render_pending_changes_card(card_context: CardContext, key: str) -> Reply:
    """Render the list of pending changes on main and in open Releases."""
    lines = [
        create_change_line(card_context, change)
        for change in await change_queries.list_changes(
            card_context.ctx, "pending", branch=None, limit=_MAX_LISTED_ITEMS
        )
    ]
    return _create_list_card(
        card_context,
        card_context.translator.translate("Pending changes"),
        lines,
        card_context.translator.translate("Nothing is pending."),
        card_context.create_console_link("/changes"),
    )


async def render_history_card(card_context: CardContext, key: str) -> Reply:
    """Render the list of published changes, restricted to the document `key` unless `key` is empty."""
    published_changes = await change_queries.list_changes(
        card_context.ctx, "published", document_key=key, limit=_MAX_LISTED_ITEMS
    )
    lines = [create_change_line(card_context, change) for change in published_changes]
    return _create_list_card(
        card_context,
        card_context.translator.translate("History"),
        lines,
        card_context.translator.translate("Nothing has been published yet."),
        card_context.create_console_link("/changes"),
    )


async def render_run_list_card(card_context: CardContext, key: str) -> Reply:
    """Render the list of recent runs."""
    lines = [
        create_run_line(card_context, run)
        for run in await run_queries.list_runs(
            card_context.ctx, agent=None, offset=0, limit=_MAX_LISTED_ITEMS
        )
    ]
    return _create_list_card(
        card_context,
        card_context.translator.translate("Recent runs"),
        lines,
        card_context.translator.translate("Nothing has run yet."),
    )


async def render_release_list_card(card_context: CardContext, key: str) -> Reply:
    """Render the list of open Releases."""
    lines = [
        Paragraph(
            text=f"{release.name}\n{release.author.name}",
            control=card_context.create_open_button(CardReference(CardKind.RELEASE, release.id)),
        )
        for release in await release_queries.list_open_releases(card_context.ctx)
    ]
    return _create_list_card(
        card_context,
        card_context.translator.translate("Releases"),
        lines,
        card_context.translator.translate("No Release is open. Say “create a release called …”."),
    )


async def render_schedule_list_card(card_context: CardContext, key: str) -> Reply:
    """Render the list of published schedules."""
    lines, pager = await create_schedule_page(card_context)
    empty_text = card_context.translator.translate("There is none. Say “run Refunds every weekday at 9”.")
    heading = card_context.translator.translate("Schedules")
    return card_context.create_card(
        heading, Heading(text=heading), *(lines or [Paragraph(text=empty_text)]), *pager
    )


async def render_reply_picker_card(card_context: CardContext, key: str) -> Reply:
    """Render the question that asks which Fin reply to replay. `key` is "DRAFT_NUMBER/CONVERSATION_ID".

    The question quotes the conversation, so it is a card: cards are rendered again after an erasure.
    """
    draft_number, _, conversation_id = key.partition("/")
    conversation = await stored_records.load_conversation(card_context.ctx, conversation_id)
    lines = [
        Paragraph(
            text=f"{choice_number}. {shorten_text(replay_point.text, 200)}",
            control=card_context.create_button(
                Translatable("This one"),
                AnswerPayload(
                    draft_number=int(draft_number), question="part", answer=replay_point.part_id or ""
                ),
            ),
        )
        for choice_number, replay_point in enumerate(
            (
                candidate
                for candidate in conversations.list_fin_replies(conversation)
                if not candidate.replay_error
            ),
            1,
        )
    ]
    return _create_list_card(card_context, card_context.translator.translate("Which Fin reply?"), lines, "–")
