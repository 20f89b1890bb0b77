"""Model provider errors: which are retried, which are billed, and the cause that each ModelError reports."""

import asyncio
import time

import pytest

from bot.llm.error_classification import (
    CONTENT_FILTERED,
    CONTEXT_EXCEEDED,
    REFUSED,
    TRUNCATED,
    classify_call_error,
)
from bot.llm.errors import ModelError, ProviderUnavailableError, RateLimitError
from bot.llm.usage import TokenBudget, UsageTracker
from tests.fakes.model import ModelOutput
from tests.fakes.provider_rules import ProviderError
from tests.harness.app import reserve_port
from tests.harness.messages import list_message_ids, raises_message
from tests.unit.llm.support import ANTHROPIC, OPENAI, OPENAI_RESPONSES, generate_ready_output

PARAMETRIZE_ENDPOINTS = pytest.mark.parametrize("model_name", [OPENAI, OPENAI_RESPONSES, ANTHROPIC])
ACCESS_DENIED = "{model} denied access (HTTP 403). {hint}."
INVALID_MODEL_NAME = "{model} is not a model name. Write provider:name, such as {example}, or local."
KEY_REJECTED = "{model} rejected the API key (HTTP {status}). {hint}."
NO_CREDIT = "{model} has no credit left, or has reached a spend limit. Check the provider's billing page."
RATE_LIMITED = "{model} is rate limited (HTTP {status}). Try again later. {hint}."
RATE_LIMITED_FOR_MINUTES = "{model} is rate limited for another {count} minute (HTTP {status})."
SERVER_ERROR = "{model} has a server error (HTTP {status}). Try again later."


@PARAMETRIZE_ENDPOINTS
async def test_a_transient_fault_is_retried_and_not_billed(fake_model, model_name):
    fake_model.script_responses("ready", ProviderError(429, headers={"retry-after-ms": "10"}))
    for fault in (None, 500, "invalid body", "disconnect"):
        fake_model.inject_fault("/v1", fault, times=bool(fault))
        assert (
            await generate_ready_output(fake_model.models, model_name, usage_tracker := UsageTracker())
        ).ready
        assert (usage_tracker.usage["judge"].calls, usage_tracker.usage["judge"].tokens) == (1, 110)
    assert fake_model.request_counts.total() == 8


@pytest.mark.parametrize(
    ("model_name", "failures"),
    [
        (
            OPENAI,
            [
                (ProviderError(401), KEY_REJECTED, "OPENAI_API_KEY"),
                (ProviderError(403), ACCESS_DENIED, "OPENAI_API_KEY"),
                (
                    ProviderError(404, code="model_not_found"),
                    "{model} is unknown to its provider, or has been shut down (HTTP 404). Check its name, and that the key's account may use it. A current model is {example}.",
                ),
                (ProviderError(404), "Check the path in {variable}, and the model's name", "OPENAI_BASE_URL"),
                (
                    ProviderError(404, "Your organization must be verified to use the model."),
                    "{model} is open only to verified organizations. Verify yours with the provider.",
                ),
                (ProviderError(429, code="billing_not_active"), NO_CREDIT),
                (
                    ProviderError(429, "Request too large for the model on tokens per min"),
                    "{model} has a tokens-per-minute limit below the size of this one request. Raise it with the provider, or shorten the simulation.",
                ),
                (ProviderError(503, headers={"Retry-After": "3600"}), RATE_LIMITED_FOR_MINUTES, " 60 "),
                (
                    ProviderError(413),
                    "{model} rejected the request as too large (HTTP 413). Shorten the simulation or the content.",
                ),
                (ProviderError(429, type="insufficient_quota", code="credit_balance_exhausted"), NO_CREDIT),
                (ProviderError(429, code="project_spend_limit_exceeded"), NO_CREDIT),
                (ProviderError(429, headers={"Retry-After": "3600"}), RATE_LIMITED_FOR_MINUTES, " 60 "),
                (ProviderError(400, "A secret.", code="content_filter"), CONTENT_FILTERED.id),
                (ProviderError(400, code="context_length_exceeded"), CONTEXT_EXCEEDED.id),
                (
                    ProviderError(400, "A secret.", code="odd", param="messages"),
                    "{model} rejected the request (HTTP {status}).",
                    "code odd, param messages",
                ),
            ],
        ),
        (
            ANTHROPIC,
            [
                (ProviderError(401), KEY_REJECTED, "ANTHROPIC_API_KEY"),
                (ProviderError(402, type="billing_error"), NO_CREDIT),
                (ProviderError(429, details={"error_code": "enforced_spend_limit_reached"}), NO_CREDIT),
                (ProviderError(400, "Your credit balance is too low."), NO_CREDIT),
                (ProviderError(400, "You have reached your specified API usage limits."), NO_CREDIT),
                (ProviderError(400, "prompt is too long"), CONTEXT_EXCEEDED.id),
            ],
        ),
    ],
)
async def test_a_permanent_error_is_not_retried_and_reports_its_cause(fake_model, model_name, failures):
    for call_count, (failure, message_id, *expected_values) in enumerate(failures, 1):
        fake_model.script_responses("ready", failure)
        with raises_message(message_id, ModelError) as error:
            await generate_ready_output(fake_model.models, model_name)
        assert fake_model.request_counts.total() == call_count and "secret" not in str(error.value)
        assert all(value in str(error.value) for value in expected_values), error.value


