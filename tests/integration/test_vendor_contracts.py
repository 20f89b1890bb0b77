"""Evaldesk and the fakes, checked against schemas and example payloads from Slack and Intercom.

The files are read from EVALDESK_TEST_MATERIAL. A test is skipped if its files are missing.
"""

import hashlib
import json

import jsonschema
import pytest
import yaml

from bot.content import sync
from bot.intercom import contacts
from bot.intercom.conversations import RawConversation
from bot.replays import suggestions
from bot.services import customers
from bot.slack.manifest import build_manifest
from storage.domain.erased_names import ERASED_TITLE
from tests.fakes.content import populate_content
from tests.fakes.conversations import WORKSPACE_ID
from tests.harness.app import ADMIN, require_external_file
from tests.harness.messages import has_message
from tests.samples import QUESTION, SAMPLE_WORKSPACE, create_conversation_with_incorrect_reply


def load_reference_json(path):
    return json.loads(require_external_file(f"reference/{path}.json").read_bytes())


@pytest.mark.parametrize("url", [None, "https://evaldesk.example"])
def test_manifest_matches_the_slack_schema(url):
    jsonschema.validate(build_manifest(url), load_reference_json("slack-payloads/manifest.schema.1.0.0"))


async def test_slack_example_payloads_are_acknowledged_and_no_job_fails(harness):
    payload_directory = require_external_file("reference/slack-payloads")
    payloads = [
        json.loads(path.read_bytes())
        for path in payload_directory.glob("*.json")
        if not path.name.startswith(("manifest", "rate_limit"))
    ]
    assert len(payloads) >= 16
    for payload in payloads:
        assert (await harness.slack_driver.send_payload(payload | {"response_url": harness.slack.url}))[
            0
        ] == 200, payload["type"]
    await harness.wait_until_idle()
    assert await harness.execute_sql("SELECT FROM procrastinate_jobs WHERE status = 'failed'") == []
    refusal = "Sorry, I work only with this workspace's Intercom teammates; ask an admin for access."
    assert {has_message(message["text"], refusal) for message in harness.slack.messages} == {True}, (
        "the users in the example payloads must not be authorized"
    )


async def test_captured_intercom_webhooks_are_acknowledged_and_erase_replays(harness):
    await harness.import_workspace(SAMPLE_WORKSPACE)
    webhooks_by_name = {
        path.stem: json.loads(path.read_bytes())
        for path in require_external_file("reference/intercom-payloads").glob("webhook_*.json")
    }
    erased_conversation_ids = [
        webhooks_by_name["webhook_conversation_deleted_2026"]["data"]["item"]["conversation_id"],
        webhooks_by_name["webhook_part_redacted_2026"]["data"]["item"]["id"],
    ]
    for conversation_id in erased_conversation_ids:
        await harness.intercom_driver.tag_part(
            create_conversation_with_incorrect_reply(harness, id=str(conversation_id)), 0, "eval:Refunds"
        )
    await harness.intercom_driver.tag_part(
        create_conversation_with_incorrect_reply(
            harness, contacts={"contacts": [webhooks_by_name["webhook_contact_deleted_2026"]["data"]["item"]]}
        ),
        0,
        "eval:Refunds",
    )
    await harness.wait_until_idle()
    redacted_conversation = webhooks_by_name["webhook_part_redacted_2026"]["data"]["item"]
    harness.intercom.conversations[str(redacted_conversation["id"])] = redacted_conversation
    for payload in webhooks_by_name.values():
        assert (
            await harness.intercom_driver.post_signed(
                "/intercom/webhooks",
                payload | {"app_id": WORKSPACE_ID},
                "X-Hub-Signature",
                hashlib.sha1,
                "sha1=",
            )
        )[0] == 200
    await harness.wait_until_idle()
    assert (
        await harness.execute_sql("SELECT name FROM revisions WHERE conversation IS NOT NULL")
        == [(ERASED_TITLE,)] * 3
    )


