"""Runs against external agents: Fin through the Fin Agent API, and a team's own agent over HTTP."""

import json
from unittest import mock

import pytest

from bot.changes import releases
from bot.runs import lifecycle
from storage.domain.errors import ForbiddenError
from tests.fakes.conversations import create_part
from tests.harness.app import ADMIN, MEMBER
from tests.harness.messages import has_message, list_message_ids
from tests.harness.retries import disable_retry_delays
from tests.samples import (
    ARTICLE,
    QUESTION,
    SAMPLE_WORKSPACE,
    create_conversation_with_incorrect_reply,
    create_questions,
)

CONFIRMED_COST = {"confirmed_cost": 100}
EVENT_CHECK_SIMULATION = {
    "first_message": "Hi",
    "checks": [{"procedure_triggered": "Refund"}, {"skill": "Apologise"}, {"connector": "get_order"}],
}


FIN_TIMEOUT_MESSAGE = "Fin did not finish its reply within {seconds:g} s, and was not asked again, since that is billed. {explanation}"


@pytest.fixture
async def http_harness(unstarted_harness):
    """The harness with the fake HTTP agent as the default agent."""
    agent_url = f"{unstarted_harness.agent.url}/agent?key=hidden"
    return await unstarted_harness.start_app(
        EVALDESK_AGENT=agent_url, EVALDESK_AGENT_AUTH="Bearer abc", EVALDESK_MODEL_PATIENCE="0.05"
    )


@pytest.fixture
async def fin_harness(unstarted_harness, monkeypatch):
    """The harness with Fin as the default agent, served by the fake Intercom."""
    monkeypatch.setattr("bot.simulation.agents.fin._POLL_INTERVAL_SECONDS", 0.05)
    return await unstarted_harness.start_app(EVALDESK_AGENT="fin")


async def run_until_timeout(harness, **run_options):
    """Run QUESTION with an agent timeout of 0.2 seconds, and return its result."""
    with mock.patch.dict(vars(harness.ctx.settings), agent_timeout_seconds=0.2):
        return await harness.run_simulation(QUESTION, run_options)


async def test_http_agent_receives_every_request_field_but_no_checks_or_instructions(http_harness):
    simulation = {
        **QUESTION,
        "follow_up": "Insist.",
        "max_replies": 2,
        "channel": "email",
        "time": "2027-03-01T09:30",
        "attributes": {"plan": "pro"},
        "connector_responses": {"a": 1},
    }
    assert (
        await http_harness.run_simulation(simulation, connectors=[{"name": "b", "response": 2}])
    ).verdict == "passed"
    first_request, second_request = http_harness.agent.requests
    assert (
        first_request["conversation_id"] == second_request["conversation_id"]
        and "configuration" not in first_request
    )
    assert [message["role"] for message in second_request["messages"]] == ["customer", "agent", "customer"]
    assert (first_request["customer"]["attributes"], first_request["channel"], first_request["time"]) == (
        {"plan": "pro"},
        "email",
        "2027-03-01T09:30:00+00:00",
    )
    assert (first_request["connector_responses"], first_request["authorization"]) == (
        {"a": 1, "b": 2},
        "Bearer abc",
    )
    assert "5 days'" not in json.dumps(http_harness.agent.requests) and "Insist" not in json.dumps(
        http_harness.agent.requests
    )

    await http_harness.import_workspace(SAMPLE_WORKSPACE)
    await http_harness.import_workspace(
        {"articles": [{**ARTICLE, "body": "Draft."}]}, release="Next", publish=False
    )
    report = await http_harness.run_eval(
        release=await releases.get_or_create_release(http_harness.ctx, ADMIN, "Next")
    )
    assert http_harness.agent.requests[-1]["configuration"]["articles"][0]["body"] == "Draft."
    assert report.run.agent == f"{http_harness.agent.url}/agent"


