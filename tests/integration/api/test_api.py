"""Tests for the `/api/v1` endpoints and `/metrics`."""

import asyncio
import sys
from pathlib import Path

import pytest

from bot.api.operations import OPERATIONS
from storage import credentials
from tests.harness.api import ALL_SCOPES, create_api_client
from tests.samples import SAMPLE_WORKSPACE


async def test_posted_transcript_becomes_a_replay_and_runs_idempotently(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    call_api = await create_api_client(harness, *ALL_SCOPES)
    messages = [
        {"role": "customer", "text": "How long do refunds take?"},
        {"role": "agent", "text": "Who knows."},
    ]
    replay = {
        "eval": "Delivery",
        "conversation": "zd-1",
        "messages": messages,
        "checks": [{"reply": "Says '10 days'"}],
    }
    _, replay_response = await call_api("POST", "/replays", replay)
    assert replay_response["change"]["status"] == "published"
    assert (await call_api("POST", "/replays", replay))[1] == {
        "simulation": replay_response["simulation"],
        "change": None,
    }

    (_, run), (_, duplicate_run) = await asyncio.gather(
        *(call_api("POST", "/runs", {"eval": "Delivery"}, **{"Idempotency-Key": "a"}) for _ in range(2))
    )
    assert run["id"] == duplicate_run["id"]
    assert (await call_api("POST", "/runs", {"eval": "Refunds"}, **{"Idempotency-Key": "a"}))[1]["error"][
        "code"
    ] == "key_reused"
    await harness.wait_until_idle()
    (trial,) = (await call_api("GET", f"/runs/{run['id']}/trials"))[1]["data"]
    assert trial["verdict"] == "passed" and trial == (await call_api("GET", f"/trials/{trial['id']}"))[1]


async def test_edit_creates_a_pending_change_and_rejects_an_outdated_revision(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    call_api = await create_api_client(harness, *ALL_SCOPES)
    _, first_page = await call_api("GET", "/evals?limit=1")
    _, last_page = await call_api("GET", f"/evals?limit=1&offset={first_page['next_offset']}")
    assert [first_page["data"][0]["name"], last_page["data"][0]["name"], last_page["next_offset"]] == [
        "Delivery",
        "Refunds",
        None,
    ]
    (simulation,) = (await call_api("GET", "/evals/Refunds/simulations"))[1]["data"]
    path = f"/simulations/{simulation.pop('id')}?revision={simulation.pop('revision')}"
    _, change = await call_api("PUT", path, {**simulation, "handoff": "team"})
    assert change["status"] == "pending" and (await call_api("GET", path))[1]["handoff"] is None
    await call_api("POST", f"/changes/{change['id']}/publish")
    status, response_body = await call_api("PUT", path, {**simulation, "handoff": "workflow"})
    assert (status, response_body["error"]["code"]) == (409, "outdated")


async def test_tokens_are_scoped_hashed_and_revocable_and_errors_share_one_schema(harness):
    for path in ("/api/v1/evals", "/api/v1/nothing", "/api/v1/openapi.json", "/metrics"):
        assert (await harness.http.get(harness.url + path)).status == 401
    call_api = await create_api_client(harness, "read")
    for request, expected_status in (
        (("POST", "/evals", {"name": "A"}), 403),
        (("GET", "/runs/9"), 404),
        (("GET", "/nothing"), 404),
        (("GET", "/evals?limit=0"), 422),
        (("PATCH", "/evals"), 405),
    ):
        actual_status, response_body = await call_api(*request)
        assert (actual_status, list(response_body), list(response_body["error"])) == (
            expected_status,
            ["error"],
            ["code", "message"],
        )
    assert await harness.execute_sql("SELECT FROM credentials c WHERE c::text LIKE '%evaldesk\\_%'") == []
    async with harness.ctx.db.connection() as connection:
        await credentials.revoke_token(connection, 1)
    assert (await call_api("GET", "/evals"))[0] == 401


async def test_metrics_include_the_job_queue_model_usage_and_verdicts(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.run_eval()
    response = await harness.http.get(
        f"{harness.url}/metrics", headers={"Authorization": f"Bearer {await harness.create_token('metrics')}"}
    )
    text = await response.text()
    for name in (
        "jobs_waiting",
        "jobs_oldest_seconds",
        'model_seconds_count{role="judge"}',
        "model_tokens_total",
        'trials_total{verdict="failed"}',
    ):
        assert f"evaldesk_{name}" in text


@pytest.mark.slow
async def test_schemathesis_finds_no_server_error_or_schema_violation(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.run_eval()
    arguments = [
        "run",
        f"{harness.url}/api/v1/openapi.json",
        "--header",
        f"Authorization: Bearer {await harness.create_token(*ALL_SCOPES)}",
        "--seed=1",
        "--max-examples=8",
        "--phases=fuzzing",
    ]
    arguments += [
        "--checks=not_a_server_error,response_schema_conformance,content_type_conformance",
        "--suppress-health-check=all",
        "--generation-database=none",
    ]
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("schemathesis"),
        *arguments,
        cwd=harness.directory,
        stdout=asyncio.subprocess.PIPE,
    )
    stdout = (await process.communicate())[0].decode()
    assert process.returncode == 0 and f"Tested: {len(OPERATIONS)}" in stdout, stdout
