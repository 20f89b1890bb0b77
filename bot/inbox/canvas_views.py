"""Renders the Inbox sidebar app as Canvas Kit components."""

import re
from collections.abc import Sequence
from typing import Any

from bot.i18n.translator import Translator
from bot.inbox.canvas_components import CanvasAction, ComponentId
from bot.intercom.conversations import RawConversation
from bot.replays import conversations
from bot.runs import replay_status_text
from bot.runs.eval_status import SimulationStatus
from bot.views import result_formatters
from storage.domain.base import shorten_text
from storage.domain.documents import Document
from storage.domain.errors import UserError
from storage.domain.setup_hints import hide_setup_hints
from storage.domain.simulations import Eval

Json = dict[str, Any]
_MAX_LIST_ITEMS = 30


def _sanitize_text(text: str, max_length: int = 300) -> str:
    """Truncate `text`, remove its set-up hints, and replace markup characters with their full-width forms.

    Canvas Kit interprets Markdown links and bold text, and has no escape syntax.
    """
    return re.sub(
        r"[\[\]*<>]",
        lambda match: chr(ord(match[0]) + 0xFEE0),
        shorten_text(hide_setup_hints(text), max_length),
    )


def _build_text(text: str, style: str = "paragraph") -> Json:
    return {"type": "text", "text": _sanitize_text(text), "style": style}


def _build_button(action: CanvasAction, label: str, style: str = "secondary") -> Json:
    return {
        "type": "button",
        "id": str(ComponentId(action)),
        "label": label,
        "style": style,
        "action": {"type": "submit"},
    }


def _build_list(items: list[tuple[ComponentId, str, str]], is_clickable: bool = True) -> list[Json]:
    """Return a list component for the (id, title, subtitle) `items`, or no component if there are none.

    A dropdown is not used, because it accepts only 2 to 10 options.
    """
    action = {"action": {"type": "submit"}} if is_clickable else {}
    list_items = [
        {
            "type": "item",
            "id": str(component_id),
            "title": _sanitize_text(title, 120),
            "subtitle": _sanitize_text(subtitle),
            **action,
        }
        for component_id, title, subtitle in items
    ]
    return [{"type": "list", "items": list_items}] if list_items else []


def render_error(translator: Translator, message: str) -> list[Json]:
    """Return the components that show `message` and a Refresh button."""
    return [
        _build_text(translator.localize(message)),
        _build_button(CanvasAction.REFRESH, translator.translate("Refresh")),
    ]


def render_outcome(translator: Translator, message: str) -> list[Json]:
    """Return the components that show the outcome `message` above the overview."""
    return [_build_text(translator.localize(message)), {"type": "divider"}]


def render_test_notice(translator: Translator) -> list[Json]:
    """Return the components for a conversation that Evaldesk created to test the real Fin."""
    return [_build_text(translator.translate("This conversation is one of Evaldesk's own tests."))]


def render_overview(
    translator: Translator, raw_conversation: RawConversation, replays: Sequence[tuple[str, SimulationStatus]]
) -> list[Json]:
    """Return the components that list Fin's replies, and the conversation's `replays` with their Evals' names."""
    components = [
        _build_text(translator.translate("Add Fin reply to Eval"), "header"),
        *_render_replies(translator, raw_conversation),
    ]
    if replays:
        replay_items = [
            (
                ComponentId(CanvasAction.SHOW_REPLAY, status.simulation.key),
                eval_name,
                _describe_replay(translator, status, eval_name),
            )
            for eval_name, status in replays[:_MAX_LIST_ITEMS]
        ]
        components += [
            _build_text(translator.translate("Replays of this conversation"), "header"),
            *_build_list(replay_items, is_clickable=False),
        ]
    return [*components, _build_button(CanvasAction.REFRESH, translator.translate("Refresh"))]


def _render_replies(translator: Translator, raw_conversation: RawConversation) -> list[Json]:
    try:
        replay_points = conversations.require_replayable_replies(raw_conversation.to_conversation())
    except UserError as error:
        return [_build_text(translator.localize(error.message), "muted")]
    subtitle = translator.translate("Add to an Eval")
    return _build_list(
        [
            (ComponentId(CanvasAction.SELECT_REPLY, replay_point.part_id or ""), replay_point.text, subtitle)
            for replay_point in replay_points[-_MAX_LIST_ITEMS:]
        ]
    )


def _describe_replay(translator: Translator, status: SimulationStatus, eval_name: str) -> str:
    state = status.replay_state
    assert state
    sentences = [translator.localize(replay_status_text.describe_state(state))]
    if status.verdict:
        sentences.append(
            translator.translate("Last run: {verdict}.", verdict=translator.get_term(status.verdict))
        )
    elif not status.result:
        sentences.append(translator.translate("Not run yet."))
    if staleness := result_formatters.describe_staleness(translator, status.result):
        sentences.append(f"{staleness}.")
    if state.status == "original_passes":
        sentences.append(
            translator.translate(
                "What should Fin have said? Answer in a note: /eval {eval_name}: …", eval_name=eval_name
            )
        )
    return " ".join(sentences)


def render_eval_picker(
    translator: Translator, evals: Sequence[Document[Eval]], search_text: str
) -> list[Json]:
    """Return the components that list `evals`, with an input that contains `search_text`."""
    add_label = translator.translate("Add")
    return [
        _build_text(translator.translate("Which Eval?"), "header"),
        *_build_list(
            [
                (ComponentId(CanvasAction.ADD_TO_LISTED_EVAL, document.key), document.name, add_label)
                for document in evals
            ]
        ),
        {
            "type": "input",
            "id": "name",
            "label": translator.translate("Or type an Eval's name"),
            "value": search_text,
        },
        _build_button(CanvasAction.ADD_TO_NAMED_EVAL, add_label, "primary"),
        _build_button(CanvasAction.SEARCH_EVALS, translator.translate_in_context("button", "Search")),
        _build_button(CanvasAction.REFRESH, translator.translate("Back"), "link"),
    ]
