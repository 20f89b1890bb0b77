"""Tests for selecting the agent of a run, and for keeping results separate per agent."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest

from bot import schedules
from bot.changes import releases
from bot.operator import command_patterns
from bot.operator.agent_patterns import find_agent_clause
from bot.runs import comparisons, eval_status
from bot.settings import Settings
from storage import trials
from tests.fakes.agent import FakeAgent
from tests.fakes.model import create_analysis
from tests.harness.api import create_api_client
from tests.harness.app import ADMIN
from tests.harness.messages import has_message, raises_message
from tests.integration.runs.support import COST_CONFIRMATION_MESSAGE
from tests.samples import ARTICLE, SAMPLE_WORKSPACE, create_questions

MAIN_RUN_MESSAGE = "On main, against {agent}."


@pytest.fixture
async def harness(unstarted_harness):
    """Start the app with the sample workspace and three agents.

    The default is a fake HTTP agent that passes the sample simulation. The built-in agent fails it. The `fin`
    agent is configured with the fake Intercom server.
    """
    harness = await unstarted_harness.start_app(
        EVALDESK_AGENT=f"{unstarted_harness.agent.url}/agent?key=hidden",
        EVALDESK_AGENT_AUTH="Bearer abc",
        EVALDESK_FIN_SETTLE="0",
    )
    await harness.import_workspace(SAMPLE_WORKSPACE)
    return harness


async def list_run_agents(harness):
    """Return the agent of each run in id order, with `http` in place of the fake HTTP agent's URL."""
    agents = [agent for (agent,) in await harness.execute_sql("SELECT agent FROM runs ORDER BY id")]
    return ["http" if agent == f"{harness.agent.url}/agent" else agent for agent in agents]


@pytest.mark.parametrize(
    ("text", "action", "agent"),
    [
        ("run Refunds on fin", "run", "fin"),
        ("Run Refunds 5 times against the real Fin, please", "run", "fin"),
        ("run Refunds with the built-in agent on release Spring 3 times", "run", "builtin"),
        ("run Refunds on our agent again", "run", "http"),
        ("lance Refunds sur le vrai Fin 5 fois", "run", "fin"),
        ("lance Refunds avec l’agent intégré", "run", "builtin"),
        ("lance Refunds sur l'agent HTTP.", "run", "http"),
        ("run Refunds on the real Fin every Monday at 9, up to $5", "schedule", "fin"),
        ("compare release Refunds with main on builtin", "compare_release", "builtin"),
    ],
)
def test_command_parser_separates_the_agent_clause_from_the_name(text, action, agent):
    intent, _ = command_patterns.parse_command(text)
    assert (intent.do, intent.name, find_agent_clause(text)[0]) == (action, "Refunds", agent)


def test_agent_url_override_gets_a_distinct_name_and_no_authorization():
    settings = Settings(agent="https://a.test/x?key=1", agent_auth="Bearer abc")
    assert settings.with_agent_url("https://a.test/x").agent_auth is not None
    urls = ["https://a.test/x?key=2", "https://a.test/x?key=3", "https://me:pw@a.test/x", "https://a.test/y"]
    overridden_settings = [settings.with_agent_url(url) for url in urls]
    assert [overridden.agent_auth for overridden in overridden_settings] == [None] * 4
    agent_names = {variant.agent_name for variant in (settings, *overridden_settings)}
    assert len(agent_names) == 5 and not re.search("key|pw", "".join(agent_names))


async def test_slack_selects_the_agent_and_follow_up_commands_keep_it(harness):
    thread = harness.slack_driver.open_thread()
    assert has_message(await thread.send_message("run Refunds"), "{count} passed", count=1)
    card = await thread.click_control("Run on the built-in agent")
    assert has_message(card, "{count} failed", count=1) and not has_message(card, "Regression")
    assert not has_message(card, "{count} regression since the last graded result on main.")
    await thread.click_control("Run 5 times")
    await thread.send_message("run it again")
    await thread.click_control("Judge again")
    harness.model.script_responses(
        "fix", {"target": "article 1", "old_text": "10 days", "new_text": "5 days"}
    )
    await thread.send_message("fix it")
    first_agent, *later_agents = await list_run_agents(harness)
    assert (first_agent, set(later_agents), len(harness.agent.requests)) == ("http", {"builtin"}, 1)
    assert await harness.execute_sql("SELECT status FROM fixes") == [("compared",)]


