"""Builds the AgentContext of one trial."""

from collections.abc import Mapping
from datetime import datetime
from zoneinfo import ZoneInfo

from pydantic import JsonValue

from bot.retrieval.protocol import Retriever
from bot.simulation.agent_context import AgentContext
from bot.simulation.audiences import Membership, evaluate_audience
from bot.simulation.history_images import group_images
from storage.domain.base import normalize_name
from storage.domain.configuration import Configuration, Customer
from storage.domain.images import ImageFile
from storage.domain.simulations import Simulation


def build_agent_context(
    simulation: Simulation,
    *,
    conversation_id: str,
    customer: Customer | None,
    configuration: Configuration,
    release: str | None,
    now: datetime,
    retriever: Retriever | None = None,
    image_files: Mapping[str, ImageFile] | None = None,
) -> AgentContext:
    """Return the agent's context for one trial of `simulation`, with the customer's audiences and local time
    resolved.

    `customer` is None for the Test customer. `now` applies unless the simulation sets a time. `image_files`
    is keyed by SHA-256 digest.
    """
    attributes = {**(customer.attributes if customer else {}), **simulation.attributes}
    membership = Membership()
    if customer:
        rule_attributes: dict[str, JsonValue] = {**attributes, "channel": simulation.channel}
        if simulation.brand:
            rule_attributes |= {"brand": simulation.brand, "brand.name": simulation.brand}
        membership = Membership(
            {
                normalize_name(audience.name): evaluate_audience(audience, customer, rule_attributes)
                for audience in configuration.audiences
            }
        )
    time_zone = ZoneInfo(customer.time_zone if customer and customer.time_zone else "GMT")
    time = simulation.time or now
    recorded_responses = simulation.replay.recorded_responses if simulation.replay else {}
    return AgentContext(
        conversation_id=conversation_id,
        initial_messages=simulation.initial_messages,
        customer=customer,
        attributes=attributes,
        membership=membership,
        brand=simulation.brand,
        channel=simulation.channel,
        time=time.astimezone(time_zone) if time.tzinfo else time.replace(tzinfo=time_zone),
        connector_responses={**recorded_responses, **simulation.connector_responses},
        configuration=configuration,
        release=release,
        retriever=retriever,
        images_by_message=group_images(simulation, image_files or {}),
    )
