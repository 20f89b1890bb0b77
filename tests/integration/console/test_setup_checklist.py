"""Tests for the setup checklist, from an unconfigured server to the first verdict.

The tests navigate only through the links and buttons that the pages show.
"""

import asyncio

from tests.fakes.provider_rules import ProviderError
from tests.harness.app import ADMIN
from tests.harness.messages import compile_message_pattern, has_message
from tests.integration.console.support import serve_console

MODEL_VARIABLES = ("EVALDESK_MODEL", "OPENAI_")


def get_state_after(text, message_id):
    """Return the state label of the finding that follows `message_id` in the connection test's `text`."""
    return compile_message_pattern(message_id).split(text)[1].split()[0]


async def complete_run_step(harness, client):
    """Run the Eval from the checklist, and assert that it passes and completes the checklist."""
    assert await client.get_next_step() == "run"
    await client.click_control("Run the Eval")
    await harness.wait_until_idle()
    assert await client.get_next_step() is None
    assert has_message(await client.click_control("See your first verdict"), "Passed")


async def test_checklist_leads_from_no_settings_to_a_verdict_without_intercom(unstarted_harness):
    async with serve_console(unstarted_harness) as client:
        text = await client.open_page("/")
        assert (
            has_message(text, "Step {number} of {total} to your first verdict", number=1, total=4)
            and "EVALDESK_" not in text
        )
        text = await client.click_control("Show me how")
        assert all(
            expected_text in text
            for expected_text in (".env", "EVALDESK_MODEL=", "OPENAI_API_KEY=", "Restart")
        )
        text = await client.click_control("Test the connections")
        assert get_state_after(text, "The built-in agent cannot answer until a model is set.") == "Note"

    async with serve_console(unstarted_harness, "EVALDESK_MODEL") as client:
        assert await client.get_next_step() == "model"
        assert has_message(
            await client.open_page("/setup"), "{variable} is not set.", variable="OPENAI_API_KEY"
        )

    async with serve_console(unstarted_harness, *MODEL_VARIABLES) as client:
        assert await client.get_next_step() == "content"
        await client.click_control("Write an article")
        await client.click_control("Save", title="Refunds", body="Refunds take 5 days.")
        assert await client.get_next_step() == "simulation"
        await client.click_control("Create “First Eval”")
        await client.click_control("Write a simulation")
        await client.click_control("Save", first_message="How long do refunds take?")
        assert not unstarted_harness.model.calls

        unstarted_harness.model.script_responses("agent", ProviderError(401))
        assert await client.get_next_step() == "run"
        await client.click_control("Run the Eval")
        await unstarted_harness.wait_until_idle()
        assert has_message(
            await client.open_page("/setup"),
            "{run_link} ended with no pass or failure. Open it for the cause, or {test_link}.",
            run_link="Run 1",
        )
        await complete_run_step(unstarted_harness, client)

        unstarted_harness.model.expect_calls()  # the connection test calls every role
        unstarted_harness.model.script_responses("agent", ProviderError(400, "No such schema feature."))
        await client.open_page("/setup")
        text = await client.click_control("Test the connections")
        assert get_state_after(text, "The built-in agent cannot answer, because its model fails.") == "Broken"
        assert (
            has_message(text, "{model} rejected the request (HTTP {status}).", status=400)
            and "No such schema feature." in text
        )


async def test_checklist_leads_from_an_empty_workspace_to_a_verdict_with_intercom(unstarted_harness):
    unstarted_harness.intercom.lists["articles"] = [
        {"id": "1", "title": "Refunds", "body": "<p>Refunds take 5 days.</p>", "state": "published"}
    ]
    async with serve_console(unstarted_harness, *MODEL_VARIABLES, "INTERCOM_") as client:
        assert has_message(
            await client.open_page("/"), "Step {number} of {total} to your first verdict", number=2, total=4
        )
        await client.click_control("Sync from Intercom")
        assert await client.get_next_step() == "content"
        await client.click_control("Review change")
        await client.click_control("Publish to main")
        assert await client.get_next_step() == "simulation"
        await client.click_control("Import a sheet")
        await client.click_control("Import", file=("Refunds.csv", b"question\nHow long do refunds take?"))
        await client.click_control("Import")  # confirms the column mapping
        await client.open_page("/setup")
        await client.click_control("Review change")
        await client.click_control("Publish to main")
        await complete_run_step(unstarted_harness, client)


async def test_setup_page_loads_while_every_external_service_times_out(unstarted_harness):
    async with serve_console(
        unstarted_harness, *MODEL_VARIABLES, "INTERCOM_", "SLACK_", actor=ADMIN, with_worker=False
    ) as client:
        for server in (unstarted_harness.slack, unstarted_harness.intercom, unstarted_harness.model):
            server.inject_fault("/", "timeout")
            server.request_counts.clear()
        async with asyncio.timeout(10):  # shorter than the HTTP client's timeout
            assert await client.get_next_step() == "content"
        assert not unstarted_harness.model.request_counts
