"""Measures retrieval recall, and the cost of syncing, indexing and searching 10,000 articles.

Recall needs MTRAG's passages and questions (IBM/mt-rag-benchmark) in data/retrieval under EVALDESK_TEST_MATERIAL, or
in the directory EVALDESK_RETRIEVAL_DATA. Each questions-*.jsonl there, such as a translation, is measured separately.
With EVALDESK_MODEL set, recall is also measured with that model's queries.
"""

import json
import os
import random
import resource
import statistics
import time
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from benchmarks.environment import create_harness, format_latency, print_measurement, record_duration
from bot import app
from bot.llm.usage import UsageTracker
from bot.retrieval.query_writer import SearchQueries, SearchQuery
from bot.settings import Settings
from storage.domain.configuration import Article, Configuration
from storage.domain.simulations import Message
from tests.fakes.content import create_raw_article
from tests.harness.app import EXTERNAL_DIRECTORY

DATA_DIRECTORY = Path(os.environ.get("EVALDESK_RETRIEVAL_DATA") or EXTERNAL_DIRECTORY / "data/retrieval")


class FixedQueryModel:
    """A model that returns `keywords` without a request, so that a measurement excludes the model call."""

    name = "fixed"

    def __init__(self, keywords=""):
        self._response = SearchQueries(queries=[SearchQuery(language="", keywords=keywords)])

    async def generate_output(self, *_, **__):
        return self._response


def read_records(path):
    """Return the records in the JSON Lines file at `path`."""
    return [json.loads(line) for line in path.read_text().splitlines()]


async def measure_recall(retriever, label):
    """Print the mean Recall@5 of `retriever` for each questions file in DATA_DIRECTORY."""
    passages = read_records(DATA_DIRECTORY / "passages.jsonl")
    configuration = Configuration(
        tuple(Article(title="-", url=passage["id"], body=passage["text"]) for passage in passages)
    )
    for path in sorted(DATA_DIRECTORY.glob("questions-*.jsonl")):
        recalls = []
        for question in read_records(path):
            if expected_ids := set(question["relevant"]):
                messages = [Message(**message) for message in question["history"]]
                messages.append(Message(role="customer", text=question["question"]))
                matches = await retriever.search_passages(
                    configuration, messages, lambda _: True, UsageTracker()
                )
                recalls.append(
                    len({match.article.url for match in matches} & expected_ids) / len(expected_ids)
                )
        print_measurement(
            f"Recall@5, {path.stem} (n={len(recalls)}), {label}", f"{statistics.mean(recalls):.3f}"
        )


async def measure_scale(harness):
    """Print the time to sync, index and search 10,000 generated articles."""
    generator = random.Random(1)
    vocabulary = ["".join(generator.choices("abcdefghilmnoprstu", k=6)) for _ in range(30_000)]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))

    def generate_text(word_count):
        return " ".join(generator.choices(vocabulary, cum_weights=weights, k=word_count))

    bodies = [generate_text(400) for _ in range(10_000)]
    harness.intercom.page_size = 150
    harness.intercom.lists["articles"] = [
        create_raw_article(i, body=f"<p>{body}</p>") for i, body in enumerate(bodies)
    ]
    started_at = time.perf_counter()
    assert (await harness.run_cli("sync", "--publish")).exit_code == 0
    peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1000
    print_measurement(
        "evaldesk sync, 10,000 articles of 400 words",
        f"{time.perf_counter() - started_at:.1f} s, at most {peak_mb:.0f} MB",
    )

    async def time_searches(ctx, configuration, search_count):
        durations = []
        for _ in range(search_count):
            retriever = ctx.create_retriever(FixedQueryModel(generate_text(12)))
            messages = [Message(role="customer", text=generate_text(20)) for _ in range(3)]
            with record_duration(durations):
                assert await retriever.search_passages(
                    configuration, messages, lambda _: True, UsageTracker()
                )
        return durations

    original_configuration = Configuration(
        tuple(Article(title=generate_text(5), body=body) for body in bodies)
    )
    first_duration, *later_durations = await time_searches(harness.ctx, original_configuration, 201)
    print_measurement("The first search, which indexes them", f"{first_duration:.1f} s")
    print_measurement("A search on three messages, without the model call", format_latency(later_durations))
    edited_configuration = replace(
        original_configuration,
        articles=(*original_configuration.articles[1:], Article(title="Edited", body=generate_text(400))),
    )
    print_measurement(
        "The first search after one edit",
        f"{(await time_searches(harness.ctx, edited_configuration, 1))[0]:.2f} s",
    )
    async with app.open_context(Settings()) as restarted_ctx:
        print_measurement(
            "The first search after a restart",
            f"{(await time_searches(restarted_ctx, edited_configuration, 1))[0]:.2f} s",
        )


async def main():
    async with create_harness() as harness:
        await harness.start_app(serve=False)
        if DATA_DIRECTORY.exists():
            await measure_recall(harness.ctx.create_retriever(FixedQueryModel()), "no model query")
        await measure_scale(harness)
    if DATA_DIRECTORY.exists() and Settings().get_model_name("agent"):
        async with (
            create_harness() as harness,
            app.open_context(Settings(DATABASE_URL=harness.database_url)) as ctx,
        ):
            model = ctx.models.get_model("agent")
            await measure_recall(ctx.create_retriever(model), model.name)
