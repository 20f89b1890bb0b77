"""Tests of `evaldesk demo`, with the fake model provider, and of the installed console.

They also verify that an installation includes its prompts, templates and sample workspace.
"""

import re

from tests.harness.polling import wait_until


async def test_the_demo_prints_each_step_without_using_the_teams_services(service_harness):
    harness = service_harness
    harness.model.responders["judge"] = lambda prompt: {
        "criteria": [{"quote": "within 60 days", "reason": "So.", "met": "within 60 days of" in prompt}]
    }
    result = await harness.run_cli("demo")
    assert result.exit_code == 0, result.stderr
    expected_steps = [
        "Which Eval should",
        "How should Fin end",
        "still pending, so it cannot run",
        "Published change",
        "0 passed · 1 failed",
        "1 passed · 0 failed",
        "1 fixed",
    ]
    assert re.search("(?s)" + ".*".join(expected_steps), result.stdout), result.stdout
    assert (
        await harness.execute_sql("SELECT FROM changes") == []
        and not harness.slack.request_counts
        and not harness.intercom.request_counts
    )


async def test_the_console_is_served_from_the_installation(service_harness):
    await service_harness.start_process("serve", "--no-worker")
    page = await wait_until(lambda: service_harness.http.get(f"{service_harness.url}/sign-in"))
    assert "evaldesk login" in await page.text()
    assert (await service_harness.http.get(f"{service_harness.url}/static/console.css")).status == 200
