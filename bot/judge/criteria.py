"""Classifies each criterion once with the judge model, independently of any transcript."""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine
from functools import lru_cache
from typing import Any, Literal, Protocol

from async_lru import alru_cache
from pydantic import Field

import prompts
from bot.llm.client import Model, StructuredOutput
from bot.llm.usage import UsageTracker
from bot.text.prompt_formatting import encode_json


class CriterionAnalysis(StructuredOutput):
    # The class has no docstring because that would be sent in the schema. prompts/criterion.md defines the fields.
    values: list[str] = Field(max_length=6)
    kind: Literal["required", "forbidden", "order", "grounding"]
    needs_articles: bool
    restatements: list[str] = Field(max_length=2)

    @property
    def uses_sources(self) -> bool:
        """Whether grading the criterion needs the source articles."""
        return self.needs_articles or self.kind == "grounding"

    @property
    def needs_evidence(self) -> bool:
        """Whether a pass needs a quote. It does not if the agent can meet the criterion by saying nothing."""
        return self.kind not in ("forbidden", "grounding")


class AnalysisStore(Protocol):
    """Persistent storage for criterion analyses, so that every run interprets a criterion in the same way."""

    async def get_analysis(self, key: str) -> Any:
        """Return the JSON stored under `key`, or None."""

    async def add_analysis(self, key: str, criterion: str, analysis: Any) -> Any:
        """Store `analysis` unless `key` has one. Return the one that is stored."""


class CriterionAnalyzer:
    """Analyzes criteria and caches the results, in memory and in `store` if there is one."""

    def __init__(self, model: Model, store: AnalysisStore | None) -> None:
        self._model, self._store = model, store
        self._analyses: dict[str, asyncio.Task[CriterionAnalysis]] = {}

    def start_analysis(self, criterion: str, usage_tracker: UsageTracker) -> asyncio.Task[CriterionAnalysis]:
        """Return the task that analyzes `criterion`. A task that failed is replaced by a new one."""
        task = self._analyses.get(criterion)
        if task is None or (task.done() and (task.cancelled() or task.exception())):
            identity = encode_json([self._model.name, prompts.compute_digests()["criterion"], criterion])
            key = hashlib.sha256(identity.encode()).hexdigest()
            load_analysis = _get_shared_loader(asyncio.get_running_loop())
            task = self._analyses[criterion] = asyncio.create_task(
                load_analysis(key, self, criterion, usage_tracker)
            )
            task.add_done_callback(_retrieve_exception)
        return task

    async def load_or_create_analysis(
        self, key: str, criterion: str, usage_tracker: UsageTracker
    ) -> CriterionAnalysis:
        """Return the analysis stored under `key`, or else request one from the model and store it."""
        if self._store and (stored_analysis := await self._store.get_analysis(key)):
            return CriterionAnalysis.model_validate(stored_analysis)
        analysis = await self._model.generate_output(
            CriterionAnalysis, prompts.load_prompt("criterion"), encode_json(criterion), usage_tracker
        )
        if self._store:
            return CriterionAnalysis.model_validate(await self._store.add_analysis(key, criterion, analysis))
        return analysis


@lru_cache(maxsize=1)
def _get_shared_loader(
    loop: asyncio.AbstractEventLoop,
) -> Callable[..., Coroutine[Any, Any, CriterionAnalysis]]:
    """Return the loader through which concurrent batches on `loop` share one model request for each key.

    An `alru_cache` belongs to one event loop. With `ttl=0` it holds only the requests in progress.
    """

    @alru_cache(maxsize=None, ttl=0, key=lambda key, *_: key)
    async def load_analysis(
        key: str, analyzer: CriterionAnalyzer, criterion: str, usage_tracker: UsageTracker
    ) -> CriterionAnalysis:
        return await analyzer.load_or_create_analysis(key, criterion, usage_tracker)

    return load_analysis


def _retrieve_exception(task: asyncio.Task[CriterionAnalysis]) -> None:
    if not task.cancelled():
        task.exception()  # marks the exception as retrieved, since a trial that ends early never awaits the task
