"""Finds the simulations that have the same name."""

from collections.abc import Mapping

from sqlalchemy import text

from storage.database import Connection
from storage.domain.documents import MAIN_BRANCH_ID
from storage.domain.simulations import Simulation

_LOAD_SAME_NAME_SIMULATIONS = text("""
    SELECT r.key, r.body FROM revisions r JOIN heads h ON h.revision = r.id
    WHERE h.branch = :main AND r.kind = 'simulation' AND r.eval = ANY(:evals) AND r.key <> ALL(:keys)
      AND lower(r.name) IN (SELECT lower(name) FROM unnest(CAST(:names AS text[])) AS name)""")


async def load_same_name_simulations(
    connection: Connection, simulations: Mapping[str, Simulation]
) -> dict[str, Simulation]:
    """Return main's other simulations, by key, that have the Eval and the name of any of `simulations`."""
    parameters = {
        "main": MAIN_BRANCH_ID,
        "keys": list(simulations),
        "evals": list({simulation.eval for simulation in simulations.values()}),
        "names": list({simulation.name for simulation in simulations.values()}),
    }
    rows = await connection.execute(_LOAD_SAME_NAME_SIMULATIONS, parameters)
    return {key: Simulation.model_validate(body) for key, body in rows}
