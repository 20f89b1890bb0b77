"""Tests for the console's run, trial, comparison and Release pages, over HTTP and with a worker."""

import re

from tests.harness.app import ADMIN, MEMBER
from tests.harness.messages import has_message
from tests.integration.console.support import COST_CONFIRMATION_MESSAGE_ID
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE

PRIMARY_PUBLISH_BUTTON = re.compile(r'class="[^"]*primary"[^>]*>[^<]*[Pp]ublish')


async def test_fix_it_leads_from_a_failed_trial_to_a_published_release(harness, sign_in):
    await harness.import_workspace(
        {**SAMPLE_WORKSPACE, "guidance": [{"title": "Tone", "text": "Be brief and kind."}]}
    )
    publisher, member = await sign_in(ADMIN), await sign_in(MEMBER)
    await harness.run_eval(repeat=2)
    await publisher.post("/trials/2/marks", position=0, wrong=1)
    run_page = await publisher.get("/runs/1")
    assert 'href="/trials/1"' in run_page
    assert has_message(run_page, "{verdict}, marked as wrong", verdict="2: failed")
    assert has_message(run_page, "{simulations}, each counted once, over {count} trial", count=2)

    trial_page = await publisher.get("/trials/1")
    assert "<b>Guidance</b> Tone" in trial_page and "Be brief and kind." in trial_page
    assert ARTICLE["body"] in await publisher.get(re.search(r'href="(/content/article/\w+)"', trial_page)[1])

    harness.model.script_responses(
        "fix", {"target": "article 1", "old_text": "10 days", "new_text": "5 days"}
    )
    await publisher.post(
        "/operator", press=re.search(r'name="press" value="(fix\|\d+)"', trial_page)[1], nonce="a"
    )
    await harness.wait_until_idle()
    panel = await publisher.get("/operator")
    assert has_message(panel, "{count} broken", count=0) and has_message(panel, "{count} fixed", count=1)
    for path in ("/comparisons/1", "/releases/2"):
        assert PRIMARY_PUBLISH_BUTTON.search(await publisher.get(path))
        member_page = await member.get(path)
        assert "fixed (0/5 → 5/5)" in member_page and not PRIMARY_PUBLISH_BUTTON.search(member_page)
    agent_gate = harness.model.pause_role("agent")
    assert has_message(
        await member.post("/releases/2/compare", nonce="b"),
        "{done_count} of {count} trial done",
        done_count=0,
        count=2,
    )
    assert has_message(
        await member.post("/comparisons/2/cancel"), "This comparison was cancelled before it ended."
    )
    agent_gate.set()
    version = re.search(r'name="version" value="(\d+)"', await publisher.get("/releases/2"))[1]
    assert has_message(await publisher.post("/releases/2/publish", version=version), "Published to main.")

    result_url = f"{harness.url}/api/v1/simulations/{harness.trials[0].key}/result"
    headers = {"Authorization": f"Bearer {await harness.create_token('read')}"}
    result = await (await harness.http.get(result_url, headers=headers)).json()
    assert (result["verdict"], result["is_configuration_changed"]) == ("failed", True)
    await publisher.post("/runs/1/again")
    await harness.wait_until_idle()
    result = await (await harness.http.get(result_url, headers=headers)).json()
    assert (result["verdict"], result["is_configuration_changed"]) == ("passed", False)
    assert has_message(
        await publisher.get(f"/runs/{result['run']}"), "{count} of {total} trials passed", count=2, total=2
    )


async def test_real_fin_run_starts_only_after_a_publisher_confirms_the_total_cost(harness, sign_in):
    await harness.import_workspace(
        {"evals": [{"name": name, "simulations": [QUESTION]} for name in ("Refunds", "Delivery")]}
    )
    publisher, member = await sign_in(ADMIN), await sign_in(MEMBER)
    fields = {"eval": "Refunds", "agent": "fin", "repeat": 2, "nonce": "a"}
    member_page = await member.post("/runs", **fields)
    assert has_message(member_page, COST_CONFIRMATION_MESSAGE_ID) and not has_message(
        member_page, "Run for up to {cost}"
    )
    await member.post("/runs", **fields, cost=1.98)
    assert has_message(
        await publisher.post("/runs", **fields, cost=0.99), "Run for up to {cost}", cost="$1.98"
    )
    assert "Repeats: " in await publisher.post("/runs", **fields | {"repeat": "many"})
    confirmation_page = await publisher.post("/runs", **fields)
    assert not await harness.execute_sql("SELECT FROM runs")

    hidden_fields = dict(re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', confirmation_page))
    for _ in range(2):
        assert has_message(
            await publisher.post("/runs", **hidden_fields), "On main, against {agent}.", agent="the real Fin"
        )
    assert has_message(await publisher.post("/runs/1/again"), "Run for up to {cost}", cost="$1.98")
    assert await harness.execute_sql("SELECT agent, size FROM runs") == [("fin", 2)]

    started_page = await publisher.post("/changes/1/run")
    assert ": Refunds" in started_page and ": Delivery" in started_page
    await harness.wait_until_idle()
