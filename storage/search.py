"""Text search over the simulations on main. The SQL functions are defined in the migration that adds search."""

from dataclasses import dataclass

from sqlalchemy import text

from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID

EXCERPT_LENGTH = 160
_EXCERPT_MARGIN = 50


@dataclass(frozen=True)
class SimulationMatch:
    """A search result. `excerpt` is the text around the first search term, or None if the name contains it."""

    key: str
    excerpt: str | None


# Excerpts are computed outside `page`, so that only the returned rows' bodies are read.
# `decompressed` reads a long text once for all the terms; OFFSET 0 keeps the planner from inlining it.
_SEARCH_SIMULATIONS = """
    WITH page AS (
        SELECT r.id, r.key, r.name, position
        FROM heads JOIN revisions r ON r.id = heads.revision
        LEFT JOIN simulation_positions ON simulation_positions.key = heads.key
        CROSS JOIN LATERAL (SELECT r.search_text || '' AS search_text OFFSET 0) decompressed
        WHERE heads.branch = :main AND heads.kind = 'simulation' AND {conditions}
        ORDER BY position, r.key OFFSET :offset LIMIT :limit
    )
    SELECT page.key, CASE WHEN strpos(normalize_for_search(page.name), normalize_for_search(:term0)) = 0 THEN (
        SELECT concat(CASE WHEN start > 1 THEN '…' END, substr(passage, start, :length),
                      CASE WHEN length(passage) >= start + :length THEN '…' END)
        FROM revisions, unnest(list_search_passages(revisions.body)) passage,
             strpos(normalize_for_search(passage), normalize_for_search(:term0)) term_index,
             greatest(term_index - :margin, 1) start
        WHERE revisions.id = page.id AND term_index > 0 LIMIT 1
    ) END AS excerpt
    FROM page ORDER BY position, key"""


async def search_simulations(
    connection: Connection, query: str, offset: int, limit: int
) -> list[SimulationMatch]:
    """Return, in list order, the simulations that contain every word of `query`, ignoring case and accents.

    The title, the first message, the follow-up instructions, the checks and a replay's history are searched.
    """
    words = list(dict.fromkeys(query.split()))
    if not words:
        return []
    terms = {f"term{index}": word for index, word in enumerate(words)}
    conditions = " AND ".join(
        f"strpos(decompressed.search_text, (SELECT normalize_for_search(:{name}))) > 0" for name in terms
    )
    parameters = {
        "main": MAIN_BRANCH_ID,
        "offset": offset,
        "limit": limit,
        "length": EXCERPT_LENGTH,
        "margin": _EXCERPT_MARGIN,
    }
    rows = await connection.execute(
        text(_SEARCH_SIMULATIONS.format(conditions=conditions)), parameters | terms
    )
    return [SimulationMatch(*row) for row in rows]