async def test_intercom_example_payloads_are_parsed(service_harness):
    for name in (
        "spec_conversation_get",
        "spec_preview_conversation_email",
        "webhook_operator_replied_2026",
        "webhook_admin_open_assigned_2026",
    ):
        example = load_reference_json(f"intercom-payloads/{name}")
        parts = (
            RawConversation.parse_payload(example["data"]["item"] if "topic" in example else example)
            .to_conversation()
            .parts
        )
        assert parts and not any(part.role == "agent" for part in parts if name.startswith("webhook"))
    for source in ("articles", "audiences", "content_snippets"):
        service_harness.intercom.lists[source] = load_reference_json(f"intercom-payloads/spec_{source}_list")[
            "data"
        ]
    service_harness.intercom.lists["data_connectors"] = [
        load_reference_json("intercom-payloads/spec_data_connector_get") | {"state": "live"}
    ]
    assert (await sync.sync_content(service_harness.ctx, ADMIN)).change.size >= 3
    assert (
        await contacts.build_customer(
            service_harness.ctx.intercom, load_reference_json("intercom-payloads/spec_contact_get")
        )
    ).email


def convert_to_json_schema(node):
    """Convert an OpenAPI 3.0 schema to JSON Schema.

    `nullable: true` becomes a union with null. `oneOf` becomes `anyOf`, because the branches in Intercom's
    schemas overlap.
    """
    if isinstance(node, list):
        return [convert_to_json_schema(item) for item in node]
    if not isinstance(node, dict):
        return node
    schema = {
        "anyOf" if key == "oneOf" else key: convert_to_json_schema(value) for key, value in node.items()
    }
    return {"anyOf": [schema, {"type": "null"}]} if node.get("nullable") is True else schema


async def test_requests_and_fake_responses_match_the_intercom_openapi_schemas(unstarted_harness):
    openapi_document = yaml.load(
        require_external_file("reference/intercom-openapi-2.16.yaml").read_text(), yaml.CSafeLoader
    )
    components = convert_to_json_schema(openapi_document["components"])

    def validate_against_schema(value, schema):
        jsonschema.Draft4Validator({**convert_to_json_schema(schema), "components": components}).validate(
            value
        )

    harness = await unstarted_harness.start_app(EVALDESK_AGENT="fin")
    populate_content(harness.intercom)
    await sync.sync_content(harness.ctx, ADMIN)
    await harness.import_workspace(SAMPLE_WORKSPACE)
    await harness.intercom_driver.tag_part(
        create_conversation_with_incorrect_reply(harness, updated_at=2**31 - 1), 0, "eval:Refunds"
    )
    await harness.slack_driver.open_thread("UMEMBER").send_message("help")
    await suggestions.suggest_from_past_week(harness.ctx, ADMIN)
    await customers.search_customers(harness.ctx, "one")
    await customers.resolve_customer(harness.ctx, "c1", {})
    harness.intercom.fin_turns = [
        (["Hello."], ["awaiting_user_reply"]),
        (["Bye."], ["escalated: Routed to team", "complete"]),
    ]
    await harness.run_simulation({**QUESTION, "follow_up": "Insist."}, {"confirmed_cost": 1})

    assert len({path for _, path, _, _ in harness.intercom.exchanges}) >= 17
    for method, path, request_body, response_body in harness.intercom.exchanges:
        operation = openapi_document["paths"][path][method.lower()]
        validate_against_schema(
            json.loads(response_body), operation["responses"]["200"]["content"]["application/json"]["schema"]
        )
        if request_body:
            validate_against_schema(
                request_body, operation["requestBody"]["content"]["application/json"]["schema"]
            )
    for event in harness.intercom.fin_events:
        validate_against_schema(
            event,
            {"$ref": f"#/components/schemas/fin_agent_{event['event_name'].removeprefix('fin_')}_event"},
        )
