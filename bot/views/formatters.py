"""Formats documents, differences and results as text for Slack, the terminal and the console."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args

from rapidfuzz.distance import Postfix, Prefix

from bot.i18n.translator import Translator
from bot.runs import replay_status_text
from bot.runs.findings import ComparisonFindings, SimulationComparison
from bot.runs.statistics import TrialStatistics
from bot.views import schedule_formatters
from bot.views.blocks import BeforeAfter
from storage.domain.base import shorten_text
from storage.domain.documents import Difference, DocumentBody
from storage.domain.erased_names import restore_erased_name
from storage.domain.json_sources import HasJsonSources
from storage.domain.kind_names import describe_document, describe_edit
from storage.domain.messages import Translatable, create_context_message, create_plural_message
from storage.domain.results import VERDICTS, CheckResult, ModelRole, Result, TerminationReason, Usage, Verdict
from storage.domain.schedules import Schedule
from storage.domain.simulations import Handoff, ReplyCheck, Simulation

_DIFF_CONTEXT_LENGTH = 80
_TERMINATION_DESCRIPTIONS: dict[TerminationReason, Translatable] = {
    "replied": Translatable("One reply, as there are no follow-up instructions"),
    "resolved": Translatable("Fin resolved the conversation"),
    "closed": Translatable("Fin ended the conversation"),
    "handoff": Translatable("Fin handed off"),
    "customer_left": Translatable("The customer left"),
    "max_replies": Translatable("The limit of replies was reached"),
    "agent_error": Translatable("The agent returned an error"),
    "customer_error": Translatable("The simulated customer returned an error"),
    "not_played": create_context_message("termination reason", "Not run"),
    "stopped": create_context_message("termination reason", "Stopped"),
}
_HANDOFF_DESCRIPTIONS: dict[str | None, Translatable] = {
    "team": Translatable("Fin handed off to a team or teammate"),
    "workflow": Translatable("Fin handed off to a workflow"),
}
_MODEL_ROLE_LABELS: dict[ModelRole, Translatable] = {
    "agent": create_context_message("model role", "agent"),
    "customer": create_context_message("model role", "customer"),
    "judge": create_context_message("model role", "judge"),
    "operator": create_context_message("model role", "operator"),
}
# The fields whose values are enumerated, and the label of each value.
_ENUMERATED_FIELDS = ("channel", "channels", "match", "role")
_VALUE_LABELS = {
    "chat": create_context_message("field value", "chat"),
    "email": create_context_message("field value", "email"),
    "all": create_context_message("field value", "all"),
    "any": create_context_message("field value", "any"),
    "user": create_context_message("field value", "user"),
    "lead": create_context_message("field value", "lead"),
}
# The number of simulations that have a verdict or a comparison outcome.
_COUNT_MESSAGE_FACTORIES: dict[str, Callable[[int], Translatable]] = {
    "passed": lambda count: create_plural_message("{count} passed", "{count} passed", count),
    "failed": lambda count: create_plural_message("{count} failed", "{count} failed", count),
    # The verdict's name is invariant, so its id must differ from that of the console's "{count} errors".
    "error": lambda count: create_plural_message("{number} error", "{number} error", count, number=count),
    "unverifiable": lambda count: create_plural_message(
        "{count} unverifiable", "{count} unverifiable", count
    ),
    "broken": lambda count: create_plural_message("{count} broken", "{count} broken", count),
    "fixed": lambda count: create_plural_message("{count} fixed", "{count} fixed", count),
    "unproven": lambda count: create_plural_message(
        "{count} passing, no fix proven", "{count} passing, no fix proven", count
    ),
    "not_distinguishable": lambda count: create_plural_message(
        "{count} not distinguishable", "{count} not distinguishable", count
    ),
    "unchanged": lambda count: create_plural_message("{count} unchanged", "{count} unchanged", count),
    "not_compared": lambda count: create_plural_message(
        "{count} not compared", "{count} not compared", count
    ),
}


def format_check_lines(translator: Translator, simulation: Simulation) -> list[str]:
    """Return a numbered line for each check of `simulation`."""
    lines = []
    for check_number, check in enumerate(simulation.checks, 1):
        text = translator.format_labeled_text(translator.get_term(check.kind), check.subject)
        if isinstance(check, ReplyCheck) and check.suggested:
            text = translator.translate("{check} (suggested)", check=text)
        lines.append(f"{check_number}. {text}")
    return lines


def _format_handoff_check(translator: Translator, handoff: str, *, is_default: bool) -> str:
    label = translator.get_term(handoff)
    return translator.translate("{check}, the default check", check=label) if is_default else label


def describe_expected_handoff(translator: Translator, simulation: Simulation) -> str | None:
    """Return the label of the handoff that `simulation` expects, or None if it has no handoff check."""
    if simulation.expected_handoff is None:
        return None
    return _format_handoff_check(
        translator, simulation.expected_handoff, is_default=simulation.has_default_check
    )


def format_check_label(translator: Translator, check: CheckResult) -> str:
    """Return a label that states what `check` expected."""
    if check.kind == "handoff" and check.subject in get_args(Handoff):
        return _format_handoff_check(translator, check.subject, is_default=check.default)
    if check.kind in ("reply", "handoff"):
        return check.subject
    return translator.format_labeled_text(translator.get_term(check.kind), check.subject)


def summarize_result(translator: Translator, result: Result | None) -> str:
    """Return the check that decided the verdict of `result` with its reason, or else the result's own reason."""
    if result is None:
        return ""
    deciding_check = next((check for check in result.checks if check.verdict == result.verdict), None)
    if deciding_check is None or (result.verdict == "passed" and not deciding_check.default):
        return translator.localize(result.reason)
    label = format_check_label(translator, deciding_check).rstrip(".")
    return shorten_text(translator.format_labeled_text(label, deciding_check.reason), 300)


