"""Maintains the order of simulations: creation order, unless an imported file lists them in another."""

from sqlalchemy import text

from storage.database import Connection

# A revision's id is greater than every earlier position. A deleted simulation keeps its row, for a revert.
_APPEND_POSITIONS = text("""
    INSERT INTO simulation_positions
    SELECT key, id FROM revisions WHERE change = :change AND kind = 'simulation'
    ON CONFLICT DO NOTHING""")

# The listed simulations exchange positions among themselves, so no other simulation moves.
_PERMUTE_POSITIONS = text("""
    WITH listed AS (
        SELECT key, position, row_number() OVER (ORDER BY list_index) AS new_rank,
               row_number() OVER (ORDER BY position) AS old_rank
        FROM changes, unnest(simulation_order) WITH ORDINALITY AS item(key, list_index)
        JOIN simulation_positions USING (key) WHERE changes.id = :change
    )
    UPDATE simulation_positions SET position = slot.position
    FROM listed moved JOIN listed slot ON slot.old_rank = moved.new_rank
    WHERE simulation_positions.key = moved.key""")


async def update_positions(connection: Connection, change_id: int) -> None:
    """Append the simulations that the change creates, then apply its `simulation_order`, if it has one."""
    for statement in (_APPEND_POSITIONS, _PERMUTE_POSITIONS):
        await connection.execute(statement, {"change": change_id})
