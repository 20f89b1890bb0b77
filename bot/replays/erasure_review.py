"""Compares stored contacts and conversations with Intercom, to detect deletions and redactions.

If a deletion cannot be confirmed, an erasure request is opened for a publisher to decide.
"""

import asyncio
from contextlib import suppress
from itertools import batched

import structlog

from bot.intercom.contacts import ContactLookup, MergeChainError
from bot.replays import erasure
from bot.services import customers, lookup
from bot.services.authorization import require_publisher
from bot.services.context import Context
from bot.services.customers import look_up_contact
from storage import (
    contact_aliases,
    contact_states,
    conversations,
    erasure_lookup,
    erasure_requests,
    jobs,
    tombstones,
)
from storage.database import Connection
from storage.domain.documents import Actor
from storage.domain.errors import NotFoundError, UnavailableError, UserError
from storage.erasure_requests import ErasureKind, ErasureRequest
from storage.job_types import EraseMergedContactsJob

log = structlog.get_logger()
MAX_CONCURRENT_LOOKUPS = 8


async def _link_contacts(ctx: Context) -> None:
    """Store the contact ids that are missing: additional participants, and customers referenced by email."""
    workspace = await ctx.intercom.get_workspace()
    async with ctx.db.connection() as connection:
        conversation_ids = await erasure_lookup.list_conversations_without_participants(
            connection, workspace.id_code
        )
        handles = await erasure_lookup.list_chosen_customers(connection)
        handles -= (await contact_aliases.find_contact_ids(connection, handles)).keys()
    for conversation_id in conversation_ids:
        with suppress(NotFoundError):
            conversation = (await ctx.intercom.fetch_conversation(conversation_id)).to_conversation()
            async with ctx.db.connection() as connection:
                await conversations.add_participants(connection, conversation)
    workspace_customers = await customers.load_workspace_customers(ctx) if handles else {}
    for handle in handles:
        try:
            await customers.resolve_customer(ctx, handle, workspace_customers)
        except UnavailableError:
            raise
        except UserError:  # the customer is unknown, ambiguous or erased
            continue


async def _look_up_stored_contacts(ctx: Context) -> dict[str, ContactLookup]:
    """Fetch every stored contact, which also records its merges. Omit contacts with a broken merge chain."""
    async with ctx.db.connection() as connection:
        contact_ids = await erasure_lookup.list_stored_contacts(connection)
    lookups_by_id = {}
    for batch in batched(sorted(contact_ids), MAX_CONCURRENT_LOOKUPS, strict=False):
        outcomes = await asyncio.gather(
            *(look_up_contact(ctx, contact_id) for contact_id in batch), return_exceptions=True
        )
        for contact_id, outcome in zip(batch, outcomes, strict=True):
            if isinstance(outcome, MergeChainError):
                log.warning("contact_merge_unresolved", contact=contact_id)
            elif isinstance(outcome, BaseException):
                raise outcome
            else:
                lookups_by_id[contact_id] = outcome
    return lookups_by_id


async def review_contacts(ctx: Context) -> None:
    """Look up every stored contact in Intercom, and erase those that were merged into a deleted contact.

    Open an erasure request for any other contact that has a replay and that Intercom reports as not found.
    """
    workspace = await ctx.intercom.get_workspace()
    await _link_contacts(ctx)
    async with ctx.db.connection() as connection:
        replayed_contact_ids = await erasure_lookup.list_replayed_contacts(connection, workspace.id_code)
    for contact_id, contact_lookup in (await _look_up_stored_contacts(ctx)).items():
        async with ctx.db.transaction() as connection:
            is_deleted = await contact_states.is_deleted(connection, contact_lookup.contact_id)
            is_erased = await tombstones.find_erased_ids(connection, "contact", [contact_lookup.contact_id])
            if contact_lookup.contact:
                await _withdraw_contact_requests(connection, contact_lookup.contact_id)
            elif contact_id in replayed_contact_ids and not (is_deleted or is_erased):
                await erasure_requests.open_request(connection, "contact", contact_lookup.contact_id)
        if is_erased or (is_deleted and not contact_lookup.contact):
            await erasure.erase_contact(ctx, contact_lookup.contact_id)


async def _withdraw_contact_requests(connection: Connection, survivor_id: str) -> None:
    """Withdraw the erasure requests for `survivor_id` and for every contact merged into it."""
    for contact_id in await contact_states.list_merged_ids(connection, survivor_id):
        await erasure_requests.set_status(connection, "contact", contact_id, "withdrawn")


async def recheck_contact(ctx: Context, contact_id: str) -> bool:
    """Return whether Intercom has `contact_id`, and if so withdraw its erasure request."""
    contact_lookup = await look_up_contact(ctx, contact_id)
    if contact_lookup.contact:
        async with ctx.db.transaction() as connection:
            await _withdraw_contact_requests(connection, contact_lookup.contact_id)
    return contact_lookup.contact is not None


