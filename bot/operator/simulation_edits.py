"""Applies an edit intent, such as adding a check or setting a field, to a simulation."""

import json
import re
from typing import Any, assert_never

from bot.changes.proposals import update_fields
from bot.formats.dates import parse_time
from bot.operator import intents
from bot.operator.command_patterns import QUOTED_TEXT, strip_quotes
from bot.services.lookup import find_closest_name
from storage.domain.base import normalize_name
from storage.domain.errors import UserError
from storage.domain.json_sources import needs_source
from storage.domain.messages import join_messages
from storage.domain.simulations import LITERAL_CHECK_KINDS, Simulation

_CHECK_KIND_BY_INTENT_KIND = {"procedure": "procedure_triggered", "procedure_switch": "procedure_switched"}


def apply_edit(simulation: Simulation, intent: intents.EditIntent) -> Simulation:
    """Return a validated copy of `simulation` with `intent` applied. Raise UserError if the edit is invalid."""
    checks: list[Any] = list(simulation.checks)
    match intent:
        case intents.SetEnding():
            if not intent.ending:
                raise UserError("Hand off to whom? Say a teammate, a workflow, or no handoff.")
            return update_fields(simulation, handoff=intent.ending)
        case intents.AddCheck():
            checks.append(_build_check(_CHECK_KIND_BY_INTENT_KIND.get(intent.kind, intent.kind), intent.text))
        case intents.ChangeCheck():
            check_index = _find_check_index(simulation, intent.old)
            checks[check_index] = _build_check(checks[check_index].kind, intent.new)
        case intents.RemoveCheck():
            del checks[_find_check_index(simulation, intent.old)]
        case intents.SetField():
            return update_fields(
                simulation, **_parse_field_update(simulation, intent.field, intent.value.strip())
            )
        case _:
            assert_never(intent)
    return update_fields(simulation, checks=checks)


def _build_check(kind: str, text: str) -> dict[str, Any]:
    """Return the serialized check of `kind` that `text` describes."""
    if kind == "reply":
        return {kind: text[:1].upper() + text[1:]}
    if kind in LITERAL_CHECK_KINDS:  # Keep punctuation, unless it follows the closing quote.
        match = re.fullmatch(rf"({QUOTED_TEXT})[\s.!?]*", text)
        return {kind: match[1][1:-1] if match else text}
    text = text.rstrip(" .")
    if kind != "procedure_switched":
        return {kind: strip_quotes(text)}
    switch_match = re.fullmatch(r"(?is)(?:(?:from|de) )?(.*?)(?:(?:^| )(?:to|vers|à|→) (.+))?", text)
    return {
        kind: {
            "from": (switch_match and strip_quotes(switch_match[1])) or None,
            "to": (switch_match and strip_quotes(switch_match[2] or "")) or None,
        }
    }


def _find_check_index(simulation: Simulation, query: str) -> int:
    """Return the index of the check that `query` identifies, by 1-based number, substring or fuzzy match."""
    expected_values = [check.subject for check in simulation.checks]
    query = query.strip(" .#")
    if query.isdecimal() and len(query) < 3 and 1 <= int(query) <= len(expected_values):
        return int(query) - 1
    matching_indexes = [
        index
        for index, expected_value in enumerate(expected_values)
        if normalize_name(query) in normalize_name(expected_value)
    ]
    if len(matching_indexes) == 1:
        return matching_indexes[0]
    if not matching_indexes and (closest_value := find_closest_name(query, expected_values)):
        return expected_values.index(closest_value)
    raise UserError("Which check do you mean? Give its number on the card.")


def _parse_field_update(simulation: Simulation, field: intents.SimulationField, value: str) -> dict[str, Any]:
    """Return the field values that set `field` to the text `value`. An empty `value` restores the default."""
    if field in ("attribute", "connector_response"):
        name, raw_value = (*re.split(r"\s*(?:=|:| to | à )\s*", value, maxsplit=1), "")[:2]
        values = {
            key: existing_value
            for key, existing_value in getattr(simulation, f"{field}s").items()
            if name and key != name
        }
        if not raw_value:
            return {f"{field}s": values}
        json_text = raw_value.replace("“", '"').replace("”", '"')
        parsed_value = _parse_value(json_text, default=raw_value)
        sources = dict(simulation.json_sources)
        sources.pop(path := f"{field}s.{name}", None)
        if isinstance(parsed_value, dict | list) and needs_source(json_text):
            sources[path] = json_text
        return {f"{field}s": values | {name: parsed_value}, "json_sources": sources}
    if not value or (
        field == "customer"
        and normalize_name(value).strip(".") in ("test customer", "the test customer", "client test")
    ):
        return {field: Simulation.model_fields[field].default}
    if field == "time":
        try:
            return {field: parse_time(value.rstrip("."))}
        except ValueError as error:
            raise UserError(join_messages("", [error.args[0], "."])) from None
    if field == "require":
        return {field: dict(zip(("passes", "of"), re.findall(r"\d+", value), strict=False))}
    if field in ("channel", "max_replies"):
        return {field: value.lower().replace("-", "").rstrip(".")}
    return {field: value}


def _parse_value(text: str, default: str) -> Any:
    """Parse `text` as JSON. Return `default` if it is invalid, or is a number whose notation storage would alter."""
    try:
        value = json.loads(text, parse_constant=str)
    except ValueError, RecursionError:
        return default
    return default if type(value) in (int, float) and needs_source(text) else value
