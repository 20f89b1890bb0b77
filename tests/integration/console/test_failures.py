"""Tests for the console's handling of invalid requests, missing sessions and Intercom failures."""

import aiohttp
from tenacity import wait_none

from bot.console import intercom_timeout
from bot.intercom import client
from bot.services import customers
from storage.domain.simulations import Simulation
from tests.harness.app import ADMIN
from tests.harness.console import create_sign_in_token
from tests.harness.edits import list_documents
from tests.harness.html_forms import parse_errors, parse_form, submit_form
from tests.harness.messages import has_message
from tests.samples import create_conversation_with_incorrect_reply


async def test_http_errors_are_rendered_as_console_pages(harness, admin, monkeypatch):
    def raise_error(*_):
        raise RuntimeError("a customer's words")

    monkeypatch.setattr("storage.conversations.list_recent_conversations", raise_error)
    monkeypatch.setattr("bot.console.routes._MAX_REQUEST_BYTES", 100_000)
    for method, path, data, status, message_id in (
        ("GET", "/nowhere", None, 404, "There is no such page"),
        ("GET", "/sign-out", None, 405, "That address cannot be opened this way"),
        ("POST", "/content/article/+", {"body": "x" * 200_000}, 413, "That is too large to send"),
        ("GET", "/conversations", None, 500, "Something went wrong"),
    ):
        response = await admin.http.request(method, path, data=data)
        page = await response.text()
        assert (response.status, response.content_type) == (status, "text/html")
        assert has_message(page, message_id) and "customer's words" not in page
        assert has_message(page, "Sign out") == (status < 500)
    assert has_message(
        await (await harness.http.get(f"{harness.url}/nowhere")).text(), "There is no such page"
    )
    assert (await harness.http.get(f"{harness.url}/slack/nowhere")).content_type == "text/plain"


async def test_sign_in_redirects_only_to_a_local_path(harness):
    async def get_sign_in_redirect(http, **options):
        token = await create_sign_in_token(harness.ctx, ADMIN)
        response = await http.post("/sign-in", data={"token": token}, allow_redirects=False, **options)
        http.cookie_jar.clear()
        return response.headers["Location"]

    async with aiohttp.ClientSession(harness.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        await http.get("/content/article?q=a%26b")
        await http.get("/runs/1", headers={"X-Poll": "1"})
        assert await get_sign_in_redirect(http) == "/content/article?q=a%26b"
        await http.post("/runs", headers={"Referer": f"{harness.url}/evals/k1"})
        assert await get_sign_in_redirect(http) == "/evals/k1"
        for path in ("//other.example", "/%5Cother.example", "/%09/other.example", "https://other.example"):
            assert await get_sign_in_redirect(http, cookies={"evaldesk_return": path}) == "/"


def has_outage_message(text):
    """Return whether `text` reports an error response from Intercom, or a timeout."""
    return has_message(text, "Intercom is not answering; try again in a minute.") or has_message(
        text, "Intercom is not answering. Try again in a minute."
    )


async def test_intercom_outage_is_reported_and_form_input_is_preserved(harness, admin, monkeypatch):
    monkeypatch.setattr(client, "RETRY_BACKOFF", wait_none())
    conversation_path = f"/conversations/{create_conversation_with_incorrect_reply(harness)['id']}"
    reply_fields = parse_form(await admin.get(conversation_path), ".add form") | {"new_eval_name": "Typed"}
    await submit_form(admin, admin.simulation_path, {"customer": "c1"})
    monkeypatch.setattr(intercom_timeout, "TIMEOUT_SECONDS", 0.1)
    monkeypatch.setattr(customers, "NAME_TIMEOUT_SECONDS", 0.1)
    for fault in (500, "timeout"):
        for path in ("/contacts", "/conversations"):
            harness.intercom.inject_fault(path, fault)
        for edits, field in (
            ({"customer": "two@shop.example"}, "customer"),
            ({"submit_action": "search"}, "customer_query"),
        ):
            page = await submit_form(admin, admin.simulation_path, edits | {"title": "Typed"})
            assert has_outage_message(parse_errors(page)[field]) and parse_form(page)["title"] == "Typed"
        assert has_message(
            await submit_form(admin, admin.simulation_path, {"title": str(fault)}), "Saved and published."
        )
        assert has_outage_message(parse_errors(await admin.get("/conversations?link=999999"))["link"])
        page = await submit_form(admin, conversation_path, fields=reply_fields)
        assert has_message(page, "Not added.") and has_outage_message(page)
        assert parse_form(page, ".add form")["new_eval_name"] == "Typed"
        harness.intercom.clear_faults()
    assert [document.body.customer for document in await list_documents(harness, Simulation)] == ["c1"]
