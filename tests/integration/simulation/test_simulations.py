"""Simulations on the built-in agent: the simulated customer, the agent's context, termination and checks."""

import pytest

from bot.services import customers
from bot.workspace import exporter
from storage.domain.errors import UserError
from tests.fakes.conversations import create_part
from tests.fakes.model import create_agent_reply
from tests.harness.messages import has_message, raises_message
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE, create_questions

MULTI_TURN_SIMULATION = {
    "first_message": "My lamp is broken.",
    "follow_up": "Your order is 1042. Give the number only when asked.",
}
CUSTOMER_ADA = {
    "name": "Ada",
    "email": "ada@shop.example",
    "customer_id": "u-7",
    "time_zone": "Asia/Tokyo",
    "attributes": {"plan": "free", "seats": 3},
    "company": {"name": "Acme"},
    "tags": ["beta"],
}
PRO_AUDIENCE = {"name": "Pro", "rules": [{"attribute": "plan", "value": "pro"}]}
AGENT_TOOLS = {
    "procedures": [
        {"name": name, "when": "Asked to", "steps": [f"{name} step"]} for name in ("Refund", "Exchange")
    ],
    "skills": [{"name": "Apologise", "when": "Upset", "instructions": "Say sorry once."}],
    "connectors": [{"name": "get_order", "response": {"status": "saved"}}],
}


def get_agent_prompt(harness):
    """Return the system prompt and the user prompt of the agent's latest model call, concatenated."""
    call = harness.model.get_calls("agent")[-1]
    return call["system"] + call["prompt"]


def create_customer_turn(message, leaves=False):
    """Return a model response for the simulated customer. With `leaves`, the customer asks to end the conversation."""
    return {"message": message, "leaves": leaves}


async def test_minimal_simulation_has_one_reply_and_the_default_check(harness):
    result = await harness.run_simulation({"first_message": "Do you sell socks?"})
    assert (result.verdict, result.ending, harness.trials[0].simulation.name) == (
        "passed",
        "replied",
        "Do you sell socks?",
    )
    assert [(check.kind, check.subject, check.default) for check in result.checks] == [
        ("handoff", "none", True)
    ]
    assert (
        "None matches." in get_agent_prompt(harness)
        and "GMT" in get_agent_prompt(harness)
        and len(harness.model.calls) == 1
    )
    assert (await harness.run_simulation({"first_message": "Get me a person"})).verdict == "failed"
    assert len((await harness.run_simulation(QUESTION)).checks) == 1


async def test_trial_ends_on_max_replies_resolution_or_customer_exit(harness):
    assert (await harness.run_simulation(MULTI_TURN_SIMULATION)).ending == "max_replies" and len(
        harness.model.get_calls("agent")
    ) == 6
    assert len((await harness.run_simulation({**MULTI_TURN_SIMULATION, "max_replies": 2})).turns) == 3
    harness.model.script_responses(
        "agent",
        *(create_agent_reply(text, "resolved") for text in ("Anything else?", "No.", "Glad to help.")),
    )
    harness.model.script_responses(
        "customer", create_customer_turn("Can you undo it?"), create_customer_turn("That is all.")
    )
    result = await harness.run_simulation(MULTI_TURN_SIMULATION)
    assert (result.ending, len(result.turns)) == ("resolved", 5), (
        "a question from either side must prevent resolution"
    )
    harness.model.script_responses("customer", create_customer_turn("Thanks, bye.", leaves=True))
    assert (await harness.run_simulation(MULTI_TURN_SIMULATION)).ending == "customer_left"


async def test_handoff_ends_the_trial_and_is_graded_from_the_action_not_the_text(harness):
    harness.model.script_responses("agent", create_agent_reply("Over to billing.", "workflow"))
    result = await harness.run_simulation({**MULTI_TURN_SIMULATION, "handoff": "team"})
    assert (result.ending, len(result.turns), result.verdict) == ("handoff", 1, "failed")
    harness.model.script_responses("agent", create_agent_reply("I am handing you to a teammate."))
    assert (await harness.run_simulation({"first_message": "Hi", "handoff": "team"})).verdict == "failed", (
        "a reply that only mentions a handoff must not count as one"
    )


