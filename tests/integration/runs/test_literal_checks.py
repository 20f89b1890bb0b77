"""Tests for the `reply_contains` and `reply_excludes` checks in each interface."""

import pytest

from bot.formats.results import render_csv
from bot.operator import command_patterns, simulation_edits
from bot.workspace import exporter
from storage.domain.simulations import Simulation
from tests.harness.api import create_api_client
from tests.harness.messages import has_message
from tests.samples import SAMPLE_WORKSPACE


async def list_checks(harness):
    """Return the exported checks of the first simulation in the last Eval."""
    return (await exporter.export_workspace(harness.ctx))["evals"][-1]["simulations"][0]["checks"]


@pytest.mark.parametrize(
    ("text", "kind", "subject"),
    [
        ('add a check that the reply contains "sAVE10".', "reply_contains", "sAVE10"),
        ("Add a check: Fin’s reply doesn’t contain “No refunds.”", "reply_excludes", "No refunds."),
        ("add an excludes check: https://shop.example/a?b=1", "reply_excludes", "https://shop.example/a?b=1"),
        ("add a reply contains check to Lamp: Terms apply.", "reply_contains", "Terms apply."),
        ("ajoute une vérification : la réponse contient « merci »", "reply_contains", "merci"),
        ("ajoute une vérification que la réponse ne contient pas « l'avoir ».", "reply_excludes", "l'avoir"),
        ("add a check that the reply contains an apology", "reply", "The reply contains an apology"),
    ],
)
def test_add_check_command_preserves_the_literal_text(text, kind, subject):
    (check,) = simulation_edits.apply_edit(
        Simulation(eval="e", first_message="Hi"), command_patterns.parse_command(text)[0]
    ).checks
    assert (check.kind, check.subject) == (kind, subject)


async def test_spreadsheet_check_columns_can_repeat_and_replace_only_checks_of_their_kind(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    header = "title,first_message,Reply contains,reply_contains 2,reply_excludes\nRefund time,How long do refunds take?"
    import_result = await harness.import_workspace(f"{header},10 DAYS,007,=voucher", "Refunds.csv")
    assert list(import_result.change.warnings) == []
    report = await harness.run_eval()
    assert [check.verdict for check in harness.trials[0].result.checks] == [
        "passed",
        "failed",
        "passed",
        "failed",
    ]
    assert '"reply_contains","007","failed"' in render_csv(
        await exporter.export_results(harness.ctx, [report.run.id])
    )
    import_result = await harness.import_workspace(
        "title,first_message,reply_excludes\nRefund time,How long?,days", "Refunds.csv"
    )
    assert has_message(
        import_result.change.warnings[0],
        "“{name}” cannot pass: its reply has to both contain and exclude “{text}”.",
        text="days",
    )
    assert await list_checks(harness) == [
        {"reply_excludes": "days"},
        {"reply_contains": "10 DAYS"},
        {"reply_contains": "007"},
        {"reply": "Says '5 days'"},
    ]


async def test_slack_adds_literal_checks_with_only_the_text_that_the_user_typed(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    thread = harness.slack_driver.open_thread()
    await thread.send_message("show Refund time")
    url = "https://shop.example/r?a=1&b=2"
    slack_link = f"<{url.replace('&', '&amp;')}|shop.example/r>"
    card = await thread.send_message(f'add a check that the reply contains "{slack_link}"')
    assert has_message(card, "Reply contains")
    intent = {"do": "add_check", "kind": "reply_excludes", "simulation": ""}
    harness.model.script_responses(
        "operator", *({"intent": {**intent, "text": text}} for text in ("SAVE20", "SAVE10"))
    )
    assert has_message(
        await thread.send_message("SAVE10 must never appear"),
        'Which exact text? Say: add a check that the reply contains "…", or excludes "…".',
    )
    await thread.send_message("SAVE10 must never appear")
    await thread.click_control("Publish to main")
    assert (await list_checks(harness))[1:] == [{"reply_contains": url}, {"reply_excludes": "SAVE10"}]


async def test_the_console_and_the_api_add_literal_checks(harness, sign_in):
    simulations = [{"first_message": "Hi", "checks": [{"reply_excludes": "SAVE10"}]}]
    await harness.import_workspace({"evals": [{"name": "Refunds", "simulations": simulations}]})
    call_api, user = await create_api_client(harness, "read", "propose"), await sign_in()
    simulation = (await call_api("GET", "/evals/Refunds/simulations"))[1]["data"][0]
    path = f"/simulations/{simulation['id']}"
    assert '<option selected value="reply_excludes">' in await user.get(path)
    fields = {"eval": simulation["eval"], "first_message": "Hi"}
    check_fields = {"checks-0-kind": "reply_contains", "checks-0-text": "E27"}
    await user.post(path, revision=simulation["revision"], **fields, **check_fields)
    assert await list_checks(harness) == [{"reply_contains": "E27"}]
    status, change = await call_api("POST", "/simulations", {**fields, "checks": [{"reply_excludes": "E14"}]})
    assert (status, change["warnings"]) == (200, [])
