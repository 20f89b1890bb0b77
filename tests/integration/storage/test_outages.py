"""Retries of queued jobs during an outage of Slack or Intercom."""

import asyncio
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from bot.replays import erasure
from bot.slack.client import SlackClient
from bot.slack.web_client import SlackUnavailableError
from storage import jobs, queue_sql, retries, worker
from storage.domain.errors import UnavailableError
from storage.job_types import RefreshStaleSlackCardsJob
from tests.harness.messages import has_message
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.samples import SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply, format_replay_request


class RecordJob(jobs.Job):
    task_name = "record"
    record_id: int


class TickJob(jobs.PeriodicJob):
    task_name = "tick"


class LockedJob(jobs.Job):
    task_name = "locked"
    lock_name: str

    @property
    def lock(self):
        return self.lock_name


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr(retries, "MAX_OUTAGE_DELAY_SECONDS", 0)
    monkeypatch.setattr(retries, "MAX_CRASH_DELAY_SECONDS", 0)
    monkeypatch.setattr(retries, "MAX_ATTEMPTS", 2)
    monkeypatch.setattr("bot.intercom.client.MAX_ATTEMPTS", 1)


@asynccontextmanager
async def run_worker(harness, registry):
    task = asyncio.create_task(
        worker.Worker(harness.ctx.db, registry).run_until_cancelled({jobs.DEFAULT_QUEUE: 1})
    )
    try:
        yield
    finally:
        await worker.cancel_tasks([task], 10)


async def enqueue_jobs(harness, *queued_jobs):
    async with harness.ctx.db.connection() as connection:
        await jobs.enqueue_jobs(connection, *queued_jobs)


async def get_backlog(harness):
    async with harness.ctx.db.connection() as connection:
        return await queue_sql.get_backlog(connection)


async def wait_for_outage_retries(harness, task_name):
    """Wait until a `task_name` job has exceeded MAX_ATTEMPTS, which only an outage allows."""
    query = "SELECT FROM procrastinate_jobs WHERE task_name = $1 AND attempts > $2"
    await wait_until(lambda: harness.execute_sql(query, task_name, retries.MAX_ATTEMPTS))


async def create_card(harness):
    """Post a replay card that contains "Zanzibar". Return the Slack message and the raw conversation."""
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread, conversation = (
        harness.slack_driver.open_thread(),
        create_conversation_with_incorrect_reply(harness, "Zanzibar"),
    )
    await thread.send_message(format_replay_request(conversation) + " in Refunds, no handoff")
    assert "Zanzibar" in get_message_text(thread.messages[0])
    return thread.messages[0], conversation


def test_the_outage_backoff_grows_is_capped_and_ends_after_a_day(monkeypatch):
    monkeypatch.undo()
    state = retries.RetryState(crash_count=6).add_outage(1000)
    delays = [state.add_outage(now).compute_delay_seconds(now) for now in (1000, 1040, 87_399, 87_400)]
    assert delays == [1, 10, 30, None]
    assert state.add_crash().compute_delay_seconds(1001) is None


async def test_outages_and_deploys_do_not_count_as_crashes(service_harness):
    errors = [
        UnavailableError("Down."),
        ValueError(),
        ConnectionError(),
        asyncio.CancelledError(),
        ValueError(),
    ]
    failed_ids = []

    async def raise_next_error(job):
        raise errors.pop(0)

    async def record_failure(job):
        failed_ids.append(job.record_id)

    registry = jobs.JobRegistry()
    registry.register_task(RecordJob, raise_next_error, record_failure)
    await enqueue_jobs(service_harness, RecordJob(record_id=7))
    async with run_worker(service_harness, registry):
        await service_harness.wait_until_idle()
    backlog = await get_backlog(service_harness)
    assert (errors, failed_ids, backlog.failed, backlog.postponed) == ([], [7], 1, 0)


async def test_periodic_and_duplicate_jobs_do_not_accumulate(service_harness, monkeypatch):
    monkeypatch.setattr(retries, "MAX_OUTAGE_DELAY_SECONDS", 0.1)

    async def raise_outage(job):
        raise UnavailableError("Down.")

    async def is_deduplicated():
        retried_rows = await service_harness.execute_sql(
            "SELECT task_name FROM procrastinate_jobs WHERE attempts > 1"
        )
        all_rows = await service_harness.execute_sql("SELECT task_name FROM procrastinate_jobs")
        return Counter(retried_rows) == Counter(all_rows) == {("tick",): 1, ("record",): 2}

    registry = jobs.JobRegistry()
    registry.register_task(TickJob, raise_outage)
    registry.register_task(RecordJob, raise_outage)
    await enqueue_jobs(
        service_harness,
        *(TickJob(timestamp=timestamp) for timestamp in range(6)),
        *(RecordJob(record_id=index % 2) for index in range(6)),
    )
    async with run_worker(service_harness, registry):
        await wait_until(is_deduplicated)
        backlog = await get_backlog(service_harness)
    assert backlog.postponed == 3 and backlog.outage_seconds > 0


