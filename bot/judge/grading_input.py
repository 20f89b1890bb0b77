"""The Judge protocol and its input."""

import json
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from bot.llm.messages import Image, UserMessage
from bot.llm.usage import UsageTracker
from bot.text.prompt_formatting import SPEAKER_LABELS, encode_json, encode_json_lines, format_transcript
from bot.text.quote_matching import QuoteSpan, find_quote
from storage.domain.results import CheckResult, Turn
from storage.domain.simulations import Message


@dataclass(frozen=True)
class CorrectedExample:
    """An earlier transcript whose verdict on `criterion` a user marked as wrong. `met` is the corrected verdict."""

    criterion: str
    turns: Sequence[Turn]
    met: bool

    def format_for_prompt(self) -> str:
        """Return the section of a grading request that presents this example."""
        return (
            f"On this other conversation, a person ruled that {encode_json(self.criterion)} is {'met' if self.met else 'not met'}. "
            f"Apply the same standard, and quote nothing from it:\n{format_transcript(self.turns)}"
        )


@dataclass(frozen=True, kw_only=True)
class GradingInput:
    """A transcript and the criteria to grade it on.

    Only the agent's replies in `turns` are graded. `get_articles` is called only if a criterion needs the
    articles.
    """

    initial_messages: Sequence[Message]
    turns: Sequence[Turn]
    criteria: Sequence[str]
    get_articles: Callable[[], Awaitable[Sequence[str]]]
    examples: Sequence[CorrectedExample] = ()
    images: Sequence[Image] = ()

    @property
    def replies(self) -> list[str]:
        """The text of each of the agent's turns."""
        return [turn.text for turn in self.turns if turn.role == "agent"]

    @property
    def message_texts(self) -> list[str]:
        return [message.text for messages in (self.initial_messages, self.turns) for message in messages]

    def get_messages_before(self, reply_index: int) -> list[Message | Turn]:
        """Return the messages that precede the graded reply at `reply_index`."""
        turn_index = [index for index, turn in enumerate(self.turns) if turn.role == "agent"][reply_index]
        return [*self.initial_messages, *self.turns[:turn_index]]

    @property
    def connector_results(self) -> list[str]:
        """The name and JSON detail of events of the type connector, one string each."""
        events = (event for turn in self.turns for event in turn.events or ())
        return [
            f"{event.name}: {encode_json(event.detail)}"
            for event in events
            if event.type == "connector" and event.detail
        ]

    def create_message(
        self, criteria: Sequence[str], sources: Sequence[str], notes: Sequence[str]
    ) -> UserMessage:
        """Return the user message of a grading request. Each transcript message is one JSON string on its own line."""
        history, question = self.initial_messages, self.initial_messages[:0]
        if history and history[-1].role == "customer":
            history, question = history[:-1], history[-1:]
        # The transcript precedes the criteria, so that a second reading is served from the provider's cache.
        sections = [
            f"Sources:\n{encode_json_lines(sources)}" if sources else "",
            *(example.format_for_prompt() for example in self.examples if example.criterion in criteria),
            f"Earlier messages, not graded:\n{format_transcript(history)}" if history else "",
            f"Conversation:\n{format_transcript([*question, *self.turns])}",
            "Criteria:\n"
            + "\n".join(
                f"{criterion_number}. {encode_json(criterion)}"
                for criterion_number, criterion in enumerate(criteria, 1)
            ),
            "\n- ".join(["Notes from an automatic check:", *notes]) if notes else "",
        ]
        return UserMessage("\n\n".join(filter(None, sections)), self.images)

    def find_evidence(self, quote: str) -> QuoteSpan | None:
        """Locate `quote` in a graded reply. It may have been copied with the transcript's label and JSON escapes."""
        return find_copied_quote(quote.strip().removeprefix(f"{SPEAKER_LABELS['agent']}:"), self.replies)


def find_copied_quote(quote: str, texts: Sequence[str]) -> QuoteSpan | None:
    """Locate `quote` in `texts`, which the prompt showed as JSON strings."""
    if span := find_quote(quote, texts):
        return span
    with suppress(ValueError):
        return find_quote(json.loads(f'"{quote.strip().strip('"')}"'), texts)
    return None


class Judge(Protocol):
    """Grades reply checks. Each run records `version`, which must change whenever verdicts may change."""

    @property
    def version(self) -> str: ...

    def prepare_criteria(self, criteria: Sequence[str], usage_tracker: UsageTracker) -> None:
        """Start any work that needs only `criteria`, so that it overlaps the conversation."""

    async def grade_criteria(
        self, grading_input: GradingInput, usage_tracker: UsageTracker
    ) -> list[CheckResult]:
        """Return exactly one result for each criterion, in their order."""