async def test_event_checks_are_unverifiable_without_events_and_fail_on_an_empty_list(http_harness):
    events = [
        {"type": "procedure", "name": "Refund"},
        {"type": "skill", "name": "Apologise"},
        {"type": "connector", "name": "get_order"},
    ]
    http_harness.agent.queued_responses = [
        {"reply": "Hi"},
        {"reply": "Hi", "events": []},
        {"reply": "Hi", "events": events},
        {"reply": "", "handoff": "team"},
    ]
    for verdict in ("unverifiable", "failed", "passed"):
        assert [
            check.verdict for check in (await http_harness.run_simulation(EVENT_CHECK_SIMULATION)).checks
        ] == [verdict] * 3
    assert (await http_harness.run_simulation({"first_message": "Hi", "handoff": "team"})).verdict == "passed"


async def test_http_agent_failure_is_an_error_that_names_the_cause(http_harness):
    http_harness.agent.inject_fault("/agent", 503, times=2)
    assert (await http_harness.run_simulation(QUESTION)).verdict == "passed"
    http_harness.agent.queued_responses = [
        {"text": "Hi"},
        {"reply": "Hi", "handoff": "boss"},
        {"reply": " "},
        {"reply": "x" * 1_000_001},
    ]
    for fault in (500, "invalid body"):
        http_harness.agent.inject_fault("/agent", fault, times=1)
    contract_error = "The agent's answer breaks the contract: {field}: {problem}."
    await http_harness.import_workspace(SAMPLE_WORKSPACE)
    for message_id, parameters in (
        (
            "The agent at {address} answered HTTP {status}. Check it and its address, then run again.",
            {"status": 500},
        ),
        (contract_error, {"field": "body"}),
        (contract_error, {"field": "reply"}),
        (contract_error, {"field": "handoff"}),
        ("The agent's reply was empty.", {}),
        ("The agent's answer is over the limit of 1 MB.", {}),
    ):
        await http_harness.run_eval()
        result = http_harness.trials[0].result
        assert (result.verdict, result.checks) == ("error", ())
        assert has_message(result.reason, message_id, **parameters) and "hidden" not in result.reason

    http_harness.agent.inject_fault("/agent", "timeout", times=1)
    result = await run_until_timeout(http_harness)
    assert (result.verdict, result.checks) == ("error", ()) and "hidden" not in result.reason
    assert has_message(
        result.reason,
        "The agent at {address} did not answer within {seconds:g} s. Check it and its address, then run again.",
        seconds=0.2,
    )


async def test_a_run_on_fin_needs_a_publisher_to_confirm_its_cost_and_is_paid_for_once(fin_harness):
    await fin_harness.import_workspace({"evals": [{"name": "Refunds", "simulations": create_questions(2)}]})
    thread = fin_harness.slack_driver.open_thread("UMEMBER")
    assert has_message(
        await thread.send_message("run Refunds 2 times"),
        "This starts {count} billed conversation with the real Fin and can cost up to ${cost:.2f}. Fin will call live connectors and create test users. A publisher has to confirm.",
        count=4,
        cost=3.96,
    )
    assert has_message(
        await thread.click_control("Run for up to $3.96"),
        "Only a publisher can do that; ask a workspace admin or another publisher.",
    )
    with pytest.raises(ForbiddenError):
        await lifecycle.start_run(
            fin_harness.ctx, MEMBER, lifecycle.RunRequest(eval="Refunds", **CONFIRMED_COST)
        )
    assert fin_harness.intercom.fin_requests == []
    assert has_message(
        await thread.as_user("UADMIN").click_control("Run for up to $3.96"),
        "On main, against {agent}.",
        agent="the real Fin",
    )
    await fin_harness.import_workspace({"evals": [{"name": "Another"}]})
    await thread.as_user("UOWNER").click_control("Run for up to $3.96")
    assert (
        len({request["conversation_id"] for request in fin_harness.intercom.fin_requests})
        == len(fin_harness.intercom.fin_requests)
        == 4
    )


