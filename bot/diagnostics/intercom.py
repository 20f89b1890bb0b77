"""Probes Intercom's API with each kind of request that Evaldesk makes. No probe changes any data."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress

from bot.diagnostics.findings import Finding, FindingState, create_finding
from bot.intercom import contacts
from bot.intercom.client import IntercomClient, JsonObject
from bot.intercom.content import CONTENT_SOURCES, IMPORT_SOURCES_PATH
from bot.intercom.errors import InvalidRequestError, PlanRestrictionError
from bot.intercom.listing import get_list_query
from bot.services.agents import list_agents
from bot.services.context import Context
from storage import erasure_requests
from storage.database import OUTAGE_ERRORS
from storage.domain.errors import NotFoundError, UnavailableError
from storage.domain.messages import Translatable, create_context_message

# No record has these ids. Intercom checks permissions first, so a 404 shows that the request is permitted.
_UNUSED_ID = "0"
_UNUSED_CONTACT_ID = "0" * 24


async def probe_intercom(ctx: Context) -> list[Finding]:
    """Return the findings for Intercom's API, for the real Fin if it is configured, and for open erasure requests."""
    probes = [_probe_api(ctx)]
    if "fin" in list_agents(ctx.settings):
        probes.append(probe_fin(ctx))
    probes.append(_list_erasure_requests(ctx))
    return [finding for findings in await asyncio.gather(*probes) for finding in findings]


async def _probe_api(ctx: Context) -> list[Finding]:
    """Return the workspace's finding, then one for each request that fails. An invalid token gives only the first."""
    summary = await create_finding("Intercom", _check_workspace(ctx), "INTERCOM_REGION")
    if summary.state == "broken" or not ctx.intercom.is_connected:
        return [summary]
    findings = await asyncio.gather(
        *(
            create_finding(subject, _await_request(request), "INTERCOM_REGION")
            for subject, request in _create_requests(ctx.intercom).items()
        ),
        *(
            create_finding(f"Intercom {source}", _probe_source(ctx.intercom, source), "INTERCOM_REGION")
            for source in CONTENT_SOURCES
        ),
    )
    return [summary, *(finding for finding in findings if finding.state != "ok")]


async def _check_workspace(ctx: Context) -> tuple[FindingState, str]:
    if not ctx.intercom.is_connected:
        return "note", Translatable("Not connected. Set INTERCOM_ACCESS_TOKEN to read conversations.")
    try:
        await ctx.intercom.get_json("/me")  # `get_workspace` is cached, and would miss a revoked token
    except (UnavailableError, NotFoundError) as error:
        return "broken", Translatable(
            "{cause} Check the network, INTERCOM_REGION and INTERCOM_API_URL.", cause=error.message
        )
    workspace = await ctx.intercom.get_workspace()
    if workspace.region not in (None, ctx.settings.intercom_region):
        return (
            "broken",
            Translatable(
                "“{name}” is hosted in another region. Set INTERCOM_REGION={region}.",
                name=workspace.name,
                region=workspace.region,
            ),
        )
    if ctx.settings.intercom_client_secret is None:
        return "note", Translatable(
            "Reads “{name}”. Webhooks are refused until INTERCOM_CLIENT_SECRET is set.", name=workspace.name
        )
    return (
        "ok",
        Translatable(
            "Reads “{name}”. Its webhooks should go to {url}.",
            name=workspace.name,
            url=f"{ctx.settings.base_url}/intercom/webhooks",
        ),
    )


def _create_requests(intercom: IntercomClient) -> dict[str, Awaitable[object]]:
    contact_path = f"/contacts/{_UNUSED_CONTACT_ID}"
    search_query = {"field": "updated_at", "operator": ">", "value": int(time.time())}
    return {
        Translatable("Intercom admins"): intercom.get_json("/admins"),
        Translatable("Intercom conversations"): _probe_conversations(intercom),
        Translatable("Intercom conversation search"): anext(
            intercom.search_records("conversations", search_query), None
        ),
        Translatable("Intercom deleted conversations"): intercom.get_json(
            "/conversations/deleted", order="desc", per_page=1
        ),
        Translatable("Intercom notes"): _ignore_not_found(
            intercom.add_note(_UNUSED_ID, "Evaldesk permission check")
        ),
        Translatable("Intercom contact search"): contacts.search_contacts(intercom, _UNUSED_CONTACT_ID, 1),
        Translatable("Intercom contacts"): _ignore_not_found(intercom.get_json(contact_path)),
        Translatable("Intercom contact tags"): _ignore_not_found(intercom.get_json(f"{contact_path}/tags")),
        Translatable("Intercom contact companies"): _ignore_not_found(
            intercom.get_json(f"{contact_path}/companies")
        ),
    }