@PARAMETRIZE_ENDPOINTS
async def test_unusable_output_is_billed_once_and_reports_its_finish_reason(fake_model, model_name):
    causes = {
        "refusal": REFUSED,
        "length": TRUNCATED,
        "content_filter": REFUSED if model_name == ANTHROPIC else CONTENT_FILTERED,
    }
    for call_count, (finish_reason, cause) in enumerate(causes.items(), 1):
        fake_model.script_responses("ready", ModelOutput('{"ready": true}', finish_reason))
        with raises_message(cause.id, ModelError):
            await generate_ready_output(fake_model.models, model_name, usage_tracker := UsageTracker())
        assert fake_model.request_counts.total() == call_count
        assert usage_tracker.usage["judge"].calls == 1


async def test_malformed_output_is_requested_three_times_and_never_repaired(fake_model):
    fake_model.script_responses(
        "ready",
        '{"ready": true',
        '{"ready": false} {"ready": true}',
        '<think>```json\n{"ready": true}\n``` No, it is not',
    )
    with raises_message(
        "{model} kept writing output that does not match the schema. Choose a model with JSON-schema output.",
        ModelError,
    ):
        await generate_ready_output(fake_model.models, OPENAI, usage_tracker := UsageTracker())
    assert usage_tracker.usage["judge"].calls == 3


@pytest.mark.parametrize(
    ("fault", "message_id", "expected_value"),
    [
        (429, RATE_LIMITED, "429"),
        (500, SERVER_ERROR, "500"),
        ("invalid body", "{model} sent a response that is not JSON. {hint}.", "OPENAI_BASE_URL"),
    ],
)
async def test_a_persistent_fault_reports_its_cause_after_the_retry_timeout(
    fake_model, fault, message_id, expected_value
):
    fake_model.inject_fault("/v1", fault)
    with raises_message(message_id, ModelError) as caught:
        await generate_ready_output(fake_model.create_models(model_retry_seconds=0.4), OPENAI)
    assert expected_value in str(caught.value)
    assert fake_model.request_counts.total() == 2


async def test_a_connection_failure_names_the_base_url_variable(fake_model, monkeypatch):
    with reserve_port() as port:
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{port}/v1")
        with raises_message("{model} could not be reached. {hint}.", ModelError) as caught:
            await generate_ready_output(fake_model.create_models(model_retry_seconds=0), OPENAI)
    assert "OPENAI_BASE_URL" in str(caught.value)


async def test_a_retry_after_delay_does_not_count_against_the_retry_timeout(fake_model):
    models = fake_model.create_models(model_retry_seconds=0.5, model_concurrency=2)
    await generate_ready_output(models, OPENAI)
    fake_model.script_responses("ready", ProviderError(429, headers={"Retry-After": "1.2"}))
    started_at = time.monotonic()
    assert all(
        output.ready
        for output in await asyncio.gather(*(generate_ready_output(models, OPENAI) for _ in range(6)))
    )
    assert time.monotonic() - started_at >= 1.2 and fake_model.peak_concurrency <= 2


