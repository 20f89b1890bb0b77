"""Erasure does not modify unrelated data."""

from bot.replays import erasure
from bot.workspace import exporter
from storage.database import to_json
from storage.domain.messages import Translatable, dump_text
from storage.erasure_matching import ERASED_NOTICE
from tests.harness.messages import has_message
from tests.integration.replays.support import ERASED_TEXT_NOT_IMPORTED, send_console_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE


async def test_common_word_and_retained_title_do_not_erase_other_messages(service_harness):
    history = [{"role": "customer", "text": text} for text in (QUESTION["title"], "simulation", "Zanzibar")]
    replay = {"replay": {"conversation": "7", "history": history}}
    await service_harness.import_workspace(SAMPLE_WORKSPACE)
    await service_harness.import_workspace({"evals": [{"name": "Delivery", "simulations": [replay]}]})
    for text in ("help", f"show {QUESTION['title']}"):
        await send_console_message(service_harness, text)
    expected_state = await service_harness.execute_sql("SELECT state FROM threads")
    await service_harness.execute_sql(
        "UPDATE changes SET warnings = $1::text::jsonb WHERE id = 1",
        to_json(
            dump_text(["A simulation", "Like “Zanzibar”", Translatable("Like “{name}”", name="Zanzibar")])
        ),
    )
    assert await erasure.erase_conversation(service_harness.ctx, "7") == 1
    assert await service_harness.execute_sql("SELECT state FROM threads") == expected_state
    assert ERASED_NOTICE not in str(expected_state)
    assert await service_harness.execute_sql("SELECT warnings::text FROM changes WHERE id = 1") == [
        ('["A simulation"]',)
    ]


async def test_workspace_customer_with_the_name_of_an_erased_contact_can_be_used(service_harness):
    simulation = {"first_message": "Hi?", "customer": "Customer One"}
    workspace = {"evals": [{"name": "Chosen", "simulations": [simulation]}]}
    await service_harness.import_workspace(workspace)
    await erasure.erase_contact(service_harness.ctx, "c1")
    assert has_message(
        (await service_harness.import_workspace(workspace)).notes[-1], ERASED_TEXT_NOT_IMPORTED, count=1
    )
    assert (
        await service_harness.import_workspace(workspace | {"customers": [{"name": "Customer One"}]})
    ).notes == []
    assert (await exporter.export_workspace(service_harness.ctx))["evals"][0]["simulations"][0][
        "customer"
    ] == "Customer One"
