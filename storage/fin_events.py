"""Passes the real Fin's webhook events from the web process that receives them to the trial that waits."""

from datetime import datetime

from sqlalchemy import exists, select, update
from sqlalchemy.dialects.postgresql import insert

from storage import tombstones
from storage.database import Database
from storage.domain.fin import FinEvent
from storage.tables import fin_events, fin_turns, trials


class FinEventStore:
    """Stores the turns that were sent to the real Fin, and the events that it sent back."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def claim_turn(self, conversation_id: str, turn_index: int) -> tuple[bool, datetime]:
        """Record that a turn is being sent. Return whether this is the first attempt, and its send time."""
        turn_key = {"conversation": conversation_id, "turn": turn_index}
        async with self._database.connection() as connection:
            insert_result = await connection.execute(
                insert(fin_turns).values(turn_key).on_conflict_do_nothing()
            )
            sent_at = await connection.execute(select(fin_turns.c.sent_at).filter_by(**turn_key))
            return insert_result.rowcount == 1, sent_at.scalar_one()

    async def set_sent_time(self, conversation_id: str, turn_index: int, sent_at: datetime) -> None:
        """Replace a turn's send time with Intercom's, which is comparable with the times of its events."""
        async with self._database.connection() as connection:
            await connection.execute(
                update(fin_turns)
                .filter_by(conversation=conversation_id, turn=turn_index)
                .values(sent_at=sent_at)
            )

    async def list_events(self, conversation_id: str) -> list[FinEvent]:
        """Return the stored events of a conversation, in no particular order."""
        query = select(fin_events.c.body).where(fin_events.c.conversation == conversation_id)
        async with self._database.connection() as connection:
            return [FinEvent.model_validate(body) for body in await connection.scalars(query)]

    async def record_event(self, event: FinEvent) -> None:
        """Store `event`, unless Evaldesk did not start its conversation, or its trial is finished or erased."""
        trial_id = event.conversation_id.rpartition("-")[2]
        is_started = exists().where(fin_turns.c.conversation == event.conversation_id)
        async with self._database.transaction() as connection:
            await tombstones.get_erasure_version(connection)
            if await connection.scalar(select(is_started)) and not await connection.scalar(
                select(trials.c.verdict).where(trials.c.id == int(trial_id))
            ):
                row = {
                    "conversation": event.conversation_id,
                    "identity": event.deduplication_key,
                    "body": event,
                }
                await connection.execute(insert(fin_events).values(row).on_conflict_do_nothing())
