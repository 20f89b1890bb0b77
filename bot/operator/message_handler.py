"""Handles a text message to Operator from any interface, as an answer to an open question or as a new request."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from bot.i18n.catalogs import SOURCE_LANGUAGE
from bot.i18n.detection import detect_language
from bot.intercom.links import ConversationReference, find_links
from bot.llm.errors import ModelError
from bot.operator import command_patterns, correction_dialog, intent_classifier, intents, simulation_dialog
from bot.operator.intent_handlers import handle_intent
from bot.operator.session import MessageContext, OperatorRequest, Session, process_request
from bot.services import name_queries
from bot.services.context import Context
from bot.views.blocks import Controls, Reply
from bot.views.replies import create_text_reply
from storage.domain.base import sanitize_text
from storage.domain.errors import Language, UserError
from storage.domain.messages import Translatable

_URL = re.compile(r"<?(?:https?://|\bapp\.(?:\w\w\.)?intercom\.)\S+")
_CONVERSATION_ID = re.compile(
    r"(?i)(?:(?<=conversation)|(?<=conversation id)):? #?([0-9]{1,20})\b|(?<![\w$./:-])#?([0-9]{5,20})(?![\w/:-])"
)
_CANCEL_WORDS = re.compile(r"(?i)\W*(?:cancel|never ?mind|forget it|stop|annuler?|laisse tomber)\W*")
_CONFIRM_WORDS = re.compile(r"(?i)\W*(?:yes|yep|ok|okay|sure|oui|d'accord)\W*")
_YES_LABEL = Translatable("Yes")
_CANCEL_LABEL = Translatable("Cancel")
# `name_suffix` is the name of the action's target in parentheses, or is empty.
_EDIT_QUESTION = Translatable("Do you want me to edit the Release{name_suffix}?")
_CONFIRMATION_QUESTIONS = {
    "run": Translatable("Do you want me to start a run{name_suffix}?"),
    "cancel_run": Translatable("Do you want me to cancel the run{name_suffix}?"),
    "compare_release": Translatable("Do you want me to compare the Release with main{name_suffix}?"),
    "judge_again": Translatable("Do you want me to judge the run again{name_suffix}?"),
    "fix": Translatable("Do you want me to draft a fix{name_suffix}?"),
    "create_release": Translatable("Do you want me to create a Release{name_suffix}?"),
    "edit_article": _EDIT_QUESTION,
    "edit_guidance": _EDIT_QUESTION,
}


async def _get_empty_text() -> str:
    return ""


@dataclass(frozen=True)
class IncomingMessage:
    """A text message in one of Operator's threads.

    `is_addressed` is False if the message was posted in the thread without being directed at Operator.
    `fetch_surrounding_text` returns related text, such as the previous message; only links are read from it.
    """

    text: str
    is_addressed: bool = True
    fetch_surrounding_text: Callable[[], Awaitable[str]] = _get_empty_text
    time_zone: str | None = None


async def handle_message(ctx: Context, request: OperatorRequest, message: IncomingMessage) -> list[Reply]:
    """Process `message` once per `request.key`, and return the replies, which are empty if it is ignored."""
    return await process_request(ctx, request, lambda session: _respond_to_message(session, message))


def _get_single_reference(references: list[ConversationReference]) -> ConversationReference | None:
    if len(references) > 1:
        raise UserError("I see several conversations there; send me the link of one.")
    return references[0] if references else None


def parse_conversation_reference(text: str) -> ConversationReference | None:
    """Return the conversation that `text` refers to by Inbox link or id, or None. Raise UserError for several."""
    conversation_ids = dict.fromkeys(
        labeled_id or bare_id for labeled_id, bare_id in _CONVERSATION_ID.findall(_URL.sub("", text))
    )
    if re.fullmatch(r"#?[0-9]{1,20}", text.strip()):
        conversation_ids = {text.strip("# \n"): None}
    return _get_single_reference(
        find_links(text) or [ConversationReference(conversation_id) for conversation_id in conversation_ids]
    )


async def _respond_to_message(session: Session, message: IncomingMessage) -> list[Reply]:
    thread_state, text = session.thread_state, sanitize_text(message.text).strip()
    if not message.is_addressed and not 0 < len(text) <= command_patterns.MAX_MESSAGE_LENGTH:
        return []
    if len(text) > command_patterns.MAX_MESSAGE_LENGTH:
        raise UserError(
            "That is over {maximum:,} characters; shorten it, or use the console.",
            maximum=command_patterns.MAX_MESSAGE_LENGTH,
        )
    if (question := thread_state.correction) and question.actor_id == session.actor.id:
        thread_state.correction = None
        if _is_cancellation(session, text):
            return [_acknowledge_cancellation(session)]
        return await correction_dialog.submit_correction(session, question, text)
    # Links and ids only identify the conversation, and would prevent the command patterns from matching.
    text_without_references = _CONVERSATION_ID.sub("", _URL.sub("", text)).strip(" \n:,")
    parsed_command = command_patterns.parse_command(text_without_references or "help")
    if not (
        parsed_command and isinstance(parsed_command[0], intents.FromConversation | intents.AddReply)
    ) and (text_without_references or text):
        parsed_command = command_patterns.parse_command(text)
    if (
        thread_state.draft
        and (
            dialog_replies := await _handle_dialog_answer(
                session, text, is_command=parsed_command is not None
            )
        )
        is not None
    ):
        return dialog_replies
    await _update_language(session, text, parsed_command[1] if parsed_command else None)
    intent = (
        parsed_command[0]
        if parsed_command
        else await _infer_intent(session, text, text_without_references, message.is_addressed)
    )
    if (
        isinstance(intent, intents.Plain)
        and intent.do in ("other", "help")
        and not (message.is_addressed or parsed_command)
    ):
        return []
    if (
        isinstance(intent, intents.Plain)
        and intent.do == "other"
        and thread_state.draft
        and thread_state.draft.kind != "confirmation"
    ):
        return await simulation_dialog.advance_dialog(session, thread_state.draft)
    if not parsed_command and intent_classifier.needs_confirmation(intent, text):
        return [_ask_for_confirmation(session, intent, text)]
    message_context = MessageContext(text, time_zone=message.time_zone)
    if isinstance(intent, intents.FromConversation | intents.AddReply):
        message_context = replace(
            message_context,
            reference=parse_conversation_reference(text)
            or _get_single_reference(find_links(await message.fetch_surrounding_text())),
        )
    return await handle_intent(session, intent, message_context)


async def _update_language(session: Session, text: str, command_language: Language | None) -> None:
    """Set the thread's language to `command_language`, or else to the language of `text` if that is certain.

    A thread in a language without phrases of its own keeps that language when an English phrase is typed.
    """
    thread_state = session.thread_state
    if command_language == SOURCE_LANGUAGE and thread_state.language not in command_patterns.PHRASE_LANGUAGES:
        return
    if text:  # An empty message is parsed as the English "help".
        thread_state.language = command_language or await detect_language(
            text, thread_state.language, (await name_queries.load_eval_names(session.ctx)).values()
        )


def _is_cancellation(session: Session, text: str) -> bool:
    return bool(_CANCEL_WORDS.fullmatch(text)) or simulation_dialog.matches_label(
        session, text, _CANCEL_LABEL
    )


def _acknowledge_cancellation(session: Session) -> Reply:
    return create_text_reply(session.translator, Translatable("All right, I have dropped that."))


async def _handle_dialog_answer(session: Session, text: str, is_command: bool) -> list[Reply] | None:
    """Apply `text` as the answer to the draft's open question. Return the replies, or None if it is not an answer."""
    draft = session.thread_state.draft
    assert draft
    if _is_cancellation(session, text):
        session.thread_state.draft = None
        return [_acknowledge_cancellation(session)]
    if draft.kind == "confirmation":
        is_confirmed = _CONFIRM_WORDS.fullmatch(text) or simulation_dialog.matches_label(
            session, text, _YES_LABEL
        )
        return await execute_confirmed_intent(session) if is_confirmed else None
    reference = parse_conversation_reference(text) if draft.open_question == "conversation" else None
    return (
        await simulation_dialog.advance_dialog(session, draft)
        if await simulation_dialog.apply_typed_answer(session, draft, text, reference, is_command)
        else None
    )


