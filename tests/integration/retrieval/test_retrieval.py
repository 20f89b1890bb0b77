"""Retrieval during runs, and runs of the built-in agent on a workspace that has no content."""

from unittest import mock

from bot import app
from bot.content import fixes
from bot.formats.results import WRITERS
from bot.llm.usage import UsageTracker
from bot.retrieval import postings
from bot.runs.reports import NO_CONTENT_NOTICE
from bot.settings import Settings
from bot.workspace import exporter
from storage.domain.configuration import Article, Configuration
from storage.domain.simulations import Message
from tests.fakes.content import create_raw_article
from tests.fakes.model import create_analysis, create_queries
from tests.harness.app import ADMIN
from tests.harness.messages import has_message
from tests.harness.polling import wait_until
from tests.harness.slack import get_message_text
from tests.samples import ARTICLE, SAMPLE_WORKSPACE

ARTICLES = [*({"title": f"Lamp {index}", "body": "Brass."} for index in range(8)), ARTICLE]
FRENCH_QUESTION = {"first_message": "Rendez-moi mon argent", "checks": [{"reply": "Says '10 days'"}]}


async def test_agent_judge_and_fix_receive_the_retrieved_article(harness):
    harness.model.responders["search"] = lambda _: create_queries("refund")
    harness.model.responders["criterion"] = lambda _: create_analysis(needs_articles=True)
    result = await harness.run_simulation(
        FRENCH_QUESTION | {"checks": [{"reply": "Says '5 days'"}]}, articles=ARTICLES
    )
    assert result.turns[0].text == ARTICLE["body"]
    assert len(harness.model.get_calls("search")) == 1
    assert harness.trials[0].usage["agent"].calls == 2
    harness.model.expect_calls("fix")
    await fixes.start_fix(harness.ctx, ADMIN, harness.trials[0].id, "fix")
    await wait_until(lambda: harness.model.get_calls("fix"))
    assert ARTICLE["body"] in harness.model.get_calls("fix")[0]["prompt"].partition("Conversation:")[0]


async def test_failed_query_is_an_error_and_the_judge_retrieves_for_an_external_agent(unstarted_harness):
    harness = await unstarted_harness.start_app(
        EVALDESK_AGENT=f"{unstarted_harness.agent.url}/agent", EVALDESK_MODEL_PATIENCE="0"
    )
    harness.model.responders["criterion"] = lambda _: create_analysis(needs_articles=True)
    harness.model.responders["search"] = lambda _: "not JSON"
    result = await harness.run_simulation(FRENCH_QUESTION, {"agent": "builtin"}, articles=ARTICLES)
    assert (result.verdict, result.ending) == ("error", "agent_error") and has_message(
        result.reason, "The {role} model ({name})", role="agent"
    )
    result = await harness.run_simulation(FRENCH_QUESTION)
    assert result.verdict == "error" and has_message(
        result.checks[0].reason, "The {role} model ({name})", role="judge"
    )
    harness.model.responders["search"] = lambda _: create_queries("refund")
    await harness.run_simulation(FRENCH_QUESTION)
    assert ARTICLE["body"] in harness.model.get_calls("judge")[-1]["prompt"]


async def test_a_new_process_indexes_only_the_edited_article(service_harness):
    async def search_articles(ctx, articles):
        configuration = Configuration(tuple(Article(**fields) for fields in articles))
        retriever = ctx.create_retriever(ctx.models.get_model("agent"))
        return await retriever.search_passages(
            configuration, [Message(role="customer", text="refund")], bool, UsageTracker()
        )

    expected_passages = await search_articles(service_harness.ctx, ARTICLES)
    with mock.patch.object(postings, "count_terms", wraps=postings.count_terms) as count_terms:
        async with app.open_context(Settings()) as restarted_ctx:
            assert (
                await search_articles(restarted_ctx, [{"title": "Lamp 0", "body": "Steel."}, *ARTICLES[1:]])
                == expected_passages
            )
    assert count_terms.call_count == 1 and expected_passages[0].text == ARTICLE["body"]


async def test_run_without_content_starts_with_a_notice_and_offers_a_sync(harness):
    await harness.import_workspace({"evals": SAMPLE_WORKSPACE["evals"], "audiences": [{"name": "VIP"}]})
    thread = harness.slack_driver.open_thread()
    await thread.send_message("run Refunds")
    assert get_message_text(thread.messages[-1]).split("\n")[1] == NO_CONTENT_NOTICE
    results = await exporter.export_results(harness.ctx, [1])
    for render_results, _ in WRITERS.values():
        assert "has no content" in render_results(results)
    assert "has no content" in WRITERS["md"][0](results).splitlines()[0]
    assert (await harness.run_cli("results", 1)).stdout.startswith("The built-in agent has no content")
    headers = {"Authorization": f"Bearer {await harness.create_token('read')}"}
    async with harness.http.get(f"{harness.url}/api/v1/runs/1", headers=headers) as response:
        assert (await response.json())["lacks_content"]
    assert NO_CONTENT_NOTICE in await thread.click_control("Why?")

    harness.intercom.lists["articles"] = [create_raw_article(1, body="<p>Refunds take 5 days.</p>")]
    await thread.click_control("Sync from Intercom")
    await thread.click_control("Publish to main")
    report = await harness.run_eval()
    assert (report.run.lacks_content, report.run.verdict) == (False, "passed")


async def test_a_simulation_can_pass_without_content_and_guidance_counts_as_content(harness):
    handoff_simulation = {"first_message": "I want a person", "handoff": "team"}
    await harness.import_workspace({"evals": [{"name": "Refunds", "simulations": [handoff_simulation]}]})
    run = (await harness.run_eval()).run
    assert (run.lacks_content, run.verdict) == (True, "passed")
    await harness.import_workspace({"guidance": [{"title": "Tone", "text": "Be brief."}]})
    assert not (await harness.run_eval()).run.lacks_content
