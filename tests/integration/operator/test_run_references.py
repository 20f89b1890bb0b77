"""Operator requests that refer to a run, a trial, a Change, or one of several simulations with the same name."""

from xml.etree import ElementTree

from bot import actions
from bot.formats import results
from bot.runs import lifecycle, regrading
from bot.views import cards
from bot.workspace import exporter
from storage.domain.card_references import CardReference
from tests.harness.app import ADMIN, MEMBER, OWNER
from tests.harness.messages import has_message, has_totals
from tests.harness.scripted_runs import finish_run, record_run, save_verdicts
from tests.integration.operator.support import create_request, send_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE, create_questions


async def request_card_reference(harness, text, actor=ADMIN):
    """Send `text` and return the card reference of the last reply, such as "trial:1"."""
    return str((await send_message(harness, text, actor))[-1].card_reference)


async def press_button(harness, card_reference, label):
    """Render the card `card_reference`, press its button `label` as ADMIN, and return the replies."""
    card = await cards.render_card(harness.ctx, CardReference.parse_text(card_reference))
    (control,) = [
        candidate
        for block in card.blocks
        for candidate in getattr(block, "controls", ())
        if candidate.label == label
    ]
    return await actions.handle_action(harness.ctx, create_request(ADMIN), control.action, control.value)


async def test_run_again_keeps_the_simulations_repeats_budget_and_agent(unstarted_harness):
    harness = await unstarted_harness.start_app(
        serve=False, EVALDESK_AGENT=f"{unstarted_harness.agent.url}/agent"
    )
    await harness.import_workspace({"evals": [{"name": "Refunds", "simulations": create_questions(3)}]})
    simulation_keys = [
        key for (key,) in await harness.execute_sql("SELECT key FROM heads WHERE kind = 'simulation' LIMIT 2")
    ]
    run = await record_run(
        harness, *["passed"] * 6, only=simulation_keys, repeat=3, token_budget=900, agent="builtin"
    )
    regraded_run = await finish_run(
        harness, await regrading.regrade_run(harness.ctx, ADMIN, run.id), ["passed"] * 6
    )
    for run_id in (run.id, regraded_run.id):
        await press_button(harness, f"run:{run_id}", "Run again")
    await send_message(harness, "run it again")
    await send_message(harness, "run Refunds again")
    assert await harness.execute_sql(
        "SELECT size, token_budget, agent FROM runs WHERE id > 2 ORDER BY id"
    ) == [
        *[(6, 900, "builtin")] * 3,
        (9, 900, "builtin"),
    ]


async def test_run_on_a_change_runs_each_of_its_evals(service_harness):
    evals = [{"name": f"Eval {index}", "simulations": create_questions(3)} for index in range(5)]
    change = (await service_harness.import_workspace({"evals": evals})).change
    replies = await press_button(service_harness, f"change:{change.id}", "Run")
    assert [str(reply.card_reference) for reply in replies] == [f"run:{index}" for index in range(1, 6)]
    assert await service_harness.execute_sql("SELECT count(DISTINCT key) FROM trials") == [(15,)]


