"""Alternates agent and customer turns until the conversation ends, then grades the transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.judge.checks import get_criteria, grade_checks
from bot.judge.grading_input import CorrectedExample, GradingInput, Judge
from bot.llm.client import Model
from bot.llm.usage import TokenBudgetExceededError, UsageTracker
from bot.simulation.agent_context import AgentContext
from bot.simulation.agents.protocol import Agent, AgentError, ImagesNotReadError
from bot.simulation.customer import SimulatedCustomerError, generate_customer_turn
from bot.simulation.history_images import list_skipped_images
from storage.domain.messages import Translatable
from storage.domain.results import CheckResult, Result, TerminationReason, Turn, Verdict, combine_verdicts
from storage.domain.simulations import MAX_HISTORY_CHARACTERS, Simulation

TOKEN_BUDGET_MESSAGE = Translatable("The run reached its token budget before this trial was done.")


@dataclass(frozen=True)
class TrialParticipants:
    """The agent under test, the model that simulates the customer, and the judge."""

    agent: Agent
    customer_model: Model
    judge: Judge


async def run_trial(
    simulation: Simulation,
    agent_context: AgentContext,
    participants: TrialParticipants,
    usage_tracker: UsageTracker,
    saved_turns: Sequence[Turn],
    save_turns: Callable[[Sequence[Turn]], None],
    examples: Sequence[CorrectedExample] = (),
) -> Result:
    """Run the conversation of `simulation`, grade it and return the result.

    The conversation resumes after `saved_turns`, so a restarted worker does not pay for them again.
    `save_turns` receives all turns after each new one. A failure of the agent or the customer model is
    returned as a result, not raised.
    """
    turns = list(saved_turns)
    compatibility = await participants.agent.check_compatibility(simulation, agent_context)

    def create_result(
        verdict: Verdict,
        termination_reason: TerminationReason,
        reason: str = "",
        checks: Sequence[CheckResult] = (),
    ) -> Result:
        return Result(
            verdict=verdict,
            ending=termination_reason,
            reason=reason,
            turns=tuple(turns),
            checks=tuple(checks),
            customer=agent_context.customer,
            audiences=tuple(
                audience.name
                for audience in agent_context.configuration.audiences
                if agent_context.membership.is_in_any_audience([audience.name]) is True
            ),
            not_honoured=(*compatibility.ignored_inputs, *list_skipped_images(simulation)),
        )

    if (
        character_count := sum(len(message.text) for message in agent_context.initial_messages)
    ) > MAX_HISTORY_CHARACTERS:
        reason = Translatable(
            "The history has {character_count:,} characters, and the limit is {limit:,}. Replay an earlier reply.",
            character_count=character_count,
            limit=MAX_HISTORY_CHARACTERS,
        )
        return create_result("unverifiable", "not_played", reason)
    if compatibility.unsupported_reason:
        return create_result("unverifiable", "not_played", compatibility.unsupported_reason)
    participants.judge.prepare_criteria(get_criteria(simulation), usage_tracker)
    try:
        while (termination_reason := _get_termination_reason(simulation, turns)) is None:
            if turns and turns[-1].role == "agent":
                turns.append(
                    await generate_customer_turn(
                        participants.customer_model,
                        simulation.follow_up or "",
                        agent_context,
                        turns,
                        usage_tracker,
                    )
                )
            else:
                turns.append(await participants.agent.generate_reply(agent_context, turns, usage_tracker))
            save_turns(turns)
        checks = await grade_transcript(
            simulation, agent_context, turns, participants.judge, usage_tracker, examples
        )
    except ImagesNotReadError as error:
        return create_result("unverifiable", "not_played", error.message)
    except AgentError as error:
        return create_result("error", "agent_error", error.message)
    except SimulatedCustomerError as error:
        return create_result("error", "customer_error", error.message)
    except TokenBudgetExceededError:
        return create_result("error", "stopped", TOKEN_BUDGET_MESSAGE)
    verdict = combine_verdicts(check.verdict for check in checks)
    if verdict == "passed" and not any(turn.text or turn.handoff for turn in turns if turn.role == "agent"):
        return create_result(
            "unverifiable",
            termination_reason,
            Translatable("The agent ended the conversation without a reply."),
        )
    return create_result(verdict, termination_reason, checks=checks)


def _get_termination_reason(simulation: Simulation, turns: Sequence[Turn]) -> TerminationReason | None:
    """Return why the conversation ends after `turns`, or None if it continues."""
    if not turns:
        return None
    last_turn = turns[-1]
    if last_turn.role == "customer":
        return "customer_left" if last_turn.leaves else None
    conditions: list[tuple[object, TerminationReason]] = [
        (last_turn.handoff, "handoff"),
        (last_turn.resolved, "resolved"),
        (last_turn.closed, "closed"),
        (not simulation.follow_up, "replied"),
        (sum(turn.role == "agent" for turn in turns) >= simulation.max_replies, "max_replies"),
    ]
    return next((reason for is_met, reason in conditions if is_met), None)


async def grade_transcript(
    simulation: Simulation,
    agent_context: AgentContext,
    turns: Sequence[Turn],
    judge: Judge,
    usage_tracker: UsageTracker,
    examples: Sequence[CorrectedExample] = (),
) -> Sequence[CheckResult]:
    """Grade `turns`. Return one result for each check, in order, followed by the result of the handoff check."""

    async def get_articles() -> list[str]:
        source_events = [
            event for turn in turns for event in turn.events or () if event.type == "source" and event.detail
        ]
        cited_passages = [
            (event.name, str(event.detail))
            for event in source_events
            if _is_in_article(event.name, str(event.detail), agent_context)
        ]
        retrieved_passages = [
            (passage.article.title, passage.text)
            for passage in await agent_context.find_passages(turns, usage_tracker)
        ]
        return list(
            dict.fromkeys(f"{title}: {text}" for title, text in (*cited_passages, *retrieved_passages))
        )

    grading_input = GradingInput(
        initial_messages=agent_context.initial_messages,
        turns=turns,
        criteria=get_criteria(simulation),
        get_articles=get_articles,
        examples=examples,
        images=agent_context.images,
    )
    return await grade_checks(simulation, grading_input, judge, usage_tracker)


def _is_in_article(title: str, passage: str, agent_context: AgentContext) -> bool:
    """Return whether a visible article named `title` contains every line of `passage`.

    An external agent reports its own sources, so each citation is verified before the judge sees it.
    """
    articles = (
        article
        for article in agent_context.configuration.articles
        if article.title == title and agent_context.is_visible(article)
    )
    return any(all(line.strip() in article.body for line in passage.splitlines()) for article in articles)
