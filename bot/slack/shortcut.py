"""The “Add Fin reply to Eval” message shortcut: a modal in which the user selects a reply and an Eval."""

import json
from collections.abc import Sequence
from typing import Any

from bot.i18n.translator import Translator
from bot.intercom.links import ConversationReference, find_links
from bot.operator.message_handler import parse_conversation_reference
from bot.operator.session import Session
from bot.operator.simulation_dialog import MAX_LISTED_EVALS
from bot.replays import auto_publish, conversations
from bot.services import name_queries
from bot.services.context import Context
from bot.slack.blocks import Json, build_option, build_plain_text
from bot.slack.events import SlackEvent
from bot.slack.manifest import SHORTCUT_CALLBACK_ID
from bot.views.blocks import Reply
from bot.views.replies import create_text_reply
from storage.domain.base import MAX_NAME_LENGTH, normalize_name
from storage.domain.errors import Language, UserError
from storage.domain.messages import Translatable

_MAX_MODAL_LABEL_LENGTH = 24  # Slack's limit for a modal's title and for its close and submit buttons


def _build_modal(
    translator: Translator, blocks: Sequence[Json], submit_label: str = "", **metadata: Any
) -> Json:
    """Return a modal view. With a `submit_label` it is a form, whose submission includes `metadata` and the language."""
    title = translator.translate_in_context("modal title, at most 24 characters", "Add Fin reply to Eval")
    modal = {
        "type": "modal",
        "callback_id": SHORTCUT_CALLBACK_ID,
        "title": build_plain_text(title, _MAX_MODAL_LABEL_LENGTH),
        "close": build_plain_text(translator.translate("Close"), _MAX_MODAL_LABEL_LENGTH),
        "blocks": list(blocks),
    }
    if submit_label:
        modal["submit"] = build_plain_text(submit_label, _MAX_MODAL_LABEL_LENGTH)
        modal["private_metadata"] = json.dumps({"language": translator.language, **metadata})
    return modal


def _build_section(text: str) -> Json:
    return {"type": "section", "text": build_plain_text(text)}


def _build_input(name: str, label: str, element: Json, optional: bool = False) -> Json:
    return {
        "type": "input",
        "block_id": name,
        "label": build_plain_text(label),
        "optional": optional,
        "element": {"action_id": name, **element},
    }


def build_loading_modal(translator: Translator) -> Json:
    """Return the modal that is shown while the conversation is fetched."""
    return _build_modal(translator, [_build_section(translator.translate("Reading the conversation…"))])


def build_error_modal(translator: Translator, error: UserError) -> Json:
    """Return a modal that shows the message of `error`."""
    return _build_modal(translator, [_build_section(translator.localize(error.message))])


