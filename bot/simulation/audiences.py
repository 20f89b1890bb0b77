"""Evaluates audience rules for a customer. A result is True, False or UnknownMembership."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

from pydantic import JsonValue

from storage.domain.base import normalize_name
from storage.domain.configuration import Audience, Customer, Rule
from storage.domain.errors import UserError
from storage.domain.messages import Translatable, create_context_message

CONVERSATION_PREFIX = "conversation."
_CUSTOM_PREFIX = "custom_attributes."
_MISSING = object()
COMPARISON_LABELS = {
    "eq": create_context_message("comparison", "is"),
    "ne": create_context_message("comparison", "is not"),
    "in": create_context_message("comparison", "is one of"),
    "not_in": create_context_message("comparison", "is none of"),
    "contains": create_context_message("comparison", "contains"),
    "not_contains": create_context_message("comparison", "does not contain"),
    "starts_with": create_context_message("comparison", "starts with"),
    "ends_with": create_context_message("comparison", "ends with"),
    "gt": create_context_message("comparison", "is greater than"),
    "gte": create_context_message("comparison", "is at least"),
    "lt": create_context_message("comparison", "is less than"),
    "lte": create_context_message("comparison", "is at most"),
    "known": create_context_message("comparison", "is set"),
    "unknown": create_context_message("comparison", "is not set"),
}
UNARY_COMPARISONS = ("known", "unknown")
_NUMERIC_COMPARISONS = ("gt", "gte", "lt", "lte")


@dataclass(frozen=True)
class UnknownMembership:
    """The result for an audience that cannot be evaluated. `reason` is shown to users."""

    reason: str


@dataclass(frozen=True)
class Membership:
    """The audiences that one customer belongs to.

    `results_by_audience` is keyed by normalized audience name. It is None for the Test customer, who belongs
    to every audience.
    """

    results_by_audience: Mapping[str, bool | UnknownMembership] | None = None

    def is_in_any_audience(self, audience_names: Sequence[str]) -> bool | UnknownMembership:
        """Return whether the customer belongs to one of `audience_names`. An empty list matches everyone."""
        if self.results_by_audience is None or not audience_names:
            return True
        return _combine_results(
            (
                self.results_by_audience.get(
                    normalize_name(name),
                    UnknownMembership(Translatable("There is no audience “{name}”.", name=name)),
                )
                for name in audience_names
            ),
            True,
        )


def find_rule_error(comparison: str, value: JsonValue) -> UserError | None:
    """Return an error if a rule with `comparison` and `value` could never be evaluated, else None."""
    if comparison not in COMPARISON_LABELS:
        return UserError(
            "“{comparison}” is not a comparison. Use one of: {valid_names}.",
            comparison=comparison,
            valid_names=list(COMPARISON_LABELS),
        )
    if comparison in _NUMERIC_COMPARISONS and _parse_number(value) is None:
        return UserError(
            "“{label}” ({comparison}) needs a number, such as 10 or 19.90.",
            label=COMPARISON_LABELS[comparison],
            comparison=comparison,
        )
    return None


def validate_new_rules(audience: Audience, base: Audience | None) -> None:
    """Raise UserError if `audience` has a rule that could never be evaluated.

    Rules that `base`, the previous revision, already has are accepted, and so are rules synced from Intercom.
    """
    if audience.intercom and (base is None or base.intercom != audience.intercom):
        return
    for rule in audience.rules:
        if not (base and rule in base.rules) and (error := find_rule_error(rule.comparison, rule.value)):
            raise UserError(
                "Audience “{audience}”, rule on “{attribute}”: {problem}",
                audience=audience.name,
                attribute=rule.attribute,
                problem=error.message,
            )


def needs_related_records(audience: Audience) -> bool:
    """Return whether a rule reads a customer's tags or company, which each cost a request to Intercom."""
    return any(rule.attribute.casefold().startswith(("tag", "company")) for rule in audience.rules)


def depends_on_conversation(audience: Audience) -> bool:
    """Return whether a rule of `audience` reads a conversation attribute, the brand or the channel."""
    return any(
        rule.attribute.startswith((CONVERSATION_PREFIX, "brand.")) or rule.attribute in ("brand", "channel")
        for rule in audience.rules
    )


