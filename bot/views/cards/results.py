"""The cards of a run and of a single trial."""

from collections.abc import Iterator

from bot.content import fixes
from bot.runs import regrading, reports, result_queries
from bot.runs.trial_details import TrialDetails
from bot.views import formatters, result_formatters
from bot.views.action_payloads import (
    CancelRunPayload,
    MarkVerdictPayload,
    RegradeRunPayload,
    RunPayload,
    ShowCardPayload,
    StartFixPayload,
)
from bot.views.blocks import Aside, Block, Heading, Link, Paragraph, Quote, Reply
from bot.views.cards.agent_controls import create_agent_buttons
from bot.views.cards.context import CardContext, create_button_row
from bot.views.cards.missing_content import create_content_notice
from bot.views.cards.replay_status import create_next_step_button, prefix_replay_status, render_replay_status
from storage.domain.base import shorten_text
from storage.domain.card_references import CardKind, CardReference
from storage.domain.messages import Translatable, create_context_message
from storage.domain.results import Result
from storage.domain.runs import Run

_SIMULATIONS_PER_PAGE = 8
_CHECKS_PER_PAGE = 5
_MAX_QUOTED_MESSAGES = 3
_EVENT_LABELS = {
    "guidance": Translatable("Guidance"),
    "procedure": Translatable("Procedure"),
    "skill": Translatable("Skill"),
    "connector": Translatable("Connector"),
}


def describe_run_setup(card_context: CardContext, run: Run) -> str:
    """Return a sentence that names the branch and agent of `run`, with a caveat if the local judge graded it."""
    agent_label = reports.get_agent_label(run.agent)
    setup_text = (
        Translatable("On Release “{release}”, against {agent}.", release=run.release, agent=agent_label)
        if run.release
        else Translatable("On main, against {agent}.", agent=agent_label)
    )
    sentences = filter(None, [setup_text, reports.get_judge_caveat(run)])
    return " ".join(map(card_context.translator.localize, sentences))


def _describe_report_row(card_context: CardContext, row: reports.ReportRow, result: Result | None) -> str:
    """Return the lines that show one simulation of a finished run. `result` is that of its sample trial."""
    translator, title = card_context.translator, row.name
    if row.is_regressed:
        title = Translatable("Regression: {name}", name=row.name)
    elif row.is_recovered:
        title = Translatable("Now passing: {name}", name=row.name)
    lines = [
        prefix_replay_status(card_context, row.replay_state, title),
        formatters.format_pass_rate(translator, row.trial_statistics),
        formatters.summarize_result(translator, result),
    ]
    if row.sample.disputed_trials:
        lines.append(translator.translate("A verdict is marked as wrong."))
    if row.is_edited_since_previous and (row.is_regressed or row.is_recovered):
        lines.append(translator.translate("The simulation was edited in between."))
    return "\n".join(filter(None, lines))


async def render_run_card(card_context: CardContext, key: str) -> Reply:
    """Render the run with id `key`: its progress while it is running, and then each simulation's verdict."""
    translator = card_context.translator
    report = await result_queries.load_run_report(card_context.ctx, int(key))
    run = report.run
    heading = Heading(text=translator.translate("Run {run_id}: {name}", run_id=run.id, name=run.eval_name))
    totals_text = formatters.format_verdict_counts(translator, report.totals)
    if run.status == "running":
        progress_text = translator.translate(
            "Running: {progress}.",
            progress=formatters.describe_trial_progress(translator, report.done_count, run.size),
        )
        finished_text = translator.translate("{totals} (finished so far)", totals=totals_text)
        cancel_button = create_button_row(
            card_context.create_button(Translatable("Cancel"), CancelRunPayload(run_id=run.id))
        )
        return card_context.create_card(
            progress_text,
            heading,
            *create_content_notice(card_context, run),
            Paragraph(text=f"{progress_text}\n{finished_text}"),
            Aside(text=describe_run_setup(card_context, run)),
            cancel_button,
            live=True,
        )
    summary_lines = [translator.translate("Cancelled.")] * (run.status == "cancelled")
    if regression_count := sum(row.is_regressed for row in report.rows):
        summary_lines.append(
            translator.translate_plural(
                "{count} regression since the last graded result on main.",
                "{count} regressions since the last graded result on main.",
                regression_count,
            )
        )
    rows, pager = card_context.paginate_items(report.rows, _SIMULATIONS_PER_PAGE)
    trials_by_id = await result_queries.load_row_trials(card_context.ctx, rows)
    lines: list[Block] = []
    for row in rows:
        trial = trials_by_id[row.trial_id]
        trial_card = CardReference(CardKind.TRIAL, row.trial_id)
        lines.append(
            Paragraph(
                text=_describe_report_row(card_context, row, trial.result),
                verdict=row.verdict,
                control=card_context.create_open_button(trial_card)
                if trial.verdict == "passed"
                else card_context.create_button(
                    Translatable("Why?"), ShowCardPayload(card_reference=trial_card)
                ),
            )
        )
        if len(report.rows) == 1 and (
            agent_replies := [turn.text for turn in trial.turns if turn.role == "agent" and turn.text]
        ):
            lines.append(Quote(speaker=translator.get_term("agent"), text=agent_replies[-1]))
    rerun_payload = RunPayload(rerun=run.id, agent=run.agent, release=run.branch if run.release else None)
    agent_buttons = create_agent_buttons(card_context, rerun_payload)
    replay_state = report.rows[0].replay_state if len(report.rows) == 1 else None
    duration_text = translator.translate(
        "{seconds} s", seconds=translator.format_number(report.duration_seconds or 0, "0.0")
    )
    usage_text = ", ".join(filter(None, [duration_text, formatters.format_usage(translator, report.usage)]))
    return card_context.create_card(
        translator.translate("Run {run_id}: {totals}", run_id=run.id, totals=totals_text),
        heading,
        *create_content_notice(card_context, run),
        *render_replay_status(card_context, replay_state),
        Paragraph(text="\n".join([*summary_lines, totals_text]), strong=True),
        *lines,
        *pager,
        Aside(text=f"{describe_run_setup(card_context, run)} {usage_text}."),
        create_button_row(
            card_context.create_button(Translatable("Run again"), rerun_payload),
            card_context.create_button(
                Translatable("Run 5 times"), rerun_payload.model_copy(update={"repeat": 5})
            ),
            card_context.create_button(Translatable("Judge again"), RegradeRunPayload(run_id=run.id))
            if report.can_be_judged_again
            else None,
            create_next_step_button(
                card_context, report.rows[0].key, replay_state, run_buttons=agent_buttons
            ),
        ),
        create_button_row(*agent_buttons),
        card_context.create_console_link(f"/runs/{run.id}"),
    )


