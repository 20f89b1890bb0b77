"""Assertions of Block Kit's documented limits. Slack rejects the whole API call if one limit is exceeded."""

import re

from slack_sdk.models.blocks import Block


def _validate_text(node, max_length):
    assert node["type"] in ("plain_text", "mrkdwn")
    assert 1 <= len(node["text"]) <= max_length, (
        f"text of {len(node['text'])} characters exceeds {max_length}"
    )
    if node["type"] == "mrkdwn":
        assert node["verbatim"] and re.fullmatch(r"<https?://[^<>|]+\|[^<>]+>", node["text"]), (
            "mrkdwn text must be a single verbatim link"
        )


def _validate_option(option):
    _validate_text(option["text"], 75)
    assert 1 <= len(option["value"]) <= 150


def _validate_element(element):
    assert len(element["action_id"]) <= 255
    if "placeholder" in element:
        _validate_text(element["placeholder"], 150)
    if element["type"] == "button":
        _validate_text(element["text"], 75)
        assert 1 <= len(element["value"]) <= 2000
    elif element["type"] == "static_select":
        assert 1 <= len(element["options"]) <= 100
        assert element.get("initial_option", element["options"][0]) in element["options"]
        for option in element["options"]:
            _validate_option(option)
    else:
        assert element["type"] in ("external_select", "plain_text_input")


def _validate_blocks(blocks, max_block_count):
    assert 1 <= len(blocks) <= max_block_count, (
        f"expected 1 to {max_block_count} blocks, received {len(blocks)}"
    )
    block_ids = [block["block_id"] for block in blocks if "block_id" in block]
    assert len(block_ids) == len(set(block_ids))
    for block in blocks:
        Block.parse(block).to_dict()  # Slack's SDK runs its own validation here.
        match block["type"]:
            case "header":
                _validate_text(block["text"], 150)
            case "section":
                _validate_text(block["text"], 3000)
                if "accessory" in block:
                    _validate_element(block["accessory"])
            case "context":
                assert 1 <= len(block["elements"]) <= 10
                for element in block["elements"]:
                    _validate_text(element, 3000)
            case "actions":
                action_ids = [element["action_id"] for element in block["elements"]]
                assert 1 <= len(action_ids) == len(set(action_ids)) <= 25
                for element in block["elements"]:
                    _validate_element(element)
            case "input":
                _validate_text(block["label"], 2000)
                _validate_element(block["element"])
            case block_type:
                assert block_type == "rich_text"
                assert all(
                    text_element["type"] == "text" and text_element["text"]
                    for section in block["elements"]
                    for text_element in section["elements"]
                )


def extract_texts(node):
    """Return every `text` string in the payload `node`, in document order."""
    if isinstance(node, list):
        return [text for item in node for text in extract_texts(item)]
    if isinstance(node, dict):
        return [
            text
            for key, value in node.items()
            for text in ([value] if key == "text" and isinstance(value, str) else extract_texts(value))
        ]
    return []


def validate_message(message):
    """Assert that `message` is within Slack's limits, and that its fallback text has no mention or link."""
    assert 1 <= len(message["text"]) <= 4000
    assert "<" not in message["text"], "the fallback text could mention someone"
    _validate_blocks(message["blocks"], 50)
    assert sum(map(len, extract_texts(message["blocks"]))) <= 12_000


def validate_view(view):
    """Assert that `view`, a modal or a Home tab, is within Slack's limits."""
    _validate_blocks(view["blocks"], 100)
    if view["type"] == "modal":
        for field_name in {"title", "submit", "close"} & view.keys():
            _validate_text(view[field_name], 24)
        assert len(view.get("private_metadata", "")) <= 3000
        assert "submit" in view or all(block["type"] != "input" for block in view["blocks"])
