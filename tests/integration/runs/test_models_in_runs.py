"""Tests for hosted models in runs and in `evaldesk doctor`, against the fake model server."""

import json

import pytest

from bot.diagnostics.models import probe_models
from bot.llm.errors import RECOMMENDED_MODEL
from tests.fakes.model import create_agent_reply
from tests.fakes.provider_rules import ProviderError
from tests.harness.messages import has_message
from tests.samples import ARTICLE, QUESTION


@pytest.mark.parametrize("name", [RECOMMENDED_MODEL, "anthropic:claude-opus-5-6"])
async def test_current_model_works_with_defaults_and_schemas_contain_no_user_text(unstarted_harness, name):
    harness = await unstarted_harness.start_app(EVALDESK_MODEL=name)
    procedure = {"name": 'Return a 27" monitor', "when": "Always", "steps": ["Apologise"]}
    harness.model.script_responses(
        "agent",
        {"start_procedure": "Return"},
        {"start_procedure": 'return a 27" Monitor'},
        create_agent_reply("Refunds take 5 days."),
    )
    checks = [*QUESTION["checks"], {"procedure_triggered": procedure["name"]}]
    result = await harness.run_simulation(
        {**QUESTION, "checks": checks}, procedures=[procedure], articles=[ARTICLE]
    )
    assert result.verdict == "passed"
    assert 'There is no procedure "Return"' in harness.model.get_calls("agent")[1]["prompt"]
    assert "monitor" not in json.dumps([call["schema"] for call in harness.model.calls])

    harness.model.script_responses("agent", *[{"start_procedure": "Refund"}] * 3)
    assert (await harness.run_simulation({**QUESTION, "checks": checks})).verdict == "error"

    harness.model.expect_calls()  # The probe makes every kind of request.
    harness.model.calls.clear()
    harness.model.request_counts.clear()
    assert [(finding.subject, finding.state) for finding in await probe_models(harness.ctx)] == [
        (f"Model {name} (agent, customer, judge, operator)", "ok")
    ]
    assert {call["role"] for call in harness.model.calls} >= {
        "agent",
        "customer",
        "judge",
        "operator",
        "fix",
        "tools",
    }
    assert harness.model.request_counts.total() == len(harness.model.calls), "no request was rejected"


async def test_doctor_reports_the_role_and_cause_of_each_model_failure(unstarted_harness):
    harness = await unstarted_harness.start_app(
        serve=False,
        EVALDESK_AGENT_MODEL="openai:gpt-5-mini",
        EVALDESK_CUSTOMER_MODEL="openai:gpt-4.1",
        EVALDESK_OPERATOR_MODEL="openai:rate-limited",
    )
    harness.model.script_responses("judge", ProviderError(400, "This server lacks minItems."))
    harness.model.script_responses("operator", ProviderError(429, headers={"Retry-After": "60"}))
    agent_finding, customer_finding, judge_finding, operator_finding = await probe_models(harness.ctx)
    assert agent_finding.state == "broken" and RECOMMENDED_MODEL in agent_finding.text
    assert customer_finding.state == "note"
    assert has_message(
        customer_finding.text, "Its provider has deprecated it. Choose a current model, such as {example}."
    )
    assert judge_finding.state == "broken" and "lacks minItems" in judge_finding.text
    assert operator_finding.state == "broken"
    assert has_message(
        operator_finding.text, "{model} is rate limited (HTTP {status}). Try again later. {hint}."
    )


@pytest.mark.parametrize("uses_own_agent", [False, True])
async def test_oversized_history_is_unverifiable_without_calling_the_agent_or_judge(
    unstarted_harness, uses_own_agent
):
    harness = await unstarted_harness.start_app(
        EVALDESK_AGENT=unstarted_harness.agent.url if uses_own_agent else "builtin"
    )
    history = [{"role": "customer", "text": "x" * 20_000}] * 26
    result = await harness.run_simulation(
        {"replay": {"conversation": "1", "history": history}, "checks": QUESTION["checks"]}
    )
    assert result.verdict == "unverifiable"
    assert has_message(
        result.reason,
        "The history has {character_count:,} characters, and the limit is {limit:,}. Replay an earlier reply.",
        limit="500,000",
    )
    assert not harness.model.request_counts and not harness.agent.request_counts
