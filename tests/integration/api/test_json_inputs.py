"""Tests for external JSON that contains a value that PostgreSQL rejects, such as a lone surrogate or a NUL."""

import json

import pytest

from storage.domain.json_text import sanitize_json
from tests.fakes.conversations import create_part, get_raw_parts
from tests.samples import QUESTION, SAMPLE_WORKSPACE

UNSTORABLE_TEXT = "a\ud83d b\0 c\ude00 😀"
SANITIZED_TEXT = "a? b c? 😀"


@pytest.fixture
async def harness(unstarted_harness):
    """Start the app with the fake HTTP agent as its default agent."""
    return await unstarted_harness.start_app(EVALDESK_AGENT=f"{unstarted_harness.agent.url}/agent")


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_sanitize_json_changes_only_unstorable_characters(ensure_ascii):
    body = json.dumps({UNSTORABLE_TEXT: [r"\ud83d \u0000", "\\\ud83d"]}, ensure_ascii=ensure_ascii)
    assert json.loads(sanitize_json(body.encode(errors="surrogatepass"))) == {
        SANITIZED_TEXT: [r"\ud83d \u0000", "\\?"]
    }


async def test_http_agent_responses_are_sanitized_graded_and_stored(harness):
    event = {
        "type": "connector",
        "name": UNSTORABLE_TEXT,
        "detail": {UNSTORABLE_TEXT: [{"note": UNSTORABLE_TEXT}]},
    }
    harness.agent.queued_responses = [
        {"reply": f"5 days {UNSTORABLE_TEXT}", "events": [event], UNSTORABLE_TEXT: 1}
    ]
    result = await harness.run_simulation(QUESTION)
    assert (result.verdict, result.turns[0].text) == ("passed", f"5 days {SANITIZED_TEXT}")
    [stored_event] = result.turns[0].events
    assert (stored_event.name, stored_event.detail) == (
        SANITIZED_TEXT,
        {SANITIZED_TEXT: [{"note": SANITIZED_TEXT}]},
    )

    harness.agent.queued_responses = [
        {"reply": "5 days", "events": [{**event, "detail": {"score": float("nan")}}]}
    ]
    result = await harness.run_simulation(QUESTION)
    assert (result.verdict, result.turns[0].events[0].detail) == ("passed", {"score": None})

    harness.agent.queued_responses = [
        {"reply": "5 days", "events": [{**event, "detail": json.loads("[" * 197 + "]" * 197)}]}
    ]
    result = await harness.run_simulation(QUESTION)
    assert result.verdict == "error" and "events.0.detail: The nesting exceeds 100 levels" in result.reason


async def test_fin_replies_are_sanitized_graded_and_stored(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_AGENT="fin", EVALDESK_FIN_SETTLE="0")
    harness.intercom.fin_turns = [([f"<p>5 days {UNSTORABLE_TEXT}</p>"], [f"escalated: {UNSTORABLE_TEXT}"])]
    result = await harness.run_simulation(QUESTION, {"confirmed_cost": 100})
    assert (result.verdict, result.turns[0].text) == ("passed", f"5 days {SANITIZED_TEXT}")


async def test_api_bodies_and_inbox_requests_are_sanitized(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    async with harness.http.post(
        f"{harness.url}/api/v1/evals",
        json={"name": UNSTORABLE_TEXT},
        headers={"Authorization": f"Bearer {await harness.create_token('propose')}"},
    ) as response:
        assert response.status == 200 and SANITIZED_TEXT in await response.text()

    conversation = harness.intercom.add_conversation(UNSTORABLE_TEXT, create_part("fin", UNSTORABLE_TEXT))
    picker_response = await harness.intercom_driver.request_canvas(
        conversation, f"reply:{get_raw_parts(conversation)[0]['id']}"
    )
    await harness.intercom_driver.request_canvas(
        conversation, "find", picker_response["stored_data"], name=UNSTORABLE_TEXT
    )
    await harness.intercom_driver.tag_part(conversation, 0, "eval:Refunds")
    await harness.wait_until_idle()
    assert await harness.execute_sql("SELECT name FROM revisions WHERE conversation IS NOT NULL") == [
        (SANITIZED_TEXT,)
    ]
