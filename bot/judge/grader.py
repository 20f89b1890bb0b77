"""Grades reply checks with a model.

A reading is the model's assessment of one criterion: a quote, a reason and whether the criterion is met. The
verdict is always the last reading of the criterion's original text, made on the whole transcript.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from itertools import islice

import prompts
from bot.judge import consistency_checks, readings
from bot.judge.criteria import AnalysisStore, CriterionAnalysis, CriterionAnalyzer
from bot.judge.grading_input import GradingInput
from bot.judge.readings import Reading
from bot.llm.client import Model, StructuredOutput
from bot.llm.errors import ImagesUnsupportedError, ModelError
from bot.llm.usage import UsageTracker
from storage.domain.messages import Translatable
from storage.domain.results import CheckResult, Verdict

JUDGE_VERSION = "2"
NO_EVIDENCE_MESSAGE = Translatable(
    "The judge could not back its verdict with an exact quote. Judge it again, or reword the check."
)
NO_ARTICLES_MESSAGE = Translatable(
    "This check is about the articles, and no article bears on this conversation."
)


class ModelJudge:
    """A judge that asks `model` for each verdict and verifies the quotes that it gives as evidence."""

    version = JUDGE_VERSION

    def __init__(self, model: Model, store: AnalysisStore | None = None) -> None:
        self._model, self._analyzer = model, CriterionAnalyzer(model, store)

    def prepare_criteria(self, criteria: Sequence[str], usage_tracker: UsageTracker) -> None:
        """Start analyzing `criteria` in the background, while the conversation runs."""
        for criterion in criteria:
            self._analyzer.start_analysis(criterion, usage_tracker)

    async def grade_criteria(
        self, grading_input: GradingInput, usage_tracker: UsageTracker
    ) -> list[CheckResult]:
        """Return one result for each criterion, in order. A model failure is returned as a result, not raised."""
        analysis_tasks = {
            criterion: self._analyzer.start_analysis(criterion, usage_tracker)
            for criterion in grading_input.criteria
        }
        if analysis_tasks:
            await asyncio.wait(analysis_tasks.values())
        grader = _TranscriptGrader(self._model, grading_input, usage_tracker, analysis_tasks)
        return await asyncio.gather(*map(grader.grade_criterion, grading_input.criteria))


class _TranscriptGrader:
    """Makes the model calls that grade one transcript. `analyses` maps each criterion to its finished analysis task."""

    def __init__(
        self,
        model: Model,
        grading_input: GradingInput,
        usage_tracker: UsageTracker,
        analyses: dict[str, asyncio.Task[CriterionAnalysis]],
    ) -> None:
        self._model, self._grading_input, self._usage_tracker, self._analyses = (
            model,
            grading_input,
            usage_tracker,
            analyses,
        )
        # Each of these runs once, and every criterion that needs it awaits the same result.
        self._get_articles: Callable[[], Awaitable[Sequence[str]]] = cache(
            lambda: asyncio.ensure_future(grading_input.get_articles())
        )
        self._get_readings = cache(
            lambda with_sources: asyncio.create_task(self._request_first_readings(with_sources))
        )

    async def grade_criterion(self, criterion: str) -> CheckResult:
        """Return the result for `criterion`, with the quoted evidence if there is any."""
        verdict: Verdict
        try:
            analysis = self._analyses[criterion].result()
            if analysis.uses_sources and not await self._get_articles():
                return CheckResult(
                    kind="reply", subject=criterion, verdict="unverifiable", reason=NO_ARTICLES_MESSAGE
                )
            reading = await (
                self._get_grounding_reading(criterion)
                if analysis.kind == "grounding"
                else self._get_final_reading(criterion, analysis)
            )
            verdict, span = (
                "passed" if reading.met else "failed",
                self._grading_input.find_evidence(reading.quote),
            )
        except ModelError as error:
            verdict = "unverifiable" if isinstance(error, ImagesUnsupportedError) else "error"
            return CheckResult(kind="reply", subject=criterion, verdict=verdict, reason=error.message)
        # A prohibition passes because something is absent, so no quote is evidence for that pass.
        evidence = span.text if span and not (reading.met and analysis.kind == "forbidden") else None
        return CheckResult(
            kind="reply", subject=criterion, verdict=verdict, reason=reading.reason, evidence=evidence
        )

    async def _request_first_readings(self, with_sources: bool) -> dict[str, list[Reading]]:
        """Grade in one model call all criteria whose `uses_sources` equals `with_sources`, except grounding
        criteria.

        Each criterion maps to the readings of its restatements, followed by its own reading.
        """
        texts_by_criterion = {
            criterion: [
                *(analysis.restatements if analysis.kind in ("forbidden", "order") else ()),
                criterion,
            ]
            for criterion, task in self._analyses.items()
            if not task.exception()
            and (analysis := task.result()).kind != "grounding"
            and analysis.uses_sources == with_sources
        }
        texts = [text for group in texts_by_criterion.values() for text in group]
        all_readings = iter(
            (
                await self._call_model(
                    readings.create_readings_schema(len(texts)), "judge", texts, with_sources
                )
            ).criteria
        )
        return {
            criterion: list(islice(all_readings, len(group)))
            for criterion, group in texts_by_criterion.items()
        }

    async def _get_final_reading(self, criterion: str, analysis: CriterionAnalysis) -> Reading:
        """Return the first reading, or a new one if the first has review notes or is a pass without evidence.

        Raise ModelError if the last reading is still a pass without evidence.
        """
        *restatement_readings, reading = (await self._get_readings(analysis.uses_sources))[criterion]
        notes = consistency_checks.create_review_notes(
            criterion, analysis, reading, restatement_readings, self._grading_input
        )

        def lacks_evidence() -> bool:
            return (
                reading.met
                and analysis.needs_evidence
                and not self._grading_input.find_evidence(reading.quote)
            )

        if notes and not lacks_evidence():
            reading = await self._request_new_reading(criterion, analysis, notes)
        if lacks_evidence():
            notes.append(consistency_checks.describe_missing_evidence(reading.quote, self._grading_input))
            reading = await self._request_new_reading(criterion, analysis, notes)
        if lacks_evidence():
            raise ModelError(NO_EVIDENCE_MESSAGE)
        return reading

    async def _request_new_reading(
        self, criterion: str, analysis: CriterionAnalysis, notes: list[str]
    ) -> Reading:
        """Grade `criterion` again by itself, with `notes` added to the prompt."""
        if analysis.kind != "forbidden":
            schema = readings.create_readings_schema(1)
            reading: Reading = (
                await self._call_model(schema, "judge", [criterion], analysis.uses_sources, notes)
            ).criteria[0]
            return reading
        # Models often confuse what "met" means for a prohibition, so this asks whether the forbidden act occurred.
        notes = [*map(consistency_checks.describe_forbidden_act, analysis.restatements), *notes]
        response = await self._call_model(
            readings.ProhibitionReading, "judge_prohibition", [criterion], analysis.uses_sources, notes
        )
        return Reading(quote=response.quote, reason=response.reason, met=not response.did_forbidden_act)

    async def _get_grounding_reading(self, criterion: str) -> Reading:
        """Grade a grounding criterion. The reading quotes the first claim that explains its verdict."""
        sources = await self._get_sources()
        response = await self._call_model(readings.GroundingReading, "judge_grounding", [criterion], True)
        notes = [
            *consistency_checks.find_unverified_claims(response, sources, self._grading_input),
            *consistency_checks.create_grounding_notes(response, sources),
        ]
        if response.met and notes:
            response = await self._call_model(
                readings.GroundingReading, "judge_grounding", [criterion], True, notes
            )
        if response.met and any(
            consistency_checks.find_unverified_claims(response, sources, self._grading_input)
        ):
            raise ModelError(NO_EVIDENCE_MESSAGE)
        quote = next(
            (claim.quote for claim in response.claims if (claim.relation == "supported") == response.met), ""
        )
        return Reading(quote=quote, reason=response.reason, met=response.met)

    async def _get_sources(self) -> list[str]:
        return [*await self._get_articles(), *self._grading_input.connector_results]

    async def _call_model[T: StructuredOutput](
        self,
        schema: type[T],
        prompt_name: str,
        criteria: Sequence[str],
        with_sources: bool,
        notes: Sequence[str] = (),
    ) -> T:
        message = self._grading_input.create_message(
            criteria, await self._get_sources() if with_sources else (), notes
        )
        return await self._model.generate_output(
            schema, prompts.load_prompt(prompt_name), [message], self._usage_tracker
        )
