"""Queries for Operator's state in each thread, and for cards: the Slack messages that it keeps up to date."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, func, select, update
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection
from storage.domain.card_references import CardKind, CardReference
from storage.domain.errors import Language
from storage.tables import cards, fixes, threads

STALE_DIGEST = ""  # the digest of a card that waits for a redraw
MESSAGE_CARD_REFERENCE = CardReference(CardKind.MESSAGE)


async def get_state(connection: Connection, thread_key: str) -> Any:
    """Return the JSON state of the thread `thread_key`, or None."""
    return await connection.scalar(select(threads.c.state).where(threads.c.key == thread_key))


async def set_state(connection: Connection, thread_key: str, state: Any) -> None:
    """Store the JSON `state` of the thread `thread_key`, which restarts its retention period."""
    values = {"state": state, "updated_at": func.now()}
    await connection.execute(
        insert(threads)
        .values(key=thread_key, **values)
        .on_conflict_do_update(index_elements=["key"], set_=values)
    )


async def ensure_thread(connection: Connection, thread_key: str) -> None:
    """Create the thread `thread_key` with an empty state, unless it exists."""
    await connection.execute(insert(threads).values(key=thread_key, state={}).on_conflict_do_nothing())


@dataclass(frozen=True)
class Card:
    """A posted Slack message that shows the record in `card_reference`, such as change:12.

    `digest` identifies the displayed content, so that an identical redraw is skipped.
    """

    channel: str
    ts: str
    card_reference: CardReference
    page: int
    language: Language
    thread_ts: str | None
    digest: str
    content: list[str] | None = None  # the strings of a MESSAGE_CARD_REFERENCE message; None once erased


async def upsert_card(connection: Connection, card: Card) -> None:
    """Store `card`, replacing the card with the same channel and `ts`."""
    query = insert(cards).values(vars(card))
    await connection.execute(query.on_conflict_do_update(index_elements=["channel", "ts"], set_=vars(card)))


async def find_cards(connection: Connection, **filters: str | CardReference) -> list[Card]:
    """Return the cards whose columns equal `filters`."""
    return [Card(**row._mapping) for row in await connection.execute(select(cards).filter_by(**filters))]


async def find_erased_messages(connection: Connection) -> list[Card]:
    """Return the tracked Slack messages whose stored content was cleared by an erasure."""
    query = select(cards).where(cards.c.card_reference == MESSAGE_CARD_REFERENCE, cards.c.content.is_(None))
    return [Card(**row._mapping) for row in await connection.execute(query)]


async def list_channels(connection: Connection) -> list[str]:
    """Return the ids of the Slack channels that have a card."""
    return list(await connection.scalars(select(cards.c.channel).distinct()))


async def mark_channel_stale(connection: Connection, channel: str) -> list[Card]:
    """Mark every card in `channel` as needing a redraw, and return those cards."""
    query = update(cards).filter_by(channel=channel).values(digest=STALE_DIGEST).returning(cards)
    return [Card(**row._mapping) for row in await connection.execute(query)]


async def move_cards(connection: Connection, old_channel: str, new_channel: str) -> None:
    """Reassign the cards of `old_channel` to `new_channel`, except those whose `ts` it already has."""
    existing_timestamps = select(cards.c.ts).filter_by(channel=new_channel)
    query = update(cards).where(
        cards.c.channel == old_channel, cards.c.ts.not_in(existing_timestamps.correlate(None))
    )
    await connection.execute(query.values(channel=new_channel))


async def list_fix_cards(connection: Connection, release_id: int) -> list[Card]:
    """Return the cards of the fixes whose edit is in the Release `release_id`."""
    card_references = select(func.concat(f"{CardKind.FIX}:", fixes.c.id)).where(fixes.c.release == release_id)
    return [
        Card(**row._mapping)
        for row in await connection.execute(select(cards).where(cards.c.card_reference.in_(card_references)))
    ]


async def set_digest(connection: Connection, card: Card) -> None:
    """Update only the stored digest of `card`."""
    await connection.execute(
        update(cards).filter_by(channel=card.channel, ts=card.ts).values(digest=card.digest)
    )


async def delete_card(connection: Connection, channel: str, ts: str) -> None:
    """Stop tracking the message `ts` in `channel`. The Slack message is not deleted."""
    await connection.execute(delete(cards).filter_by(channel=channel, ts=ts))
