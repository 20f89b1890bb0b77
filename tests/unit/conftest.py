"""Fixtures for the unit tests, which need no database."""

import pytest

from bot.llm.client import ModelRegistry
from bot.settings import Settings
from tests.fakes.model import FakeModel


@pytest.fixture
async def fake_model(monkeypatch):
    """Yield a running FakeModel, with the provider environment variables pointing to it.

    Its `models` is a ModelRegistry with the test defaults, and `create_models(**settings)` returns another
    with `settings` overridden.
    """
    async with FakeModel() as fake:
        for name, value in fake.environment.items():
            monkeypatch.setenv(name, value)
        registries = []

        def create_models(**settings):
            defaults = {"model": "openai:synthetic", "model_retry_seconds": 1.6, "model_timeout_seconds": 5}
            registries.append(ModelRegistry(Settings.model_construct(**defaults | settings)))
            return registries[-1]

        fake.create_models, fake.models = create_models, create_models()
        yield fake
        for registry in registries:
            await registry.close()
