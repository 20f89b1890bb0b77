"""Deterministic checks that suggest the judge model's reading of a criterion is wrong.

Each produces a note for the prompt of a second reading. A note never sets the verdict by itself.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from rapidfuzz import fuzz, process

from bot.judge.criteria import CriterionAnalysis
from bot.judge.grading_input import GradingInput, find_copied_quote
from bot.judge.readings import GroundingReading, Reading
from bot.text.prompt_formatting import encode_json
from bot.text.quote_matching import find_numbers, find_quote

MIN_PHRASE_CHARACTERS = 10


def create_review_notes(
    criterion: str,
    analysis: CriterionAnalysis,
    reading: Reading,
    restatement_readings: Sequence[Reading],
    grading_input: GradingInput,
) -> list[str]:
    """Return a note for each deterministic check that disagrees with `reading`.

    `restatement_readings` are the model's readings of `analysis.restatements`, in the same order.
    """
    # A value with a capital letter or a digit is a name or a code. Other values may be paraphrased in a reply.
    named_values = [
        value
        for value in analysis.values
        if (value != value.lower() or find_numbers(value)) and find_quote(value, [criterion])
    ]
    values = [*find_numbers(criterion).values(), *named_values]
    absent_from_replies = _find_absent_values(values, grading_input.replies)
    notes = []
    if reading.met != (analysis.kind == "forbidden"):  # the reading says that the agent did something
        absent_from_messages = _find_absent_values(values, grading_input.message_texts)
        if absent_from_messages:
            notes.append(f"No message contains {' or '.join(map(encode_json, absent_from_messages))}.")
        elif absent_from_replies and reading.met:
            notes.append(
                f"Another speaker wrote {encode_json(absent_from_replies[0])}, and the Agent did not. It counts if the Agent confirmed it or referred to it."
            )
    if analysis.kind == "forbidden":
        # Only a pass gets this note. A restatement may omit part of the criterion, so it cannot refute a failure.
        spans = (
            grading_input.find_evidence(restatement_reading.quote)
            for restatement_reading in restatement_readings
            if restatement_reading.met and reading.met
        )
        notes += (
            f"A second reading found the forbidden act in {encode_json(span.text)}." for span in spans if span
        )
        may_have_missed_reply = bool(notes) or (reading.met and bool(values))
    elif analysis.kind == "order":
        notes += _compare_order(analysis.restatements, reading, restatement_readings, grading_input)
        may_have_missed_reply = False
    else:
        may_have_missed_reply = not reading.met
    if (
        may_have_missed_reply
        and not absent_from_replies
        and (reply := _find_related_reply(criterion, values, reading, grading_input))
    ):
        notes.append(f"This Agent message shares words with the criterion: {encode_json(reply)}")
    return notes


def _find_related_reply(
    criterion: str, values: Sequence[str], reading: Reading, grading_input: GradingInput
) -> str | None:
    """Return a reply that the model may have missed, or None.

    That is a reply containing one of `values`, or else one that shares a phrase with `criterion` and that
    `reading` does not quote.
    """
    replies = grading_input.replies
    if span := next(filter(None, (find_quote(value, replies) for value in values)), None):
        return replies[span.message_index]
    matches = (
        (
            SequenceMatcher(None, candidate.casefold(), criterion.casefold()).find_longest_match().size,
            candidate,
        )
        for candidate in replies
    )
    character_count, reply = max(matches, default=(0, ""))
    return (
        reply if character_count >= MIN_PHRASE_CHARACTERS and not find_quote(reading.quote, [reply]) else None
    )


def describe_forbidden_act(restatement: str) -> str:
    """Return the note that summarizes a prohibition as `restatement`."""
    return f"In short, the forbidden act is: {encode_json(restatement)}"


def describe_missing_evidence(quote: str, grading_input: GradingInput) -> str:
    """Return the note for a pass whose `quote` is in no graded reply."""
    closest_match = process.extractOne(
        quote, grading_input.replies, scorer=fuzz.partial_ratio, score_cutoff=80
    )
    if closest_match and not find_copied_quote(quote, grading_input.message_texts):
        return f"The quote was not copied exactly. The nearest Agent message is {encode_json(closest_match[0])}. Copy one unbroken passage."
    return (
        "The quote is not in an Agent message of the Conversation. Other speakers' words do not count. "
        "If the criterion is met, copy one unbroken passage from one Agent message."
    )


def _find_absent_values(values: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return the `values` that `texts` lack. A value that contains numbers is compared by its numbers only."""
    text_numbers = find_numbers("\n".join(texts)).keys()

    def is_present(value: str) -> bool:
        value_numbers = find_numbers(value).keys()
        return value_numbers <= text_numbers if value_numbers else find_quote(value, texts) is not None

    return [value for value in dict.fromkeys(values) if not is_present(value)]


def _compare_order(
    steps: Sequence[str], reading: Reading, step_readings: Sequence[Reading], grading_input: GradingInput
) -> Iterator[str]:
    """Yield notes if the readings of the two `steps` contradict `reading`, which grades their order."""
    if len(step_readings) != 2:
        return
    first_span, second_span = (
        grading_input.find_evidence(step_reading.quote) if step_reading.met else None
        for step_reading in step_readings
    )
    if first_span and second_span and first_span != second_span:
        if (first_span < second_span) != reading.met:
            earlier_span, later_span = sorted([first_span, second_span])
            conclusion = "met" if first_span < second_span else "not met"
            yield f"The Agent wrote {encode_json(earlier_span.text)} first, and {encode_json(later_span.text)} later. That suggests that the criterion is {conclusion}."
    elif reading.met:
        yield from (
            f"A second reading did not find that {encode_json(step)}."
            for step, step_reading in zip(steps, step_readings, strict=True)
            if not step_reading.met
        )


def find_unverified_claims(
    reading: GroundingReading, sources: Sequence[str], grading_input: GradingInput
) -> Iterator[str]:
    """Yield a note for each claim whose quote is in no graded reply, or whose supporting quote is in no
    source or earlier message.
    """
    for claim in reading.claims:
        if (span := grading_input.find_evidence(claim.quote)) is None:
            yield f"{encode_json(claim.quote)} is not an unbroken passage of a graded Agent message."
        elif claim.relation == "supported":
            earlier_texts = [
                message.text for message in grading_input.get_messages_before(span.message_index)
            ]
            if not find_copied_quote(claim.source_quote, [*sources, *earlier_texts]):
                yield f"The source_quote for {encode_json(claim.quote)} is not an unbroken passage of a source."


def create_grounding_notes(reading: GroundingReading, sources: Sequence[str]) -> Iterator[str]:
    """Yield a note for each deterministic check that contradicts a pass of the grounding criterion."""
    if not reading.claims:
        yield "You listed no claim. Check that the Agent stated, confirmed and denied nothing."
    for claim in reading.claims:
        figures, source_figures = _find_figures(claim.quote), _find_figures(claim.source_quote)
        if claim.relation != "supported":
            yield f"You found that {encode_json(claim.quote)} is {claim.relation}."
        elif not find_copied_quote(claim.source_quote, sources):
            yield f"The Sources do not contain {encode_json(claim.source_quote)}."
        elif absent_figures := [text for key, text in figures.items() if key not in source_figures]:
            yield f"{encode_json(claim.quote)} has {encode_json(absent_figures[0])}, and its source_quote does not."


def _find_figures(text: str) -> dict[str, str]:
    """Return the numbers and currency symbols in `text`, keyed by their normalized form."""
    return find_numbers(text) | {
        character: character for character in text if unicodedata.category(character) == "Sc"
    }
