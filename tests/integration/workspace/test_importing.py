"""Tests for how an import matches, updates and deletes existing documents."""

import pytest

from bot.formats import yaml_json
from bot.workspace import exporter
from storage.domain.errors import OutdatedError
from tests.harness.messages import has_message, raises_message
from tests.samples import ARTICLE, QUESTION, SAMPLE_WORKSPACE, create_questions

LAST_EDIT_MESSAGE = "{author} changed “{name}” in change {change_id}"


async def list_titles(harness):
    """Return the titles of the simulations on main, by Eval name."""
    return {
        eval_fields["name"]: [simulation.get("title") for simulation in eval_fields["simulations"]]
        for eval_fields in (await exporter.export_workspace(harness.ctx))["evals"]
    }


async def test_reimported_export_changes_nothing_and_matches_by_id_then_by_title(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    workspace = await exporter.export_workspace(service_harness.ctx)
    assert (await service_harness.import_workspace(yaml_json.dump_yaml(workspace))).change is None
    assert (await service_harness.import_workspace(yaml_json.dump_json(workspace), "a.json")).change is None
    assert (await service_harness.import_workspace(SAMPLE_WORKSPACE)).change is None
    workspace["evals"][1]["simulations"][0]["title"] = "Renamed"
    assert (await service_harness.import_workspace(workspace)).change.size == 1
    assert await list_titles(service_harness) == {"Delivery": [], "Refunds": ["Renamed"]}


async def test_import_rejects_a_title_that_several_documents_share(service_harness):
    await service_harness.import_workspace({"articles": [ARTICLE, {**ARTICLE, "body": "A twin."}]})
    with raises_message(
        "{location}: “{name}” is ambiguous, as several have that name. Give each its own, or its id from an export."
    ):
        await service_harness.import_workspace({"articles": [{**ARTICLE, "body": "Which one?"}]})


async def test_import_deletes_only_with_prune_and_only_in_the_imported_sections(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    await service_harness.import_workspace({"evals": [{"name": "Refunds", "description": "Kept."}]})
    partial_workspace = {
        "evals": [{"name": "Refunds", "simulations": [{"title": "New", "first_message": "Hi"}]}]
    }
    await service_harness.import_workspace(partial_workspace)
    assert await list_titles(service_harness) == {"Delivery": [], "Refunds": ["Refund time", "New"]}
    assert (await exporter.export_workspace(service_harness.ctx))["evals"][1]["description"] == "Kept."
    await service_harness.import_workspace(partial_workspace, prune=True)
    assert await list_titles(service_harness) == {
        "Refunds": ["New"]
    } and "articles" in await exporter.export_workspace(service_harness.ctx)


async def test_import_detects_changes_to_main_since_the_export(service_harness):
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    workspace = await exporter.export_workspace(service_harness.ctx)
    await service_harness.import_workspace({"articles": [{**ARTICLE, "body": "Newer."}]})
    import_result = await service_harness.import_workspace(workspace)
    assert import_result.change is None
    assert has_message(
        import_result.notes[0], LAST_EDIT_MESSAGE, author="Admin", name="Refund times", change_id=2
    )
    workspace["articles"][0]["body"], workspace["evals"][0]["name"] = "Mine.", "Shipping"
    with pytest.raises(OutdatedError) as error:
        await service_harness.import_workspace(workspace)
    assert has_message(error.value.message, LAST_EDIT_MESSAGE, name="Refund times")
    assert "Delivery" in await list_titles(service_harness)


async def test_spreadsheet_import_keeps_fields_without_a_column(service_harness):
    await service_harness.import_workspace(
        {"evals": [{"name": "Refunds", "simulations": [{**QUESTION, "attributes": {"plan": "pro"}}]}]}
    )
    await service_harness.import_workspace("title;first message\nRefund time;Reworded?\n", "refunds.csv")
    (updated_simulation,) = (await exporter.export_workspace(service_harness.ctx))["evals"][0]["simulations"]
    assert (
        updated_simulation["first_message"],
        updated_simulation["attributes"],
        updated_simulation["checks"],
    ) == (
        "Reworded?",
        {"plan": "pro"},
        QUESTION["checks"],
    )


async def test_spreadsheet_over_the_eval_size_limit_is_split_on_request(service_harness):
    csv_text = "\n".join(simulation["first_message"] for simulation in create_questions(120))
    with raises_message(
        "“{eval_name}” would hold {simulation_count} simulations and the limit is {maximum}; delete some or start another Eval. I can split them over {eval_count} Evals, from “{eval_name}” to “{eval_name} {eval_count}”."
    ) as error:
        await service_harness.import_workspace(csv_text, "FAQ.csv")
    assert error.value.message.parameters["eval_count"] == 3
    await service_harness.import_workspace(csv_text, "FAQ.csv", split=True)
    assert {name: len(titles) for name, titles in (await list_titles(service_harness)).items()} == {
        "FAQ": 50,
        "FAQ 2": 50,
        "FAQ 3": 20,
    }
    assert (await service_harness.import_workspace(csv_text, "FAQ.csv", split=True)).change is None
