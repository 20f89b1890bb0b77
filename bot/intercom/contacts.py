"""Finds Intercom's contacts, which are users and leads, and converts them to customers."""

import asyncio
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from bot.intercom.client import IntercomClient, JsonObject
from bot.intercom.errors import MergedError
from storage.domain.base import MAX_NAME_LENGTH, shorten_text
from storage.domain.configuration import Company, Customer
from storage.domain.errors import NotFoundError, UserError
from storage.domain.messages import Translatable

MAX_MERGE_DEPTH = 10
_CONTACT_FIELDS = ("phone", "language_override", "browser", "browser_language", "os")
_COMPANY_FIELDS = ("company_id", "size", "industry", "website", "monthly_spend", "user_count")


async def search_contacts(intercom: IntercomClient, text: str, limit: int) -> list[JsonObject]:
    """Return up to `limit` users and leads whose name or email contains `text`, or whose id or external id
    equals it.

    An empty `text` matches every user and lead.
    """
    field_operators = [("name", "~"), ("email", "~"), ("external_id", "="), ("id", "=")]
    conditions = [
        {"field": field, "operator": operator, "value": text} for field, operator in field_operators
    ]
    if not text:
        conditions = [{"field": "role", "operator": "=", "value": role} for role in ("user", "lead")]
    query = {"operator": "OR", "value": conditions}
    matches = []
    async for contact in intercom.search_records("contacts", query):
        if contact.get("role") != "visitor":
            matches.append(contact)
        if len(matches) == limit:
            break
    return matches


@dataclass(frozen=True)
class ContactLookup:
    """The result of fetching a contact.

    `contact_id` is the contact into which those in `merged_ids` were merged. `contact` is None if it is
    archived or deleted.
    """

    contact_id: str
    merged_ids: tuple[str, ...]
    contact: JsonObject | None


class MergeChainError(UserError):
    """A contact was merged, and Intercom's links do not lead to the surviving contact."""


async def fetch_contact(intercom: IntercomClient, contact_id: str) -> ContactLookup:
    """Fetch `contact_id`, following at most MAX_MERGE_DEPTH merges."""
    merged_ids: list[str] = []
    current_id: str | None = contact_id
    while current_id and current_id not in merged_ids and len(merged_ids) <= MAX_MERGE_DEPTH:
        try:
            contact = await intercom.get_json(f"/contacts/{quote(current_id, safe='')}")
        except MergedError as error:
            merged_ids.append(current_id)
            current_id = error.target_id
        except NotFoundError:
            return ContactLookup(current_id, tuple(merged_ids), None)
        else:
            return ContactLookup(current_id, tuple(merged_ids), contact)
    raise MergeChainError(
        Translatable(
            "Intercom merged contact {contact_id} (HTTP 410), but its Link headers lead to no surviving contact.",
            contact_id=contact_id,
        )
    )


async def build_customer(
    intercom: IntercomClient, contact: JsonObject, *, with_related: bool = True
) -> Customer:
    """Return `contact` as a Customer with its current attributes. Raise UserError for a visitor.

    If `with_related` is true, the contact's company and tags are fetched too.
    """
    if contact.get("role") == "visitor":
        raise UserError("A visitor cannot be simulated. Choose a user or a lead.")

    async def fetch_related(resource_name: str) -> list[JsonObject]:
        if not (with_related and (contact.get(resource_name) or {}).get("data")):
            return []
        return [
            item
            async for item in intercom.iterate_items(
                f"/contacts/{contact['id']}/{resource_name}", resource_name
            )
        ]

    tags, companies = await asyncio.gather(fetch_related("tags"), fetch_related("companies"))
    location = {
        f"location.{key}": value
        for key, value in (contact.get("location") or {}).items()
        if value and key != "type"
    }
    company = None
    if companies:
        plan = (companies[0].get("plan") or {}).get("name")
        attributes = {**({"plan": plan} if plan else {}), **_get_attributes(companies[0], _COMPANY_FIELDS)}
        company = Company(
            name=_get_display_name(companies[0], "name", "company_id", "id"), attributes=attributes
        )
    return Customer(
        name=_get_display_name(contact, "name", "email", "id"),
        email=contact.get("email") or None,
        customer_id=contact.get("external_id") or None,
        intercom_id=str(contact["id"]),
        role="lead" if contact.get("role") == "lead" else "user",
        attributes={**location, **_get_attributes(contact, _CONTACT_FIELDS)},
        company=company,
        tags=tuple(_get_display_name(tag, "name", "id") for tag in tags),
    )


def _get_display_name(record: JsonObject, *fields: str) -> str:
    """Return the first non-empty value among the `fields` of `record`, shortened to fit a name."""
    return next(
        name for field in fields if (name := shorten_text(str(record.get(field) or ""), MAX_NAME_LENGTH))
    )


def _get_attributes(record: JsonObject, field_names: tuple[str, ...]) -> dict[str, Any]:
    standard_attributes = {name: record[name] for name in field_names if record.get(name) is not None}
    return {**standard_attributes, **(record.get("custom_attributes") or {})}