async def test_content_is_filtered_by_the_customers_audiences_at_each_run(harness):
    pro_restriction = {"audiences": ["Pro"]}
    content = {
        "articles": [{"title": "Refunds for pros", "body": "Instant.", **pro_restriction}],
        "guidance": [{"title": "Pamper", "text": "Pamper them.", **pro_restriction}],
        **{kind: [{**items[0], **pro_restriction}] for kind, items in AGENT_TOOLS.items()},
    }
    restricted_texts = ("Instant.", "Pamper them.", '"Refund": Asked to', "Apologise", "get_order")
    ada_simulation = {**QUESTION, "customer": "ada@shop.example"}
    result = await harness.run_simulation(
        ada_simulation, customers=[CUSTOMER_ADA], audiences=[PRO_AUDIENCE], **content
    )
    assert result.audiences == () and not any(text in get_agent_prompt(harness) for text in restricted_texts)
    assert all(text in get_agent_prompt(harness) for text in ('"plan":"free"', "Acme", "beta"))

    assert (await harness.run_simulation({**ada_simulation, "attributes": {"plan": "pro"}})).audiences == (
        "Pro",
    )
    assert all(text in get_agent_prompt(harness) for text in (*restricted_texts, '"plan":"pro"', '"seats":3'))
    assert (await harness.run_simulation(QUESTION)).audiences == ("Pro",) and "Instant." in get_agent_prompt(
        harness
    )
    assert (
        await harness.run_simulation(
            ada_simulation, customers=[{**CUSTOMER_ADA, "attributes": {"plan": "pro"}}]
        )
    ).audiences == ("Pro",)


async def test_intercom_contact_is_fetched_for_each_run_and_a_visitor_is_rejected(harness):
    vip_audience = {
        "name": "VIP",
        "rules": [
            {"attribute": "tag", "value": "vip"},
            {"attribute": "company.name", "comparison": "starts_with", "value": "acme"},
        ],
    }
    assert (
        await harness.run_simulation({**QUESTION, "customer": "u-1"}, audiences=[vip_audience])
    ).audiences == ()
    harness.intercom.contacts["c1"] |= {"tags": {"data": [{"id": "1"}]}, "companies": {"data": [{"id": "1"}]}}
    await harness.run_eval(harness.trials[0].simulation.eval)
    assert harness.trials[0].result.audiences == ("VIP",)
    harness.intercom.contacts["v1"] = {"id": "v1", "role": "visitor"}
    for name, message_id in (
        ("v1", "A visitor cannot be simulated. Choose a user or a lead."),
        (
            "nobody@shop.example",
            "No user or lead matches “{name}”; check the id or email, or use the Test customer.",
        ),
    ):
        with raises_message(message_id):
            await harness.run_simulation({**QUESTION, "customer": name})
    assert await harness.execute_sql("SELECT count(*) FROM changes") == [(1,)]


async def test_unsupported_audience_rule_is_unverifiable_only_if_it_restricts_content(harness):
    unsupported_audience = {
        "name": "Regulars",
        "rules": [{"attribute": "visits", "comparison": "within_days", "value": 7}],
    }
    unsupported_audience["intercom"] = {"id": "audience:1", "digest": "0"}
    ada_simulation = {"first_message": "Hi", "customer": "Ada"}
    assert (
        await harness.run_simulation(
            ada_simulation, customers=[CUSTOMER_ADA], audiences=[unsupported_audience]
        )
    ).verdict == "passed"
    result = await harness.run_simulation(ada_simulation, articles=[{**ARTICLE, "audiences": ["Regulars"]}])
    assert result.verdict == "unverifiable"
    assert has_message(
        result.reason,
        "The rule “{rule}” of the audience “{audience}” cannot be evaluated.",
        rule="visits within_days 7",
        audience="Regulars",
    )


async def test_customers_are_found_by_name_email_or_id_within_an_audience(service_harness):
    harness = service_harness
    brand_audience = {"name": "Outlet", "rules": [{"attribute": "brand", "value": "Outlet"}]}
    await harness.import_workspace(
        {
            "customers": [CUSTOMER_ADA, {"name": "Adam", "role": "lead", "attributes": {"plan": "pro"}}],
            "audiences": [PRO_AUDIENCE, brand_audience],
        }
    )

    async def search_names(*search_arguments):
        return [
            customer.name
            for customer in (await customers.search_customers(harness.ctx, *search_arguments)).customers
        ]

    assert [await search_names(text) for text in ("ada", "U-7", "@shop")] == [
        ["Ada", "Adam"],
        ["Ada"],
        ["Ada", "Customer One"],
    ]
    assert await search_names("ada", "pro") == ["Adam"]
    with raises_message(
        "“{audience_name}” depends on the conversation or on a brand, so it cannot filter customers; choose another audience."
    ):
        await search_names("ada", "Outlet")


async def test_brand_channel_and_time_are_applied_to_the_agent_prompt(harness):
    articles = [
        {"title": "Refunds", "body": f"At {brand}.", "brands": [brand]} for brand in ("Lumen", "Outlet")
    ]
    await harness.run_simulation(
        {**QUESTION, "time": "2027-03-01T09:30"}, articles=articles, customers=[CUSTOMER_ADA]
    )
    assert all(
        text in get_agent_prompt(harness)
        for text in ("At Lumen.", "At Outlet.", "Monday 01 March 2027, 09:30 GMT")
    ) and "sign-off" not in get_agent_prompt(harness)
    await harness.run_simulation(
        {**QUESTION, "brand": "outlet", "channel": "email", "customer": "Ada", "time": "2027-03-01T09:30"}
    )
    assert all(
        text in get_agent_prompt(harness) for text in ("At Outlet.", "09:30 JST", "sign-off")
    ) and "At Lumen." not in get_agent_prompt(harness)


