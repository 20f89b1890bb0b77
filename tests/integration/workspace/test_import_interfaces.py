"""Tests for importing files in each interface: column mapping, replays from links and simulation order."""

import asyncio
import io

import aiohttp
import pytest
from bs4 import BeautifulSoup

from bot.changes import publishing
from bot.changes.merging import revert_change
from bot.formats import yaml_json
from bot.formats.input_file import MAX_FILE_BYTES
from bot.workspace import exporter
from storage import documents
from storage.domain.documents import Edit
from storage.domain.errors import UserError
from storage.domain.simulations import Simulation
from tests.fakes.conversations import build_inbox_link, create_part, get_raw_parts
from tests.harness.app import ADMIN, MEMBER
from tests.harness.messages import has_message, list_message_ids

SPREADSHEET_CSV = (
    "Query;Category;Email\nWhere is my parcel?;Delivery;ada@example.com\nWhy two charges?;Billing;\n"
)


async def list_simulations(harness):
    evals = (await exporter.export_workspace(harness.ctx))["evals"]
    return [simulation for eval_fields in evals for simulation in eval_fields["simulations"]]


async def list_questions(harness):
    return [simulation["first_message"] for simulation in await list_simulations(harness)]


async def test_simulations_keep_the_order_of_the_file(service_harness):
    async def import_questions(questions):
        import_result = await service_harness.import_workspace("\n".join(questions), "Order.csv")
        assert await list_questions(service_harness) == questions
        return import_result.change

    questions = [f"Q {index}" for index in range(1, 20)]
    await import_questions(questions)
    assert (await import_questions(["First", *questions[:5], "Middle", *questions[5:]])).size == 2
    reordered_questions = [*reversed(questions), "Middle", "First"]
    assert has_message(
        (await import_questions(reordered_questions)).warnings[0],
        "The simulations of “{eval_name}” are reordered as in the file.",
        eval_name="Order",
    )
    assert await import_questions(reordered_questions) is None

    async with service_harness.ctx.db.connection() as connection:
        third_simulation = (await documents.find_documents(connection, Simulation))[2]
    deletion_change = await publishing.propose_and_publish(
        service_harness.ctx, ADMIN, [Edit.delete_document(third_simulation)], origin="test"
    )
    await publishing.publish_change(
        service_harness.ctx,
        ADMIN,
        (await revert_change(service_harness.ctx, ADMIN, deletion_change.id, origin="test")).id,
    )
    await service_harness.import_workspace("\n".join(questions), "Order.csv", publish=False)
    assert await list_questions(service_harness) == reordered_questions

    workspace = await exporter.export_workspace(service_harness.ctx)
    await service_harness.import_workspace({"evals": []}, prune=True)
    for fields in (workspace["evals"][0], *workspace["evals"][0]["simulations"]):
        del fields["revision"], fields["id"]
    await service_harness.import_workspace(yaml_json.dump_yaml(workspace))
    assert await list_questions(service_harness) == reordered_questions


async def test_values_keep_their_type_and_key_order_in_the_database(service_harness):
    nested = {}
    for _ in range(98):
        nested = {"a": nested}
    response = {"zebra": 10**21 + 1, "a": ["2.10", 1.0, 1e22, True, "no"], "text": "One\n two", "b": nested}
    await service_harness.import_workspace(
        yaml_json.dump_yaml({"connectors": [{"name": "order", "response": response}]})
    )
    workspace = await exporter.export_workspace(service_harness.ctx)
    (connector,) = workspace["connectors"]
    assert repr(connector["response"]) == repr(response) and "json_sources" not in connector
    assert (await service_harness.import_workspace(yaml_json.dump_json(workspace), "a.json")).change is None
    assert (await service_harness.import_workspace(yaml_json.dump_yaml(workspace))).change is None


async def test_column_of_inbox_links_is_imported_as_replays(service_harness):
    first_conversation = service_harness.intercom.add_conversation("Refund?", create_part("fin", "No."))
    second_conversation = service_harness.intercom.add_conversation(
        "Hi", create_part("fin", "Hello."), create_part("customer", "Bulb?"), create_part("fin", "E14.")
    )
    second_link = f"{build_inbox_link(second_conversation)}#part_id=comment-{second_conversation['id']}-{get_raw_parts(second_conversation)[2]['id']}"
    csv_text = f"Link,Expected answer\n{build_inbox_link(first_conversation)},Yes\n{second_link},E27\n"
    await service_harness.import_workspace(csv_text, "Replays.csv")
    assert [
        (simulation["replay"]["original"], simulation["checks"])
        for simulation in await list_simulations(service_harness)
    ] == [
        ("No.", [{"reply": "Gives this answer: Yes"}]),
        ("E14.", [{"reply": "Gives this answer: E27"}]),
    ]
    assert (await service_harness.import_workspace(csv_text, "Replays.csv")).change is None
    assert (
        await service_harness.import_workspace(csv_text.replace("E27", "B22"), "Replays.csv")
    ).change.size == 1