async def build_form_modal(ctx: Context, translator: Translator, slack_event: SlackEvent, links: str) -> Json:
    """Return the form that selects a Fin reply and an Eval.

    The conversation is the one named in `slack_event.text` or, without text, the only one in `links`. If it
    cannot be identified or read, return a form that asks for its link.
    """
    event_fields = {"channel": slack_event.channel, "thread_ts": slack_event.thread_ts}
    try:
        references = find_links(links)
        reference = (
            parse_conversation_reference(slack_event.text)
            if slack_event.text
            else references[0]
            if len(references) == 1
            else None
        )
        if reference is None:
            raise UserError(
                "I did not find exactly one Intercom conversation there; paste its Inbox link or its id."
            )
        conversation = await conversations.fetch_conversation(ctx, reference)
        replay_points = conversations.require_replayable_replies(conversation)[-100:]
    except UserError as error:
        return _build_modal(
            translator,
            [
                _build_section(translator.localize(error.message)),
                _build_input("link", translator.translate("Conversation"), {"type": "plain_text_input"}),
            ],
            translator.translate("Next"),
            **event_fields,
        )
    eval_names = await name_queries.load_eval_names(ctx)
    reply_options = [
        build_option(f"{reply_number}. {replay_point.text}", replay_point.part_id or "")
        for reply_number, replay_point in enumerate(replay_points, 1)
    ]
    linked_index = next(
        (
            index
            for index, replay_point in enumerate(replay_points)
            if reference.part_id in [part.id for part in replay_point.reply]
        ),
        -1,
    )
    blocks = [
        _build_input(
            "reply",
            translator.translate("Fin reply"),
            {
                "type": "static_select",
                "options": reply_options,
                "initial_option": reply_options[linked_index],
            },
        )
    ]
    if len(eval_names) > MAX_LISTED_EVALS:
        blocks.append(
            _build_input(
                "eval",
                translator.translate("Eval"),
                {"type": "external_select", "min_query_length": 0},
                optional=True,
            )
        )
    elif eval_names:
        eval_options = [
            build_option(eval_names[eval_key], eval_key)
            for eval_key in sorted(eval_names, key=lambda eval_key: normalize_name(eval_names[eval_key]))
        ]
        blocks.append(
            _build_input(
                "eval",
                translator.translate("Eval"),
                {"type": "static_select", "options": eval_options},
                optional=True,
            )
        )
    blocks.append(
        _build_input(
            "new",
            translator.translate("Or a new Eval") if eval_names else translator.translate("New Eval"),
            {"type": "plain_text_input", "max_length": MAX_NAME_LENGTH},
            optional=bool(eval_names),
        )
    )
    return _build_modal(
        translator, blocks, translator.translate("Add"), conversation=conversation.id, **event_fields
    )


def get_form_language(view: Json) -> Language | None:
    """Return the language in which the submitted form `view` was shown, if its metadata has one."""
    language: Language | None = json.loads(view["private_metadata"]).get("language")
    return language


def parse_submission(translator: Translator, user_id: str, view: Json) -> tuple[SlackEvent, dict[str, str]]:
    """Return the event for the submitted `view`, and its validation errors by block id."""
    metadata = json.loads(view["private_metadata"])
    fields = {
        name: ((state.get("selected_option") or state).get("value") or "").strip()
        for block in view["state"]["values"].values()
        for name, state in block.items()
    }
    event_fields = {"user": user_id, "channel": metadata["channel"], "thread_ts": metadata["thread_ts"]}
    if "conversation" not in metadata:
        return SlackEvent(
            kind="shortcut", text=fields.get("link") or "-", view_id=view["id"], **event_fields
        ), {}
    slack_event = SlackEvent(
        kind="submission",
        value=json.dumps([metadata["conversation"], fields.get("reply"), fields.get("eval")]),
        text=fields.get("new", ""),
        **event_fields,
    )
    if bool(fields.get("eval")) == bool(fields.get("new")):
        return slack_event, {"new": translator.translate("Choose an Eval or name a new one, and not both.")}
    return slack_event, {}


async def add_replay(session: Session, slack_event: SlackEvent) -> list[Reply]:
    """Add the reply selected in the form to its Eval, and return the replies to post."""
    ctx, request = session.ctx, session.request
    conversation_id, part_id, eval_key = json.loads(slack_event.value)
    eval_name = slack_event.text or await name_queries.load_eval_name(ctx, eval_key)
    replay_point = conversations.get_replay_point(
        await conversations.fetch_conversation(ctx, ConversationReference(conversation_id)), part_id
    )
    replay_proposal = await auto_publish.add_reply(
        ctx,
        request.actor,
        replay_point,
        eval_name,
        origin=request.origin,
        request_key=request.key,
        is_eval_name_confirmed=True,
    )
    duplicate_notices = (
        []
        if replay_proposal.is_new
        else [
            create_text_reply(
                session.translator, Translatable("That reply is already a replay in this Eval.")
            )
        ]
    )
    return [*duplicate_notices, await session.show_card(replay_proposal.card_reference)]
