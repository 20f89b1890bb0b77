"""The findings of `evaldesk doctor` about Intercom and the Fin Agent API."""

from bot.diagnostics.intercom import probe_intercom
from tests.fakes.content import populate_content
from tests.fakes.intercom import SCOPES
from tests.samples import create_conversation_with_incorrect_reply

EXPECTED_PERMISSIONS = {
    "read_admins": "Read admins",
    "write_conversations": "Write conversations",
    "read_conversations": "Read conversations",
    "read_tags": "Read tags",
    "read_contacts": "Read and list users and companies",
    "read_articles": "Read and List articles",
    "read_content_snippets": "content snippets",
    "ai_content": "Read and write AI content",
    "read_audiences": "read audiences",
    "read_brands": "read brands",
    "read_data_connectors": "Read data connectors",
    "fin_agent": "Fin Agent API",
}


async def list_failures(harness):
    """Probe Intercom and return the text of each finding whose state is "broken"."""
    return [finding.text for finding in await probe_intercom(harness.ctx) if finding.state == "broken"]


async def test_each_missing_scope_is_named_and_nothing_is_written(unstarted_harness):
    harness = await unstarted_harness.start_app(serve=False, EVALDESK_AGENT="fin")
    intercom = harness.intercom
    populate_content(intercom)
    create_conversation_with_incorrect_reply(harness)
    assert await list_failures(harness) == []
    for scope in SCOPES:
        intercom.missing_scopes = {scope}
        failures = await list_failures(harness)
        assert failures and all(EXPECTED_PERMISSIONS[scope] in text for text in failures), scope
    intercom.missing_scopes = set()
    for path in (
        "/execution_results",
        "/conversations/deleted",
        "/conversations/2",
        "/articles/0",
        "/companies",
    ):
        intercom.inject_fault(path, 400, times=1)
        (failure,) = await list_failures(harness)
        assert path in failure and "parameter_invalid" in failure
    assert intercom.notes == intercom.fin_requests == []


async def test_wrong_region_token_and_fin_key_each_produce_one_finding(unstarted_harness):
    harness = await unstarted_harness.start_app(serve=False, EVALDESK_AGENT="fin", FIN_API_KEY="wrong")
    harness.intercom.region = "Europe"
    region_failure, fin_key_failure = await list_failures(harness)
    assert "INTERCOM_REGION=eu" in region_failure and "FIN_API_KEY" in fin_key_failure
    harness.intercom.inject_fault("/", 401)
    token_failure, _ = await list_failures(harness)
    assert "INTERCOM_ACCESS_TOKEN" in token_failure
