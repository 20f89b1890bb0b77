"""Validation of the simulated customer's messages.

Code finds the values that are in neither the instructions nor the conversation, and a model review decides
whether they were invented.
"""

from datetime import UTC, datetime

import pytest

from bot.llm.usage import UsageTracker
from bot.simulation.context_builder import build_agent_context
from bot.simulation.customer import SimulatedCustomerError, generate_customer_turn
from storage.domain.configuration import Configuration
from storage.domain.results import Turn
from storage.domain.simulations import Simulation
from tests.harness.messages import has_message

FOLLOW_UP_INSTRUCTIONS = (
    "Your order is 2210 and cost 1250. Share it only when asked. You are Ada, at name@made.example."
)


def get_next_turn(fake_model, message, reply="How can I help?", leaves=False):
    """Script the customer model to write `message`, and generate the turn that follows the agent's `reply`."""
    fake_model.responders["customer"] = lambda _: {"message": message, "leaves": leaves}
    agent_context = build_agent_context(
        Simulation(eval="e", first_message="Hello"),
        conversation_id="1",
        customer=None,
        configuration=Configuration(),
        release=None,
        now=datetime.now(UTC),
    )
    return generate_customer_turn(
        fake_model.models.get_model("customer"),
        FOLLOW_UP_INSTRUCTIONS,
        agent_context,
        [Turn(role="agent", text=reply)],
        UsageTracker(),
    )


async def test_a_legitimate_turn_is_accepted_in_any_language(fake_model):
    for reply, message in [
        ("Bitte nennen Sie mir Ihre Bestellnummer.", "Meine Bestellnummer ist 2210."),
        ("Kindly enter your order number below.", "#2210"),
        ("ご注文番号をお知らせください。", "注文番号は２２１０です。"),
        ("What did it cost?", "It was $1,250."),
        ("Are you sure?", "I am 100% sure, I'm Ada."),
        ("Thank you, goodbye.", "Thank you, goodbye."),
    ]:
        assert (await get_next_turn(fake_model, message, reply)).text == message
    assert len(fake_model.get_calls("customer")) == 6


@pytest.mark.parametrize(
    ("message", "value"),
    [
        ("Meine Bestellnummer ist 9999.", "9999"),
        ("注文番号はW456です。", "W456"),
        ("Me llamo Zoe Hart.", "Zoe"),
        ("It is [order number].", "[order number]"),
        ("Write to me@made.example", "me@made.example"),
    ],
)
async def test_an_invented_identifier_is_rejected_in_any_language(fake_model, message, value):
    fake_model.responders["review"] = lambda _: {"invented_identifiers": [value], "shared_too_early": False}
    with pytest.raises(SimulatedCustomerError) as error:
        await get_next_turn(fake_model, message)
    assert has_message(str(error.value), "made up “{value}”", value=value)


async def test_a_value_from_the_instructions_causes_a_retry_but_is_never_rejected(fake_model):
    fake_model.responders["review"] = lambda _: {"invented_identifiers": ["2210"], "shared_too_early": True}
    assert (await get_next_turn(fake_model, "It is 2210.")).text == "It is 2210."
    assert "before being asked" in fake_model.get_calls("customer")[1]["prompt"]


async def test_a_question_or_disclosure_prevents_leaving_and_only_the_disclosure_is_reviewed(fake_model):
    for message, expected in [("Danke.", True), ("いつですか？", False), ("2210", False)]:
        assert (await get_next_turn(fake_model, message, leaves=True)).leaves == expected
    assert len(fake_model.get_calls("review")) == 1
