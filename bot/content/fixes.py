"""The "Fix it" action: drafts the smallest content edit that makes a failed trial pass, and tests it in a
Release.

A Release cannot contain a simulation, so a fix cannot modify a check. A fix is never published automatically.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from pydantic import create_model

import prompts
from bot.changes import proposals, releases
from bot.llm.client import StructuredOutput
from bot.llm.errors import ModelError
from bot.llm.usage import UsageTracker
from bot.runs import comparisons, lifecycle, reports
from bot.runs.replay_status import load_trial_state
from bot.runs.replay_status_text import describe_state
from bot.services import agents, lookup
from bot.services.context import Context
from bot.simulation.history_images import explain_missing_image
from bot.text.prompt_formatting import encode_json, format_transcript
from bot.text.quote_matching import find_quote
from storage import documents, fixes, jobs, trials
from storage import releases as stored_releases
from storage import runs as stored_runs
from storage.database import Connection
from storage.domain.agents import get_capabilities
from storage.domain.card_references import CardKind, CardReference
from storage.domain.configuration import Article, Guidance
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Document, Edit
from storage.domain.errors import TranscriptRemovedError, UserError
from storage.domain.messages import Translatable, dump_text
from storage.domain.runs import Fix, Trial
from storage.domain.validation_messages import get_exception_message
from storage.job_types import AdvanceFixJob

MAX_ATTEMPTS = 3
_CRASH_REASON = Translatable("Evaldesk itself failed. See its log.")
_NEW_DOCUMENT_TARGETS = ("new article", "new guidance")


def is_fixable(trial: Trial) -> bool:
    """Return whether a fix can be attempted: `trial` failed, and has its transcript and images.

    A failure that may be due to a missing image is no evidence that the content is wrong.
    """
    return trial.verdict == "failed" and not (
        trial.is_transcript_removed or explain_missing_image(trial.simulation)
    )


async def start_fix(ctx: Context, actor: Actor, trial_id: int, request_key: str) -> int:
    """Create a fix for the failed trial `trial_id`, enqueue its first step, and return the fix id.

    Raise UserError if the trial is not fixable or no operator model is configured.
    """
    if ctx.settings.get_model_name("operator") is None:
        raise lifecycle.MissingModelError("operator")
    async with ctx.db.transaction() as connection:
        trial = lookup.require_record(await trials.get_trial(connection, trial_id), "trial")
        if trial.is_transcript_removed:
            raise TranscriptRemovedError(trial.run)
        if reason := explain_missing_image(trial.simulation):
            raise UserError(reason)
        if trial.verdict != "failed":
            replay_state = await load_trial_state(connection, trial)
            if replay_state and not replay_state.is_fixed:
                raise UserError(
                    "{status} This trial did not fail, so no edit can be tried on it.",
                    status=describe_state(replay_state),
                )
            raise UserError(
                "That trial did not fail, so there is nothing to fix.",
            )
        agent_name = lookup.require_record(await stored_runs.get_run(connection, trial.run), "run").agent
        if get_capabilities(agent_name).supports_releases:  # otherwise the fix is drafted but not run
            agents.resolve_agent(ctx.settings, agent_name)
        fix_id = await fixes.insert_fix(connection, trial_id, actor, request_key)
        await jobs.enqueue_jobs(connection, _create_advance_job(ctx, fix_id))
    return fix_id


def _create_advance_job(ctx: Context, fix_id: int, delay_seconds: float = 0) -> jobs.Job:
    return AdvanceFixJob(fix_id=fix_id, delay_seconds=delay_seconds, queue=ctx.queue or jobs.DEFAULT_QUEUE)


async def abandon_fix(ctx: Context, fix_id: int, reason: str = _CRASH_REASON) -> None:
    """End the fix `fix_id` with the status "abandoned". `reason` is shown to the user."""
    await _update_fix(ctx, fix_id, status="abandoned", failure_reason=dump_text(reason))


async def _update_fix(ctx: Context, fix_id: int, **columns: Any) -> None:
    """Set `columns` of the fix. Enqueue a card update if they include its status, and otherwise its next step."""
    async with ctx.db.transaction() as connection:
        await fixes.update_fix(connection, fix_id, **columns)
        await jobs.enqueue_jobs(
            connection,
            jobs.AnnounceUpdateJob(card_reference=CardReference(CardKind.FIX, fix_id))
            if "status" in columns
            else _create_advance_job(ctx, fix_id, 0.5),
        )


async def advance_fix(ctx: Context, fix_id: int) -> None:
    """Run the next step of the fix `fix_id`. This is a job handler.

    Poll the current attempt's run until it ends. If it passed, compare the Release with main. If it failed,
    start another attempt, up to MAX_ATTEMPTS.
    """
    async with ctx.db.connection() as connection:
        fix = lookup.require_record(await fixes.get_fix(connection, fix_id), "fix")
        trial = lookup.require_record(await trials.get_trial(connection, fix.trial), "trial")
        agent_name = lookup.require_record(await stored_runs.get_run(connection, trial.run), "run").agent
        attempt_report = await reports.load_report(connection, fix.run) if fix.run else None
        release = await stored_releases.get_release(connection, fix.release) if fix.release else None
    if fix.status != "working":
        return
    verdict = attempt_report and attempt_report.rows[0].verdict
    try:
        if attempt_report and attempt_report.run.status == "running":
            await _update_fix(ctx, fix_id, run=fix.run)
        elif verdict == "passed":
            run_request = lifecycle.RunRequest(
                eval="", agent=agent_name, release=release, request_key=f"fix:{fix_id}"
            )
            comparison_id = await comparisons.compare_release(
                ctx, fix.requested_by, run_request, [trial.simulation.eval]
            )
            await _update_fix(ctx, fix_id, status="compared", comparison=comparison_id)
        elif attempt_report and verdict != "failed":
            await abandon_fix(
                ctx,
                fix_id,
                Translatable(
                    "The attempt could not be graded: see run {run_id}.", run_id=attempt_report.run.id
                ),
            )
        elif fix.attempts == MAX_ATTEMPTS:
            next_step = (
                Translatable("The last one is in the Release.")
                if release
                else Translatable("Edit the content yourself.")
            )
            await abandon_fix(
                ctx,
                fix_id,
                Translatable(
                    "None of {attempt_count} edits made it pass. {next_step}",
                    attempt_count=MAX_ATTEMPTS,
                    next_step=next_step,
                ),
            )
        elif trial.is_transcript_removed:  # it was removed after this fix started
            raise TranscriptRemovedError(trial.run)
        else:
            await _start_attempt(ctx, fix, trial, agent_name)
    except (UserError, ModelError) as error:
        await abandon_fix(ctx, fix_id, get_exception_message(error))


async def _start_attempt(ctx: Context, fix: Fix, trial: Trial, agent_name: str) -> None:
    """Draft an edit, propose it in a new Release, and start a run of the failed simulation against it.

    Each attempt has its own Release, so that failed edits do not accumulate. No run is started for the real
    Fin.
    """
    async with ctx.db.connection() as connection:
        previous_texts = [
            encode_json(new_text)
            for override in (
                await stored_releases.list_overrides(connection, fix.release) if fix.release else ()
            )
            for field, _, new_text in override.list_changed_fields()
            if field in ("body", "text")
        ]
    actor, attempt_number = fix.requested_by, fix.attempts + 1
    edit = await _draft_edit(ctx, trial, attempt_number, previous_texts)
    if edit is None:
        await _update_fix(ctx, fix.id, attempts=attempt_number)
        return
    request_key = f"fix:{fix.id}:{attempt_number}"
    release = await releases.get_or_create_release(
        ctx, actor, f"Fix {fix.id}" + (f", attempt {attempt_number}" if attempt_number > 1 else "")
    )

    async def require_working(connection: Connection) -> None:
        """Raise UserError if the fix has ended. Erasure ends a fix, and `edit` may quote the erased trial."""
        current_fix = lookup.require_record(await fixes.get_fix(connection, fix.id), "fix")
        if current_fix.status == "abandoned":
            raise UserError(current_fix.failure_reason)

    await proposals.propose_change(
        ctx,
        actor,
        [edit],
        origin="fix it",
        branch=release.id,
        request_key=request_key,
        precondition=require_working,
    )
    if fix.release:
        await releases.discard_release(ctx, actor, fix.release)
    if not get_capabilities(agent_name).supports_releases:
        await _update_fix(ctx, fix.id, status="untested", attempts=attempt_number, release=release.id)
        return
    run = await lifecycle.start_run(
        ctx,
        actor,
        lifecycle.RunRequest(
            eval=trial.simulation.eval,
            agent=agent_name,
            only=[trial.key],
            release=release,
            request_key=request_key,
        ),
    )
    await _update_fix(ctx, fix.id, attempts=attempt_number, release=release.id, run=run.id)


async def _list_candidate_documents(ctx: Context, trial: Trial) -> list[Document[Article | Guidance]]:
    """Return the articles on main that are relevant to the conversation of `trial`, followed by the guidance."""
    async with ctx.db.connection() as connection:
        configuration_digest = await documents.pin_configuration(connection, MAIN_BRANCH_ID)
        guidance = await documents.find_documents(connection, Guidance, limit=20)
    retriever = ctx.create_retriever(ctx.models.get_model("operator"))
    passages = await retriever.search_passages(
        await ctx.load_configuration(configuration_digest), trial.messages, lambda _: True, UsageTracker()
    )
    articles: dict[str, Document[Article]] = {}
    async with ctx.db.connection() as connection:
        for passage in passages:
            title_matches = await documents.find_documents(connection, Article, search=passage.article.title)
            articles |= {
                document.key: document for document in title_matches if document.body == passage.article
            }
    return [*articles.values(), *guidance]


def _get_text_field(body: Article | Guidance) -> tuple[str, str]:
    """Return the name and the value of the field that holds the text of `body`."""
    return ("body", body.body) if isinstance(body, Article) else ("text", body.text)


@cache
def create_edit_schema(candidate_labels: tuple[str, ...]) -> Any:
    """Return the model's output schema for an edit. `candidate_labels` are generated labels, such as "article 1"."""
    literal: Any = Literal
    return create_model(
        "Edit",
        __base__=StructuredOutput,
        target=literal[(*candidate_labels, *_NEW_DOCUMENT_TARGETS)],
        old_text=str,
        new_text=str,
    )


