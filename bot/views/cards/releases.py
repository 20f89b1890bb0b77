"""The cards of a Release, a comparison, and a fix, which consists of a Release and its comparison with main."""

from collections.abc import Sequence

from bot.changes import release_queries
from bot.content import fixes
from bot.content.fix_summary import load_fix_summary
from bot.runs import comparisons, run_queries
from bot.runs.findings import ComparisonFindings
from bot.views import formatters, result_formatters
from bot.views.action_payloads import (
    CancelComparisonPayload,
    CompareReleasePayload,
    DiscardReleasePayload,
    PublishReleasePayload,
    RevertChangePayload,
    ShowCardPayload,
    UpdateReleasePayload,
)
from bot.views.blocks import Aside, Block, Control, Heading, Paragraph, Reply
from bot.views.cards.changes import DIFFERENCES_PER_PAGE, render_differences
from bot.views.cards.context import CardContext, create_button_row
from bot.views.cards.missing_content import create_content_notice
from bot.views.cards.replay_status import render_replay_status
from bot.views.cards.results import describe_run_setup
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Difference, Release
from storage.domain.messages import Translatable, create_context_message

_SIMULATIONS_PER_PAGE = 8


def _render_findings(
    card_context: CardContext, findings: ComparisonFindings, *, is_paginated: bool
) -> list[Block]:
    translator = card_context.translator
    changed_count = findings.simulation_count - findings.counts["unchanged"]
    lines = [
        Paragraph(
            text=f"{translator.localize(simulation_comparison.name)} · {formatters.format_simulation_outcome(translator, simulation_comparison)}",
            control=card_context.create_open_button(
                CardReference(CardKind.TRIAL, simulation_comparison.trial_id)
            ),
        )
        for simulation_comparison in findings.simulation_comparisons
        if simulation_comparison.outcome != "unchanged"
    ]
    pager = (
        card_context.create_pager(card_context.page, changed_count, _SIMULATIONS_PER_PAGE)
        if is_paginated
        else []
    )
    return [
        Paragraph(text=formatters.format_outcome_counts(translator, findings), strong=True),
        *lines,
        *pager,
    ]


def _create_decision_buttons(
    card_context: CardContext, release: Release, *, has_errors: bool, has_conflicts: bool = False
) -> list[Control]:
    if release.change:
        return (
            []
            if release.reverted_by
            else [
                card_context.create_button(
                    Translatable("Undo"), RevertChangePayload(change_id=release.change)
                )
            ]
        )
    if release.status != "open":
        return []
    discard_button = card_context.create_button(
        Translatable("Discard"), DiscardReleasePayload(release_id=release.id)
    )
    if has_conflicts:
        return [
            card_context.create_button(
                Translatable("Update from main"), UpdateReleasePayload(release_id=release.id), "primary"
            ),
            discard_button,
        ]
    publish_label = (
        Translatable("Publish without a verdict…") if has_errors else Translatable("Publish to main")
    )
    return [
        card_context.create_button(
            publish_label,
            PublishReleasePayload(release_id=release.id, version=release.version, is_confirmed=False),
            None if has_errors else "primary",
        ),
        discard_button,
    ]


def _render_release_status(card_context: CardContext, release: Release) -> Aside:
    status_text = {
        "open": Translatable("A draft. Publishing it here does not edit Intercom."),
        "published": Translatable("Published as change {change_id}.", change_id=release.change),
        "reverted": Translatable("Reverted by change {change_id}.", change_id=release.reverted_by),
        "discarded": create_context_message("release", "Discarded."),
    }[release.state]
    return Aside(
        text=card_context.translator.translate(
            "Release “{name}”. {status}", name=release.name, status=status_text
        )
    )


async def _render_release_edits(card_context: CardContext, differences: Sequence[Difference]) -> list[Block]:
    overrides, pager = card_context.paginate_items(differences, DIFFERENCES_PER_PAGE)
    empty_notice = Paragraph(text=card_context.translator.translate("It does not differ from main yet."))
    return [*await render_differences(card_context, overrides, {}), *pager] or [empty_notice]


async def render_release_card(card_context: CardContext, key: str) -> Reply:
    """Render the Release with id `key`: its edits, its results against main, its conflicts and its buttons."""
    translator = card_context.translator
    summary = await release_queries.load_release_summary(card_context.ctx, int(key), _SIMULATIONS_PER_PAGE)
    release, findings, conflicts = (
        summary.release,
        summary.findings or ComparisonFindings(),
        summary.conflicts,
    )
    review_blocks: list[Block] = []
    compare_buttons = []
    if release.status == "open":
        review_blocks = (
            _render_findings(card_context, findings, is_paginated=False) if findings.has_results else []
        )
        review_blocks += (
            [Paragraph(text=f"⚠ {translator.localize(findings.confirmation_reason)}")]
            if findings.confirmation_reason
            else []
        )
        compare_buttons = [
            card_context.create_button(
                Translatable("Compare with main"), CompareReleasePayload(release_id=release.id)
            )
        ]
        if conflicts:
            review_blocks.append(
                Paragraph(
                    text="⚠ "
                    + translator.translate("“{name}” has changed on main since.", name=conflicts[0].name)
                )
            )
    return card_context.create_card(
        translator.translate("Release {release_id}", release_id=release.id),
        Heading(text=translator.translate("Release: {name}", name=release.name)),
        *await _render_release_edits(card_context, summary.differences),
        *review_blocks,
        _render_release_status(card_context, release),
        create_button_row(
            *_create_decision_buttons(
                card_context, release, has_errors=bool(findings.error_reason), has_conflicts=bool(conflicts)
            ),
            *compare_buttons,
        ),
        card_context.create_console_link(f"/releases/{release.id}"),
    )


