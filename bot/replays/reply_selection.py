"""Chooses the Fin reply that most likely caused a conversation's poor rating."""

from collections.abc import Sequence

import prompts
from bot.llm.client import StructuredOutput
from bot.llm.errors import ModelError
from bot.llm.usage import UsageTracker
from bot.replays.conversations import ReplayPoint
from bot.services.context import Context
from bot.text.prompt_formatting import SPEAKER_LABELS, encode_json
from storage.domain.base import shorten_text

MAX_PART_CHARACTERS = 1500


class ReplyChoice(StructuredOutput):
    reason: str
    reply_number: int


async def choose_faulty_reply(ctx: Context, candidates: Sequence[ReplayPoint]) -> ReplayPoint:
    """Return the reply among `candidates` that the operator model identifies as faulty.

    If the model fails or its choice is out of range, return the first reply that Fin generated, or else the
    first candidate.
    """
    fallback = next(
        (candidate for candidate in candidates if any(part.generated for part in candidate.reply)),
        candidates[0],
    )
    if len(candidates) == 1:
        return fallback
    conversation = fallback.conversation
    labels_by_index = {
        index: f"[{reply_number}] "
        for reply_number, candidate in enumerate(candidates, 1)
        for index in range(candidate.start_index, candidate.end_index)
    }
    transcript = [
        f"{labels_by_index.get(index, '')}{SPEAKER_LABELS[part.role]}: {encode_json(shorten_text(part.text, MAX_PART_CHARACTERS))}"
        for index, part in enumerate(conversation.parts)
    ]
    if conversation.rating_remark:
        transcript.append(f"Remark with the rating: {encode_json(conversation.rating_remark)}")
    try:
        choice = await ctx.models.get_model("operator").generate_output(
            ReplyChoice, prompts.load_prompt("choose_reply"), "\n".join(transcript), UsageTracker()
        )
    except ModelError:
        return fallback
    return candidates[choice.reply_number - 1] if 1 <= choice.reply_number <= len(candidates) else fallback
