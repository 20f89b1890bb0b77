"""Runs all probes, and defines the probes of the database, the job queue and the agent."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from bot.diagnostics.findings import Finding, FindingState, Probe, create_finding
from bot.diagnostics.intercom import probe_intercom
from bot.diagnostics.models import probe_models
from bot.llm.usage import UsageTracker
from bot.services.context import Context
from bot.simulation.agents.http import HttpAgent
from bot.simulation.context_builder import build_agent_context
from storage import queue_sql
from storage.domain.configuration import Configuration
from storage.domain.messages import Translatable, create_context_message, create_plural_message
from storage.domain.simulations import Simulation


async def run_probes(ctx: Context, interface_probes: Sequence[Probe]) -> list[Finding]:
    """Run every probe concurrently. `interface_probes` belong to packages that this one cannot import."""
    finding_lists = await asyncio.gather(
        _probe_storage(ctx),
        *(probe() for probe in interface_probes),
        probe_intercom(ctx),
        _probe_agent_and_models(ctx),
    )
    return [finding for findings in finding_lists for finding in findings]


async def _probe_storage(ctx: Context) -> list[Finding]:
    database_finding = await create_finding(Translatable("Database"), _check_database(ctx), "DATABASE_URL")
    if database_finding.state == "broken":
        return [database_finding]
    return [database_finding, await create_finding(Translatable("Jobs"), _check_jobs(ctx), "DATABASE_URL")]


async def _check_database(ctx: Context) -> tuple[FindingState, str]:
    await ctx.db.ensure_schema()
    return (
        "ok",
        Translatable("DATABASE_URL answers, and is migrated.")
        if ctx.settings.database_url
        else Translatable("Embedded, under {directory}.", directory=ctx.settings.home),
    )


async def _check_jobs(ctx: Context) -> tuple[FindingState, str]:
    async with ctx.db.connection() as connection:
        backlog = await queue_sql.get_backlog(connection)
    if backlog.failed:
        return (
            "broken",
            create_plural_message(
                "{count} job failed permanently in the last week. Search the worker's log for job_failed.",
                "{count} jobs failed permanently in the last week. Search the worker's log for job_failed.",
                backlog.failed,
            ),
        )
    if not backlog.workers:
        return "note", Translatable(
            "No worker is running. Slack and the Inbox need `evaldesk serve` or `evaldesk work`."
        )
    if backlog.postponed:
        return "note", (
            create_plural_message(
                "{count} job has waited up to {seconds} s for an outage to end. Search the worker's log for job_postponed.",
                "{count} jobs have waited up to {seconds} s for an outage to end. Search the worker's log for job_postponed.",
                backlog.postponed,
                seconds=round(backlog.outage_seconds),
            )
        )
    return "ok", create_plural_message(
        "A worker is running, and {count} job is waiting.",
        "A worker is running, and {count} jobs are waiting.",
        backlog.waiting,
    )


async def _probe_agent_and_models(ctx: Context) -> list[Finding]:
    if ctx.settings.agent == "fin":
        return await probe_models(ctx)  # `probe_intercom` covers the agent
    if ctx.settings.agent == "builtin":
        model_findings = await probe_models(ctx)
        return [_describe_builtin_agent(ctx, model_findings), *model_findings]
    agent_finding, model_findings = await asyncio.gather(
        create_finding(create_context_message("probe", "Agent"), _send_greeting(ctx), "EVALDESK_AGENT"),
        probe_models(ctx),
    )
    return [agent_finding, *model_findings]


def _describe_builtin_agent(ctx: Context, model_findings: Sequence[Finding]) -> Finding:
    """Return the built-in agent's finding, which follows from the finding for its model."""
    if ctx.settings.get_model_name("agent") is None:
        return Finding(
            create_context_message("probe", "Agent"),
            "note",
            Translatable("The built-in agent cannot answer until a model is set."),
        )
    if any(finding.state == "broken" and "agent" in finding.model_roles for finding in model_findings):
        return Finding(
            create_context_message("probe", "Agent"),
            "broken",
            Translatable("The built-in agent cannot answer, because its model fails."),
        )
    return Finding(
        create_context_message("probe", "Agent"),
        "ok",
        Translatable("The built-in agent: a rehearsal model of your set-up, not Intercom's Fin."),
    )


async def _send_greeting(ctx: Context) -> tuple[FindingState, str]:
    settings = ctx.settings
    greeting = Simulation(eval="doctor", first_message="Hello")
    agent_context = build_agent_context(
        greeting,
        conversation_id="doctor",
        customer=None,
        configuration=Configuration(),
        release=None,
        now=datetime.now(UTC),
    )
    turn = await HttpAgent(settings, ctx.http).generate_reply(agent_context, (), UsageTracker())
    return (
        "ok",
        Translatable("{agent} answers, and does not report its steps.", agent=settings.agent_name)
        if turn.events is None
        else Translatable("{agent} answers, and reports its steps.", agent=settings.agent_name),
    )
