"""The requests sent to each model provider. The fake rejects the requests that OpenAI and Anthropic reject."""

import inspect
import json
import re
from pathlib import Path
from typing import get_args

import pytest
from openai.types.shared import chat_model
lazy from langsmith.utils import get_env_var, tracing_is_enabled

from bot.llm.errors import RECOMMENDED_MODEL, ImagesUnsupportedError, ModelError
from bot.llm.messages import AssistantMessage, Image, Tool, ToolResult, UserMessage
from bot.llm.usage import UsageTracker
from tests.fakes.model import ModelOutput
from tests.fakes.provider_rules import ProviderError
from tests.harness.messages import raises_message
from tests.unit.llm.support import ANTHROPIC, OPENAI, OPENAI_RESPONSES, Ready, generate_ready_output

ROOT = Path(__file__).parents[3]
IMAGE = Image("image/png", b"pixels")


def test_the_recommended_model_is_current_and_is_the_only_openai_model_that_the_docs_name():
    model_name = RECOMMENDED_MODEL.removeprefix("openai:")
    deprecations = inspect.getsource(chat_model).partition("Deprecated values")[2]
    assert model_name in get_args(chat_model.ChatModel)
    assert '"gpt-5-mini"' in deprecations and f'"{model_name}"' not in deprecations
    paths = [ROOT / "README.md", ROOT / ".env.example", *ROOT.glob("docs/*.md"), *ROOT.glob("bot/**/*.py")]
    assert {
        model_name for path in paths for model_name in re.findall(r"\bopenai:gpt[\w.-]*\w", path.read_text())
    } == {RECOMMENDED_MODEL}


