"""The home card: a user's pending changes, the status of each Eval, and recent runs."""

from bot.i18n.translator import Translator
from bot.runs import summaries
from bot.services.authorization import can_approve
from bot.services.context import Context
from bot.views.action_payloads import ShowCardPayload, SignInPayload
from bot.views.blocks import Aside, Block, Heading, Paragraph, Reply
from bot.views.cards.context import CardContext, create_button_row
from bot.views.cards.lists import create_change_line, create_eval_line, create_run_line, get_no_evals_text
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import Actor
from storage.domain.messages import Translatable

_MAX_LISTED_CHANGES = 10
_EVALS_PER_PAGE = 20


async def render_home_card(ctx: Context, actor: Actor, translator: Translator, page: int) -> Reply:
    """Render the home card of `actor`, with failing Evals first.

    A publisher sees the pending changes that they can approve. Anyone else sees their own pending changes.
    """
    card_context = CardContext(ctx, translator, CardReference(CardKind.HOME), page)
    summary = await summaries.load_workspace_summary(ctx)
    pending_changes, recent_runs = summary.pending_changes, summary.recent_runs
    if actor.may_publish:
        heading = translator.translate("Awaiting your approval")
        listed_changes = [change for change in pending_changes if can_approve(ctx, actor, [change.author.id])]
    else:
        heading = translator.translate("Your pending changes")
        listed_changes = [change for change in pending_changes if change.author.id == actor.id]
    page_statuses, pager = card_context.paginate_items(
        sorted(summary.eval_statuses, key=lambda status: status.verdict != "failed"), _EVALS_PER_PAGE
    )
    change_lines: list[Block] = [
        create_change_line(card_context, change) for change in listed_changes[:_MAX_LISTED_CHANGES]
    ]
    show_all_button = (
        card_context.create_button(
            Translatable("All {total}", total=len(listed_changes)),
            ShowCardPayload(card_reference=CardReference(CardKind.PENDING_CHANGE_LIST)),
        )
        if len(listed_changes) > _MAX_LISTED_CHANGES
        else None
    )
    return card_context.create_card(
        "Evaldesk",
        create_button_row(
            card_context.create_button(Translatable("Sign in to the console"), SignInPayload())
        ),
        Heading(text=heading),
        *(change_lines or [Aside(text=translator.translate("Nothing."))]),
        create_button_row(show_all_button),
        Heading(text=translator.translate("Evals")),
        *(
            [create_eval_line(card_context, status) for status in page_statuses]
            or [Paragraph(text=get_no_evals_text(translator))]
        ),
        *pager,
        Heading(text=translator.translate("Recent runs")) if recent_runs else None,
        *(create_run_line(card_context, run) for run in recent_runs),
    )
