"""Finds the user or lead that a simulation runs as: first in the workspace, then in Intercom."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from bot.intercom import contacts
from bot.intercom.client import JsonObject
from bot.services import erasure_guard, lookup
from bot.services.context import Context
from bot.simulation.audiences import (
    UnknownMembership,
    depends_on_conversation,
    evaluate_audience,
    needs_related_records,
)
from storage import contact_aliases, contact_states, documents, tombstones
from storage.domain.base import normalize_name
from storage.domain.configuration import Audience, Customer
from storage.domain.documents import Edit
from storage.domain.erased_names import ERASED_CUSTOMER
from storage.domain.errors import NotFoundError, UnavailableError, UserError
from storage.domain.messages import Translatable
from storage.domain.simulations import Simulation

MAX_SEARCH_RESULTS = 20
MAX_SCANNED_CONTACTS = 750  # five pages of Intercom's search results
MAX_ENRICHED_CONTACTS = 60  # each costs up to two more requests
NAME_TIMEOUT_SECONDS = 1.5


def get_handle(customer: Customer) -> str:
    """Return the identifier by which a simulation refers to `customer`."""
    return customer.intercom_id or customer.customer_id or customer.email or customer.name


def _list_identifiers(customer: Customer) -> list[str]:
    return [
        normalize_name(identifier)
        for identifier in (customer.intercom_id, customer.customer_id, customer.email, customer.name)
        if identifier
    ]


async def load_workspace_customers(ctx: Context) -> dict[str, Customer]:
    """Return the customers that are defined in the workspace on main, by key."""
    async with ctx.db.connection() as connection:
        return {
            document.key: document.body for document in await documents.find_documents(connection, Customer)
        }


async def resolve_customer(
    ctx: Context, name: str, workspace_customers: dict[str, Customer], *, with_related: bool = True
) -> Customer:
    """Return the customer whose id, email or name is `name`, with current data.

    `workspace_customers` take precedence over Intercom's contacts. Raise NotFoundError if none matches, and
    UserError if several match or the customer was erased.
    """
    if name == ERASED_CUSTOMER:
        raise UserError(
            "This simulation's customer was erased; choose another one, or the Test customer.",
        )
    matches = [
        customer
        for key, customer in workspace_customers.items()
        if normalize_name(name) in (normalize_name(key), *_list_identifiers(customer))
    ]
    if not matches and ctx.intercom.is_connected:
        matches = [
            await contacts.build_customer(ctx.intercom, contact, with_related=with_related)
            for contact in (await _match_contacts(ctx, name))[:2]
        ]
    if len(matches) > 1:
        raise UserError(
            "Several customers match “{name}”; use their id or email.",
            name=name,
        )
    if not matches:
        raise NotFoundError(
            "No user or lead matches “{name}”; check the id or email, or use the Test customer.",
            name=name,
        )
    if contact_id := matches[0].intercom_id:
        async with ctx.db.connection() as connection:
            await contact_aliases.record_alias(connection, name, contact_id)
            if await tombstones.find_erased_ids(connection, "contact", [contact_id]):
                raise erasure_guard.ErasedError
    return matches[0]


async def _match_contacts(ctx: Context, name: str) -> list[JsonObject]:
    """Return the Intercom contacts whose id, pre-merge id, external id, email or name equals `name`."""
    if name.isalnum() and (contact := (await look_up_contact(ctx, name)).contact):
        return [contact]
    fields = ("id", "external_id", "email", "name")
    return [
        contact
        for contact in await contacts.search_contacts(ctx.intercom, name, MAX_SEARCH_RESULTS)
        if normalize_name(name) in (normalize_name(str(contact.get(field) or "")) for field in fields)
    ]


async def look_up_contact(ctx: Context, contact_id: str) -> contacts.ContactLookup:
    """Fetch `contact_id`, or the contact that it was merged into, and store the merges that Intercom reports."""
    async with ctx.db.connection() as connection:
        survivor_id = await contact_states.get_survivor_id(connection, contact_id)
    result = await contacts.fetch_contact(ctx.intercom, survivor_id)
    if result.merged_ids:
        async with ctx.db.connection() as connection:
            for merged_id in result.merged_ids:
                await contact_states.record_merge(connection, merged_id, result.contact_id)
    return result


async def require_known_customers(ctx: Context, edits: Sequence[Edit]) -> None:
    """Raise UserError if `edits` give a simulation a new customer that is unknown, ambiguous or a visitor."""
    customer_choices = [
        (edit.base, edit.body.customer)
        for edit in edits
        if isinstance(edit.body, Simulation) and edit.body.customer and not edit.body.replay
    ]
    if not customer_choices:
        return
    async with ctx.db.connection() as connection:
        bases = await documents.load_revisions(connection, [base for base, _ in customer_choices if base])
    workspace_customers = await load_workspace_customers(ctx) | {
        edit.key: edit.body for edit in edits if isinstance(edit.body, Customer)
    }
    customers_by_revision = {
        revision: getattr(document.body, "customer", None) for revision, document in bases.items()
    }
    for name in {name for base, name in customer_choices if customers_by_revision.get(base or 0) != name} - {
        ERASED_CUSTOMER
    }:
        await resolve_customer(ctx, name, workspace_customers)


async def get_display_name(ctx: Context, customer_handle: str) -> str:
    """Return the customer's name, or `customer_handle` if it is unknown or Intercom does not respond in time.

    A name from Intercom is cached for NAME_CACHE_SECONDS, and so is a timeout or an outage, because a card is
    rendered many times.
    """
    if customer_handle == ERASED_CUSTOMER:
        return ERASED_CUSTOMER
    if name := ctx.customer_names.get(customer_handle):
        return name
    name = customer_handle
    try:
        async with asyncio.timeout(NAME_TIMEOUT_SECONDS):
            workspace_customers = await load_workspace_customers(ctx)
            customer = await resolve_customer(ctx, customer_handle, workspace_customers, with_related=False)
        name = customer.name
        if customer in workspace_customers.values():
            return name
    except TimeoutError, UnavailableError:
        pass
    except UserError:
        return name
    ctx.customer_names[customer_handle] = name
    return name


@dataclass(frozen=True)
class SearchResult:
    """The customers that a search found. `is_complete` is False if others may match too."""

    customers: list[Customer]
    is_complete: bool


async def search_customers(ctx: Context, query: str, audience_name: str | None = None) -> SearchResult:
    """Find customers by id, or by part of a name or an email. An empty `query` matches every customer.

    With `audience_name`, return only members of that audience.
    """
    audience = await _load_filter_audience(ctx, audience_name) if audience_name else None
    matches = [
        customer
        for customer in (await load_workspace_customers(ctx)).values()
        if any(normalize_name(query) in identifier for identifier in _list_identifiers(customer))
    ]
    is_complete = True
    if ctx.intercom.is_connected:
        with_related = audience is not None and needs_related_records(audience)
        limit = (
            MAX_SEARCH_RESULTS
            if audience is None
            else MAX_ENRICHED_CONTACTS
            if with_related
            else MAX_SCANNED_CONTACTS
        )
        candidates = await contacts.search_contacts(ctx.intercom, query, limit + 1)
        is_complete = len(candidates) <= limit
        matches += await asyncio.gather(
            *(
                contacts.build_customer(ctx.intercom, contact, with_related=with_related)
                for contact in candidates[:limit]
            )
        )
    async with ctx.db.connection() as connection:
        contact_ids = [customer.intercom_id for customer in matches if customer.intercom_id]
        erased_ids = await tombstones.find_erased_ids(connection, "contact", contact_ids)
    matches = [
        customer
        for customer in matches
        if customer.intercom_id not in erased_ids and customer.name != ERASED_CUSTOMER
    ]
    if audience:
        memberships = [evaluate_audience(audience, customer, customer.attributes) for customer in matches]
        unknown_membership = next(
            (membership for membership in memberships if isinstance(membership, UnknownMembership)), None
        )
        if unknown_membership and True not in memberships:
            raise UserError("{reason} Search without that audience.", reason=unknown_membership.reason)
        matches = [
            customer for customer, membership in zip(matches, memberships, strict=True) if membership is True
        ]
        is_complete = is_complete and unknown_membership is None
    return SearchResult(matches[:MAX_SEARCH_RESULTS], is_complete and len(matches) <= MAX_SEARCH_RESULTS)


async def _load_filter_audience(ctx: Context, name: str) -> Audience:
    """Return the audience called `name`. Raise UserError if it depends on the conversation or on a brand."""
    async with ctx.db.connection() as connection:
        audiences = [document.body for document in await documents.find_documents(connection, Audience)]
    audience = lookup.require_record(
        next(
            (audience for audience in audiences if normalize_name(audience.name) == normalize_name(name)),
            None,
        ),
        "audience",
        Translatable("“{name}”", name=name),
    )
    if depends_on_conversation(audience):
        raise UserError(
            "“{audience_name}” depends on the conversation or on a brand, so it cannot filter customers; choose another audience.",
            audience_name=audience.name,
        )
    return audience
