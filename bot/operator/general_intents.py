"""Executes the intents that have no target on main: lists, help, sign-in, suggestions and customer search."""

from bot.operator import intents
from bot.operator.session import Session
from bot.replays import suggestions
from bot.services import authorization, customers
from bot.views.blocks import Link, Paragraph, Reply
from bot.views.cards.help import create_help_reply
from bot.views.replies import create_text_reply
from storage.domain.card_references import CardKind, CardReference
from storage.domain.messages import Translatable
from storage.erasure_matching import format_contact_reference

_LIST_CARD_REFERENCES = {
    "list_evals": CardReference(CardKind.EVAL_LIST),
    "list_pending": CardReference(CardKind.PENDING_CHANGE_LIST),
    "list_history": CardReference(CardKind.HISTORY),
    "list_runs": CardReference(CardKind.RUN_LIST),
    "list_releases": CardReference(CardKind.RELEASE_LIST),
    "list_schedules": CardReference(CardKind.SCHEDULE_LIST),
}


async def handle_plain_intent(session: Session, intent: intents.Plain) -> list[Reply]:
    """Execute an intent without arguments. For "other", ask the user to rephrase the request."""
    translator = session.translator
    if intent.do in _LIST_CARD_REFERENCES:
        return [await session.show_card(_LIST_CARD_REFERENCES[intent.do])]
    if intent.do == "worst_answers":
        suggested_changes = await suggestions.suggest_from_past_week(session.ctx, session.actor)
        empty_reply = create_text_reply(
            translator,
            Translatable("I found no poorly rated Fin answer this week that is not a replay already."),
        )
        return [
            await session.show_card(CardReference(CardKind.CHANGE, change.id)) for change in suggested_changes
        ] or [empty_reply]
    if intent.do == "sign_in":
        return [await create_sign_in_reply(session)]
    if intent.do == "help":
        return [create_help_reply(translator)]
    return [
        create_text_reply(
            translator,
            Translatable(
                "I am not sure what you want me to do. Could you put it another way? Say “help” to see what I can do."
            ),
        )
    ]


async def create_sign_in_reply(session: Session) -> Reply:
    """Return a private reply with a single-use link that signs the actor in to the console."""
    link = Link(
        label=session.translator.translate("Open the console"),
        url=await authorization.create_sign_in_link(session.ctx, session.actor),
    )
    return create_text_reply(
        session.translator,
        Translatable("This link signs you in once, within ten minutes."),
        link,
        private=True,
    )


async def find_customer(session: Session, intent: intents.FindCustomer) -> list[Reply]:
    """Return a private reply that lists the first ten customers who match `intent`."""
    matches = (await customers.search_customers(session.ctx, intent.text, intent.audience or None)).customers
    if not matches:
        return [create_text_reply(session.translator, Translatable("No user or lead matches."))]
    lines = [
        Paragraph(
            text=f"{customer.name} · {customer.email or customer.role} · {customers.get_handle(customer)}"
        )
        for customer in matches[:10]
    ]
    hint = Translatable("To use one, say “set the customer to” and their id or email.")
    references = tuple(
        format_contact_reference(customer.intercom_id) for customer in matches[:10] if customer.intercom_id
    )
    return [
        create_text_reply(session.translator, hint, *lines, private=True).model_copy(
            update={"references": references}
        )
    ]
