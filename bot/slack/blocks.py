"""Renders replies as Block Kit, within Slack's size limits.

Text is placed only in plain_text and rich_text elements, which Slack does not parse for markup or mentions.
"""

from collections.abc import Iterator, Sequence
from typing import Any, assert_never
from urllib.parse import quote

from bot.i18n.translator import Translator
from bot.views.action_payloads import ActionId
from bot.views.blocks import (
    VERDICT_ICONS,
    Aside,
    BeforeAfter,
    Block,
    Control,
    Controls,
    Heading,
    Link,
    Paragraph,
    Quote,
    Reply,
)
from storage.domain.setup_hints import hide_setup_hints

Json = dict[str, Any]
MAX_MESSAGE_BLOCKS = 50
MAX_VIEW_BLOCKS = 100
_MAX_MESSAGE_CHARACTERS = 11_000  # the limit is undocumented; Slack has rejected about 13,000
_MAX_TEXT_LENGTHS = (2900, 1500, 700, 300, 120)
_MAX_BUTTONS = 5


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` truncated to `max_length` UTF-16 code units, the stricter reading of Slack's limits.

    Blank text becomes a dash, because Slack rejects empty text. Set-up hints are removed here, because every
    text for Slack passes through this function.
    """
    text = hide_setup_hints(text)
    encoded = text.encode("utf-16-le", "replace")
    if len(encoded) > 2 * max_length:
        return encoded[: 2 * (max_length - 1)].decode("utf-16-le", "ignore") + "…"
    return text if text.strip() else "–"


def build_plain_text(text: str, max_length: int = 3000) -> Json:
    """Return a plain_text object with `text` truncated to `max_length`."""
    return {"type": "plain_text", "text": truncate_text(text, max_length), "emoji": False}


def escape_mrkdwn(text: str) -> str:
    """Escape the three control characters of Slack's mrkdwn: &, < and >."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def build_option(label: str, value: str) -> Json:
    """Return an option of a select menu, with `label` on one line."""
    return {"text": build_plain_text(" ".join(label.split()), 75), "value": value}


def render_message(reply: Reply) -> Json:
    """Return the `text` and `blocks` arguments of chat.postMessage and chat.update for `reply`."""
    return {
        "text": escape_mrkdwn(truncate_text(reply.summary, 500)),
        "blocks": render_blocks(reply, MAX_MESSAGE_BLOCKS, _MAX_MESSAGE_CHARACTERS),
    }


def render_blocks(reply: Reply, max_blocks: int, max_characters: int) -> list[Json]:
    """Return `reply` as at most `max_blocks` Block Kit blocks.

    Texts are truncated to each of _MAX_TEXT_LENGTHS in turn, until their total is within `max_characters`.
    """
    for max_length in _MAX_TEXT_LENGTHS:
        slack_blocks: list[Json] = []
        for block in reply.blocks:
            slack_block = _render_block(block, Translator(reply.language), max_length)
            if slack_blocks and slack_blocks[-1]["type"] == slack_block["type"] == "rich_text":
                _append_rich_text(slack_blocks[-1]["elements"], *slack_block["elements"])
            else:
                slack_blocks.append(slack_block)
        if len(slack_blocks) > max_blocks:  # keep the last blocks, which hold the buttons
            slack_blocks = [
                *slack_blocks[: max_blocks - 7],
                {"type": "context", "elements": [build_plain_text("…")]},
                *slack_blocks[-6:],
            ]
        if sum(_iterate_text_lengths(slack_blocks)) <= max_characters:
            break
    return slack_blocks


def _append_rich_text(elements: list[Json], first: Json, *rest: Json) -> None:
    """Append `first` and `rest` to `elements`.

    Adjacent sections are merged with a newline, because Slack would display them on the same line.
    """
    if elements[-1]["type"] == first["type"] == "rich_text_section":
        elements[-1]["elements"] += [_build_text_element("\n"), *first["elements"]]
    else:
        elements.append(first)
    elements += rest


def _iterate_text_lengths(node: Any) -> Iterator[int]:
    if isinstance(node, list):
        for item in node:
            yield from _iterate_text_lengths(item)
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from (
                [len(value)] if key == "text" and isinstance(value, str) else _iterate_text_lengths(value)
            )


def _build_text_element(text: str, **style: bool) -> Json:
    return {"type": "text", "text": text, **({"style": style} if style else {})}


def _build_rich_text(*parts: tuple[str, Sequence[Json]]) -> Json:
    return {
        "type": "rich_text",
        "elements": [{"type": f"rich_text_{kind}", "elements": list(elements)} for kind, elements in parts],
    }


def _render_block(block: Block, translator: Translator, max_length: int) -> Json:
    match block:
        case Heading():
            return {"type": "header", "text": build_plain_text(block.text, 150)}
        case Paragraph(strong=True):
            return _build_rich_text(
                ("section", [_build_text_element(truncate_text(block.text, max_length), bold=True)])
            )
        case Paragraph():
            verdict_prefix = (
                f"{VERDICT_ICONS[block.verdict]} {translator.get_term(block.verdict).capitalize()} · "
                if block.verdict
                else ""
            )
            accessory = {"accessory": _render_button(block.control, 0)} if block.control else {}
            return {
                "type": "section",
                "text": build_plain_text(verdict_prefix + block.text, max_length),
                **accessory,
            }
        case Aside():
            return {"type": "context", "elements": [build_plain_text(block.text, min(max_length, 2000))]}
        case Quote():
            return _build_rich_text(
                (
                    "quote",
                    [
                        _build_text_element(truncate_text(block.speaker, 250) + "\n", bold=True),
                        _build_text_element(truncate_text(block.text, min(max_length, 1500))),
                    ],
                )
            )
        case BeforeAfter():
            unset_label = translator.translate("not set")
            before = (
                _build_text_element(truncate_text(block.before, max_length), strike=True)
                if block.before
                else _build_text_element(unset_label, italic=True)
            )
            after = (
                _build_text_element(truncate_text(block.after, max_length))
                if block.after
                else _build_text_element(unset_label, italic=True)
            )
            labels = (
                _build_text_element(translator.translate("Before:") + " ", bold=True),
                _build_text_element("\n" + translator.translate("After:") + " ", bold=True),
            )
            return _build_rich_text(
                ("section", [_build_text_element(block.label)]),
                ("quote", [labels[0], before, labels[1], after]),
            )
        case Link():
            escaped_url = escape_mrkdwn(quote(block.url[:1500], safe=":/?&=#%+@,;"))
            return {
                "type": "context",
                "elements": [
                    {
                        "type": "mrkdwn",
                        "text": f"<{escaped_url}|{escape_mrkdwn(block.label)}>",
                        "verbatim": True,
                    }
                ],
            }
        case Controls():
            return {"type": "actions", "elements": _render_controls(block)}
        case _:
            assert_never(block)


def _render_button(control: Control, index: int) -> Json:
    style = {"style": control.style} if control.style else {}
    return {
        "type": "button",
        "text": build_plain_text(control.label, 75),
        "action_id": f"{control.action}|{index}",
        "value": control.value,
        **style,
    }


def _render_controls(block: Controls) -> list[Json]:
    """Return the elements of an actions block: a searchable menu, a static menu or buttons."""
    placeholder = build_plain_text(block.placeholder, 150)
    if block.search:
        return [
            {
                "type": "external_select",
                "action_id": f"{ActionId.ANSWER}|{block.search}",
                "placeholder": placeholder,
                "min_query_length": 0,
            }
        ]
    if block.placeholder and len(block.controls) > _MAX_BUTTONS:
        options = [build_option(control.label, control.value) for control in block.controls]
        return [
            {
                "type": "static_select",
                "action_id": f"{block.controls[0].action}|0",
                "placeholder": placeholder,
                "options": options,
            }
        ]
    return [_render_button(control, index) for index, control in enumerate(block.controls)]