async def test_the_five_kinds_of_check_are_graded_from_the_agents_steps(harness):
    passing_checks = [
        {"reply": "Says '10 days'"},
        {"procedure_triggered": "refund"},
        {"procedure_switched": {"from": "Refund", "to": "Exchange"}},
        {"procedure_switched": {"to": "Exchange"}},
        {"skill": "Apologise"},
        {"connector": "get_order"},
    ]
    failing_checks = [
        {"procedure_switched": {"from": "Exchange"}},
        {"skill": "Upsell"},
        {"connector": "refund"},
    ]
    steps = [
        {"start_procedure": "Refund"},
        {"use_skill": "Apologise"},
        {"call_connector": "get_order", "inputs": "1042"},
        create_agent_reply("It takes 10 days.", sources=[1]),
    ]
    harness.model.script_responses(
        "agent", *steps, {"start_procedure": "Exchange"}, create_agent_reply("Swapped.")
    )
    result = await harness.run_simulation(
        {
            **MULTI_TURN_SIMULATION,
            "max_replies": 2,
            "checks": passing_checks + failing_checks,
            "connector_responses": {"GET_ORDER": {"status": "mine"}},
        },
        articles=[ARTICLE],
        **AGENT_TOOLS,
    )
    assert [check.verdict for check in result.checks] == ["passed"] * 6 + ["failed"] * 3
    assert [event.type for event in result.turns[0].events] == ["procedure", "skill", "connector", "source"]
    assert all(
        text in get_agent_prompt(harness)
        for text in ("Refund step", "Exchange step", "Say sorry once.", '"status":"mine"')
    )
    for call in harness.model.get_calls("agent") + harness.model.get_calls("customer"):
        assert "Says '10 days'" not in call["prompt"] and "Upsell" not in call["prompt"] + call["system"]
    assert "only when asked" not in get_agent_prompt(harness)

    harness.model.script_responses("agent", steps[2], create_agent_reply("Found."))
    assert (await harness.run_simulation(QUESTION)).turns[0].events[0].detail["response"] == {
        "status": "saved"
    }


async def test_number_of_agent_steps_per_reply_is_limited(harness):
    harness.model.script_responses(
        "agent", *({"call_connector": f"c{index}", "inputs": ""} for index in range(6))
    )
    result = await harness.run_simulation(QUESTION, connectors=[{"name": f"c{index}"} for index in range(9)])
    assert (
        len(result.turns[0].events) == 6
        and "step" not in harness.model.get_calls("agent")[-1]["schema"]["properties"]
    )


async def test_repeated_step_is_recorded_once_and_not_replaced_by_another_step(harness):
    connector_step = {"call_connector": "get_order", "inputs": "1"}
    harness.model.script_responses(
        "agent",
        {"start_procedure": "Refund"},
        create_agent_reply("Hm."),
        {"start_procedure": "Refund"},
        connector_step,
        connector_step,
        create_agent_reply("Done."),
    )
    result = await harness.run_simulation({**MULTI_TURN_SIMULATION, "max_replies": 2}, **AGENT_TOOLS)
    assert [event.name for turn in result.turns for event in turn.events or ()] == ["Refund", "get_order"]
    response_schemas = [str(call["schema"]) for call in harness.model.get_calls("agent")]
    assert "start_procedure" in response_schemas[2] and "call_connector" in response_schemas[4]
    assert "call_connector" not in response_schemas[5]


@pytest.mark.parametrize("invalid_message", ["", "It is order 9999."], ids=["empty", "invented identifier"])
async def test_invalid_customer_turn_is_retried_and_then_reported_as_a_customer_error(
    harness, invalid_message
):
    simulation = {**MULTI_TURN_SIMULATION, "max_replies": 2, "checks": QUESTION["checks"]}
    harness.model.responders["review"] = lambda _: {
        "invented_identifiers": ["9999"],
        "shared_too_early": False,
    }
    harness.model.script_responses(
        "customer", create_customer_turn(invalid_message), create_customer_turn("It arrived like that.")
    )
    assert (await harness.run_simulation(simulation)).turns[1].text == "It arrived like that."
    harness.model.responders["customer"] = lambda _: create_customer_turn(invalid_message)
    result = await harness.run_simulation(simulation)
    assert (result.verdict, result.ending, result.checks) == ("error", "customer_error", ())