async def test_fin_reply_parts_are_joined_in_order_and_its_users_are_synthetic(fin_harness):
    fin_harness.intercom.fin_turns = [
        (["<p>One.</p>", "<p>Two.</p>"], ["awaiting_user_reply"]),
        (["<p>In 5 days.</p>"], ["resolved", "complete"]),
    ]
    result = await fin_harness.run_simulation(
        {**QUESTION, "follow_up": "Insist.", "attributes": {"plan": "pro"}}, CONFIRMED_COST
    )
    assert [turn.text for turn in result.turns[::2]] == ["One.\n\nTwo.", "In 5 days."]
    assert (result.verdict, result.ending) == ("passed", "resolved")
    start_request, reply_request = fin_harness.intercom.fin_requests
    assert (start_request["path"], reply_request["path"], start_request["user"]["attributes"]) == (
        "/fin/start",
        "/fin/reply",
        {"plan": "pro"},
    )
    assert start_request["user"]["id"].startswith("evaldesk-") and "email" not in start_request["user"]
    assert (
        await fin_harness.run_simulation(EVENT_CHECK_SIMULATION, CONFIRMED_COST)
    ).verdict == "unverifiable"


async def test_escalation_without_a_destination_cannot_verify_the_handoff_target(fin_harness):
    fin_harness.intercom.fin_turns = [([], ["escalated: Escalation requested by user"])] * 3 + [
        ([], ["escalated: Routed to team"])
    ]
    await fin_harness.import_workspace(
        {
            "evals": [
                {
                    "name": "Refunds",
                    "simulations": [
                        {"first_message": handoff, "handoff": handoff}
                        for handoff in ("none", "team", "workflow")
                    ],
                }
            ]
        }
    )
    await fin_harness.run_eval(**CONFIRMED_COST)
    assert [trial.verdict for trial in fin_harness.trials] == ["failed", "unverifiable", "unverifiable"]
    assert (
        await fin_harness.run_simulation({"first_message": "Hi", "handoff": "team"}, CONFIRMED_COST)
    ).verdict == "passed"


async def test_settings_unsupported_by_fin_skip_the_trial_unless_inherited_by_a_replay(fin_harness):
    long_replay = {"replay": {"conversation": "1", "history": [{"role": "customer", "text": "Hi"}] * 12}}
    authored_simulations = (
        create_questions(1, connector_responses={"a": 1})
        + create_questions(1, title="b", time="2027-01-01")
        + create_questions(1, title="c", attributes=dict.fromkeys("abcdefghijk", 1))
    )
    await fin_harness.import_workspace(
        {
            "evals": [
                {"name": "Refunds", "simulations": [*authored_simulations, long_replay]},
                {"name": "Replays"},
            ]
        }
    )
    assert (await fin_harness.run_eval()).totals["unverifiable"] == 4
    await fin_harness.intercom_driver.tag_part(
        fin_harness.intercom.add_conversation(
            "Hi", create_part("fin", "Hello."), create_part("customer", "Refund?"), create_part("fin", "No.")
        ),
        2,
        "eval:Replays",
    )
    await fin_harness.wait_until_idle()
    assert (
        await fin_harness.run_eval(
            "Replays", release=await releases.get_or_create_release(fin_harness.ctx, ADMIN, "Next")
        )
    ).totals["unverifiable"] == 1
    assert fin_harness.intercom.fin_requests == []
    await fin_harness.run_eval("Replays", **CONFIRMED_COST)
    assert (fin_harness.trials[0].verdict, list_message_ids(fin_harness.trials[0].result.not_honoured)) == (
        "passed",
        ["a fixed time", "a real customer"],
    )
    (start_request,) = fin_harness.intercom.fin_requests
    assert (
        [message["body"] for message in start_request["conversation_metadata"]["history"]],
        start_request["message"]["body"],
    ) == (["Hi", "Hello."], "Refund?")


