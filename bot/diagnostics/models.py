"""Probes each role's model with the schemas, prompts and options that the role uses."""

import asyncio
from dataclasses import replace

import prompts
from bot.content import fixes
from bot.diagnostics.findings import Finding, FindingState
from bot.judge import readings
from bot.judge.criteria import CriterionAnalysis
from bot.llm.client import MODEL_ROLES, ROLE_NAMES, Model, StructuredOutput, describe_missing_model
from bot.llm.errors import RECOMMENDED_MODEL, ModelError
from bot.llm.messages import Tool, UserMessage
from bot.llm.usage import UsageTracker
from bot.operator.intents import Understood
from bot.operator.schedule_fields import ScheduleFields
from bot.replays import check_suggestions
from bot.replays.reply_selection import ReplyChoice
from bot.retrieval.query_writer import QueryWriter, format_request
from bot.services.context import Context
from bot.simulation import customer
from bot.simulation.agents import builtin
from storage.domain.base import shorten_text
from storage.domain.messages import Translatable, join_messages
from storage.domain.results import ModelRole
from storage.domain.simulations import Message

_CONVERSATION = 'Customer: "How long do refunds take?"\nAgent: "Refunds take 5 days."'


class _EvalQuery(StructuredOutput):
    name: str


def _get_sample_requests(role: ModelRole) -> list[tuple[type[StructuredOutput], str, str]]:
    """Return a schema, a system prompt and a user message for each kind of request that `role` makes."""
    match role:
        case "agent":
            system_prompt = f"{prompts.load_prompt('agent')}\n\n{prompts.load_prompt('agent_steps')}"
            return [
                (builtin.create_step_schema(tuple(builtin.STEP_FIELDS)), system_prompt, 'Customer: "Hello"')
            ]
        case "customer":
            message = f'Brief: "Say thanks."\n\n{_CONVERSATION}'
            return [
                (customer.Next, prompts.load_prompt("customer"), message),
                (
                    customer.Review,
                    prompts.load_prompt("customer_review"),
                    f'{message}\n\nNext message: "Thanks."\nNew values: []',
                ),
            ]
        case "judge":
            message = f'Conversation:\n{_CONVERSATION}\n\nCriteria:\n1. "Says how long refunds take"'
            return [
                (CriterionAnalysis, prompts.load_prompt("criterion"), '"Says how long refunds take"'),
                (readings.create_readings_schema(1), prompts.load_prompt("judge"), message),
                (readings.ProhibitionReading, prompts.load_prompt("judge_prohibition"), message),
                (
                    readings.GroundingReading,
                    prompts.load_prompt("judge_grounding"),
                    f'Sources:\n"Refunds take 5 days."\n\n{message}',
                ),
            ]
        case "operator":
            return [
                (Understood, prompts.load_prompt("operator"), '"Which Evals are there?"'),
                (ScheduleFields, prompts.load_prompt("schedule"), '"Run Refunds every day at 9."'),
                (check_suggestions.Drafts, prompts.load_prompt("draft_checks"), _CONVERSATION),
                (
                    check_suggestions.CorrectionChecks,
                    prompts.load_prompt("correction_checks"),
                    f'{_CONVERSATION}\n\nCorrection: "They take 3 days."',
                ),
                (
                    ReplyChoice,
                    prompts.load_prompt("choose_reply"),
                    _CONVERSATION.replace("Agent", "[1] Agent"),
                ),
                (fixes.create_edit_schema(()), prompts.load_prompt("fix"), _CONVERSATION),
            ]


async def probe_models(ctx: Context) -> list[Finding]:
    """Return one finding for each role. Roles with the same model and the same result share a finding."""
    # Retries are disabled, so that a finding reports the provider's first error at once.
    models = [replace(ctx.models.get_model(role), retry_timeout_seconds=0) for role in MODEL_ROLES]
    roles_by_result: dict[tuple[str | None, FindingState, str], list[ModelRole]] = {}
    for model, (state, text) in zip(models, await asyncio.gather(*map(_probe_model, models)), strict=True):
        roles_by_result.setdefault((model.name, state, text), []).append(model.role)
    return [
        Finding(_format_subject(name, roles), state, text, tuple(roles))
        for (name, state, text), roles in roles_by_result.items()
    ]


def _format_subject(model_name: str | None, roles: list[ModelRole]) -> str:
    role_names = [ROLE_NAMES[role] for role in roles]
    if model_name:
        return Translatable("Model {name} ({roles})", name=model_name, roles=role_names)
    return Translatable("Model ({roles})", roles=role_names)


async def _probe_model(model: Model) -> tuple[FindingState, str]:
    if model.endpoint is None:
        return "note", describe_missing_model()
    try:
        for schema, system_prompt, message in _get_sample_requests(model.role):
            await model.generate_output(schema, system_prompt, message, UsageTracker())
        if model.role != "customer":
            request = format_request('"Refunds"', [Message(role="customer", text="I want my money back.")])
            await QueryWriter().write_queries(model, request, UsageTracker())
    except ModelError as error:
        return "broken", _describe_error(error)
    provider = await model.endpoint.get_provider()
    notes = []
    if model.role == "operator" and not model.is_local:
        tool = Tool("find_eval", "Find an Eval by name.", _EvalQuery)
        try:
            await model.generate_with_tools(
                [tool], "Use the tool.", [UserMessage("Find the Eval Refunds.")], UsageTracker()
            )
        except ModelError as error:
            notes.append(Translatable("A request with tools failed. {cause}", cause=_describe_error(error)))
    if "reasoning_effort" in provider.rejected_parameters:
        notes.append(Translatable("It rejects EVALDESK_REASONING_EFFORT, so requests are sent without it."))
    if provider.profile.get("status") == "deprecated":
        notes.append(
            Translatable(
                "Its provider has deprecated it. Choose a current model, such as {example}.",
                example=RECOMMENDED_MODEL,
            )
        )
    return "note" if notes else "ok", join_messages(
        " ", [Translatable("Answers with each role's schema and options."), *notes]
    )


def _describe_error(error: ModelError) -> str:
    if error.provider_message:
        return Translatable(
            "{cause} The provider says: {provider_message}",
            cause=error.cause,
            provider_message=shorten_text(error.provider_message, 400),
        )
    return error.cause
