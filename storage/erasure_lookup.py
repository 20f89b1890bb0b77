"""Queries for what is stored about a conversation or a contact."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import select, text

from storage.database import Connection
from storage.documents import match_any
from storage.domain.erased_names import ERASED_CUSTOMER, ERASED_TITLE
from storage.tables import contact_aliases, conversations, revisions, tombstones, trials
from storage.tables import conversation_participants as participants

_SIMULATION_CUSTOMER = revisions.c.body["customer"].astext


def _is_from_workspace(workspace_id: str) -> Any:
    return revisions.c.body["replay"]["url"].astext.contains(f"/inbox/{workspace_id}/", autoescape=True)


async def list_replay_revisions(
    connection: Connection, conversation_id: str
) -> list[tuple[str, dict[str, Any]]]:
    """Return the key and body of every revision, pending and past ones too, of the conversation's replays."""
    query = select(revisions.c.key, revisions.c.body).where(
        revisions.c.conversation == conversation_id, revisions.c.body.is_not(None)
    )
    return [(key, body) for key, body in await connection.execute(query)]


async def list_erased_replies(
    connection: Connection, conversation_ids: Collection[str]
) -> set[tuple[str, str | None]]:
    """Return the conversation id and part id of each reply in `conversation_ids` whose replays are all erased."""
    query = """SELECT conversation, body -> 'replay' ->> 'part' FROM revisions
               WHERE conversation = ANY(:ids) AND body IS NOT NULL
               GROUP BY 1, 2 HAVING bool_and(body -> 'replay' ? 'erased')"""
    rows = await connection.execute(text(query), {"ids": list(conversation_ids)})
    return {(conversation_id, part_id) for conversation_id, part_id in rows}


async def has_erased_replay(connection: Connection, keys: Collection[str]) -> bool:
    """Return whether any of the simulations in `keys` is an erased replay."""
    query = select(revisions.c.id).where(
        match_any(revisions.c.key, keys), revisions.c.body["replay"].has_key("erased")
    )
    return bool(await connection.scalar(select(query.exists())))


async def list_contact_conversations(connection: Connection, contact_ids: Collection[str]) -> set[str]:
    """Return the ids of the stored or replayed conversations in which one of `contact_ids` took part."""
    replayed_ids = select(revisions.c.conversation).where(
        revisions.c.conversation.is_not(None), match_any(_SIMULATION_CUSTOMER, contact_ids)
    )
    stored_ids = select(conversations.c.id).where(match_any(conversations.c.contact, contact_ids))
    participant_conversation_ids = select(participants.c.conversation).where(
        match_any(participants.c.contact, contact_ids)
    )
    return set(await connection.scalars(replayed_ids.union(stored_ids, participant_conversation_ids)))


async def filter_stored_conversations(connection: Connection, conversation_ids: Collection[str]) -> set[str]:
    """Return those of `conversation_ids` that have a stored copy, or a replay that is not erased."""
    query = """SELECT id FROM conversations WHERE id = ANY(:ids)
               UNION SELECT conversation FROM revisions WHERE conversation = ANY(:ids) AND name <> :erased"""
    return set(await connection.scalars(text(query), {"ids": list(conversation_ids), "erased": ERASED_TITLE}))


async def list_replayed_contacts(connection: Connection, workspace_id: str) -> set[str]:
    """Return the participants of the replays that were made from the Intercom workspace `workspace_id`."""
    replayed_ids = select(revisions.c.conversation).where(_is_from_workspace(workspace_id))
    participant_ids = select(participants.c.contact).where(participants.c.conversation.in_(replayed_ids))
    query = select(_SIMULATION_CUSTOMER).where(_is_from_workspace(workspace_id)).union(participant_ids)
    return set(await connection.scalars(query)) - {None}


async def list_conversations_without_participants(connection: Connection, workspace_id: str) -> set[str]:
    """Return the ids of the workspace's replayed conversations that have no recorded participants.

    Their replays were imported from a file, which names only one contact.
    """
    query = select(revisions.c.conversation).where(
        _is_from_workspace(workspace_id), revisions.c.conversation.not_in(select(participants.c.conversation))
    )
    return set(await connection.scalars(query))


async def list_stored_contacts(connection: Connection) -> set[str]:
    """Return the id of every contact that a simulation, a stored conversation or a trial refers to."""
    query = select(_SIMULATION_CUSTOMER).where(revisions.c.conversation.is_not(None))
    contact_columns = (
        conversations.c.contact,
        participants.c.contact,
        trials.c.result["customer"]["intercom_id"].astext,
    )
    # An alias is kept after its contact is erased, so erased contacts are excluded here.
    erased_ids = select(tombstones.c.id).where(tombstones.c.kind == "contact")
    aliased_ids = select(contact_aliases.c.contact).where(contact_aliases.c.contact.not_in(erased_ids))
    return set(await connection.scalars(query.union(aliased_ids, *map(select, contact_columns)))) - {None}


async def list_chosen_customers(connection: Connection) -> set[str]:
    """Return the `customer` of every revision of every simulation that is not a replay."""
    query = select(_SIMULATION_CUSTOMER).where(
        revisions.c.kind == "simulation", revisions.c.conversation.is_(None)
    )
    return set(await connection.scalars(query.distinct())) - {None, ERASED_CUSTOMER}


async def list_inbox_urls(connection: Connection, conversation_ids: Collection[str]) -> set[str]:
    """Return the Inbox URLs stored for `conversation_ids`. Each names the workspace of its conversation."""
    query = """SELECT body ->> 'url' FROM conversations WHERE id = ANY(:ids)
               UNION SELECT body -> 'replay' ->> 'url' FROM revisions WHERE conversation = ANY(:ids)"""
    return set(await connection.scalars(text(query), {"ids": list(conversation_ids)})) - {None}
