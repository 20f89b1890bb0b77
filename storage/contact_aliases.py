"""Maps each email, name or customer id that a simulation refers to (an alias) to its Intercom contact.

Intercom cannot resolve the email of a deleted contact, so erasure needs this mapping. Only a digest of the
alias is stored. It is kept after the erasure, to identify the contact in a file that is imported later.
"""

import hashlib
from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection
from storage.documents import match_any
from storage.domain.base import normalize_name
from storage.tables import contact_aliases


def _compute_digest(alias: str) -> str:
    return hashlib.sha256(normalize_name(alias).encode()).hexdigest()


async def record_alias(connection: Connection, alias: str, contact_id: str) -> None:
    """Record that `alias` refers to `contact_id`, replacing any previous contact."""
    query = insert(contact_aliases).values(digest=_compute_digest(alias), contact=contact_id)
    await connection.execute(
        query.on_conflict_do_update(index_elements=["digest"], set_={"contact": contact_id})
    )


async def find_contact_ids(connection: Connection, aliases: Collection[str]) -> dict[str, str]:
    """Return the contact id of each recorded alias in `aliases`."""
    digests = {alias: _compute_digest(alias) for alias in aliases}
    query = select(contact_aliases).where(match_any(contact_aliases.c.digest, digests.values()))
    contact_ids = {row.digest: row.contact for row in await connection.execute(query)}
    return {alias: contact_ids[digest] for alias, digest in digests.items() if digest in contact_ids}