async def _draft_edit(
    ctx: Context, trial: Trial, attempt_number: int, previous_texts: Sequence[str]
) -> Edit | None:
    """Ask the operator model for an edit that differs from `previous_texts`. Return None if it changes nothing."""
    candidates = {
        f"{candidate.kind} {index}": candidate
        for index, candidate in enumerate(await _list_candidate_documents(ctx, trial), 1)
    }
    schema = create_edit_schema(tuple(candidates))
    failed_checks = [
        check for check in (trial.result.checks if trial.result else ()) if check.verdict == "failed"
    ]
    sections = [
        "\n".join(
            f"{label} {encode_json(candidate.name)}: {encode_json(_get_text_field(candidate.body)[1][:6000])}"
            for label, candidate in candidates.items()
        ),
        f"Conversation:\n{format_transcript(trial.messages)}",
        "Fin should have met:\n"
        + "\n".join(f"- {check.kind}: {encode_json(check.subject)}" for check in failed_checks),
        f"This wording was tried and did not help: {' '.join(previous_texts)[:6000]}"
        if previous_texts
        else "",
        f"This is attempt {attempt_number}. The new text has to differ from the old."
        if attempt_number > 1
        else "",
    ]
    draft: Any = await ctx.models.get_model("operator").generate_output(
        schema, prompts.load_prompt("fix"), "\n\n".join(filter(None, sections)), UsageTracker()
    )
    new_text = draft.new_text.strip()
    if not new_text:
        return None
    if draft.target == "new article":
        return Edit.create_document(
            proposals.update_fields(
                Article(title="New", body=""), title=" ".join(new_text.split()[:8])[:200], body=new_text
            )
        )
    if draft.target == "new guidance":
        return Edit.create_document(
            proposals.update_fields(
                Guidance(title="New", text="-"), title=" ".join(new_text.split()[:8])[:200], text=new_text
            )
        )
    document = candidates[draft.target]
    field_name, old_text = _get_text_field(document.body)
    quote_span = find_quote(draft.old_text, [old_text])
    edited_text = (
        old_text.replace(quote_span.text, new_text.rstrip("."), 1)
        if quote_span
        else f"{old_text}\n\n{new_text}"
    )
    return (
        None
        if edited_text == old_text
        else Edit.update_document(
            document, proposals.update_fields(document.body, **{field_name: edited_text})
        )
    )
