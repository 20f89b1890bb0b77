"""Fault injection tests, including two web processes and two workers under load on one PostgreSQL server."""

import asyncio
import signal
from collections import Counter
from contextlib import suppress

import aiohttp
import pytest

from bot.runs import lifecycle, reports
from storage import queue_sql, retries
from storage.embedded_postgres import EmbeddedPostgres
from tests.conftest import PostgresServer
from tests.harness.app import ADMIN, AppHarness, reserve_port
from tests.harness.messages import has_message, has_totals
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.samples import (
    QUESTION,
    SAMPLE_WORKSPACE,
    create_conversation_with_incorrect_reply,
    create_questions,
)

MULTI_TURN_SIMULATIONS = create_questions(
    50, follow_up="Insist.", max_replies=2, checks=[{"reply": "Says 'not have'"}]
)


class Cluster:
    """Two web processes and two workers that share the harness's database."""

    def __init__(self, harness):
        self.harness, self.tagged_conversation_ids = harness, []
        self.ports = [harness.port, harness.enter_context(reserve_port())]

    def start_web_process(self, port_index):
        return self.harness.start_process("serve", "--no-worker", PORT=str(self.ports[port_index]))

    async def start_processes(self):
        *self.web_processes, first_worker, second_worker = await asyncio.gather(
            self.start_web_process(0),
            self.start_web_process(1),
            self.harness.start_process("work"),
            self.harness.start_process("work"),
        )
        self.workers = [first_worker, second_worker]

    async def send_tag_webhooks(self, count):
        """Tag `count` new conversations, alternating between the web processes as a load balancer would.

        A webhook that is not acknowledged is sent again with the same id.
        """
        for _ in range(count):
            raw_conversation = create_conversation_with_incorrect_reply(
                self.harness, f"Question {len(self.tagged_conversation_ids)}"
            )

            async def try_delivery(raw_conversation=raw_conversation):
                self.ports.reverse()
                with suppress(aiohttp.ClientError, AssertionError):
                    await self.harness.intercom_driver.tag_part(
                        raw_conversation,
                        0,
                        "eval:Inbox",
                        url=f"http://127.0.0.1:{self.ports[0]}",
                        id=raw_conversation["id"],
                    )
                    return True

            await wait_until(try_delivery)
            self.tagged_conversation_ids.append(raw_conversation["id"])
        self.ports.sort(key=lambda port: port != self.harness.port)

    async def start_run_with_paused_judge(self):
        """Start a run of 100 trials, which is two batches, and wait until all their turns are saved."""
        harness = self.harness
        harness.model.calls.clear()
        harness.model.gates.clear()
        self.judge_gate = harness.model.pause_role("judge")
        self.run = await lifecycle.start_run(
            harness.ctx, ADMIN, lifecycle.RunRequest(eval="Dialogues", repeat=2)
        )

        async def are_turns_saved():
            return await harness.execute_sql(
                "SELECT count(*) FROM trials WHERE run = $1 AND jsonb_array_length(progress) = 3", self.run.id
            ) == [(100,)]

        await wait_until(are_turns_saved)

    async def finish_run_and_verify(self):
        """Resume the judge, then assert that no trial or tag was lost, no turn was repeated and no job failed."""
        harness = self.harness
        self.judge_gate.set()
        await harness.wait_until_idle()
        report = await reports.wait_for_report(harness.ctx, self.run.id)
        assert (report.totals["passed"], report.done_count) == (50, 100)
        assert Counter(
            call["role"] for call in harness.model.calls if call["role"] in ("agent", "customer")
        ) == {
            "agent": 200,
            "customer": 100,
        }, "the model was called again for a saved turn"
        replays = await harness.execute_sql(
            "SELECT conversation FROM revisions JOIN changes c ON c.id = change WHERE conversation IS NOT NULL AND status = 'published' ORDER BY 1"
        )
        assert (
            [conversation_id for (conversation_id,) in replays]
            == self.tagged_conversation_ids
            == sorted({note["conversation"] for note in harness.intercom.notes})
        )
        assert (
            await harness.execute_sql("SELECT task_name FROM procrastinate_jobs WHERE status = 'failed'")
            == []
        )


@pytest.fixture
async def cluster(tmp_path):
    """A started Cluster with a dedicated PostgreSQL server, which the test may restart."""
    postgres = PostgresServer(tmp_path)
    await postgres.prepare()
    try:
        async with AppHarness(await postgres.create(), tmp_path) as harness:
            await harness.start_app(serve=False, EVALDESK_MODEL_TIMEOUT="120")
            await harness.import_workspace(
                {"evals": [{"name": "Dialogues", "simulations": MULTI_TURN_SIMULATIONS}, {"name": "Inbox"}]}
            )
            await (cluster := Cluster(harness)).start_processes()
            cluster.postgres = EmbeddedPostgres(tmp_path)
            yield cluster
    finally:
        postgres.embedded.delete_cluster()


