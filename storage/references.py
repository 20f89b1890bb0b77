"""Finds the simulations that refer to other documents by name."""

from collections.abc import Collection

from sqlalchemy import Text, cast, func, literal, or_, select
from sqlalchemy.dialects.postgresql import JSONPATH

from storage import documents
from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID, Document
from storage.domain.simulations import Simulation
from storage.tables import heads, revisions

_REFERENCE_PATHS = {
    "procedure": ("$.checks[*].procedure_triggered", "$.checks[*].procedure_switched"),
    "skill": ("$.checks[*].skill",),
    "connector": ("$.checks[*].connector", "$.connector_responses"),
    "brand": ("$.brand",),
}


async def list_referring_simulations(
    connection: Connection, kinds: Collection[str]
) -> list[Document[Simulation]]:
    """Return main's simulations that name a document of one of `kinds`."""
    has_reference = or_(
        *(
            func.jsonb_path_exists(revisions.c.body, cast(literal(path, Text), JSONPATH))
            for kind in kinds
            for path in _REFERENCE_PATHS[kind]
        )
    )
    query = select(heads.c.key).join_from(heads, revisions)
    keys = await connection.scalars(
        query.where(heads.c.branch == MAIN_BRANCH_ID, heads.c.kind == "simulation", has_reference)
    )
    return await documents.find_documents(connection, Simulation, keys=list(keys))