async def test_every_transport_failure_is_an_outage(service_harness):
    client = SlackClient(service_harness.ctx).no_retry_api
    invalid_responses = [("application/json", "{"), ("application/json", "[1]"), ("text/plain", "Down")]
    for fault in (429, 500, 503, "invalid body", "disconnect", *invalid_responses):
        service_harness.slack.inject_fault("auth.test", fault, times=1)
        with pytest.raises(SlackUnavailableError):
            await client.auth_test()


async def test_reply_and_card_update_are_delivered_after_a_slack_outage(harness):
    card, conversation = await create_card(harness)
    harness.slack.inject_fault("/api/", 503)
    await erasure.erase_conversation(harness.ctx, conversation["id"])
    await (thread := harness.slack_driver.open_thread()).send_message("list evals", wait=False)
    await wait_for_outage_retries(harness, "refresh_slack_card")
    await wait_for_outage_retries(harness, "handle_slack_event")
    response = await harness.http.get(
        f"{harness.url}/metrics", headers={"Authorization": f"Bearer {await harness.create_token('metrics')}"}
    )
    assert "evaldesk_jobs_postponed 2.0" in await response.text()
    harness.slack.clear_faults()
    await harness.wait_until_idle()
    assert "Zanzibar" not in get_message_text(card)
    (reply,) = thread.messages
    assert "Refunds" in get_message_text(reply)


async def test_a_failed_thread_lookup_is_retried(harness):
    thread = harness.slack_driver.open_thread(ts=harness.slack.generate_ts())
    harness.slack.inject_fault("conversations.replies", 503, times=1)
    assert has_message(
        await thread.send_message("create a simulation for this conversation"),
        "Which conversation? Paste its Inbox link or its id.",
    )
    assert harness.slack.request_counts["/api/conversations.replies"] == 2


@pytest.mark.parametrize("cause", ["revoked token", "removed from channel", "outage over the limit"])
async def test_erased_text_is_removed_from_a_card_once_slack_accepts_updates(harness, monkeypatch, cause):
    card, conversation = await create_card(harness)
    harness.slack.is_token_revoked = cause == "revoked token"
    harness.slack.channels["C1"]["is_member"] = cause != "removed from channel"
    if cause == "outage over the limit":
        monkeypatch.setattr(retries, "MAX_OUTAGE_SECONDS", 0)
        harness.slack.inject_fault("/api/", 503)
    await erasure.erase_conversation(harness.ctx, conversation["id"])
    await harness.wait_until_idle()
    assert "Zanzibar" in get_message_text(card)
    harness.slack.is_token_revoked, harness.slack.channels["C1"] = False, {}
    harness.slack.clear_faults()
    await enqueue_jobs(harness, RefreshStaleSlackCardsJob(timestamp=0))
    await wait_until(lambda: "Zanzibar" not in get_message_text(card))


async def test_intercom_outage_delays_a_tag_and_does_not_prevent_an_erasure(harness, monkeypatch):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    conversation = create_conversation_with_incorrect_reply(harness, "Zanzibar")
    harness.intercom.inject_fault("/", 503)
    await harness.intercom_driver.tag_part(conversation, 0, "eval:Refunds")
    await wait_for_outage_retries(harness, "process_webhook")
    harness.intercom.clear_faults()
    await harness.wait_until_idle()
    assert "Zanzibar" in get_message_text(harness.slack.messages[0])

    monkeypatch.setattr(retries, "MAX_OUTAGE_SECONDS", 0)
    monkeypatch.setattr(harness.ctx.intercom, "_workspace", None)  # clear the cache, as a restart does
    harness.intercom.inject_fault("/", 503)
    await harness.intercom_driver.send_webhook(
        "conversation.deleted", {"type": "conversation", "id": conversation["id"]}
    )
    await harness.wait_until_idle()
    assert "Zanzibar" not in get_message_text(harness.slack.messages[0])


async def test_postponed_job_blocks_its_thread_but_not_other_suggestions(service_harness):
    registry, finished_locks = jobs.JobRegistry(), []

    async def record_lock(job):
        finished_locks.append(job.lock)

    registry.register_task(LockedJob, record_lock)
    for lock in ("slack:C1:1", jobs.SUGGESTIONS_LOCK):
        postponed_job, due_job = (LockedJob(lock_name=lock, delay_seconds=delay) for delay in (600, 0))
        await enqueue_jobs(service_harness, postponed_job, due_job)
    async with run_worker(service_harness, registry):
        await wait_until(lambda: finished_locks)
    assert finished_locks == [jobs.SUGGESTIONS_LOCK]
