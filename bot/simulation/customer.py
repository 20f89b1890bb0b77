"""The simulated customer.

Its model sees the follow-up instructions and the conversation, but neither the checks nor the agent's steps.
"""

import re
from collections.abc import Sequence

import prompts
from bot.llm.client import Model, StructuredOutput
from bot.llm.errors import ModelError
from bot.llm.usage import UsageTracker
from bot.simulation.agent_context import AgentContext
from bot.simulation.agents.protocol import TurnError
from bot.text.prompt_formatting import encode_json, format_transcript
from bot.text.punctuation import has_question_mark
from bot.text.quote_matching import find_numbers, find_quote
from storage.domain.base import normalize_name
from storage.domain.messages import Translatable, create_context_message
from storage.domain.results import Turn

MAX_ATTEMPTS = 3
MAX_ECHO_CHARACTERS = 30  # a message this short may repeat the agent's, such as "Thank you, goodbye"
_EMAIL = re.compile(r"[a-zA-Z0-9._+-]+@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+")
_BRACKETED_TEXT = re.compile(r"\[[^][\n]{3,40}\]")
_ALPHANUMERIC_CODE = re.compile(r"(?a)\b(?=[\w-]*\d)(?=[\w-]*[a-zA-Z])\w[\w-]*\w")
_WORD_INSIDE_SENTENCE = re.compile(r"(?<=[\w,:] )[^\W\d_]{2,}")


class SimulatedCustomerError(TurnError):
    """The customer model gave no usable message. The trial is an error, never a failure of the agent."""


# The customer's next message. prompts/customer.md defines the fields.
class Next(StructuredOutput):
    message: str
    leaves: bool


# The model's review of that message. prompts/customer_review.md defines the fields.
class Review(StructuredOutput):
    invented_identifiers: list[str]
    shared_too_early: bool


async def generate_customer_turn(
    model: Model,
    instructions: str,
    agent_context: AgentContext,
    turns: Sequence[Turn],
    usage_tracker: UsageTracker,
) -> Turn:
    """Return the customer's next turn, written according to the follow-up `instructions`.

    Raise SimulatedCustomerError if the model fails, or if MAX_ATTEMPTS messages are all rejected, for example
    for inventing an identifier.
    """
    identity = (
        agent_context.customer.model_dump(include={"name", "email"}, exclude_none=True)
        if agent_context.customer
        else {}
    )
    known_facts = "\n".join([instructions, *identity.values()])
    conversation_text = "\n".join(message.text for message in agent_context.get_messages(turns))
    base_prompt = "\n".join(
        [
            f"Brief: {encode_json(instructions)}",
            *[f"You: {encode_json(identity)}"] * bool(identity),
            *["You write by email."] * (agent_context.channel == "email"),
            f"\n{format_transcript(agent_context.get_messages(turns))}",
        ]
    )
    violation = None
    try:
        for attempt in range(MAX_ATTEMPTS):
            correction = f"\n\nYour last try was refused: it {violation}. Write the customer's message again."
            response = await model.generate_output(
                Next,
                prompts.load_prompt("customer"),
                base_prompt + correction * bool(violation),
                usage_tracker,
            )
            message = response.message.strip()
            unknown_values = _find_unknown_values(message, f"{known_facts}\n{conversation_text}")
            disclosed_values = [
                value
                for value in _find_unknown_identifiers(message, conversation_text)
                if value not in unknown_values
            ]
            violation = _find_basic_violation(message, turns[-1].text)
            # Only the model can say that a disclosure is premature, so that causes one retry and never an error.
            may_be_premature = bool(disclosed_values) and attempt == 0
            if not violation and (unknown_values or may_be_premature):
                review_prompt = f"{base_prompt}\n\nNext message: {encode_json(message)}\nNew values: {encode_json(unknown_values)}"
                review = await model.generate_output(
                    Review, prompts.load_prompt("customer_review"), review_prompt, usage_tracker
                )
                violation = _find_review_violation(
                    review, unknown_values, disclosed_values if may_be_premature else []
                )
            if not violation:
                # A customer who asks a question or discloses a value expects a reply, and so does not leave.
                is_leaving = response.leaves and not disclosed_values and not has_question_mark(message)
                return Turn(role="customer", text=message, leaves=is_leaving)
    except ModelError as error:
        raise SimulatedCustomerError(error.message) from None
    raise SimulatedCustomerError(
        Translatable(
            "The simulated customer broke its brief {attempt_count} times: it {violation}. Add what it needs to the follow-up instructions.",
            attempt_count=MAX_ATTEMPTS,
            violation=violation,
        )
    )


def _find_basic_violation(message: str, last_reply: str) -> str | None:
    """Return a violation that needs no model to detect: `message` is empty or repeats `last_reply`."""
    if not message:
        return create_context_message("violation", "was empty")
    if len(message) > MAX_ECHO_CHARACTERS and normalize_name(message) == normalize_name(last_reply):
        return create_context_message("violation", "repeated the agent's words")
    return None


def _find_unknown_identifiers(message: str, known_text: str) -> list[str]:
    """Return the email addresses, codes and numbers of `message` that `known_text` lacks."""
    emails = _EMAIL.findall(message)
    message = _EMAIL.sub(" ", message)
    codes = _ALPHANUMERIC_CODE.findall(message)
    known_numbers = find_numbers(known_text)
    return [
        *(
            text
            for text in emails
            if normalize_name(text) not in map(normalize_name, _EMAIL.findall(known_text))
        ),
        *(code for code in codes if not find_quote(code, [known_text])),
        *(
            text
            for digits, text in find_numbers(_ALPHANUMERIC_CODE.sub(" ", message)).items()
            if len(digits) > 1 and digits not in known_numbers
        ),
    ]


def _find_unknown_values(message: str, known_text: str) -> list[str]:
    """Return the identifiers, names and bracketed placeholders of `message` that `known_text` lacks.

    They are selected by pattern only. The review decides whether they were invented.
    """
    names = [word for word in _WORD_INSIDE_SENTENCE.findall(message) if word.istitle()]
    other_values = [
        text for text in (*_BRACKETED_TEXT.findall(message), *names) if not find_quote(text, [known_text])
    ]
    return list(dict.fromkeys([*_find_unknown_identifiers(message, known_text), *other_values]))


def _find_review_violation(
    review: Review, unknown_values: Sequence[str], disclosed_values: Sequence[str]
) -> str | None:
    """Return the violation that `review` reports, or None unless it concerns one of the listed values."""
    for value in unknown_values:
        if any(find_quote(value, [identifier]) for identifier in review.invented_identifiers):
            return Translatable("made up “{value}”", value=value)
    if review.shared_too_early and disclosed_values:
        return Translatable("gave “{value}” before being asked", value=disclosed_values[0])
    return None
