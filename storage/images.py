"""Stores the image files of replays by digest. Writers must hold the write lock, which excludes erasure."""

from collections.abc import Collection, Iterable

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from storage.database import Connection
from storage.documents import match_any
from storage.domain.images import ImageFile
from storage.tables import images


async def add_files(connection: Connection, files: Iterable[ImageFile]) -> None:
    """Store each of `files` that is not stored yet."""
    for file in files:
        await connection.execute(insert(images).values(**vars(file)).on_conflict_do_nothing())


async def load_files(connection: Connection, digests: Collection[str]) -> dict[str, ImageFile]:
    """Return the stored files among `digests`, by digest."""
    rows = (
        await connection.execute(select(images).where(match_any(images.c.sha256, digests))) if digests else ()
    )
    return {row.sha256: ImageFile(**row._mapping) for row in rows}
