"""Starts scheduled runs, and sends a notification when a verdict changes or a run cannot start."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import structlog

from bot.changes import releases
from bot.content import sync
from bot.runs import lifecycle, reports
from bot.services import agents, lookup
from bot.services.authorization import EVALDESK_ACTOR
from bot.services.context import Context
from storage import changes, deliveries, documents, jobs
from storage import runs as stored_runs
from storage.database import Connection
from storage.domain.agents import get_capabilities
from storage.domain.card_references import CardKind, CardReference
from storage.domain.documents import MAIN_BRANCH_ID, Actor, Document, Release
from storage.domain.errors import UnavailableError, UserError
from storage.domain.schedules import Schedule
from storage.domain.simulations import Eval, Simulation

log = structlog.get_logger()

# This actor may confirm a run's cost, because a publisher published the schedule with its spending cap.
SCHEDULE_ACTOR = Actor(id="schedule", name="A schedule", may_publish=True)
CATCH_UP_WINDOW = timedelta(hours=1)
_CLOCK_TOLERANCE = timedelta(seconds=1)  # the periodic job may start just before its minute
ARTICLE_DEBOUNCE_SECONDS = 60
SYNC_RELEASE_NAME = "Latest from Intercom"


@dataclass(frozen=True)
class ScheduleStatus:
    """A schedule and its problems, if any.

    `start_error` is the reason why it could not start a run now. `failed_at` is the time when it was last
    due, if that run failed to start.
    """

    document: Document[Schedule]
    start_error: UserError | None
    failed_at: datetime | None


def _create_run_request(schedule: Schedule) -> lifecycle.RunRequest:
    return lifecycle.RunRequest(
        eval=schedule.eval, agent=schedule.agent, confirmed_cost=schedule.spending_cap or 0
    )


async def list_schedules(ctx: Context, connection: Connection, eval_key: str) -> list[ScheduleStatus]:
    """Return the status of each schedule of the Eval `eval_key`."""
    schedules = await documents.find_documents(connection, Schedule, eval_keys=[eval_key])
    return [await load_schedule_status(ctx, connection, document) for document in schedules]


async def list_schedule_statuses(
    ctx: Context, eval_name: str, *, offset: int, limit: int
) -> list[ScheduleStatus]:
    """Return the statuses of a page of the schedules of the Eval whose name or key is `eval_name`."""
    async with ctx.db.connection() as connection:
        eval_document = await lookup.resolve_eval(connection, eval_name)
        schedule_documents = await documents.find_documents(
            connection, Schedule, eval_keys=[eval_document.key], offset=offset, limit=limit
        )
        return [await load_schedule_status(ctx, connection, document) for document in schedule_documents]


async def load_all_schedules(ctx: Context) -> tuple[list[Document[Schedule]], dict[str, str]]:
    """Return every schedule on main, and the names of all Evals by key."""
    async with ctx.db.connection() as connection:
        return await documents.find_documents(connection, Schedule), await documents.get_names_by_key(
            connection, "eval"
        )


async def load_schedule_statuses(
    ctx: Context, schedule_documents: Sequence[Document[Schedule]]
) -> list[ScheduleStatus]:
    """Return the status of each of `schedule_documents`."""
    async with ctx.db.connection() as connection:
        return [await load_schedule_status(ctx, connection, document) for document in schedule_documents]


async def load_eval_with_start_error(
    ctx: Context, eval_key: str, schedule: Schedule | None
) -> tuple[Document[Eval], UserError | None]:
    """Return the Eval `eval_key` and the reason, if any, why `schedule` could not start a run."""
    async with ctx.db.connection() as connection:
        eval_document = await lookup.require_document(connection, Eval, eval_key)
        return eval_document, await find_start_error(ctx, connection, schedule) if schedule else None


async def load_schedule_status(
    ctx: Context, connection: Connection, document: Document[Schedule]
) -> ScheduleStatus:
    """Return the status of the schedule `document`, with `failed_at` in the schedule's time zone."""
    failed_at = await deliveries.get_bookmark(connection, _get_failure_bookmark(document))
    return ScheduleStatus(
        document,
        await find_start_error(ctx, connection, document.body),
        failed_at and failed_at.astimezone(ZoneInfo(document.body.time_zone)),
    )


def _get_failure_bookmark(document: Document[Schedule]) -> str:
    return f"schedule_failed:{document.key}"


async def find_start_error(ctx: Context, connection: Connection, schedule: Schedule) -> UserError | None:
    """Return the reason why `schedule` could not start a run now, or None. No external service is called."""
    if schedule.cron and not schedule.list_next_run_times():
        return UserError("No date matches it.")
    try:
        agent = agents.resolve_agent(ctx.settings, schedule.agent)
    except UserError:
        return UserError(
            "Its agent is not configured; edit the schedule and choose another.",
        )
    simulations = await documents.find_documents(connection, Simulation, eval_keys=[schedule.eval])
    if not simulations:
        return UserError("The Eval has no simulation; add one.")
    try:
        lifecycle.get_required_models(ctx, agent, [document.body for document in simulations])
    except UserError:
        return UserError(
            "No model is set; the console's Set-up page shows how to set one.",
        )
    try:
        await lifecycle.plan_run(ctx, connection, SCHEDULE_ACTOR, _create_run_request(schedule))
    except lifecycle.UnconfirmedCostError as error:
        return UserError(
            "A run can cost ${cost:.2f}, which is over its spending cap; edit the schedule and raise the cap.",
            cost=error.cost,
        )
    except UserError as error:
        return error
    if schedule.on_article_change and not (ctx.intercom.is_connected and ctx.settings.intercom_client_secret):
        return UserError(
            "Article changes start no run until Intercom's webhooks are connected; see the console's Set-up page.",
        )
    return None


