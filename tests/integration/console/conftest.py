"""Fixtures for the console tests."""

import pytest

from storage.domain.simulations import Simulation
from tests.harness.edits import list_documents
from tests.samples import SAMPLE_WORKSPACE


@pytest.fixture
async def admin(harness, sign_in):
    """Import the sample workspace and return a signed-in ConsoleUser who may publish.

    Its `simulation` attribute is the workspace's only simulation, and `simulation_path` is that simulation's
    editor page.
    """
    await harness.import_workspace(SAMPLE_WORKSPACE)
    user = await sign_in()
    (user.simulation,) = await list_documents(harness, Simulation)
    user.simulation_path = f"/simulations/{user.simulation.key}"
    return user
