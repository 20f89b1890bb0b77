"""Fixtures for the model client's tests."""

import pytest


@pytest.fixture
def fake_model(fake_model):
    """Return the FakeModel, expecting the calls that `generate_ready_output` makes."""
    fake_model.expect_calls("ready")
    return fake_model
