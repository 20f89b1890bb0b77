"""Queries for the stored copies of real conversations, which exclude private notes."""

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection
from storage.domain.conversations import Conversation
from storage.tables import conversation_participants, conversations


async def upsert_conversation(connection: Connection, conversation: Conversation, is_imported: bool) -> None:
    """Store `conversation` and its participants, replacing any previous copy.

    If it is truncated, the parts that Intercom no longer returns are kept, so that their redaction can be
    located.
    """
    if conversation.truncated and (previous := await get_conversation(connection, conversation.id)):
        parts = {part.id: part for part in (*previous.parts, *conversation.parts)}
        conversation = conversation.model_copy(update={"parts": tuple(parts.values())})
    values = {
        "body": conversation,
        "contact": conversation.contact,
        "imported": is_imported,
        "stored_at": func.now(),
    }
    query = insert(conversations).values(id=conversation.id, **values)
    await connection.execute(query.on_conflict_do_update(index_elements=["id"], set_=values))
    await add_participants(connection, conversation)


async def add_participants(connection: Connection, conversation: Conversation) -> None:
    """Record the contacts who took part in `conversation`, so that erasing one of them finds it."""
    if rows := [
        {"conversation": conversation.id, "contact": contact_id}
        for contact_id in sorted(conversation.contact_ids)
    ]:
        await connection.execute(insert(conversation_participants).values(rows).on_conflict_do_nothing())


async def replace_body(connection: Connection, conversation: Conversation) -> None:
    """Replace the body of the stored copy, without extending its retention."""
    await connection.execute(update(conversations).filter_by(id=conversation.id).values(body=conversation))


async def get_conversation(
    connection: Connection, conversation_id: str, *, only_imported: bool = False
) -> Conversation | None:
    """Return the stored conversation, or None. With `only_imported`, ignore a copy that was not imported."""
    query = select(conversations.c.body).where(conversations.c.id == conversation_id)
    body = await connection.scalar(query.where(conversations.c.imported) if only_imported else query)
    return Conversation.model_validate(body) if body else None


async def list_recent_conversations(connection: Connection, limit: int) -> list[Conversation]:
    """Return the `limit` most recently stored conversations, newest first."""
    query = select(conversations.c.body).order_by(conversations.c.stored_at.desc()).limit(limit)
    return [Conversation.model_validate(body) for body in await connection.scalars(query)]


async def delete_conversation(connection: Connection, conversation_id: str) -> None:
    """Delete the stored copy of the conversation, if there is one."""
    await connection.execute(conversations.delete().filter_by(id=conversation_id))
