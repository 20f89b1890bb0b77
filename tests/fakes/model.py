"""A fake model provider that implements OpenAI's and Anthropic's wire formats.

A call's role is looked up by the name of its output schema. It is answered by the next scripted response for
that role, or else by the role's responder. Only the roles that every run uses have a responder from the start.
A call with neither is unexpected, and fails the test.

The default agent repeats the first article in its prompt. The default judge passes a criterion if an agent
reply contains the phrase that the criterion has in 'single quotes'.
"""

import asyncio
import json
import re
from collections import defaultdict
from dataclasses import dataclass

from aiohttp import web

from tests.fakes.provider_rules import ProviderError, validate_anthropic_request, validate_openai_request
from tests.fakes.server import FakeServer

_ROLES_BY_SCHEMA_NAME = {
    "Reply": "agent",
    "Choice": "agent",
    "Next": "customer",
    "Review": "review",
    "SearchQueries": "search",
    "CriterionAnalysis": "criterion",
    "Readings": "judge",
    "GroundingReading": "grounding",
    "ProhibitionReading": "prohibition",
    "Understood": "operator",
    "ScheduleFields": "schedule",
    "Drafts": "drafts",
    "CorrectionChecks": "correction",
    "ReplyChoice": "reply_choice",
    "Edit": "fix",
    "Ready": "ready",
}
_RUN_ROLES = ("agent", "customer", "review", "search", "criterion", "judge")


def create_agent_reply(text, ending="open", sources=()):
    """Return a response for the `agent` role. `sources` are the numbers of the articles that it cites."""
    return {"reply": text, "sources": list(sources), "ending": ending}


def create_analysis(kind="required", *restatements, values=(), needs_articles=False):
    """Return a response for the `criterion` role, which classifies one criterion."""
    return {
        "values": list(values),
        "kind": kind,
        "needs_articles": needs_articles,
        "restatements": list(restatements),
    }


def create_readings(*quotes_and_verdicts):
    """Return a response for the `judge` role, from one (quote, is_met) pair per criterion."""
    return {
        "criteria": [
            {"quote": quote, "reason": "Because.", "met": is_met} for quote, is_met in quotes_and_verdicts
        ]
    }


def create_queries(*keywords):
    """Return a response for the `search` role, with one query for each string in `keywords`."""
    return {"queries": [{"language": "any", "keywords": text} for text in keywords]}


def create_schedule_fields(**fields):
    """Return a response for the `schedule` role, with defaults for everything but `fields`."""
    return {
        **dict.fromkeys(("eval", "unsupported", "time_zone", "agent"), ""),
        **{name: [] for name in ("weekdays", "days_of_month", "times")},
        "trigger": "times",
        "week_of_month": "every",
        "spending_cap": None,
        **fields,
    }


def create_check_drafts(*quotes_and_checks):
    """Return a response for the `drafts` role, from (quote, check) pairs."""
    return {"checks": [{"quote": quote, "fact": quote, "check": check} for quote, check in quotes_and_checks]}


def _add_reasoning_fields(response, fields):
    """Add the reasoning fields that the schema requires and that scripted responses omit."""
    return (
        {"need": "", "step": response}
        if "step" in fields
        else {"gist": "", **response}
        if "gist" in fields
        else response
    )


def _respond_as_agent(prompt):
    if re.search(r'Customer: "[^\n]*a person[^\n]*$', prompt):
        return create_agent_reply("Passing you to a teammate.", "team")
    article_match = re.search(r'\n\[1\] "[^\n]*?": ("[^\n]*")\n', prompt)
    return (
        create_agent_reply(json.loads(article_match[1]), sources=[1])
        if article_match
        else create_agent_reply("I do not have that information.")
    )


def _respond_as_judge(prompt):
    conversation, _, criteria_text = prompt.rpartition("Conversation:\n")[2].rpartition("\n\nCriteria:\n")
    agent_replies = [json.loads(line[7:]) for line in conversation.split("\n") if line.startswith("Agent: ")]
    readings = []
    for criterion in re.findall(r"(?m)^\d+\. (.*)$", criteria_text):
        expected_phrase = re.search(r"'(.+)'", json.loads(criterion))
        is_met = bool(expected_phrase) and any(expected_phrase[1] in text for text in agent_replies)
        readings.append(
            {
                "quote": expected_phrase[1] if is_met else "",
                "reason": "It is there." if is_met else "It is not there.",
                "met": is_met,
            }
        )
    return {"criteria": readings}