async def _await_request(request: Awaitable[object]) -> tuple[FindingState, str]:
    await request
    return "ok", ""


async def _ignore_not_found(request: Awaitable[object]) -> None:
    with suppress(NotFoundError):
        await request


async def _probe_conversations(intercom: IntercomClient) -> None:
    first_item: JsonObject | None = await anext(
        intercom.iterate_items("/conversations", "conversations", per_page=1), None
    )
    await _ignore_not_found(intercom.fetch_conversation(str(first_item["id"]) if first_item else _UNUSED_ID))


async def _probe_source(intercom: IntercomClient, source: str) -> tuple[FindingState, str]:
    """Request the first page of `source`, its first item, and the endpoints that belong to that item."""
    try:
        first_item: JsonObject | None = await anext(
            intercom.iterate_items(f"/{source}", **get_list_query(source)), None
        )
        if first_item:
            path = f"/{source}/{first_item['id']}"
            await _ignore_not_found(intercom.get_json(path))
            if source == "data_connectors":
                await _ignore_not_found(
                    intercom.get_json(f"{path}/execution_results", per_page=1, include_bodies="true")
                )
            elif source == "ai/external_pages":
                await intercom.get_json(IMPORT_SOURCES_PATH)
    except PlanRestrictionError as error:
        return "note", error.message
    except NotFoundError as error:
        return "broken", Translatable(
            "{cause} Sync skips this source. Check that INTERCOM_VERSION is 2.16 or later.",
            cause=error.message,
        )
    return "ok", ""


async def probe_fin(ctx: Context) -> list[Finding]:
    """Test FIN_API_KEY without a Fin conversation, and state the callback URL."""
    return [
        await create_finding(create_context_message("probe", "Agent"), _test_fin_key(ctx), "INTERCOM_REGION")
    ]


async def _test_fin_key(ctx: Context) -> tuple[FindingState, str]:
    settings = ctx.settings
    variables = {"FIN_API_KEY": settings.fin_api_key, "FIN_WEBHOOK_SECRET": settings.fin_webhook_secret}
    if missing_variables := [name for name, value in variables.items() if not value]:
        return "broken", Translatable("The real Fin needs {variable}.", variable=missing_variables[0]) if len(
            missing_variables
        ) == 1 else Translatable("The real Fin needs FIN_API_KEY and FIN_WEBHOOK_SECRET.")
    # A reply with no conversation and no message fails validation, which follows authentication.
    with suppress(InvalidRequestError):
        await ctx.intercom.send_to_fin("reply", {})
    return "note", (
        Translatable(
            "Intercom accepts FIN_API_KEY. FIN_WEBHOOK_SECRET and the callback URL were not tested, since that takes a billed conversation. Fin's callback URL has to be {url}. A workspace has only one: replacing it cuts off any live integration that uses the Fin Agent API.",
            url=f"{settings.base_url}/intercom/fin",
        )
    )


async def _list_erasure_requests(ctx: Context) -> list[Finding]:
    requests = []
    with suppress(*OUTAGE_ERRORS):  # the database has its own probe
        await ctx.db.ensure_schema()
        async with ctx.db.connection() as connection:
            requests = await erasure_requests.find_requests(connection, status="open")
    findings = []
    for request in requests:
        if request.kind == "contact":
            cause = Translatable(
                "Intercom no longer returns contact {contact_id}, who was either archived or deleted.",
                contact_id=request.intercom_id,
            )
            command = f"evaldesk erase --contact {request.intercom_id}"
        else:
            cause = Translatable(
                "A message of conversation {conversation_id} was redacted, and may be in a replay.",
                conversation_id=request.intercom_id,
            )
            command = f"evaldesk erase {request.intercom_id}"
        findings.append(
            Finding(
                Translatable("Erasure"),
                "note",
                Translatable(
                    "{cause} Run `{command}` to erase the replays, or add --keep.",
                    cause=cause,
                    command=command,
                ),
            )
        )
    return findings
