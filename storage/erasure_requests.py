"""Erasures that wait for a publisher's confirmation. Writes enqueue the matching Slack card update."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select, update
from sqlalchemy.dialects.postgresql import insert

from storage import jobs
from storage.database import Connection
from storage.domain.card_references import CardKind, CardReference
from storage.tables import erasure_requests

type ErasureKind = Literal["contact", "conversation"]
type RequestStatus = Literal["open", "kept", "erased", "withdrawn"]
_columns = erasure_requests.c


@dataclass(frozen=True)
class ErasureRequest:
    """A request to erase a contact or a conversation. The status "kept" means that a publisher declined it."""

    id: int
    kind: ErasureKind
    intercom_id: str
    status: RequestStatus


async def find_requests(connection: Connection, **filters: object) -> list[ErasureRequest]:
    """Return the requests whose columns equal `filters`, oldest first."""
    query = select(_columns.id, _columns.kind, _columns.intercom_id, _columns.status).filter_by(**filters)
    return [ErasureRequest(*row) for row in await connection.execute(query.order_by(_columns.id))]


async def open_request(connection: Connection, kind: ErasureKind, intercom_id: str) -> None:
    """Create a request, unless one for `intercom_id` is open or was declined. Call it in a transaction."""
    query = insert(erasure_requests).values(kind=kind, intercom_id=intercom_id).on_conflict_do_nothing()
    if request_id := await connection.scalar(query.returning(_columns.id)):
        await jobs.enqueue_jobs(
            connection, jobs.PostNoticeJob(card_reference=CardReference(CardKind.ERASURE, request_id))
        )


async def set_status(
    connection: Connection, kind: ErasureKind, intercom_id: str, status: RequestStatus
) -> bool:
    """Update the open or declined request for `intercom_id`, and return whether there was one."""
    query = update(erasure_requests).filter_by(kind=kind, intercom_id=intercom_id).values(status=status)
    request_id = await connection.scalar(
        query.where(_columns.status.in_(("open", "kept"))).returning(_columns.id)
    )
    if request_id:
        await jobs.announce_updates(connection, CardReference(CardKind.ERASURE, request_id))
    return request_id is not None