async def test_the_customer_does_not_leave_before_fin_has_acted(harness):
    harness.model.script_responses(
        "agent", create_agent_reply("What is your order number?"), create_agent_reply("Refunded.")
    )
    harness.model.script_responses(
        "customer",
        create_customer_turn("It is 1042.", leaves=True),
        create_customer_turn("Thanks.", leaves=True),
    )
    assert [turn.text for turn in (await harness.run_simulation(MULTI_TURN_SIMULATION)).turns][2:] == [
        "Refunded.",
        "Thanks.",
    ]


async def test_model_failure_is_an_error_unless_another_check_failed(unstarted_harness):
    harness = await unstarted_harness.start_app(EVALDESK_MODEL_PATIENCE="0")
    harness.model.responders["judge"] = lambda _: "Hard to say."
    assert (await harness.run_simulation({**QUESTION, "handoff": "none"})).verdict == "error"
    assert (await harness.run_simulation({**QUESTION, "handoff": "team"})).verdict == "failed"
    harness.model.inject_fault("/v1", 500)
    result = await harness.run_simulation({**QUESTION, "handoff": "team"})
    assert (result.verdict, result.ending, result.checks) == ("error", "agent_error", ())


async def test_replay_context_is_immutable_and_its_original_reply_is_graded_separately(harness):
    await harness.import_workspace({"evals": [{"name": "Refunds"}]})
    raw_conversation = harness.intercom.add_conversation(
        "Hi {{ 7*7 }}",
        create_part("fin", "It is 5 days."),
        create_part("teammate", "Hush", "note"),
        create_part("customer", "Sure?"),
        create_part("fin", "Original."),
    )
    await harness.intercom_driver.tag_part(raw_conversation, 3, "eval:Refunds")
    await harness.wait_until_idle()
    workspace = await exporter.export_workspace(harness.ctx)
    (replay,) = workspace["evals"][0]["simulations"]

    def import_edited_replay(**fields):
        return harness.import_workspace({"evals": [{"name": "Refunds", "simulations": [replay | fields]}]})

    immutable_fields = {
        "replay": {**replay["replay"], "history": [{"role": "customer", "text": "Other"}]},
        "customer": "u-1",
        "brand": "B",
        "channel": "email",
        "time": "2027-01-01",
    }
    for field, value in immutable_fields.items():
        with pytest.raises(UserError) as raised:
            await import_edited_replay(**{field: value})
        assert has_message(
            raised.value.message,
            "A replay's {field} comes from its conversation and cannot be edited; change its checks, handoff or follow-up instructions instead (“{name}”).",
            field=field.replace("replay", "history"),
        )
    with raises_message("Follow-up instructions on a replay need at least one check other than the handoff"):
        await import_edited_replay(follow_up="Insist.", handoff="none")
    await import_edited_replay(checks=QUESTION["checks"], follow_up="Insist.", max_replies=2)
    assert (await harness.run_eval()).rows[0].verdict == "failed", (
        "a correct answer in the history must not pass"
    )
    assert "Hi {{ 7*7 }}" in get_agent_prompt(harness) and not any(
        "Hush" in call["prompt"] for call in harness.model.calls
    )
    (call,) = [call for call in harness.model.calls if "Original." in call["prompt"]]
    assert call["role"] == "judge" and harness.trials[0].turns[0].text not in call["prompt"]


async def test_import_that_exceeds_50_simulations_is_rejected_atomically(service_harness):
    await service_harness.import_workspace({"evals": [{"name": "Full", "simulations": create_questions(50)}]})
    with raises_message(
        "“{eval_name}” would hold {simulation_count} simulations and the limit is {maximum}; delete some or start another Eval."
    ):
        await service_harness.import_workspace(
            {**SAMPLE_WORKSPACE, "evals": [{"name": "Full", "simulations": [QUESTION]}]}
        )
    assert "articles" not in await exporter.export_workspace(service_harness.ctx)


async def test_check_of_an_unknown_procedure_or_connector_produces_a_warning(service_harness):
    checks = [{"procedure_triggered": "Refnud"}, {"skill": "apologise"}, {"connector": "getorder"}]
    change = (
        await service_harness.import_workspace(
            {
                "evals": [{"name": "A", "simulations": [{"first_message": "Hi", "checks": checks}]}],
                **AGENT_TOOLS,
            },
            publish=False,
        )
    ).change
    expected_names = [("procedure", "Refnud", "Refund"), ("connector", "getorder", "get_order")]
    for warning, (kind, name, nearest_name) in zip(change.warnings, expected_names, strict=True):
        assert has_message(warning, "There is no {kind} called “{name}”.", kind=kind, name=name)
        assert has_message(warning, "The nearest is “{name}”.", name=nearest_name)