async def test_slack_rejects_an_agent_url_and_lets_only_a_publisher_confirm_the_real_fin(harness):
    thread = harness.slack_driver.open_thread()
    error_reply = await thread.send_message(f"run Refunds against <{harness.agent.url}/other?key=secret>")
    assert has_message(
        error_reply,
        "Only the command line takes an agent's URL. Say “on the built-in agent”, “on the real Fin” or “on our agent”.",
    )
    assert "secret" not in error_reply
    assert has_message(
        await thread.send_message("run Refunds on the real Fin"), COST_CONFIRMATION_MESSAGE, cost="0.99"
    )
    assert has_message(
        await thread.as_user("UMEMBER").click_control("Run for up to $0.99"),
        "Only a publisher can do that; ask a workspace admin or another publisher.",
    )
    assert harness.intercom.fin_requests == []
    card = await thread.click_control("Run for up to $0.99")
    assert has_message(card, MAIN_RUN_MESSAGE, agent="the real Fin")
    assert await list_run_agents(harness) == ["fin"]


async def test_eval_name_that_ends_with_an_agent_clause_runs_on_the_default_agent(harness):
    await harness.import_workspace(
        {"evals": [{"name": "Refunds on Fin", "simulations": [{"first_message": "Hi"}]}]}
    )
    card = await harness.slack_driver.open_thread().send_message("run Refunds on Fin")
    assert has_message(card, MAIN_RUN_MESSAGE, agent=f"{harness.agent.url}/agent")


async def test_api_and_console_accept_only_configured_agents(harness, sign_in):
    call_api, user = await create_api_client(harness, "read", "run"), await sign_in()
    other_url = f"{harness.agent.url}/other?key=secret"
    status, error = await call_api("POST", "/runs", {"eval": "Refunds", "agent": other_url})
    assert status >= 400 and "not configured" in str(error) and "secret" not in str(error)
    assert has_message(
        await user.post("/runs", eval="Refunds", agent=other_url),
        "That agent is not configured; choose one of: {kinds}.",
    )
    assert "up to $0.99" in str(await call_api("POST", "/runs", {"eval": "Refunds", "agent": "fin"}))
    assert has_message(
        await user.post("/runs", eval="Refunds", agent="fin"), "Run for up to {cost}", cost="$0.99"
    )
    _, run = await call_api("POST", "/runs", {"eval": "Refunds", "agent": "http"})
    await user.post("/runs", eval="Refunds", agent="builtin")
    await harness.wait_until_idle()
    assert await list_run_agents(harness) == ["http", "builtin"]
    assert [
        listed_run["id"]
        for listed_run in (await call_api("GET", f"/runs?agent={quote(run['agent'])}"))[1]["data"]
    ] == [1]
    for path in ("/", f"/evals/{run['eval']}"):
        assert 'class="verdict failed"' not in await user.get(path)
        assert 'class="verdict failed"' in await user.get(f"{path}?results=builtin")
    assert 'action="/runs/2/again"' in await user.get("/runs/2")
    trial_page = await user.get("/trials/1")
    for agent in ("the built-in agent", run["agent"]):
        assert has_message(trial_page, "Against {agent}", agent=agent)
    assert has_message(
        await user.post("/runs/2/compare", before=1),
        "Run {before_run_id} used {before_run_agent} and run {after_run_id} used {after_run_agent}; compare two runs of one agent.",
    )


