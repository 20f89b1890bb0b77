"""The schemas of the judge model's output. A reading is its assessment of one criterion.

The classes have no docstrings, because those would be sent to the model. The judge prompts define the fields.
"""

from functools import cache
from typing import Any, Literal

from pydantic import Field, create_model

from bot.llm.client import StructuredOutput

MAX_CLAIMS = 40


class Reading(StructuredOutput):
    quote: str
    reason: str
    met: bool


class ProhibitionReading(StructuredOutput):
    quote: str
    reason: str
    did_forbidden_act: bool


class Claim(StructuredOutput):
    quote: str
    source_quote: str
    relation: Literal["supported", "contradicted", "unsupported"]


class GroundingReading(StructuredOutput):
    claims: list[Claim] = Field(max_length=MAX_CLAIMS)
    reason: str
    met: bool


@cache
def create_readings_schema(criterion_count: int) -> Any:
    """Return a schema with exactly one reading for each criterion."""
    criteria_field = (list[Reading], Field(min_length=criterion_count, max_length=criterion_count))
    return create_model("Readings", __base__=StructuredOutput, criteria=criteria_field)