def _render_comparison_report(
    card_context: CardContext, report: comparisons.ComparisonReport, *, is_paginated: bool
) -> list[Block]:
    translator = card_context.translator
    if not report.is_finished:
        return [
            Paragraph(text=result_formatters.describe_progress(translator, report)),
            create_button_row(
                card_context.create_button(
                    Translatable("Cancel"), CancelComparisonPayload(comparison_id=report.comparison.id)
                )
            ),
        ]
    interruption = result_formatters.describe_interruption(translator, report)
    extra_trial_count, trial_budget = report.repeat_trial_count, report.comparison.budget
    repeats_text = translator.translate_plural(
        "Differences were repeated in {count} of {total} allowed trials.",
        "Differences were repeated in {count} of {total} allowed trials.",
        extra_trial_count,
        total=trial_budget,
    )
    return [
        *create_content_notice(card_context, report.after),
        *([Paragraph(text=f"⚠ {interruption}")] if interruption else []),
        *_render_findings(card_context, report.findings, is_paginated=is_paginated),
        Aside(
            text=f"{describe_run_setup(card_context, report.after)} {repeats_text if extra_trial_count else ''}".strip()
        ),
    ]


async def render_comparison_card(card_context: CardContext, key: str) -> Reply:
    """Render the comparison with id `key`: its progress, and then the simulations whose outcome is not unchanged."""
    translator = card_context.translator
    report = await run_queries.load_comparison_report(
        card_context.ctx, int(key), card_context.page * _SIMULATIONS_PER_PAGE, _SIMULATIONS_PER_PAGE
    )
    release, next_step_button = report.release, None
    if release and report.can_offer_publishing:
        next_step_button = card_context.create_button(
            Translatable("Review and publish"),
            ShowCardPayload(card_reference=CardReference(CardKind.RELEASE, release.id)),
            "primary",
        )
    elif release and release.status == "open" and report.is_finished:
        next_step_button = card_context.create_button(
            Translatable("Compare with main"), CompareReleasePayload(release_id=release.id)
        )
    return card_context.create_card(
        formatters.format_outcome_counts(translator, report.findings)
        if report.is_finished
        else translator.translate("Comparing…"),
        Heading(text=result_formatters.get_comparison_title(translator, report)),
        *_render_comparison_report(card_context, report, is_paginated=True),
        create_button_row(next_step_button),
        card_context.create_console_link(f"/comparisons/{key}"),
        live=not report.is_finished,
    )


async def render_fix_card(card_context: CardContext, key: str) -> Reply:
    """Render the fix with id `key`: its progress, and then the drafted edit and the result of testing it."""
    translator = card_context.translator
    summary = await load_fix_summary(card_context.ctx, int(key), _SIMULATIONS_PER_PAGE)
    fix, release = summary.fix, summary.release
    heading = Heading(text=translator.translate("Fix {fix_id}", fix_id=fix.id))
    if fix.status == "working":
        attempt = f"{max(1, fix.attempts)}/{fixes.MAX_ATTEMPTS}"
        text = translator.translate("Drafting an edit and trying it (attempt {attempt})…", attempt=attempt)
        return card_context.create_card(text, heading, Paragraph(text=text), live=True)
    outcome_blocks: list[Block] = [Paragraph(text=f"⚠ {translator.localize(fix.failure_reason or '')}")]
    is_live = has_errors = False
    if report := summary.report:
        outcome_blocks, is_live = (
            _render_comparison_report(card_context, report, is_paginated=False),
            not report.is_finished,
        )
        has_errors = report.is_cancelled or bool(report.findings.error_reason)
    elif fix.status == "untested":
        outcome_blocks = [
            Paragraph(
                text="⚠ "
                + translator.translate(
                    "This edit is untested: the real Fin cannot be given a Release. Make it in Intercom, then run again."
                )
            )
        ]
    status_blocks = list(render_replay_status(card_context, summary.replay_state))
    if release is None:
        return card_context.create_card(heading.text, heading, *status_blocks, *outcome_blocks)
    decision_buttons = create_button_row(
        *([] if is_live else _create_decision_buttons(card_context, release, has_errors=has_errors))
    )
    return card_context.create_card(
        heading.text,
        heading,
        *status_blocks,
        *await _render_release_edits(card_context, summary.differences),
        *outcome_blocks,
        _render_release_status(card_context, release),
        decision_buttons,
        card_context.create_console_link(f"/releases/{release.id}"),
        live=is_live,
    )