async def _infer_intent(
    session: Session, text: str, text_without_references: str, is_addressed: bool
) -> intents.Intent:
    """Return the intent of a message that matches no command pattern."""
    model = session.ctx.models.get_model("operator")
    if not text_without_references and is_addressed and parse_conversation_reference(text):
        return intents.FromConversation(do="simulate_conversation", eval="", ending="")
    try:
        return await intent_classifier.classify_intent(
            model, _URL.sub(intent_classifier.LINK_PLACEHOLDER, text)
        )
    except ModelError as error:
        if not is_addressed:
            return intents.Plain(do="other")
        raise UserError(
            "{problem} Meanwhile, say “help” for the phrases that need no model.", problem=error.message
        ) from None


def _ask_for_confirmation(session: Session, intent: intents.Intent, text: str) -> Reply:
    draft = simulation_dialog.create_draft(
        session, kind="confirmation", open_question="yes", intent=intent, request_text=text
    )
    question = _CONFIRMATION_QUESTIONS[intent.do]
    name = getattr(intent, "name", "") or getattr(intent, "title", "")
    yes_button = simulation_dialog.create_answer_control(
        draft, session.translator.localize(_YES_LABEL), "yes"
    )
    return create_text_reply(
        session.translator,
        question.replace_parameters(name_suffix=f" ({name})" if name else ""),
        Controls(controls=(yes_button,)),
    )


async def execute_confirmed_intent(session: Session) -> list[Reply]:
    """Execute the intent that was awaiting confirmation, and clear the thread's draft."""
    draft, session.thread_state.draft = session.thread_state.draft, None
    assert draft and draft.intent
    return await handle_intent(session, draft.intent, MessageContext(draft.request_text))
