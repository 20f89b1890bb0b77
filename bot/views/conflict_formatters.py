"""Formats overlapping edits as text, and builds the control for the next action that an error suggests."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from bot.changes.errors import ActionableError, NextAction
from bot.changes.merge import MISSING
from bot.changes.rebasing import DocumentOverlap
from bot.i18n.translator import Translator
from bot.views import formatters
from bot.views.action_payloads import (
    ActionPayload,
    DiscardChangePayload,
    ProposeAgainPayload,
    RevertChangePayload,
    ShowCardPayload,
    UpdateReleasePayload,
)
from bot.views.blocks import Block, Control, Controls, Link
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import UserError

# Any other next action is a link to the console.
_PAYLOAD_FACTORIES: dict[NextAction, Callable[[int], ActionPayload]] = {
    NextAction.PROPOSE_AGAIN: lambda change_id: ProposeAgainPayload(change_id=change_id),
    NextAction.REVERT: lambda change_id: RevertChangePayload(change_id=change_id),
    NextAction.DISCARD: lambda change_id: DiscardChangePayload(change_id=change_id),
    NextAction.SHOW_CHANGE: lambda change_id: ShowCardPayload(
        card_reference=CardReference(CardKind.CHANGE, change_id)
    ),
    NextAction.UPDATE_RELEASE: lambda release_id: UpdateReleasePayload(release_id=release_id),
    NextAction.SHOW_RELEASE: lambda release_id: ShowCardPayload(
        card_reference=CardReference(CardKind.RELEASE, release_id)
    ),
}


def create_action_block(translator: Translator, base_url: str, action: NextAction, target_id: int) -> Block:
    """Return the button or console link that performs `action` on the change or Release `target_id`."""
    label = translator.localize(action.label)
    if action not in _PAYLOAD_FACTORIES:
        return Link(label=label, url=base_url + action.path_template.format(target_id))
    return Controls(controls=(Control.from_payload(label, _PAYLOAD_FACTORIES[action](target_id)),))


def create_next_action_blocks(translator: Translator, base_url: str, error: UserError) -> list[Block]:
    """Return the control for the next action of `error`, or an empty list if it suggests none."""
    if isinstance(error, ActionableError):
        return [create_action_block(translator, base_url, error.action, error.target_id)]
    return []


def format_versions(
    translator: Translator, document_overlap: DocumentOverlap, customer_names: Mapping[str, str]
) -> list[str | None]:
    """Return the `base`, `theirs` and `mine` versions of `document_overlap` as text, with None for an absent one."""
    overlap, eval_names = document_overlap.overlap, document_overlap.eval_names
    if document_overlap.is_name_conflict:
        return [
            translator.localize(document_overlap.name),
            translator.translate("Do not add it")
            if overlap.theirs is MISSING
            else translator.translate("Keep its current name, “{name}”", name=overlap.theirs),
            translator.translate("Name it “{name}”", name=overlap.mine),
        ]
    if document_overlap.deleted_eval:
        eval_names = {**eval_names, document_overlap.deleted_eval.key: document_overlap.deleted_eval.name}
    return [
        _format_version(translator, document_overlap, value, eval_names, customer_names)
        for value in (overlap.base, overlap.theirs, overlap.mine)
    ]


def _format_version(
    translator: Translator,
    document_overlap: DocumentOverlap,
    value: Any,
    eval_names: Mapping[str, str],
    customer_names: Mapping[str, str],
) -> str | None:
    overlap = document_overlap.overlap
    if value is MISSING or (value is None and len(overlap.path) <= 1):
        return None
    if overlap.unit == "document":
        fields = formatters.describe_fields(translator, value, eval_names, customer_names)
        return formatters.format_field_lines(translator, fields)
    if overlap.path == ("eval",):
        return eval_names.get(value, translator.translate("A deleted Eval"))
    if overlap.path == ("customer",):
        return translator.localize(customer_names.get(value) or str(value))
    if overlap.path == ("checks",):
        checks = value if isinstance(value, list) else [value]
        return "\n".join(
            translator.format_labeled_text(
                translator.get_term(kind),
                expected_value
                if isinstance(expected_value, str)
                else json.dumps(expected_value, ensure_ascii=False),
            )
            for check in checks
            for kind, expected_value in check.items()
            if kind != "suggested"
        )
    # If another version is a number or a Boolean, a string is quoted, so that "1" differs from 1.
    versions = (overlap.base, overlap.theirs, overlap.mine)
    if isinstance(value, str) and not any(isinstance(version, int | float) for version in versions):
        return translator.get_term(value) if overlap.path == ("handoff",) else value
    return json.dumps(value, ensure_ascii=False, indent=2)