@pytest.mark.slow
async def test_no_work_is_lost_or_repeated_after_kill_9_or_a_deploy(cluster):
    harness = cluster.harness
    await cluster.start_run_with_paused_judge()
    await cluster.send_tag_webhooks(5)
    cluster.web_processes[0].kill()
    await cluster.send_tag_webhooks(5)
    for process in (*cluster.workers, cluster.web_processes[1]):
        process.kill()
    await cluster.start_processes()
    await cluster.finish_run_and_verify()

    await cluster.start_run_with_paused_judge()
    await cluster.send_tag_webhooks(5)
    for process in (*cluster.workers, cluster.web_processes[0]):
        process.terminate()
    await cluster.send_tag_webhooks(5)
    assert [await process.wait() for process in (*cluster.workers, cluster.web_processes[0])] == [0, 0, 0]
    await harness.start_process("work")
    await cluster.finish_run_and_verify()


@pytest.mark.slow
async def test_no_work_is_lost_or_repeated_after_a_database_restart_or_worker_stall(cluster):
    harness = cluster.harness

    async def get_health_status():
        return (await harness.http.get(f"{harness.url}/healthz")).status

    await cluster.start_run_with_paused_judge()
    await cluster.send_tag_webhooks(5)
    await asyncio.to_thread(cluster.postgres.stop_server)
    assert await get_health_status() == 503
    cluster.judge_gate.set()
    await asyncio.sleep(1)
    await asyncio.to_thread(cluster.postgres.start_server)
    await cluster.send_tag_webhooks(5)
    assert await get_health_status() == 200
    await cluster.finish_run_and_verify()

    await cluster.start_run_with_paused_judge()
    await cluster.send_tag_webhooks(5)
    for process in cluster.workers:
        process.send_signal(signal.SIGSTOP)
    await harness.start_process("work")
    await cluster.finish_run_and_verify()
    results = await harness.execute_sql("SELECT id, result, finished_at FROM trials ORDER BY id")
    for process in cluster.workers:
        process.send_signal(signal.SIGCONT)
    await cluster.send_tag_webhooks(5)
    await asyncio.sleep(2)
    await cluster.finish_run_and_verify()
    assert await harness.execute_sql("SELECT id, result, finished_at FROM trials ORDER BY id") == results


@pytest.fixture
def low_retry_limits(monkeypatch):
    """Lower the retry limits, so that a failing job reaches them quickly."""
    monkeypatch.setattr(retries, "MAX_ATTEMPTS", 2)
    monkeypatch.setattr(retries, "MAX_OUTAGE_SECONDS", 0.5)


async def test_a_job_that_always_crashes_is_marked_failed_and_notifies_the_user(low_retry_limits, harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.execute_sql(
        "ALTER TABLE trials ADD CHECK (progress = '[]' AND verdict IS DISTINCT FROM 'failed')"
    )
    card = await harness.slack_driver.open_thread().send_message("run Refunds")
    assert has_totals(card, error=1)
    assert has_message(card, "The worker kept crashing on this trial. See its log, then run again.")
    harness.slack.inject_fault("users.info", 500)
    assert has_message(
        await harness.slack_driver.open_thread().send_message("help"),
        "Something kept going wrong on my side, so that may not have been done; please try again.",
    )
    async with harness.ctx.db.connection() as connection:
        assert (await queue_sql.get_backlog(connection)).failed == 2


@pytest.mark.parametrize(
    ("fault", "message_id"),
    [
        (429, "{model} is rate limited (HTTP {status}). Try again later. {hint}."),
        (500, "{model} has a server error (HTTP {status}). Try again later."),
        ("invalid body", "{model} sent a response that is not JSON. {hint}."),
        ("timeout", "{model} did not respond in time. {hint}."),
    ],
    ids=["429", "500", "invalid body", "timeout"],
)
async def test_a_transient_model_fault_is_retried_and_a_persistent_one_is_an_error(
    unstarted_harness, fault, message_id
):
    harness = await unstarted_harness.start_app(
        EVALDESK_MODEL_TIMEOUT="1" if fault == "timeout" else "60", EVALDESK_MODEL_PATIENCE="1.6"
    )
    await harness.import_workspace(
        {
            "evals": [
                {"name": "Refunds", "simulations": create_questions(8, checks=[{"reply": "Says 'not have'"}])}
            ]
        }
    )
    harness.model.inject_fault("/v1", fault, times=5)
    card = await harness.slack_driver.open_thread().send_message("run Refunds")
    assert has_totals(card, passed=8)
    harness.model.inject_fault("/v1", fault)
    card = await harness.slack_driver.open_thread().send_message("run Refunds")
    assert has_totals(card, failed=0, error=8)
    assert has_message(card, message_id)


async def test_a_tagged_conversation_that_cannot_be_fetched_is_reported_in_slack(low_retry_limits, harness):
    await harness.import_workspace({"evals": [{"name": "Refunds", "simulations": [QUESTION]}]})
    harness.intercom.inject_fault("/conversations/2", 500)
    await harness.intercom_driver.tag_part(
        raw_conversation := create_conversation_with_incorrect_reply(harness), 0, "eval:Refunds"
    )
    await harness.wait_until_idle()
    assert has_message(
        get_message_text(harness.slack.messages[-1]),
        "Intercom kept failing, so I could not read conversation {conversation_id}; if it was tagged for an Eval, tag it again.",
        conversation_id=raw_conversation["id"],
    )
