"""The cards of a change and of a simulation on main."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC

from bot.changes import change_queries, change_review, merging, publish_guard
from bot.changes.errors import NextAction, describe_overlaps
from bot.i18n.translator import Translator
from bot.replays import suggestions
from bot.runs import summaries
from bot.runs.replay_status import ReplayState
from bot.views import formatters, result_formatters
from bot.views.action_payloads import (
    DiscardChangePayload,
    DropCheckPayload,
    ProposeAgainPayload,
    PublishChangePayload,
    PublishOriginalPayload,
    RevertChangePayload,
    RunPayload,
    ShowCardPayload,
)
from bot.views.blocks import Aside, Block, Control, Heading, Link, Paragraph, Quote, Reply
from bot.views.cards.agent_controls import create_agent_buttons
from bot.views.cards.context import CardContext, create_button_row, describe_omitted_items
from bot.views.cards.replay_status import create_next_step_button, render_replay_status
from bot.views.conflict_formatters import create_action_block
from bot.workspace.customer_names import load_customer_names, load_names
from storage.domain.agents import get_agent_name
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Change, Difference
from storage.domain.messages import Translatable, create_plural_message
from storage.domain.schedules import Schedule
from storage.domain.simulations import ReplyCheck, Simulation
from storage.trials import TrialHistoryEntry

DIFFERENCES_PER_PAGE = 4
_MAX_QUOTED_MESSAGES = 3
_MAX_WARNINGS = 3
_MAX_HISTORY_ENTRIES = 12


def _render_replay_history(card_context: CardContext, simulation: Simulation) -> Iterator[Block]:
    """Yield a replay's last recorded messages, Fin's original reply and the source link. Other simulations
    yield nothing.
    """
    translator, replay = card_context.translator, simulation.replay
    if replay is None:
        return
    if replay.erased:
        yield Paragraph(text=translator.translate("Its conversation was erased, so it no longer runs."))
        return
    if omitted_count := len(replay.history[:-_MAX_QUOTED_MESSAGES]):
        yield Aside(
            text=translator.translate_plural(
                "… {count} earlier, also frozen", "… {count} earlier, also frozen", omitted_count
            )
        )
    yield from (
        Quote(speaker=translator.get_term(message.role), text=message.text)
        for message in replay.history[-_MAX_QUOTED_MESSAGES:]
    )
    yield Aside(text=translator.translate("Fin's new reply will come here."))
    if replay.original:
        yield Quote(speaker=translator.translate("What Fin said then"), text=replay.original)
    if replay.url:
        yield Link(label=translator.translate("View source conversation"), url=replay.url)


async def render_differences(
    card_context: CardContext,
    differences: Sequence[Difference],
    eval_names: Mapping[str, str],
    replay_states: Mapping[str, ReplayState] | None = None,
) -> list[Block]:
    """Return the blocks that show `differences`: the fields of an added document, or the old and new values
    of an edit.
    """
    customer_names = await load_customer_names(card_context.ctx, differences)
    return list(
        _iterate_difference_blocks(card_context, differences, eval_names, replay_states, customer_names)
    )


def _iterate_difference_blocks(
    card_context: CardContext,
    differences: Sequence[Difference],
    eval_names: Mapping[str, str],
    replay_states: Mapping[str, ReplayState] | None,
    customer_names: Mapping[str, str],
) -> Iterator[Block]:
    translator = card_context.translator
    for difference in differences:
        yield Paragraph(text=formatters.format_difference_title(translator, difference), strong=True)
        yield from render_replay_status(
            card_context, replay_states.get(difference.key) if replay_states else None
        )
        if difference.verb != "add":
            yield from formatters.create_field_diffs(translator, difference, eval_names, customer_names)
            continue
        if isinstance(difference.after, Simulation):
            yield from _render_replay_history(card_context, difference.after)
        # The title already shows the name.
        name = translator.localize(
            difference.after.name if isinstance(difference.after, Schedule) else difference.name
        )
        fields = formatters.describe_fields(translator, difference.after, eval_names, customer_names)
        if other_fields := {label: text for label, text in fields.items() if text != name}:
            yield Paragraph(text=formatters.format_field_lines(translator, other_fields))


def _format_change_heading(translator: Translator, change: Change) -> str:
    headings = {
        "pending": Translatable("Pending change {change_id}", change_id=change.id),
        "published": Translatable("Published change {change_id}", change_id=change.id),
        "discarded": Translatable("Discarded change {change_id}", change_id=change.id),
        "superseded": Translatable("Replaced change {change_id}", change_id=change.id),
        "outdated": Translatable("Outdated change {change_id}", change_id=change.id),
        "reverted": Translatable("Reverted change {change_id}", change_id=change.id),
    }
    return translator.localize(headings[change.state])


async def _describe_change_status(card_context: CardContext, change: Change) -> str:
    """Return sentences that state the author, the status and the origin of `change`."""
    decider_name = change.decided_by.name if change.decided_by else ""
    sentences = [
        Translatable("Proposed by {name}.", name=change.author.name),
        {
            "pending": Translatable("It cannot run until it is published."),
            "published": Translatable("Published by {name}.", name=decider_name),
            "discarded": Translatable("Discarded by {name}.", name=decider_name),
            "superseded": Translatable("A newer change took its place."),
        }[change.status],
    ]
    if change.reverts:
        sentences.append(Translatable("It undoes change {change_id}.", change_id=change.reverts))
    if change.reverted_by:
        sentences.append(Translatable("Undone by change {change_id}.", change_id=change.reverted_by))
    if change.origin == publish_guard.SUGGESTION_ORIGIN:
        sentences.append(Translatable("The customer rated this answer poorly."))
        if similar_count := await suggestions.count_similar_conversations(card_context.ctx, change.id):
            sentences.append(
                create_plural_message("{count} more like it.", "{count} more like it.", similar_count)
            )
    return " ".join(map(card_context.translator.localize, sentences))


def _render_warnings(translator: Translator, change: Change) -> Paragraph | None:
    warnings = list(change.warnings[:_MAX_WARNINGS])
    if omitted_count := len(change.warnings) - len(warnings):
        warnings.append(describe_omitted_items(omitted_count))
    lines = [f"⚠ {translator.localize(warning)}" for warning in warnings]
    return Paragraph(text="\n".join(lines)) if lines else None


async def render_change_card(card_context: CardContext, key: str) -> Reply:
    """Render the change with id `key`: a page of its differences, its warnings and conflicts, and its buttons."""
    translator, ctx, page = card_context.translator, card_context.ctx, card_context.page
    if page > 0:
        edit_count = (await change_queries.load_change(ctx, int(key))).size
        page = min(page, (edit_count - 1) // DIFFERENCES_PER_PAGE)
    details = await change_review.load_change_details(ctx, int(key), page, DIFFERENCES_PER_PAGE)
    change, differences, can_run = details.change, details.review.differences, details.can_run
    eval_names = details.eval_names | {
        difference.key: difference.name for difference in differences if difference.kind == "eval"
    }
    heading = _format_change_heading(translator, change)
    reverted_by, conflict_blocks = (
        change.reverted_by,
        _render_conflicts(card_context, change, details.conflict_report),
    )
    is_pending = change.status == "pending"
    is_current = is_pending or (change.status == "published" and not reverted_by)
    replay_states = details.review.replay_states if is_current else {}
    next_step_buttons = [
        create_next_step_button(card_context, key, replay_state, change.id if is_pending else None)
        for key, replay_state in replay_states.items()
        if len(replay_states) == 1
    ]
    if change.state == "pending" and details.review.needs_confirmation:
        next_step_buttons.append(
            card_context.create_button(
                Translatable("The original was right: publish"),
                PublishOriginalPayload(change_id=change.id),
            )
        )
    return card_context.create_card(
        heading,
        Heading(text=heading),
        *await render_differences(card_context, differences, eval_names, replay_states),
        *card_context.create_pager(page, change.size, DIFFERENCES_PER_PAGE),
        _render_warnings(translator, change),
        *conflict_blocks,
        create_button_row(*_create_drop_check_buttons(card_context, change, differences)),
        Aside(text=await _describe_change_status(card_context, change)),
        create_button_row(
            *([] if reverted_by else _create_decision_buttons(card_context, change, can_run)),
            *next_step_buttons,
        ),
        card_context.create_console_link(f"/changes/{change.id}"),
    )


def _render_conflicts(
    card_context: CardContext, change: Change, report: merging.ConflictReport | None
) -> list[Block]:
    """Return the concurrent edits that made `change` outdated and the control that updates it, or an empty list."""
    if report is None:
        return []
    translator = card_context.translator
    lines = [
        "⚠ " + translator.translate("{edit} after this was made.", edit=edit)
        for edit in report.concurrent_edits
    ]
    if report.overlaps:
        lines.append(translator.localize(describe_overlaps(report.overlaps)))
    else:
        lines.append(translator.translate("Proposing it again keeps both edits."))
    action = NextAction.RESOLVE_CHANGE if report.overlaps else NextAction.PROPOSE_AGAIN
    return [
        Paragraph(text="\n".join(lines)),
        create_action_block(translator, card_context.ctx.settings.base_url, action, change.id),
    ]


def _create_drop_check_buttons(
    card_context: CardContext, change: Change, differences: Sequence[Difference]
) -> list[Control]:
    """Return buttons that remove suggested checks, if `change` is pending and has one simulation and at most
    one other edit.
    """
    simulation = differences[-1].after
    if change.status != "pending" or change.size > 2 or not isinstance(simulation, Simulation):
        return []
    suggested_numbers = [
        check_number
        for check_number, check in enumerate(simulation.checks, 1)
        if isinstance(check, ReplyCheck) and check.suggested
    ]
    return [
        card_context.create_button(
            Translatable("Drop suggestion {check_number}", check_number=check_number),
            DropCheckPayload(change_id=change.id, check_number=check_number),
        )
        for check_number in suggested_numbers[:4]
    ]


def _create_decision_buttons(
    card_context: CardContext, change: Change, can_run: bool
) -> list[Control | None]:
    if change.status == "pending":
        publish_button = card_context.create_button(
            Translatable("Publish to main"),
            PublishChangePayload(change_id=change.id),
            "primary",
        )
        return [
            None if change.outdated else publish_button,
            card_context.create_button(Translatable("Discard"), DiscardChangePayload(change_id=change.id)),
        ]
    if change.replaced_by:
        return [
            card_context.create_button(
                Translatable("Open the newer change"),
                ShowCardPayload(card_reference=CardReference(CardKind.CHANGE, change.replaced_by)),
            )
        ]
    if change.status == "discarded":
        return [
            card_context.create_button(
                Translatable("Propose it again"), ProposeAgainPayload(change_id=change.id)
            )
        ]
    if change.status != "published":
        return []
    run_button = card_context.create_run_button(RunPayload(change=change.id)) if can_run else None
    return [
        run_button,
        card_context.create_button(Translatable("Undo"), RevertChangePayload(change_id=change.id)),
    ]


def _format_history_entry(translator: Translator, entry: TrialHistoryEntry) -> str:
    parts = [
        translator.format_time(entry.created_at.astimezone(UTC)),
        result_formatters.format_branch_name(translator, entry.release),
        translator.localize(get_agent_name(entry.agent)),
    ]
    if entry.source_run:
        parts.append(translator.translate("run {run_id}, judged again", run_id=entry.source_run))
    return " · ".join(parts)


async def render_simulation_card(card_context: CardContext, key: str) -> Reply:
    """Render the simulation `key` on main: its fields, its recent verdicts and its Run buttons."""
    translator = card_context.translator
    summary = await summaries.load_simulation_summary(card_context.ctx, key)
    simulation, replay_state = summary.simulation, summary.replay_state
    customer_names = await load_names(card_context.ctx, [simulation.customer])
    fields = formatters.describe_fields(translator, simulation, summary.eval_names, customer_names)
    history = [entry for entry in summary.trial_history if entry.verdict]
    history = sorted(history[:_MAX_HISTORY_ENTRIES], key=lambda entry: entry.agent)
    payload = RunPayload(eval=simulation.eval, only=key)
    run_buttons = [
        card_context.create_run_button(payload),
        *create_agent_buttons(card_context, payload),
    ]
    return card_context.create_card(
        translator.translate("Simulation"),
        Heading(text=translator.localize(summary.display_name)),
        *render_replay_status(card_context, replay_state),
        *_render_replay_history(card_context, simulation),
        Paragraph(text=formatters.format_field_lines(translator, fields)),
        *(
            Paragraph(
                text=_format_history_entry(translator, entry),
                verdict=entry.verdict,
                control=card_context.create_open_button(CardReference(CardKind.TRIAL, entry.trial)),
            )
            for entry in history
        ),
        create_button_row(
            *([] if simulation.erased else run_buttons),
            card_context.create_button(
                Translatable("History"), ShowCardPayload(card_reference=CardReference(CardKind.HISTORY, key))
            ),
            create_next_step_button(card_context, key, replay_state, run_buttons=run_buttons),
        ),
        card_context.create_console_link(f"/simulations/{key}"),
    )