def describe_termination(result: Result) -> Translatable:
    """Return a description of why the conversation in `result` ended."""
    destination = result.turns[-1].handoff if result.ending == "handoff" and result.turns else None
    return _HANDOFF_DESCRIPTIONS.get(destination, _TERMINATION_DESCRIPTIONS[result.ending])


def describe_fields(
    translator: Translator,
    body: DocumentBody | None,
    eval_names: Mapping[str, str],
    customer_names: Mapping[str, str] = frozendict(),
) -> dict[str, str]:
    """Return the display text of each field of `body` that differs from its default, by the field's label.

    `eval_names` is keyed by Eval key, and `customer_names` by the customer identifier that a simulation
    stores.
    """
    field_texts = _format_field_values(translator, body, eval_names, customer_names)
    return {translator.get_field_label(field): text for field, text in field_texts.items()}


def format_field_lines(translator: Translator, fields: Mapping[str, str]) -> str:
    """Return a "label: text" line for each entry of `fields`."""
    return "\n".join(translator.format_labeled_text(label, text) for label, text in fields.items())


def _format_field_values(
    translator: Translator,
    body: DocumentBody | None,
    eval_names: Mapping[str, str],
    customer_names: Mapping[str, str],
) -> dict[str, str]:
    """Return the texts of `describe_fields`, by field name."""
    if body is None:
        return {}
    if isinstance(body, Schedule):
        return {
            "eval": eval_names.get(body.eval, body.eval),
            **schedule_formatters.format_field_values(translator, body),
        }
    fields: dict[str, Any] = body.model_dump(
        mode="json", exclude_defaults=True, exclude={"replay", "intercom", "json_sources"}
    )
    if "eval" in fields:
        fields["eval"] = eval_names.get(fields["eval"], fields["eval"])
    for field in fields.keys() & _ENUMERATED_FIELDS:
        values = fields[field] if isinstance(fields[field], list) else [fields[field]]
        fields[field] = [translator.localize(_VALUE_LABELS[value]) for value in values]
    if isinstance(body, Simulation):
        fields |= {
            "checks": "\n".join(format_check_lines(translator, body)),
            "handoff": describe_expected_handoff(translator, body),
        }
        if body.customer:
            fields["customer"] = translator.localize(customer_names.get(body.customer, body.customer))
        if body.time:
            fields["time"] = translator.format_time(body.time)
        if body.require:
            fields["require"] = translator.translate(
                "{passes} of {total}", passes=body.require.passes, total=body.require.of
            )
    if "name" in fields:
        fields["name"] = translator.localize(restore_erased_name(fields["name"]))
    return {field: _format_value(value) for field, value in fields.items() if value not in (None, "")}


