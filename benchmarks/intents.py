"""Measures the accuracy of Operator's intent classification, with the model in EVALDESK_MODEL.

python -m benchmarks.intents [report|tuning]
"""

import asyncio
import json
import sys
from pathlib import Path

from bot.llm.client import ModelRegistry
from bot.operator import command_patterns, intent_classifier
from bot.runs.statistics import compute_wilson_interval
from bot.settings import Settings


async def main(split):
    lines = (Path(__file__).parent / "data/requests.jsonl").read_text().splitlines()
    cases = [case for case in map(json.loads, lines) if case["part"] == split]
    models = ModelRegistry(Settings())
    correct_count = unconfirmed_error_count = 0
    for case in cases:
        pattern_match = command_patterns.parse_command(case["text"])
        intent = (
            pattern_match[0]
            if pattern_match
            else await intent_classifier.classify_intent(models.get_model("operator"), case["text"])
        )
        if intent.do == case["intent"]:
            correct_count += 1
            continue
        asks_confirmation = not pattern_match and intent_classifier.needs_confirmation(intent, case["text"])
        acts_immediately = intent.do in intent_classifier.IMMEDIATE_ACTION_PATTERNS and not asks_confirmation
        unconfirmed_error_count += acts_immediately
        outcome = (
            "ACTS"
            if acts_immediately
            else "asks"
            if asks_confirmation or intent.do == "other"
            else "shows or proposes"
        )
        print(f"{case['intent']} read as {intent.do} ({outcome}): {case['text']}", flush=True)
    await models.close()
    lower_bound, upper_bound = compute_wilson_interval(correct_count, len(cases))
    print(
        f"{correct_count} of {len(cases)} right ({lower_bound:.0%} to {upper_bound:.0%}). Misses that would act at once: {unconfirmed_error_count}."
    )


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if sys.argv[1:] else "report"))
