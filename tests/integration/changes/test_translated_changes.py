"""Tests that a stored change keeps the message ids of its summary and warnings."""

from bot.changes import change_queries
from bot.i18n.translator import Translator


async def test_a_stored_change_reads_in_the_readers_language(service_harness):
    simulation = {"first_message": "Hello", "brand": "Acme"}
    workspace = {"evals": [{"name": "Brands", "simulations": [simulation]}]}
    import_result = await service_harness.import_workspace(workspace, publish=False)
    change = await change_queries.load_change(service_harness.ctx, import_result.change.id)
    german = Translator("de")
    assert german.localize(change.summary) == "Hinzufügen: Eval „Brands“ und 1 weitere Bearbeitung"
    assert list(map(german.localize, change.warnings)) == ["„Acme“ (Marke) gibt es nicht."]
    assert change.model_dump(mode="json")["warnings"] == ["There is no brand called “Acme”."]