async def test_a_cancelled_run_has_the_same_counts_on_its_card_and_in_markdown(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    run = await lifecycle.start_run(
        service_harness.ctx, ADMIN, lifecycle.RunRequest(eval="Refunds", repeat=5)
    )
    await save_verdicts(service_harness, run, ["passed"] * 4)
    await lifecycle.cancel_run(service_harness.ctx, ADMIN, run.id)
    card = (
        await cards.render_card(service_harness.ctx, CardReference.parse_text(f"run:{run.id}"))
    ).model_dump_json()
    assert has_message(card, "{count} simulation: {totals}", count=1)
    assert has_totals(card, passed=0, failed=0, error=1)
    assert has_message(card, "{count} of {total} trials passed", count=4, total=5)
    assert has_message(card, "{count} not graded", count=1)
    markdown = results.render_markdown(await exporter.export_results(service_harness.ctx, [run.id]))
    for expected in (
        "Simulations: **0** passed, **0** failed, **1** error",
        "(cancelled)",
        "| error | 4 of 5 |",
    ):
        assert expected in markdown


async def test_why_explains_the_current_result_of_the_last_shown_run_or_eval(service_harness):
    await service_harness.import_workspace(
        {"evals": [{"name": name, "simulations": [QUESTION]} for name in ("Refunds", "Delivery")]}
    )
    await record_run(service_harness, "failed")
    await record_run(service_harness, "failed", eval_name="Delivery")
    await send_message(service_harness, "show run 1")
    assert await request_card_reference(service_harness, "why did this fail?") == "trial:1"
    await send_message(service_harness, "show Delivery")
    assert await request_card_reference(service_harness, "why did this fail?") == "trial:2"
    await send_message(service_harness, "show run 1")
    await record_run(service_harness, "passed")
    note, card = await send_message(service_harness, "why did this fail?")
    assert has_message(note.summary, "It is not failing now. This is its current result.")
    assert str(card.card_reference) == "trial:3"
    assert await request_card_reference(service_harness, "why did Delivery fail?") == "trial:2"
    assert has_message(
        (await cards.render_card(service_harness.ctx, CardReference.parse_text("trial:1"))).model_dump_json(),
        "This is not the current result, which is “{verdict}”, from run {run_id}.",
        run_id=3,
    )


async def test_undo_my_last_change_ignores_the_change_that_was_shown(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    await service_harness.import_workspace({"evals": [{"name": "Billing"}]})
    await send_message(service_harness, "create an eval called Returns", OWNER)
    await press_button(service_harness, "change:3", "Publish to main")

    async def get_reverted_change_id(text):
        await send_message(service_harness, "show change 1")
        change_id = int((await request_card_reference(service_harness, text)).partition(":")[2])
        await press_button(service_harness, f"change:{change_id}", "Discard")
        return (await service_harness.execute_sql("SELECT reverts FROM changes WHERE id = $1", change_id))[0][
            0
        ]

    requests = ("undo my last change", "annule ma dernière modification", "undo the last change", "undo it")
    assert [await get_reverted_change_id(text) for text in requests] == [2, 2, 3, 1]
    assert has_message(
        (await send_message(service_harness, "undo my last change", MEMBER))[0].summary,
        "I found no such change to undo. Say “show history”, then “undo change 12”.",
    )
    pending_card_reference = await request_card_reference(service_harness, "create an eval called Gifts")
    note, card = await send_message(service_harness, "undo my last change")
    assert has_message(
        note.summary,
        "Change {change_id} is still pending, so it has had no effect. To drop it, press Discard.",
    )
    assert str(card.card_reference) == pending_card_reference


async def test_simulations_with_the_same_name_get_distinct_and_stable_names(service_harness):
    def create_replay(conversation_id, *later_messages):
        history = [{"role": "customer", "text": "Hello"}, *later_messages]
        return {"replay": {"conversation": conversation_id, "part": str(len(history)), "history": history}}

    async def list_junit_names(simulation_count):
        run = await record_run(service_harness, *["passed"] * simulation_count)
        document = ElementTree.fromstring(
            results.render_junit(await exporter.export_results(service_harness.ctx, [run.id]))
        )
        return [test_case.get("name") for test_case in document.iter("testcase")]

    await service_harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": [create_replay("11")]}]}
    )
    assert await list_junit_names(1) == ["Hello (conversation 11)"]
    second_turn = ({"role": "agent", "text": "Hi"}, {"role": "customer", "text": "A refund?"})
    authored_simulations = [{"title": "Same", "first_message": text} for text in ("One", "Two", "Two")]
    simulations = [create_replay("12"), create_replay("11", *second_turn), *authored_simulations]
    await service_harness.import_workspace({"evals": [{"name": "Refunds", "simulations": simulations}]})
    names = await list_junit_names(6)
    assert len(set(names)) == 6
    assert names == await list_junit_names(6)
    assert {"Hello (conversation 11)", "Hello (conversation 11, reply 2)", "Hello (conversation 12)"} < set(
        names
    )

    for text in ("show Refunds", "show run 2"):
        card = (await send_message(service_harness, text))[-1].model_dump_json()
        assert all(name in card for name in names)
    assert "Hello (conversation 12)" in (await send_message(service_harness, "show Hello"))[0].summary
    for name in names:
        assert (await send_message(service_harness, f"show {name}"))[-1].blocks[0].text == name


async def test_missing_model_error_refers_to_the_setup_page_and_names_no_variable(unstarted_harness):
    del unstarted_harness.environment["EVALDESK_MODEL"]
    harness = await unstarted_harness.start_app(serve=False)
    await harness.import_workspace(SAMPLE_WORKSPACE)
    (reply,) = await send_message(harness, "run Refunds")
    assert has_message(reply.summary, "{problem}; the console's Set-up page shows what to do.")
    assert has_message(reply.summary, "No model is set")
    assert "EVALDESK" not in reply.model_dump_json()