def _format_value(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "\n".join(value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def format_difference_title(translator: Translator, difference: Difference) -> str:
    """Return the heading of `difference`, such as: Edit simulation “Late refund”."""
    body = difference.after or difference.before
    kind = "replay" if isinstance(body, Simulation) and body.replay else difference.kind
    name = body.describe_triggers() if isinstance(body, Schedule) else difference.name
    return translator.localize(describe_edit(difference.verb, describe_document(kind, name)))


def create_field_diffs(
    translator: Translator,
    difference: Difference,
    eval_names: Mapping[str, str],
    customer_names: Mapping[str, str] = frozendict(),
) -> list[BeforeAfter]:
    """Return a block for each field that `difference` changes, or an empty list for a deletion."""
    if difference.after is None:
        return []
    old_fields, new_fields = (
        _format_field_values(translator, body, eval_names, customer_names)
        for body in (difference.before, difference.after)
    )
    get_label: Callable[[str], str] = translator.get_field_label
    if old_fields == new_fields and isinstance(difference.after, HasJsonSources):
        # The values are equal, so only the formatting of their JSON source text, keyed by its path, can differ.
        old_fields, new_fields = (
            getattr(body, "json_sources", {}).copy() for body in (difference.before, difference.after)
        )
        get_label = str
    # Drop the old run times, so that an edited schedule always shows its next run times.
    old_fields.pop("next_run_times", None)
    return [
        BeforeAfter(label=get_label(field), **_trim_common_text(old_fields.get(field), new_fields.get(field)))
        for field in new_fields | old_fields
        if old_fields.get(field) != new_fields.get(field)
    ]


def _trim_common_text(before: str | None, after: str | None) -> dict[str, Any]:
    """Return `before` and `after` with a long common prefix or suffix cut to _DIFF_CONTEXT_LENGTH characters."""
    if before and after:
        prefix_length = Prefix.similarity(before, after)
        suffix_length = Postfix.similarity(before[prefix_length:], after[prefix_length:])
        trimmed_start, trimmed_end = (
            max(0, common_length - _DIFF_CONTEXT_LENGTH) if common_length > 2 * _DIFF_CONTEXT_LENGTH else 0
            for common_length in (prefix_length, suffix_length)
        )
        before, after = (
            "…" * bool(trimmed_start)
            + text[trimmed_start : len(text) - trimmed_end]
            + "…" * bool(trimmed_end)
            for text in (before, after)
        )
    return {"before": before, "after": after}


def format_simulation_count(
    translator: Translator, simulation_count: int, details: Iterable[str] = ()
) -> str:
    """Return a text such as "3 simulations", followed by any `details`."""
    count_text = translator.translate_plural("{count} simulation", "{count} simulations", simulation_count)
    details_text = " · ".join(map(translator.localize, details))
    return translator.format_labeled_text(count_text, details_text) if details_text else count_text


def describe_count(key: str, count: int) -> Translatable:
    """Return a text such as "2 passed", for `count` simulations with the verdict or comparison outcome `key`."""
    return _COUNT_MESSAGE_FACTORIES[key](count)


def format_verdict_counts(translator: Translator, counts: Mapping[Verdict, int]) -> str:
    """Return the total number of simulations and the number with each verdict in `counts`."""
    details = [describe_count(verdict, counts.get(verdict, 0)) for verdict in VERDICTS]
    return format_simulation_count(translator, sum(counts.values()), details)


def describe_trial_progress(translator: Translator, done_count: int, trial_count: int) -> str:
    """Return a progress text such as "3 of 10 trials done"."""
    return translator.translate_plural(
        "{count} of {total} trials done", "{count} of {total} trials done", done_count, total=trial_count
    )


def format_pass_rate(translator: Translator, statistics: TrialStatistics) -> str:
    """Return the pass count, confidence interval and pass^k of `statistics`, or "" for fewer than two trials.

    The interval and pass^k cover only the graded trials.
    """
    trial_count = len(statistics.verdicts)
    if trial_count < 2:
        return ""
    parts = [
        translator.translate_plural(
            "{count} of {total} trials passed",
            "{count} of {total} trials passed",
            statistics.passed_count,
            total=trial_count,
        )
    ]
    if ungraded_count := trial_count - statistics.graded_count:
        parts.append(translator.translate_plural("{count} not graded", "{count} not graded", ungraded_count))
    k = min(3, statistics.graded_count)
    if k and (pass_k := statistics.compute_pass_k(k)) is not None:
        parts[-1] += f" ({'–'.join(map(translator.format_percent, statistics.confidence_interval))})"
        parts.append(f"pass^{k} {translator.format_percent(pass_k)}")
    if statistics.is_flaky:
        parts.append(translator.translate("flaky"))
    return ", ".join(parts)


def format_usage(translator: Translator, usage_by_role: Mapping[ModelRole, Usage]) -> str:
    """Return the call and token counts of each model role."""
    return ", ".join(
        translator.translate(
            "{role} {calls} / {tokens}",
            role=_MODEL_ROLE_LABELS[role],
            calls=create_plural_message("{count} call", "{count} calls", usage.calls),
            tokens=create_plural_message(
                "{number} token",
                "{number} tokens",
                usage.tokens,
                number=translator.format_number(usage.tokens),
            ),
        )
        for role, usage in usage_by_role.items()
    )


def format_outcome_counts(translator: Translator, findings: ComparisonFindings) -> str:
    """Return the number of simulations with each comparison outcome, such as fixed, broken and unchanged."""
    counts: dict[str, int] = {str(outcome): count for outcome, count in findings.counts.items()}
    counts |= {"fixed": counts["fixed"] - findings.unproven_count, "unproven": findings.unproven_count}
    # Show zero counts only if a simulation was compared; otherwise "0 broken" would be misleading.
    always_shown = ("fixed", "broken", "unchanged") * (counts["not_compared"] < findings.simulation_count)
    details = [
        describe_count(outcome, count)
        for outcome, count in counts.items()
        if count or outcome in always_shown
    ]
    return format_simulation_count(
        translator, findings.simulation_count, details or [Translatable("none run")]
    )


def format_simulation_outcome(translator: Translator, simulation_comparison: SimulationComparison) -> str:
    """Return one simulation's comparison outcome, with the pass counts of both sides and any replay status."""
    pass_counts = " → ".join(
        f"{side.passed_count}/{side.graded_count}" if side.graded_count else "–"
        for side in (simulation_comparison.before, simulation_comparison.after)
    )
    details = [pass_counts]
    if simulation_comparison.outcome in ("fixed", "broken") and not simulation_comparison.is_confirmed:
        details.append(translator.translate("seen once"))
    if simulation_comparison.is_stale:
        details.append(translator.translate("content changed since"))
    text = translator.get_term(
        "unproven" if simulation_comparison.is_unproven_fix else simulation_comparison.outcome
    )
    if simulation_comparison.before.graded_count or simulation_comparison.after.graded_count:
        text += f" ({', '.join(details)})"
    replay_state = simulation_comparison.replay_state
    if replay_state is None or (replay_state.is_fixed and simulation_comparison.outcome == "fixed"):
        return text
    return f"{translator.localize(replay_status_text.get_label(replay_state.status))} · {text}"