async def render_trial_card(card_context: CardContext, key: str) -> Reply:
    """Render the trial with id `key`: its last messages, each check's verdict and reason, and what the agent used."""
    translator = card_context.translator
    details, replay_state = await result_queries.load_trial_with_state(card_context.ctx, int(key))
    trial, run = details.trial, details.run
    result = trial.result
    if result is None:
        return card_context.create_card(
            translator.translate("Trial"),
            Paragraph(text=translator.translate("This trial is still running.")),
            live=True,
        )
    quoted_messages = trial.messages[max(0, len(trial.simulation.initial_messages) - 1) :][
        -_MAX_QUOTED_MESSAGES:
    ]
    checks, pager = card_context.paginate_items(
        sorted(enumerate(result.checks), key=lambda indexed_check: indexed_check[1].verdict == "passed"),
        _CHECKS_PER_PAGE,
    )
    lines = []
    for check_index, check in checks:
        text = formatters.format_check_label(translator, check)
        if not check.is_transcript_removed:
            text += "\n" + translator.localize(check.reason)
        if check.evidence:
            text += "\n" + translator.translate("Fin: “{quote}”", quote=check.evidence)
        dispute_button = None
        if check_index in trial.marked_wrong:
            text += "\n" + translator.translate("Marked as a wrong verdict.")
            dispute_button = (
                card_context.create_button(
                    Translatable("Unmark"),
                    MarkVerdictPayload(trial_id=trial.id, check_index=check_index, is_wrong=False),
                )
                if regrading.is_disputable(check)
                else None
            )
        elif regrading.is_disputable(check):
            dispute_button = card_context.create_button(
                Translatable("Wrong verdict"),
                MarkVerdictPayload(trial_id=trial.id, check_index=check_index, is_wrong=True),
            )
        lines.append(Paragraph(text=text, verdict=check.verdict, control=dispute_button))
    not_honoured_text = translator.translate(
        "Not honoured: {inputs}", inputs=translator.format_list(result.not_honoured)
    )
    return card_context.create_card(
        translator.translate(
            "Trial {trial_id}: {verdict}", trial_id=trial.id, verdict=translator.get_term(result.verdict)
        ),
        Heading(text=translator.localize(details.name)),
        Paragraph(text=f"⚠ {staleness}")
        if (staleness := result_formatters.describe_trial_staleness(translator, details))
        else None,
        *create_content_notice(card_context, run),
        *render_replay_status(card_context, replay_state),
        Paragraph(text=translator.localize(result.reason), verdict=result.verdict) if result.reason else None,
        *(
            Quote(speaker=translator.get_term(message.role), text=message.text)
            for message in quoted_messages
            if message.text
        ),
        *lines,
        *pager,
        *_render_agent_events(card_context, details),
        Aside(text=not_honoured_text) if result.not_honoured else None,
        Aside(text=describe_run_setup(card_context, run)),
        create_button_row(
            card_context.create_button(Translatable("Fix it"), StartFixPayload(trial_id=trial.id), "primary")
            if fixes.is_fixable(trial)
            else None,
            create_next_step_button(card_context, trial.key, replay_state),
        ),
        card_context.create_console_link(f"/trials/{trial.id}"),
    )


def _render_agent_events(card_context: CardContext, details: TrialDetails) -> Iterator[Block]:
    """Yield blocks for the articles, guidance, procedures, skills and connectors that the agent reported using."""
    translator = card_context.translator
    agent_turns = [turn for turn in details.trial.turns if turn.role == "agent"]
    if not agent_turns:
        return
    yield Paragraph(text=translator.translate("Behind the reply"), strong=True)
    if all(turn.events is None for turn in agent_turns):
        yield Paragraph(text=translator.translate("This agent does not report what it used."))
        return
    events = {(event.type, event.name): event for turn in agent_turns for event in turn.events or ()}
    sources = [event for event in events.values() if event.type == "source"]
    for event in sources[:3]:
        yield Quote(
            speaker=translator.translate("Article: {name}", name=event.name),
            text=shorten_text(str(event.detail or "–"), 500),
        )
        if path := details.get_content_path(event):
            yield Link(
                label=translator.translate("Open the article"),
                url=card_context.ctx.settings.base_url + path,
            )
    lines = [] if sources else [translator.translate("No article covered it.")]
    for kind, label in _EVENT_LABELS.items():
        names = translator.format_list(name for event_type, name in events if event_type == kind)
        if names or kind in ("guidance", "procedure"):
            lines.append(
                translator.format_labeled_text(
                    label, names or create_context_message("guidance or procedure", "none")
                )
            )
    yield Paragraph(text="\n".join(lines))