async def start_due_runs(ctx: Context, now: datetime | None = None) -> None:
    """Start a run for each schedule that is due at `now`. A periodic job calls this every minute.

    A run that was missed during downtime starts late, if it was due within CATCH_UP_WINDOW.
    """
    now = now or datetime.now(UTC)
    async with ctx.db.connection() as connection:
        schedules = await documents.find_documents(connection, Schedule)
    for document in schedules:
        run_times = document.body.iterate_run_times(now - CATCH_UP_WINDOW)
        due_times = list(takewhile(lambda run_time: run_time <= now + _CLOCK_TOLERANCE, run_times))
        if not due_times:
            continue
        due_at = due_times[-1]
        async with ctx.db.connection() as connection:
            last_change = await changes.get_last_published_change(connection, document.key, MAIN_BRANCH_ID)
        if last_change and last_change.decided_at and last_change.decided_at <= due_at:
            await _start_run(ctx, document, f"{due_at:%Y-%m-%dT%H:%M}", due_at)


async def handle_article_change(ctx: Context, changed_at: datetime) -> None:
    """Start the schedules that run when an article changes. `changed_at` is the time of the edit.

    Every edit enqueues this job with a delay, and the job does nothing if there has been a later edit. The
    content is synced into a Release, since only a person publishes to main.
    """
    async with ctx.db.connection() as connection:
        last_changed_at = await deliveries.get_bookmark(connection, "article_changed")
        article_schedules = [
            document
            for document in await documents.find_documents(connection, Schedule)
            if document.body.on_article_change
        ]
    if not article_schedules or (last_changed_at and last_changed_at > changed_at):
        return
    occurrence = changed_at.isoformat()
    # The real Fin reads its content from Intercom, and cannot use a Release.
    fin_schedules = [
        document
        for document in article_schedules
        if not get_capabilities(document.body.agent or ctx.settings.agent).supports_releases
    ]
    for document in fin_schedules:
        await _start_run(ctx, document, occurrence, changed_at)
    if not (
        release_schedules := [document for document in article_schedules if document not in fin_schedules]
    ):
        return
    try:
        release = await releases.get_or_create_release(ctx, EVALDESK_ACTOR, SYNC_RELEASE_NAME)
        await sync.sync_content(ctx, EVALDESK_ACTOR, release.id)
    except UserError as error:
        for document in release_schedules:
            await _record_failure(ctx, document, occurrence, changed_at, error)
        if isinstance(error, UnavailableError):
            raise  # the job is retried until the outage ends
        return
    for document in release_schedules:
        await _start_run(ctx, document, occurrence, changed_at, release)


async def _start_run(
    ctx: Context,
    document: Document[Schedule],
    occurrence: str,
    due_at: datetime,
    release: Release | None = None,
) -> None:
    """Start one run for each distinct `occurrence`, however often this is called."""
    request_key = f"schedule:{document.key}:{occurrence}"
    run_request = replace(_create_run_request(document.body), release=release, request_key=request_key)
    try:
        async with ctx.db.transaction() as connection:
            await lifecycle.start_run_in_transaction(ctx, connection, SCHEDULE_ACTOR, run_request)
            await deliveries.delete_bookmark(connection, _get_failure_bookmark(document))
    except UnavailableError:
        raise
    except UserError as error:
        await _record_failure(ctx, document, occurrence, due_at, error)


async def _record_failure(
    ctx: Context, document: Document[Schedule], occurrence: str, due_at: datetime, error: UserError
) -> None:
    """Mark the schedule as failed. Log it and notify the channel once for each `occurrence`."""
    notification_job = jobs.PostNoticeJob(
        card_reference=CardReference(CardKind.MISSED_SCHEDULE, f"{document.key}/{occurrence}")
    )
    async with ctx.db.transaction() as connection:
        await deliveries.set_bookmark(connection, _get_failure_bookmark(document), due_at)
        if await deliveries.record_delivery(
            connection, f"schedule:{document.key}:{occurrence}", notification_job
        ):
            log.warning(
                "schedule_not_started",
                schedule=document.key,
                eval=document.body.eval,
                due_at=due_at.isoformat(),
                reason=error.message,
            )


async def notify_if_verdicts_changed(ctx: Context, run_id: int) -> None:
    """Enqueue a notification if `run_id` is a finished scheduled run in which a verdict changed.

    A simulation without a previous verdict counts as having passed.
    """
    async with ctx.db.connection() as connection:
        run = await stored_runs.get_run(connection, run_id)
        if run and run.requested_by.id == SCHEDULE_ACTOR.id and run.status == "finished":
            rows = (await reports.load_report(connection, run_id)).rows
            if any(row.verdict != (row.previous_verdict or "passed") for row in rows):
                await jobs.enqueue_jobs(
                    connection, jobs.PostNoticeJob(card_reference=CardReference(CardKind.RUN, run_id))
                )