async def test_temperature_is_sent_only_where_it_is_allowed_and_useful(fake_model, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", fake_model.url)
    monkeypatch.setenv("OPENAI_API_VERSION", "2026-01-01")
    for model_name, role, effort, expected_temperature, expected_effort in [
        (OPENAI, "judge", None, None, None),
        ("openai:gpt-6.1-terra", "operator", None, None, None),
        ("openai:gpt-6.2-sol", "judge", "low", None, "low"),
        (OPENAI, "judge", "none", 0, "none"),
        (OPENAI, "customer", "none", None, "none"),
        (ANTHROPIC, "judge", None, None, None),
        (ANTHROPIC, "judge", "low", None, "low"),
        ("anthropic:claude-haiku-5-5", "judge", None, None, None),
        ("anthropic:claude-haiku-4-5", "judge", "low", 0, None),
        ("azure_openai:our-deployment", "judge", None, 0, None),
        ("openai:compatible-server", "judge", None, 0, None),
    ]:
        fake_model.request_counts.clear()
        await generate_ready_output(fake_model.create_models(reasoning_effort=effort), model_name, role=role)
        body = fake_model.calls[-1]["body"]
        sent_effort = body.get("reasoning_effort") or body.get("output_config", {}).get("effort")
        assert (body.get("temperature"), sent_effort) == (expected_temperature, expected_effort), model_name
        assert fake_model.request_counts.total() == 1, model_name


async def test_a_rejected_parameter_is_omitted_from_the_retry_and_from_later_calls(fake_model):
    models = fake_model.create_models(model_retry_seconds=0)
    for _ in range(2):
        assert (await generate_ready_output(models, "openai:gpt-7-unreleased")).ready
    assert fake_model.request_counts.total() == 3
    fake_model.script_responses("ready", ProviderError(400, "Unsupported value: 'temperature'."))
    with raises_message("{model} rejected the request (HTTP {status}).", ModelError, status=400):
        await generate_ready_output(models, "openai:gpt-7-unreleased")


async def test_an_unsupported_reasoning_effort_is_reported_with_the_valid_values(fake_model):
    with raises_message(
        "Change EVALDESK_REASONING_EFFORT={effort}. Use one of {levels}",
        ModelError,
        effort="none",
        levels="low",
    ):
        await generate_ready_output(fake_model.create_models(reasoning_effort="none"), ANTHROPIC)


@pytest.mark.parametrize("model_name", [OPENAI, ANTHROPIC])
async def test_json_is_read_from_a_code_fence_and_after_a_think_block(fake_model, model_name):
    outputs = [
        '```json\n{"ready": true}\n```',
        '```JSON\n{"ready": true}\n```',
        'Here it is:\n```\n{"ready": true}\n```\nAnything else?',
        '<think>Perhaps ```{"ready": false}```?</think>\n{"ready": true}',
        'Perhaps {"ready": false}.</think>\n```json\n{"ready": true}\n```',
    ]
    fake_model.script_responses("ready", *outputs)
    assert [(await generate_ready_output(fake_model.models, model_name)).ready for _ in outputs] == [
        True
    ] * len(outputs)
    assert fake_model.request_counts.total() == len(outputs)


@pytest.mark.parametrize("model_name", [OPENAI, OPENAI_RESPONSES, ANTHROPIC])
async def test_history_and_images_reach_the_provider(fake_model, model_name):
    history = [UserMessage("First.", [IMAGE]), AssistantMessage("Second."), UserMessage("Third.")]
    await generate_ready_output(fake_model.models, model_name, messages=history)
    body = fake_model.calls[0]["body"]
    messages = [message for message in body.get("messages") or body["input"] if message["role"] != "system"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user"]
    assert re.search(r"image/png.*cGl4ZWxz.*First.*Second.*Third", json.dumps(messages))


async def test_a_model_without_image_input_raises_images_unsupported_error(fake_model):
    fake_model.script_responses("ready", ProviderError(400, "image_url is only supported by certain models."))
    (await fake_model.models.get_model("judge", OPENAI).endpoint.get_provider()).profile["image_inputs"] = (
        False
    )
    for model_name in ("openai:compatible-server", OPENAI):
        with pytest.raises(ImagesUnsupportedError):
            await generate_ready_output(
                fake_model.models, model_name, messages=[UserMessage("See.", [IMAGE])]
            )
    assert fake_model.request_counts.total() == 1


@pytest.mark.parametrize(
    ("model_name", "expected_path"),
    [
        (OPENAI, "/v1/responses"),
        ("openai:gpt-5.6-luna", "/v1/responses"),
        ("openai:compatible-server", "/v1/chat/completions"),
        (ANTHROPIC, "/v1/messages"),
    ],
)
async def test_a_tool_call_and_its_result_make_a_round_trip(fake_model, model_name, expected_path):
    model, tools = fake_model.models.get_model("operator", model_name), [Tool("set_ready", "Sets it.", Ready)]
    fake_model.script_responses("tools", ModelOutput(tool_call=("set_ready", {"ready": True})), "Done.")
    history = [UserMessage("Get ready.")]
    tool_call_message = await model.generate_with_tools(tools, "System.", history, UsageTracker())
    assert [(call.name, call.arguments) for call in tool_call_message.tool_calls] == [
        ("set_ready", {"ready": True})
    ]
    history += [tool_call_message, ToolResult(tool_call_message.tool_calls[0].id, "It is set.")]
    assert await model.generate_with_tools(tools, "System.", history, UsageTracker()) == AssistantMessage(
        "Done.", []
    )

    call = fake_model.calls[-1]
    assert call["path"] == expected_path and fake_model.request_counts.total() == 2
    assert re.search("call_1.*(call_1.*It is set|It is set.*call_1)", json.dumps(call["body"]))
    assert ("signed" in json.dumps(call["body"])) == ("chat" not in expected_path)
    assert not call["body"].get("store", expected_path == "/v1/responses")


@pytest.mark.parametrize("model_name", [OPENAI, "openai:compatible-server"])
async def test_a_prompt_over_the_context_window_is_not_sent(fake_model, model_name):
    with raises_message(
        "{model} accepts at most {max_tokens:,} input tokens, and this request has about {token_count:,}. Shorten the simulation or the content.",
        ModelError,
    ) as caught:
        await generate_ready_output(fake_model.models, model_name, messages="x" * 10_000_000)
    assert 1_000_000 <= caught.value.cause.parameters["max_tokens"] < 1_100_000
    assert not fake_model.request_counts


async def test_langsmith_tracing_in_the_environment_sends_no_transcript(fake_model, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "true")
    monkeypatch.setenv("LANGSMITH_ENDPOINT", fake_model.url)
    get_env_var.cache_clear()
    await generate_ready_output(fake_model.models, OPENAI)
    assert not tracing_is_enabled()