async def test_a_call_that_always_times_out_is_sent_three_times_and_charged_to_the_budget(fake_model):
    fake_model.pause_role("ready")
    usage_tracker = UsageTracker(budget=TokenBudget(1000))
    with raises_message("Raise EVALDESK_MODEL_TIMEOUT, or lower EVALDESK_MODEL_CONCURRENCY", ModelError):
        await generate_ready_output(
            fake_model.create_models(model_timeout_seconds=0.2, model_retry_seconds=45), OPENAI, usage_tracker
        )
    assert usage_tracker.usage["judge"].calls == 3 and usage_tracker.budget.remaining_tokens < 1000


@pytest.mark.parametrize(
    ("model_name", "variable"),
    [
        (OPENAI, "OPENAI_API_KEY"),
        (ANTHROPIC, "ANTHROPIC_API_KEY"),
        ("azure_openai:x", "AZURE_OPENAI_API_KEY"),
    ],
)
@pytest.mark.parametrize("is_empty", [False, True])
async def test_a_missing_api_key_is_reported_without_a_request(
    fake_model, monkeypatch, model_name, variable, is_empty
):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", fake_model.url)
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    for key_variable in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY"):
        monkeypatch.setenv(key_variable, "") if is_empty else monkeypatch.delenv(key_variable, raising=False)
    with raises_message("It needs {variable}, which is not set", ModelError, variable=variable):
        await generate_ready_output(fake_model.models, model_name)
    assert not fake_model.request_counts


@pytest.mark.parametrize(
    ("model_name", "message_id", "parameters"),
    [
        ("gpt", INVALID_MODEL_NAME, {}),
        ("openai:", INVALID_MODEL_NAME, {}),
        ("opnai:x", "{model} names an unknown provider. {hint}.", {}),
        ("groq:x", "Run `{command}`", {"command": "pip install langchain-groq"}),
    ],
)
async def test_an_invalid_model_name_is_reported_with_its_cause(
    fake_model, model_name, message_id, parameters
):
    with raises_message(message_id, ModelError, **parameters):
        await generate_ready_output(fake_model.models, model_name)


async def test_an_api_key_with_a_line_break_is_reported(fake_model, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key\n")
    with raises_message("Copy the key again into {variable}", ModelError, variable="OPENAI_API_KEY"):
        await generate_ready_output(fake_model.models, OPENAI)


async def test_a_call_without_retries_fails_immediately_when_rate_limited(fake_model):
    models = fake_model.create_models(model_retry_seconds=0)
    fake_model.script_responses("ready", ProviderError(429, headers={"Retry-After": "500"}))
    for message_id in (RATE_LIMITED, "{model} is rate limited for another {seconds} s."):
        with raises_message(message_id, ModelError):
            await asyncio.wait_for(generate_ready_output(models, OPENAI), 60)


def create_error(**attributes):
    """Return an exception with `attributes`, imitating the error class of a provider's SDK."""
    return type("SdkError", (Exception,), attributes)()


def create_wrapped_error(cause):
    error = RuntimeError()
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("status", "error_type", "message_id"),
    [
        (403, ModelError, ACCESS_DENIED),
        (429, RateLimitError, RATE_LIMITED),
        (503, ProviderUnavailableError, SERVER_ERROR),
    ],
)
def test_the_status_is_read_from_the_errors_of_botocore_google_and_ollama(status, error_type, message_id):
    for library_error in (
        create_error(response={"ResponseMetadata": {"HTTPStatusCode": status}}),
        create_wrapped_error(create_error(code=status)),
        create_error(status_code=status),
    ):
        error = classify_call_error(library_error, "bedrock", (), False)
        assert type(error) is error_type and message_id in list_message_ids(error.message)
        assert str(status) in str(error)


def test_an_unknown_exception_is_not_retried():
    assert type(classify_call_error(KeyError("x"), "bedrock", (), False)) is ModelError