def evaluate_audience(
    audience: Audience, customer: Customer, attributes: Mapping[str, JsonValue]
) -> bool | UnknownMembership:
    """Return whether `customer` belongs to `audience`, or UnknownMembership if that cannot be decided.

    `attributes` holds the customer's attributes, overridden by the simulation's, plus the brand and the
    channel.
    """
    all_attributes = _get_profile_attributes(customer) | {
        name.removeprefix(_CUSTOM_PREFIX).casefold(): value for name, value in attributes.items()
    }

    def evaluate_rule(rule: Rule) -> bool | UnknownMembership:
        value = all_attributes.get(
            rule.attribute.removeprefix(_CUSTOM_PREFIX).replace(f".{_CUSTOM_PREFIX}", ".").casefold(),
            _MISSING,
        )
        if value is _MISSING and _is_unset_when_absent(rule.attribute, audience):
            value = None
        is_match = None if value is _MISSING else _evaluate_comparison(value, rule)
        if is_match is None:
            rule_text = (
                f"{rule.attribute} {rule.comparison} {'' if rule.value is None else rule.value}".strip()
            )
            return UnknownMembership(
                Translatable(
                    "The rule “{rule}” of the audience “{audience}” cannot be evaluated.",
                    rule=rule_text,
                    audience=audience.name,
                )
            )
        return is_match

    return (
        _combine_results(map(evaluate_rule, audience.rules), audience.match == "any")
        if audience.rules
        else True
    )


def _combine_results(
    results: Iterable[bool | UnknownMembership], deciding_value: bool
) -> bool | UnknownMembership:
    """Combine `results` in three-valued logic: OR if `deciding_value` is True, AND if it is False."""
    all_results = list(results)
    if deciding_value in all_results:
        return deciding_value
    return next(
        (result for result in all_results if isinstance(result, UnknownMembership)), not deciding_value
    )


def _get_profile_attributes(customer: Customer) -> dict[str, Any]:
    """Return the profile and company fields of `customer`, under each name that a rule may use for them."""
    company = customer.company
    return {
        "name": customer.name,
        "email": customer.email,
        "role": customer.role,
        **dict.fromkeys(("customer_id", "external_id", "user_id"), customer.customer_id),
        "tag": list(customer.tags),
        "tags": list(customer.tags),
        **dict.fromkeys(("company", "company.name"), company and company.name),
        **{
            f"company.{name}".casefold(): value
            for name, value in (company.attributes if company else {}).items()
        },
    }


def _is_unset_when_absent(attribute: str, audience: Audience) -> bool:
    """Return whether a missing `attribute` counts as unset rather than as unknown.

    A rule synced from Intercom can depend on data that its API does not expose, such as segments or page
    visits.
    """
    if attribute.startswith((CONVERSATION_PREFIX, "brand")):
        return False
    return audience.intercom is None or _CUSTOM_PREFIX in attribute


def _normalize_text(value: Any) -> str:
    return normalize_name(str(int(value) if isinstance(value, float) and value.is_integer() else value))


def _parse_number(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None


def _is_equal(actual: Any, expected: Any) -> bool:
    """Compare a string with a number numerically, and all else as text: "19.90" equals 19.9, but not "19.9"."""
    if {type(actual), type(expected)} in ({str, float}, {str, int}):
        with suppress(InvalidOperation):
            return Decimal(str(actual)) == Decimal(str(expected))
    return _normalize_text(actual) == _normalize_text(expected)


def _list_alternatives(value: Any) -> list[Any]:
    """Return the candidates of an "in" rule. A string gives itself and its comma- or newline-separated parts."""
    if isinstance(value, str):
        return [value, *(part for part in re.split(r"[,\n]", value) if part.strip())]
    return value if isinstance(value, list) else [value]


def _create_numeric_comparison(compare: Callable[[float, float], bool]) -> Callable[[Any, Any], bool]:
    return lambda actual, expected: compare(float(actual), float(expected))


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "eq": _is_equal,
    "in": lambda actual, expected: any(_is_equal(actual, item) for item in _list_alternatives(expected)),
    "contains": lambda actual, expected: _normalize_text(expected) in _normalize_text(actual),
    "starts_with": lambda actual, expected: _normalize_text(actual).startswith(_normalize_text(expected)),
    "ends_with": lambda actual, expected: _normalize_text(actual).endswith(_normalize_text(expected)),
    "known": lambda actual, _: actual != "",
    "gt": _create_numeric_comparison(operator.gt),
    "gte": _create_numeric_comparison(operator.ge),
    "lt": _create_numeric_comparison(operator.lt),
    "lte": _create_numeric_comparison(operator.le),
}
_NEGATED_COMPARISONS = {"ne": "eq", "not_in": "in", "not_contains": "contains", "unknown": "known"}


def _evaluate_comparison(value: Any, rule: Rule) -> bool | None:
    """Return whether `value` satisfies `rule`, or None if the comparison is unknown or does not apply to it."""
    compare = _COMPARISONS.get(_NEGATED_COMPARISONS.get(rule.comparison, rule.comparison))
    if compare is None:
        return None
    values = value if isinstance(value, list) else [] if value is None else [value]
    try:
        return any(compare(actual, rule.value) for actual in values) != (
            rule.comparison in _NEGATED_COMPARISONS
        )
    except TypeError, ValueError:
        return None
