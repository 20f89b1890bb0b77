"""Drafts reply checks from the messages after Fin's reply, from articles, or from a teammate's correction."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pydantic import Field

import prompts
from bot.judge.grader import ModelJudge
from bot.llm.client import StructuredOutput
from bot.llm.errors import ModelError
from bot.llm.usage import UsageTracker
from bot.replays.conversations import ReplayPoint
from bot.runs import original_grading
from bot.services.context import Context
from bot.text.prompt_formatting import encode_json, encode_json_lines, format_transcript
from bot.text.quote_matching import find_numbers, find_quote
from storage.domain.base import MAX_MESSAGE_LENGTH, sanitize_text, shorten_text
from storage.domain.errors import UserError
from storage.domain.results import CheckResult
from storage.domain.simulations import Message, ReplyCheck, Simulation

INTERACTIVE_TIMEOUT_SECONDS = 15  # the maximum time that a user waits for drafted checks
MAX_LATER_MESSAGES = 8
MAX_CONTEXT_MESSAGES = 3
MAX_CHECK_CHARACTERS = 300


class Draft(StructuredOutput):
    quote: str
    fact: str  # precedes `check`; otherwise a small model writes a check about who was wrong
    check: str


class Drafts(StructuredOutput):
    checks: list[Draft] = Field(max_length=3)


class CorrectionChecks(StructuredOutput):
    requirements: list[str] = Field(max_length=3)


@dataclass(frozen=True)
class DraftedChecks:
    """Checks drafted for a replay. `original_results` holds the judge's results on the original reply, if any."""

    checks: Sequence[ReplyCheck] = ()
    original_results: Sequence[CheckResult] = ()


def _get_timeout_seconds(ctx: Context) -> float | None:
    """Return the timeout for interactive drafting, or None if the operator or judge model runs locally."""
    is_local = ctx.models.get_model("operator").is_local or ctx.models.get_model("judge").is_local
    return None if is_local else INTERACTIVE_TIMEOUT_SECONDS


async def _grade_drafts(ctx: Context, simulation: Simulation, criteria: Sequence[str]) -> list[CheckResult]:
    """Grade the original reply of `simulation` against `criteria`."""
    if not criteria:
        return []
    # This judge stores no analysis, because erasure could not locate the analysis of a discarded draft.
    judge = ModelJudge(ctx.models.get_model("judge"))
    return await original_grading.judge_original(ctx, simulation, criteria, judge, UsageTracker())


async def draft_checks(
    ctx: Context, replay_point: ReplayPoint, simulation: Simulation, *, is_interactive: bool = False
) -> DraftedChecks:
    """Draft checks that the original reply of `simulation` fails.

    The result is empty if no operator model is configured, the model fails, or an interactive call times out.
    """
    if ctx.settings.get_model_name("operator"):
        with suppress(ModelError, TimeoutError):
            async with asyncio.timeout(_get_timeout_seconds(ctx) if is_interactive else None):
                return await _draft_from_best_evidence(ctx, replay_point, simulation)
    return DraftedChecks()


async def _draft_from_best_evidence(
    ctx: Context, replay_point: ReplayPoint, simulation: Simulation
) -> DraftedChecks:
    """Draft checks from later messages. If that yields none and the rating is poor, use help center passages."""
    conversation = replay_point.conversation
    later_messages = [
        Message(role=part.role, text=part.text)
        for part in replay_point.later_parts
        if part.role in ("customer", "teammate") and part.text
    ][:MAX_LATER_MESSAGES]
    if conversation.rating_remark:
        later_messages.append(Message(role="customer", text=conversation.rating_remark))
    evidence = f"Evidence, from afterwards:\n{format_transcript(later_messages)}"
    drafted_checks = await _draft_from_evidence(
        ctx, simulation, evidence, [message.text for message in later_messages]
    )
    if drafted_checks.checks or not conversation.is_poorly_rated:
        return drafted_checks
    agent_context = await original_grading.create_main_agent_context(ctx, simulation, "operator")
    passages = await agent_context.find_passages([], UsageTracker())
    passage_texts = [f"{passage.article.title}: {passage.text}" for passage in passages]
    return await _draft_from_evidence(
        ctx, simulation, f"Evidence, from the help center:\n{encode_json_lines(passage_texts)}", passage_texts
    )


async def _draft_from_evidence(
    ctx: Context, simulation: Simulation, evidence: str, evidence_texts: Sequence[str]
) -> DraftedChecks:
    """Draft checks from the prompt section `evidence`. Each draft must quote one of `evidence_texts`."""
    if not evidence_texts:
        return DraftedChecks()
    original_reply = original_grading.get_original_reply(simulation)
    prompt = f"Before:\n{format_transcript(simulation.initial_messages[-MAX_CONTEXT_MESSAGES:])}\n\nFin's reply: {encode_json(original_reply)}\n\n{evidence}"
    drafts = await ctx.models.get_model("operator").generate_output(
        Drafts, prompts.load_prompt("draft_checks"), prompt, UsageTracker()
    )
    criteria_by_fact: dict[str, str] = {}
    for draft in drafts.checks:
        # Reject a hallucinated check: its quote must be in the evidence, and its numbers in the prompt.
        if (
            (criterion := shorten_text(sanitize_text(draft.check), MAX_CHECK_CHARACTERS))
            and find_quote(draft.quote, evidence_texts)
            and find_numbers(criterion).keys() <= find_numbers(prompt).keys()
        ):
            criteria_by_fact.setdefault(draft.fact, criterion)
    criteria, failures = list(dict.fromkeys(criteria_by_fact.values())), []
    if original_reply:
        failures = [
            result for result in await _grade_drafts(ctx, simulation, criteria) if result.verdict == "failed"
        ]
        criteria = [failure.subject for failure in failures]
    return DraftedChecks([ReplyCheck(reply=criterion, suggested=True) for criterion in criteria], failures)


async def convert_correction(ctx: Context, simulation: Simulation, correction: str) -> DraftedChecks:
    """Convert `correction`, which states what Fin should have said, into reply checks.

    If the model returns no usable check, `correction` itself is the check. Raise UserError if it is empty or
    longer than MAX_MESSAGE.
    """
    correction = sanitize_text(correction).strip()
    if not 0 < len(correction) <= MAX_MESSAGE_LENGTH:
        raise UserError(
            "Write what Fin should have said, in 1 to {maximum:,} characters.",
            maximum=MAX_MESSAGE_LENGTH,
        )
    prompt = f"{format_transcript(simulation.initial_messages[-MAX_CONTEXT_MESSAGES:])}\n\nCorrection: {encode_json(correction)}"
    with suppress(ModelError, TimeoutError):
        async with asyncio.timeout(_get_timeout_seconds(ctx)):
            response = await ctx.models.get_model("operator").generate_output(
                CorrectionChecks, prompts.load_prompt("correction_checks"), prompt, UsageTracker()
            )
            requirements = (
                shorten_text(sanitize_text(text), MAX_CHECK_CHARACTERS) for text in response.requirements
            )
            criteria = list(dict.fromkeys(filter(None, requirements)))
            criteria_numbers = find_numbers("\n".join(criteria)).keys()
            if find_numbers(correction).keys() <= criteria_numbers <= find_numbers(prompt).keys():
                results = [
                    result
                    for result in await _grade_drafts(ctx, simulation, criteria)
                    if result.verdict != "passed"
                ]
                if results:
                    return DraftedChecks([ReplyCheck(reply=result.subject) for result in results], results)
    return DraftedChecks([ReplyCheck(reply=correction)])
