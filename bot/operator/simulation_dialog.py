"""The dialog that creates a simulation. It asks only for the values that the request omitted."""

import re

from bot.changes import simulation_proposals
from bot.intercom.links import ConversationReference
from bot.operator import command_patterns
from bot.operator.intents import ExpectedHandoff, FromDescription
from bot.operator.session import Session
from bot.operator.thread_state import DialogDraft
from bot.replays import conversations, replay_proposals
from bot.replays.conversations import ReplayPoint
from bot.services import name_queries
from bot.views.action_payloads import AnswerPayload
from bot.views.blocks import Aside, Block, Control, Controls, Reply
from bot.views.replies import create_error_reply, create_text_reply
from storage.domain.base import MAX_NAME_LENGTH, normalize_name, shorten_text
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import UserError
from storage.domain.messages import Translatable
from storage.domain.simulations import Handoff

MAX_LISTED_EVALS = 100
NEW_EVAL_VALUE = "+"
_HANDOFF_CHOICES: tuple[Handoff, ...] = ("none", "team", "workflow")
_NEW_EVAL_LABEL = Translatable("New Eval…")
_EVAL_NAME_PREFIX = re.compile(
    r"(?i)^(?:(?:put it )?in |dans )?(?:(?:a )?new (?:eval|one)|(?:une )?nouvelle eval)?(?: called| named| appelée| ?:)? ?"
)


def create_draft(session: Session, **fields: object) -> DialogDraft:
    """Create a draft from `fields` with the next draft number, and make it the thread's open draft."""
    session.thread_state.draft_count += 1
    session.thread_state.draft = draft = DialogDraft.model_validate(
        {"number": session.thread_state.draft_count, **fields}
    )
    return draft


def create_answer_control(draft: DialogDraft, label: str, value: str) -> Control:
    """Return a control that answers the open question of `draft` with `value`."""
    return Control.from_payload(
        label, AnswerPayload(draft_number=draft.number, question=draft.open_question, answer=value)
    )


def matches_label(session: Session, text: str, label: str) -> bool:
    """Return whether `text` is `label` in the thread's language, ignoring case and punctuation."""
    typed_words, label_words = (
        re.findall(r"\w+", value.casefold()) for value in (text, session.translator.localize(label))
    )
    return typed_words == label_words


async def set_conversation(session: Session, draft: DialogDraft, reference: ConversationReference) -> None:
    """Fetch the conversation in `reference`, and record it in `draft` with the Fin reply to replay, if that
    is known.

    This runs before the other questions, so that an invalid link raises UserError before the user answers
    them.
    """
    conversation = await conversations.fetch_conversation(session.ctx, reference)
    is_fin_reply = any(part.id == reference.part_id and part.role == "agent" for part in conversation.parts)
    part = reference.part_id if is_fin_reply or draft.kind == "reply" else None
    if draft.kind == "reply" and part is None:
        replay_points = conversations.require_replayable_replies(conversation)
        part = replay_points[0].part_id if len(replay_points) == 1 else None
    else:
        conversations.get_replay_point(conversation, part)
    draft.conversation_id, draft.part_id = conversation.id, part or ""


async def advance_dialog(session: Session, draft: DialogDraft) -> list[Reply]:
    """Ask for the next value that `draft` lacks, or propose the simulation if `draft` is complete."""
    translator = session.translator
    if draft.kind != "description" and not draft.conversation_id:
        draft.open_question = "conversation"
        return [
            create_text_reply(translator, Translatable("Which conversation? Paste its Inbox link or its id."))
        ]
    if draft.kind == "reply" and not draft.part_id:
        draft.open_question = "part"
        return [
            await session.show_card(
                CardReference(CardKind.REPLY_PICKER, f"{draft.number}/{draft.conversation_id}")
            )
        ]
    if not draft.eval:
        draft.open_question = "eval"
        return [
            create_text_reply(
                translator,
                Translatable("Which Eval should the simulation go in?"),
                *await _create_eval_picker(session, draft),
            )
        ]
    if draft.kind != "reply" and not draft.expected_handoff:
        draft.open_question = "ending"
        controls = tuple(
            create_answer_control(draft, translator.get_term(handoff), handoff)
            for handoff in _HANDOFF_CHOICES
        )
        return [
            create_text_reply(
                translator,
                Translatable("How should Fin end the conversation?"),
                Controls(controls=controls),
            )
        ]
    return await _propose_simulation(session, draft)


async def _create_eval_picker(session: Session, draft: DialogDraft) -> list[Block]:
    translator = session.translator
    eval_names = await name_queries.load_eval_names(session.ctx)
    placeholder = translator.translate("Choose an Eval")
    eval_options = tuple(
        create_answer_control(draft, eval_names[key], key)
        for key in sorted(eval_names, key=lambda key: normalize_name(eval_names[key]))
    )
    eval_picker = Controls(controls=eval_options, placeholder=placeholder)
    if len(eval_names) > MAX_LISTED_EVALS:
        eval_picker = Controls(
            controls=(), placeholder=placeholder, search=create_answer_control(draft, "", "").value
        )
    new_eval_button = Controls(
        controls=(create_answer_control(draft, translator.localize(_NEW_EVAL_LABEL), NEW_EVAL_VALUE),)
    )
    hint = Aside(text=translator.translate("Or type a name. A new one creates the Eval."))
    return [eval_picker, new_eval_button, hint] if eval_names else [new_eval_button, hint]