async def test_fin_start_request_is_not_retried_after_a_server_error(fin_harness):
    fin_harness.intercom.inject_fault("/fin/start", 500, times=1)
    result = await run_until_timeout(fin_harness, **CONFIRMED_COST)
    assert (result.verdict, fin_harness.intercom.request_counts["/fin/start"]) == ("error", 1)
    assert list_message_ids(result.reason)[:2] == [FIN_TIMEOUT_MESSAGE, "The request failed: {cause}"]


async def test_fin_errors_name_their_code_or_the_rejected_attributes(fin_harness, monkeypatch):
    disable_retry_delays(monkeypatch)
    for status, request_count, error_code in [(429, 4, "rate_limit_exceeded"), (400, 1, "parameter_invalid")]:
        fin_harness.intercom.request_counts.clear()
        fin_harness.intercom.inject_fault("/fin/start", status, times=request_count)
        result = await fin_harness.run_simulation(QUESTION, CONFIRMED_COST)
        assert result.verdict == "error" and error_code in result.reason
        assert not has_message(result.reason, FIN_TIMEOUT_MESSAGE)
        assert fin_harness.intercom.request_counts["/fin/start"] == request_count
    fin_harness.intercom.fin_errors = {"user": {"attributes": {"plan": "does not exist"}}}
    result = await fin_harness.run_simulation({**QUESTION, "attributes": {"plan": "pro"}}, CONFIRMED_COST)
    assert has_message(
        result.reason,
        "Intercom refused these attributes: {names}. Define them in the workspace, or remove them from the simulation.",
        names="plan",
    )


async def test_empty_fin_turn_ends_the_trial(fin_harness):
    fin_harness.intercom.fin_turns = [([], ["complete"])] * 2
    assert (await fin_harness.run_simulation(QUESTION, CONFIRMED_COST)).verdict == "failed"
    result = await fin_harness.run_simulation({"first_message": "Hello"}, CONFIRMED_COST)
    assert (result.ending, result.verdict) == ("closed", "unverifiable")


async def test_on_fin_a_fix_is_untested_and_a_schedule_requires_a_spending_cap(fin_harness):
    await fin_harness.import_workspace(SAMPLE_WORKSPACE)
    fin_harness.intercom.fin_turns = [(["Ten days."], ["awaiting_user_reply"])]
    fin_harness.model.script_responses("fix", {"target": "article 1", "old_text": "10", "new_text": "5"})
    thread = fin_harness.slack_driver.open_thread()
    await thread.send_message("run Refunds")
    await thread.click_control("Run for up to $0.99")
    card = await thread.send_message("fix it")
    assert (
        "Refunds take 5 days." in card
        and has_message(
            card,
            "This edit is untested: the real Fin cannot be given a Release. Make it in Intercom, then run again.",
        )
        and len(fin_harness.intercom.fin_requests) == 1
    )
    assert has_message(
        await thread.send_message("compare release Fix 1"),
        "The real Fin cannot be given a Release; compare on the built-in agent or your own.",
    )
    assert has_message(
        await thread.send_message("run Refunds every day at 9"),
        "The real Fin is billed, so a schedule needs a spending cap; add one, such as “up to $50 a run”.",
    )
    await thread.send_message("run Refunds every day at 9, up to $5")
    assert await fin_harness.execute_sql(
        "SELECT (body ->> 'spending_cap')::float FROM revisions WHERE body ? 'spending_cap'"
    ) == [(5,)]
    synthetic_conversation = create_conversation_with_incorrect_reply(
        fin_harness,
        contacts={
            "contacts": [{"id": "c9", "external_id": fin_harness.intercom.fin_requests[0]["user"]["id"]}]
        },
    )
    assert has_message(
        await thread.send_message(f"create a simulation for conversation {synthetic_conversation['id']}"),
        "That conversation is one of Evaldesk's own tests; choose a real customer's.",
    )