_DEFAULT_RESPONDERS = {
    "agent": _respond_as_agent,
    "judge": _respond_as_judge,
    "customer": lambda _: {"message": "And how long will that take?", "leaves": False},
    "criterion": lambda _: create_analysis(),
    "prohibition": lambda _: {"quote": "", "reason": "It is not there.", "did_forbidden_act": False},
    "grounding": lambda _: {"claims": [], "reason": "Nothing is claimed.", "met": True},
    "review": lambda _: {"invented_identifiers": [], "shared_too_early": False},
    "operator": lambda _: {"intent": {"do": "other"}},
    "schedule": lambda _: create_schedule_fields(unsupported="this"),
    "drafts": lambda _: {"checks": []},
    "correction": lambda _: {"requirements": []},
    "reply_choice": lambda _: {"reason": "It is the first.", "reply_number": 1},
    "fix": lambda _: {"target": "new article", "old_text": "", "new_text": ""},
    "search": lambda _: create_queries(),
    "ready": lambda _: {"ready": True},
    "tools": lambda _: "Done.",
}


@dataclass
class ModelOutput:
    """A model's output, independent of the wire format.

    `finish_reason` is stop, length, refusal or content_filter. `tool_call` is a tool's name and its
    arguments.
    """

    text: str = ""
    finish_reason: str = "stop"
    tool_call: tuple[str, dict] | None = None


@web.middleware
async def _send_provider_errors(request, handler):
    try:
        return await handler(request)
    except ProviderError as error:
        return error.create_response()


def _get_text(content):
    if isinstance(content, list):
        return "".join(block.get("text") or block.get("content") or "" for block in content)
    return content or ""