async def recheck_conversation(ctx: Context, conversation_id: str, redacted_part_id: str = "") -> bool:
    """Fetch `conversation_id` from Intercom and apply its redactions.

    If that accounts for every redaction, withdraw the erasure request and return True. Return False if the
    conversation is not found, or is truncated and lacks `redacted_part_id`.
    """
    try:
        raw_conversation = await ctx.intercom.fetch_conversation(conversation_id)
    except NotFoundError:
        return False
    conversation = raw_conversation.to_conversation()
    await erasure.apply_redactions(ctx, conversation, redacted_part_id)
    returned_ids = {
        part.id for part in (raw_conversation.source, *(raw_conversation.parts or ())) if part and part.id
    }
    if conversation.truncated and redacted_part_id not in returned_ids:
        return False
    async with ctx.db.transaction() as connection:
        await erasure_requests.set_status(connection, "conversation", conversation_id, "withdrawn")
    return True


async def recheck_conversations(ctx: Context) -> None:
    """Recheck each conversation whose erasure request is open or was declined."""
    async with ctx.db.connection() as connection:
        requests = await erasure_requests.find_requests(connection, kind="conversation")
    for request in requests:
        if request.status in ("open", "kept"):
            await recheck_conversation(ctx, request.intercom_id)


async def load_request(ctx: Context, request_id: int) -> ErasureRequest:
    """Return the erasure request `request_id`. Raise NotFoundError if it does not exist."""
    async with ctx.db.connection() as connection:
        return await _require_request(connection, request_id)


async def _require_request(connection: Connection, request_id: int) -> ErasureRequest:
    requests = await erasure_requests.find_requests(connection, id=request_id)
    return lookup.require_record(next(iter(requests), None), "erasure request", request_id)


async def decide_request(ctx: Context, actor: Actor, request_id: int, *, erase: bool) -> None:
    """Apply a publisher's decision to an open request. Nothing is erased if Intercom has the record again."""
    require_publisher(actor)
    async with ctx.db.connection() as connection:
        request = await _require_request(connection, request_id)
    if request.status != "open":
        return
    if not erase:
        await decline_request(ctx, request.kind, request.intercom_id)
    elif request.kind == "contact":
        if not (ctx.intercom.is_connected and await recheck_contact(ctx, request.intercom_id)):
            await erasure.erase_contact(ctx, request.intercom_id)
    elif not (ctx.intercom.is_connected and await recheck_conversation(ctx, request.intercom_id)):
        await erasure.erase_conversation(ctx, request.intercom_id)


async def decline_request(ctx: Context, kind: ErasureKind, intercom_id: str) -> None:
    """Mark the erasure request for `intercom_id` as "kept". Raise NotFoundError if none awaits a decision."""
    async with ctx.db.transaction() as connection:
        if not await erasure_requests.set_status(connection, kind, intercom_id, "kept"):
            raise NotFoundError(
                "No erasure of {kind} {intercom_id} is waiting; `evaldesk doctor` lists them.",
                kind=kind,
                intercom_id=intercom_id,
            )


async def erase_person(ctx: Context, contact_id: str) -> tuple[int, UserError | None]:
    """Erase `contact_id` and every contact merged with it, in either direction.

    Return the number of erased replays, and the error if the merges could not be fetched from Intercom. In
    that case a job is enqueued to finish the erasure.
    """
    replay_count = await _erase_surviving_contact(ctx, contact_id)
    if ctx.intercom.is_connected:
        try:
            await _discover_merges(ctx, contact_id)
        except UserError as error:
            async with ctx.db.connection() as connection:
                await jobs.enqueue_jobs(connection, EraseMergedContactsJob(contact_id=contact_id))
            return replay_count, error
    return replay_count + await _erase_surviving_contact(ctx, contact_id), None


async def erase_merged_contacts(ctx: Context, contact_id: str) -> None:
    """Fetch merges from Intercom, then erase every contact merged with `contact_id`. This is a job handler."""
    await _discover_merges(ctx, contact_id)
    await _erase_surviving_contact(ctx, contact_id)


async def _discover_merges(ctx: Context, contact_id: str) -> None:
    """Look up `contact_id` and every stored contact in Intercom, which records their merges."""
    await _link_contacts(ctx)
    await _look_up_stored_contacts(ctx)
    try:
        await look_up_contact(ctx, contact_id)
    except MergeChainError:
        log.warning("contact_merge_unresolved", contact=contact_id)


async def _erase_surviving_contact(ctx: Context, contact_id: str) -> int:
    """Erase the contact at the end of the merge chain of `contact_id`. Return the number of erased replays."""
    async with ctx.db.connection() as connection:
        survivor_id = await contact_states.get_survivor_id(connection, contact_id)
    return await erasure.erase_contact(ctx, survivor_id)