async def test_results_and_release_confirmation_are_per_agent(harness):
    await harness.import_workspace({"articles": [{**ARTICLE, "body": "Refunds take 5 days."}]})
    harness.agent.responder = lambda body: {"reply": "No idea."}
    await harness.run_eval()
    report = await harness.run_eval(agent="builtin", repeat=3)
    assert (report.rows[0].verdict, report.rows[0].previous_verdict) == ("passed", None)
    await harness.import_workspace({"articles": [ARTICLE]}, release="Next", publish=False)
    release = await releases.get_or_create_release(harness.ctx, ADMIN, "Next")
    default_agent = (await harness.run_eval(release=release)).run.agent
    async with harness.ctx.db.connection() as connection:
        assert (await eval_status.list_eval_statuses(connection, default_agent, "Refunds"))[
            0
        ].verdict == "failed"
        history = await trials.list_history(connection, report.rows[0].key, limit=1)
        assert [entry.agent for entry in history] == [default_agent, "builtin"]
        assert (
            await comparisons.review_release(harness.ctx, connection, release)
        ).confirmation_reason is None
        await harness.run_eval(agent="builtin", release=release)
        confirmation_reason = (
            await comparisons.review_release(harness.ctx, connection, release)
        ).confirmation_reason
    assert has_message(
        confirmation_reason, "This Release may make {count} simulation worse than on main.", count=1
    )
    assert has_message(confirmation_reason, "Agent: {agent}.", agent="builtin")


async def test_schedule_keeps_its_agent_and_requires_a_spending_cap_for_the_real_fin(harness):
    with raises_message(
        "The real Fin is billed, so a schedule needs a spending cap; add one, such as “up to $50 a run”."
    ):
        await harness.import_workspace(
            {"evals": [{"name": "Refunds", "schedules": [{"cron": "0 9 * * *", "agent": "fin"}]}]}
        )
    thread = harness.slack_driver.open_thread()
    await thread.send_message("schedule Refunds every day at 9 UTC on the built-in agent")
    await thread.click_control("Publish to main")
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    await schedules.start_due_runs(harness.ctx, tomorrow.replace(hour=9, minute=1))
    assert await list_run_agents(harness) == ["builtin"]


async def test_cli_accepts_an_agent_url_without_storing_its_credentials(harness):
    other_agent = await harness.enter_async_context(FakeAgent())
    output = await harness.run_cli(
        "run", "Refunds", "--json", "--agent", f"{other_agent.url}/agent?token=secret"
    )
    assert output.exit_code == 0 and output.json["runs"][0]["agent"].startswith(f"{other_agent.url}/agent#")
    assert [request["authorization"] for request in other_agent.requests] == [None]
    stored_rows = await harness.execute_sql(
        "SELECT r::text FROM runs r UNION ALL SELECT j::text FROM procrastinate_jobs j"
    )
    assert "secret" not in output.stdout + output.stderr + str(stored_rows) and harness.agent.requests == []


async def test_remote_run_starts_no_billed_run_if_the_total_exceeds_max_cost(harness):
    await harness.import_workspace({"evals": [{"name": "Delivery", "simulations": create_questions(2)}]})
    token = await harness.create_token("read", "run", "publish")

    def run_on_server(max_cost):
        arguments = ("--all", "--server", harness.url, "--agent", "fin", "--max-cost", max_cost)
        return harness.run_cli("run", *arguments, EVALDESK_TOKEN=token)

    assert "--max-cost 2.97" in (await run_on_server(2.5)).stderr and not harness.intercom.fin_requests
    assert (await run_on_server(2.97)).exit_code == 0 and len(harness.intercom.fin_requests) == 3


async def test_cli_comparison_on_an_agent_url_runs_its_repeats_while_a_server_is_running(harness):
    other_agent = await harness.enter_async_context(FakeAgent())
    other_agent.responder = lambda body: {"reply": "No." if body.get("release") else "5 days"}
    await harness.import_workspace(
        {"articles": [{**ARTICLE, "body": "Other."}]}, publish=False, release="Next"
    )
    output = await harness.run_cli("release", "compare", "Next", "--agent", f"{other_agent.url}/agent")
    assert "5/5 → 0/5" in output.stdout


async def test_judge_receives_the_stored_article_instead_of_the_agents_citation_text(harness):
    harness.model.responders["criterion"] = lambda _: create_analysis(needs_articles=True)
    events = [{"type": "source", "name": ARTICLE["title"], "detail": "Refunds are instant."}]
    harness.agent.responder = lambda _: {"reply": "At once.", "events": events}
    await harness.run_eval()
    prompt = harness.model.get_calls("judge")[0]["prompt"]
    assert ARTICLE["body"] in prompt and "instant" not in prompt