async def apply_clicked_answer(session: Session, draft: DialogDraft, value: str) -> str:
    """Record the clicked `value` as the answer to the open question of `draft`, and return its display text."""
    if draft.open_question == "eval":
        draft.eval = await name_queries.load_eval_name(session.ctx, value)
        return draft.eval
    if draft.open_question == "ending":
        draft.expected_handoff = command_patterns.parse_handoff(value)
        return session.translator.get_term(value) if value in _HANDOFF_CHOICES else value
    draft.part_id = value
    return session.translator.translate("This reply")


async def apply_typed_answer(
    session: Session, draft: DialogDraft, text: str, reference: ConversationReference | None, is_command: bool
) -> bool:
    """Record `text` as the answer to the open question of `draft`. Return False if it is not an answer.

    `reference` is the conversation that `text` refers to. `is_command` is True if `text` also parses as a
    command.
    """
    choice_number = int(text.strip(" .")) if re.fullmatch(r"[0-9]{1,3}\.?", text.strip()) else 0
    if draft.open_question == "conversation" and reference and not is_command:
        await set_conversation(session, draft, reference)
    elif (
        draft.open_question == "ending"
        and not is_command
        and (
            handoff := _HANDOFF_CHOICES[choice_number - 1]
            if 1 <= choice_number <= len(_HANDOFF_CHOICES)
            else _parse_typed_handoff(session, text)
        )
    ):
        draft.expected_handoff = handoff
    elif draft.open_question == "part" and choice_number:
        replay_points = conversations.require_replayable_replies(
            await conversations.fetch_conversation(session.ctx, ConversationReference(draft.conversation_id))
        )
        if choice_number > len(replay_points):
            return False
        draft.part_id = replay_points[choice_number - 1].part_id or ""
    elif draft.open_question == "eval":
        existing_names = set(map(normalize_name, (await name_queries.load_eval_names(session.ctx)).values()))
        name = text.strip()
        if normalize_name(name) not in existing_names:
            name = _parse_eval_name(session, name)
            if (
                is_command
                or not name
                or len(name) > MAX_NAME_LENGTH
                or "?" in text
                or (len(name.split()) > 6 and normalize_name(name) not in existing_names)
            ):
                return False
        draft.eval = name
    else:
        return False
    return True


def _parse_typed_handoff(session: Session, text: str) -> ExpectedHandoff:
    """Return the handoff whose button label is `text`, or else the one that `text` describes, or ""."""
    for handoff in _HANDOFF_CHOICES:
        if matches_label(session, text, session.translator.get_term(handoff)):
            return handoff
    return command_patterns.parse_handoff(text)


def _parse_eval_name(session: Session, text: str) -> str:
    """Return the Eval name in `text`, without a prefix such as "in" or the label of the "New Eval…" button."""
    label = session.translator.localize(_NEW_EVAL_LABEL).rstrip("…. ")
    if label_match := re.match(rf"(?i){re.escape(label)}(?:…|\.\.\.|\b)", text):
        text = text[label_match.end() :]
    return command_patterns.parse_name(_EVAL_NAME_PREFIX.sub("", text, count=1) if " " in text else text)


async def _fetch_replay_point(session: Session, draft: DialogDraft) -> ReplayPoint:
    return conversations.get_replay_point(
        await conversations.fetch_conversation(session.ctx, ConversationReference(draft.conversation_id)),
        draft.part_id or None,
    )


async def _propose_simulation(session: Session, draft: DialogDraft) -> list[Reply]:
    ctx, request, translator = session.ctx, session.request, session.translator
    notes = []
    try:
        if isinstance(draft.intent, FromDescription):
            change = await simulation_proposals.propose_from_description(
                ctx,
                request.actor,
                eval_name=draft.eval,
                first_message=draft.intent.first_message,
                criterion=draft.intent.check,
                handoff=draft.expected_handoff or None,
                origin=request.origin,
                request_key=request.key,
            )
            card_reference = CardReference(CardKind.CHANGE, change.id)
        else:
            replay_proposal = await replay_proposals.propose_replay(
                ctx, request.actor, await _fetch_replay_point(session, draft), draft.eval,
                origin=request.origin, request_key=request.key, handoff=draft.expected_handoff or None, suggest_checks=True,
            )  # fmt: skip
            card_reference = replay_proposal.card_reference
            if not replay_proposal.is_new:
                name = shorten_text(replay_proposal.eval_name, 80)
                notes.append(
                    create_text_reply(
                        translator, Translatable("That reply is already a replay in “{name}”.", name=name)
                    )
                )
    except UserError as error:
        # Ask only for the Eval again, so that a full Eval or a brief outage does not restart the dialog.
        draft.eval, draft.open_question = "", "eval"
        return [create_error_reply(translator, error, *await _create_eval_picker(session, draft))]
    session.thread_state.draft = None
    return [*notes, await session.show_card(card_reference)]