async def test_import_reports_each_duplicate_unanswered_or_missing_conversation(service_harness):
    answered = service_harness.intercom.add_conversation("Refund?", create_part("fin", "No."))
    unanswered = service_harness.intercom.add_conversation("Anyone?")
    links = map(build_inbox_link, (answered, answered, unanswered, {"id": "404"}))
    with pytest.raises(UserError, match=r"(?s)row 2: .*row 1.*row 3: .*row 4: ") as error:
        await service_harness.import_workspace("\n".join(links), "Bad.csv")
    assert {
        "{location}: This reply is also in {first_location}. Keep one row.",
        "Fin wrote no reply in this conversation; choose one where it did.",
    } <= set(list_message_ids(error.value.message))


async def test_cli_suggests_the_column_option_for_an_unmapped_column(service_harness):
    (path := service_harness.directory / "q.csv").write_text(SPREADSHEET_CSV)
    cli_result = await service_harness.run_cli("import", str(path), "--publish")
    assert cli_result.exit_code == 2 and "--column Category=FIELD" in cli_result.stderr
    assert (
        await service_harness.run_cli("import", str(path), "--publish", "--column", "Category=eval")
    ).exit_code == 0
    assert [
        (simulation["first_message"], simulation.get("attributes"))
        for simulation in await list_simulations(service_harness)
    ] == [
        ("Why two charges?", None),
        ("Where is my parcel?", {"email": "ada@example.com"}),
    ]


def parse_preview_form(html):
    """Return the values of the import preview form in `html` by field name, without its checkboxes."""
    form = BeautifulSoup(html, "html.parser").select_one("[data-import-preview]")
    inputs = {tag["name"]: tag.get("value", "") for tag in form.select("input:not([type=checkbox])")}
    return inputs | {tag["name"]: tag.select_one("[selected]")["value"] for tag in form.select("select")}


async def test_console_previews_a_spreadsheet_and_imports_it_idempotently(harness, sign_in):
    user = await sign_in(MEMBER)
    html = await user.post("/files", file=("q.csv", SPREADSHEET_CSV.encode()))
    assert (
        has_message(html, "Some columns need your choice.")
        and "Why two charges?" in html
        and "--column" not in html
    )
    values = parse_preview_form(html)
    assert has_message(await user.post("/files/import", **values), "Nothing was imported.")

    html = await user.post("/files/preview", **values | {"sheets-0-columns-1-field": "ignore"})
    assert has_message(
        html, "Simulations: {added} added, {changed} changed, {deleted} deleted.", added=2, changed=0
    )
    assert await harness.execute_sql("SELECT FROM changes") == []
    values = parse_preview_form(html)
    html = await user.post("/files/import", **values | {"file_content": "eAE="})
    assert has_message(html, "The file did not arrive whole. Choose it again.")
    pages = await asyncio.gather(*(user.post("/files/import", **values) for _ in range(2)))
    assert all("Why two charges?" in page for page in pages)
    assert await harness.execute_sql("SELECT status, size FROM changes") == [("pending", 3)]


async def test_console_upload_is_idempotent_and_rejects_an_empty_or_oversized_file(harness, sign_in):
    user = await sign_in(MEMBER)
    assert has_message(
        await user.post("/files", file=("q.csv", b"")), "{file_name}: it is empty.", file_name="q.csv"
    )
    upload = {"nonce": "a", "file": ("w.yaml", b"brands: [{name: Lumen}]")}
    await asyncio.gather(*(user.post("/files", **upload) for _ in range(2)))
    await user.post("/files", nonce="a", file=("w.yaml", b"brands: [{name: Other}]"))
    assert await harness.execute_sql("SELECT count(*) FROM changes") == [(2,)]

    oversized_headers = {"Content-Length": str(2 * MAX_FILE_BYTES)}
    async with user.http.post("/files", data=b"a", headers=oversized_headers) as response:
        assert response.status == 413
        assert has_message(
            await response.text(),
            "It is over the limit of {megabytes} MB, and nothing was saved. Go back, and send a smaller file.",
            megabytes=250,
        )


async def test_api_import_maps_columns_is_idempotent_and_round_trips_an_export(harness):
    headers = {"Authorization": f"Bearer {await harness.create_token('read', 'propose')}"}

    async def post_file(data, query, **extra_headers):
        async with http.post(f"/api/v1/imports?{query}", data=data, headers=extra_headers) as response:
            return response.status, await response.json()

    async with aiohttp.ClientSession(harness.url, headers=headers) as http:
        status, body = await post_file(SPREADSHEET_CSV, "name=q.csv")
        assert (status, body["error"]["code"]) == (422, "unmapped_columns")
        assert "Category" in body["error"]["message"] and "column=HEADER=FIELD" in body["error"]["message"]
        query = "name=q.csv&column=Category=ignore&column=Email=ignore"
        _, body = await post_file(SPREADSHEET_CSV, query, **{"Idempotency-Key": "a"})
        assert await post_file(SPREADSHEET_CSV, query, **{"Idempotency-Key": "a"}) == (200, body)
        await publishing.publish_change(harness.ctx, ADMIN, body["change"]["id"])

        exported_bytes = await (await http.get("/api/v1/export")).read()
        assert b"Why two charges?" in exported_bytes and b"ada@" not in exported_bytes
        status, body = await post_file(io.BytesIO(exported_bytes + b" " * 5_000_000), "name=w.json")
        assert (status, body["change"]) == (200, None)
        status, body = await post_file(b"a", "name=w.json", **{"Content-Length": str(MAX_FILE_BYTES + 1)})
        assert (status, body["error"]["code"]) == (413, "too_large")