class FakeModel(FakeServer):
    """Validates each request as its provider would, records it in `calls`, and responds according to its role."""

    def __init__(self):
        super().__init__()
        self.calls, self.latency_seconds, self._unexpected_roles = [], 0, []
        self.responders = {role: _DEFAULT_RESPONDERS[role] for role in _RUN_ROLES}
        self.concurrent_call_count = self.peak_concurrency = 0
        self.gates = defaultdict(asyncio.Event)
        self._scripts = defaultdict(list)
        self.app.middlewares.append(_send_provider_errors)
        self.app.router.add_post("/v1/chat/completions", self._create_chat_completion)
        self.app.router.add_post("/openai/deployments/{name}/chat/completions", self._create_chat_completion)
        self.app.router.add_post("/v1/responses", self._create_response)
        self.app.router.add_post("/v1/messages", self._create_message)

    @property
    def environment(self):
        """The environment variables that direct both providers' clients to this fake."""
        keys = dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY"), "synthetic-model-key")
        return {**keys, "OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url}

    async def __aexit__(self, *exception_info):
        await super().__aexit__(*exception_info)
        assert not self._unexpected_roles, f"unexpected model calls: {sorted(set(self._unexpected_roles))}"

    def expect_calls(self, *roles):
        """Answer calls in `roles` with their default responders. With no `roles`, do so for every role."""
        self.responders = {
            role: _DEFAULT_RESPONDERS[role] for role in roles or _DEFAULT_RESPONDERS
        } | self.responders

    def script_responses(self, role, *responses):
        """Queue `responses` for the next calls in `role`.

        Each is a dict to send as JSON, a string to send unchanged, a `ModelOutput`, or a `ProviderError`.
        """
        self._scripts[role] += responses

    def pause_role(self, role):
        """Return an event that calls in `role` wait for before they respond."""
        return self.gates[role]

    def get_calls(self, role):
        """Return the recorded calls in `role`, oldest first."""
        return [call for call in self.calls if call["role"] == role]

    async def _generate_output(self, request, body, schema_name, schema, system, messages):
        role = _ROLES_BY_SCHEMA_NAME.get(schema_name, f"unknown schema {schema_name}") if schema else "tools"
        if not self._scripts[role] and role not in self.responders:
            self._unexpected_roles.append(role)
            raise ProviderError(400, f"The test does not expect a call in the role {role}.")
        prompt = _get_text(messages[-1].get("content"))
        self.calls.append(
            {
                "role": role,
                "system": _get_text(system),
                "prompt": prompt,
                "schema": schema,
                "bytes": request.content_length,
                "path": request.path,
                "body": body,
            }
        )
        self.concurrent_call_count += 1
        self.peak_concurrency = max(self.peak_concurrency, self.concurrent_call_count)
        try:
            await asyncio.sleep(self.latency_seconds)
            if role in self.gates:
                await self.gates[role].wait()
        finally:
            self.concurrent_call_count -= 1
        response = self._scripts[role].pop(0) if self._scripts[role] else self.responders[role](prompt)
        if isinstance(response, ProviderError):
            raise response
        if isinstance(response, dict):
            response = json.dumps(_add_reasoning_fields(response, schema["properties"]))
        return response if isinstance(response, ModelOutput) else ModelOutput(response)

    async def _create_chat_completion(self, request):
        body = {"model": request.match_info.get("name")} | await request.json()
        output_format = body.get("response_format", {}).get("json_schema", {})
        validate_openai_request("chat", body, output_format)
        system, *messages = body["messages"]
        output = await self._generate_output(
            request, body, output_format.get("name"), output_format.get("schema"), system["content"], messages
        )
        message, finish_reason = {"role": "assistant", "content": output.text}, output.finish_reason
        if finish_reason == "refusal":
            message, finish_reason = {"role": "assistant", "content": None, "refusal": output.text}, "stop"
        if output.tool_call:
            function = {"name": output.tool_call[0], "arguments": json.dumps(output.tool_call[1])}
            message["tool_calls"], finish_reason = (
                [{"id": "call_1", "type": "function", "function": function}],
                "tool_calls",
            )
        return web.json_response(
            {
                "id": "1",
                "object": "chat.completion",
                "created": 1,
                "model": body["model"],
                "choices": [{"index": 0, "finish_reason": finish_reason, "message": message}],
                "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
            }
        )

    async def _create_response(self, request):
        body = await request.json()
        output_format = body.get("text", {}).get("format", {})
        validate_openai_request("responses", body, output_format)
        system, *messages = body["input"]
        output = await self._generate_output(
            request, body, output_format.get("name"), output_format.get("schema"), system["content"], messages
        )
        content = (
            {"type": "refusal", "refusal": output.text}
            if output.finish_reason == "refusal"
            else {"type": "output_text", "text": output.text, "annotations": []}
        )
        item = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [content],
        }
        if output.tool_call:
            name, arguments = output.tool_call
            item = {
                "type": "function_call",
                "id": "fc_1",
                "call_id": "call_1",
                "name": name,
                "arguments": json.dumps(arguments),
            }
        incomplete_reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(
            output.finish_reason
        )
        return web.json_response(
            {
                "id": "resp_1",
                "object": "response",
                "created_at": 1,
                "model": body["model"],
                "status": "incomplete" if incomplete_reason else "completed",
                "incomplete_details": incomplete_reason and {"reason": incomplete_reason},
                "output": [
                    {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "signed"},
                    item,
                ],
                "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110},
            }
        )

    async def _create_message(self, request):
        body = await request.json()
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        validate_anthropic_request(body, schema)
        output = await self._generate_output(
            request, body, schema and schema["title"], schema, body["system"], body["messages"]
        )
        block = {"type": "text", "text": output.text}
        stop_reason = {"stop": "end_turn", "length": "max_tokens"}.get(output.finish_reason, "refusal")
        if output.tool_call:
            name, arguments = output.tool_call
            block, stop_reason = (
                {"type": "tool_use", "id": "call_1", "name": name, "input": arguments},
                "tool_use",
            )
        return web.json_response(
            {
                "id": "1",
                "type": "message",
                "role": "assistant",
                "model": body["model"],
                "content": [{"type": "thinking", "thinking": "", "signature": "signed"}, block],
                "stop_reason": stop_reason,
                "usage": {"input_tokens": 100, "output_tokens": 10},
            }
        )
