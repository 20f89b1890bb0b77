"""Tests that Slack and the console show customer names instead of ids, and hide environment variable names."""

from bot.changes import proposals
from bot.cli.conflicts import describe_outdated_change
from storage.domain.setup_hints import SETUP_PAGE_NOTICE, create_setup_hint, hide_setup_hints
from tests.fakes.provider_rules import ProviderError
from tests.harness.messages import has_message
from tests.integration.console.support import serve_console
from tests.samples import QUESTION, SAMPLE_WORKSPACE


def test_truncated_hint_is_hidden_and_other_text_is_unchanged():
    assert hide_setup_hints(create_setup_hint("Check OPENAI_API_KEY")[:20] + "…") == SETUP_PAGE_NOTICE
    assert hide_setup_hints(text := "[VIP] Where is my OPENAI_API_KEY?") == text


async def test_interfaces_show_customer_names_instead_of_ids(harness, sign_in):
    def create_workspace(customer):
        return {"evals": [{"name": "Refunds", "simulations": [QUESTION | {"customer": customer}]}]}

    await harness.import_workspace(
        SAMPLE_WORKSPACE | {"customers": [{"name": "Grace", "customer_id": "g-1"}]}
    )
    pending_change = (await harness.import_workspace(create_workspace("c1"), publish=False)).change
    thread, publisher = harness.slack_driver.open_thread(), await sign_in()
    assert "Customer One" in await thread.send_message(f"show change {pending_change.id}")
    await harness.import_workspace(create_workspace("g-1"))
    assert "Customer: Grace" in await thread.send_message(f"show {QUESTION['title']}")
    async with harness.ctx.db.connection() as connection:
        outdated_change = await proposals.get_change(connection, pending_change.id)
    for text in (
        await publisher.get(f"/changes/{pending_change.id}/resolve"),
        await describe_outdated_change(harness.ctx, outdated_change),
    ):
        assert "Customer One" in text and "Grace" in text and "g-1" not in text


async def test_interfaces_hide_variable_names_in_provider_errors(harness, admin):
    harness.model.script_responses("agent", ProviderError(401))
    await harness.run_eval()
    (trial,) = harness.trials
    assert "OPENAI_API_KEY" in trial.result.reason
    for text in (
        await harness.slack_driver.open_thread().send_message(f"show trial {trial.id}"),
        await admin.get(f"/trials/{trial.id}"),
        await admin.get(f"/runs/{trial.run}"),
    ):
        assert has_message(text, "{model} rejected the API key (HTTP {status}). {hint}.", status=401)
        assert has_message(text, SETUP_PAGE_NOTICE.id) and "OPENAI_API_KEY" not in text


async def test_missing_model_error_links_to_the_setup_page(unstarted_harness):
    await (await unstarted_harness.start_app(serve=False)).import_workspace(SAMPLE_WORKSPACE)
    async with serve_console(unstarted_harness, with_worker=False) as client:
        await client.open_page("/files")
        fields = {"csrf": client.page.select_one("[name=csrf]")["value"], "eval": "Refunds"}
        page = await (await client.http.post("/runs", data=fields)).text()
    assert (
        has_message(page, "No model is set") and has_message(page, "Open Set-up") and "EVALDESK_" not in page
    )
