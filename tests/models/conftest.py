import os

import pytest
from support.fake_model_server import FakeModelServer

from scholiast.core.settings.schema import ModelSettings
from scholiast.models import retries
from scholiast.models.providers import open_model


@pytest.fixture(autouse=True)
def remove_api_keys(monkeypatch):
    for name in [name for name in os.environ if name.endswith("_API_KEY")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def disable_backoff(monkeypatch):
    monkeypatch.setattr(retries, "INITIAL_BACKOFF_SECONDS", 0)


@pytest.fixture
def server():
    with FakeModelServer() as server:
        yield server


@pytest.fixture
def connect(server):
    """Return a function that opens a model on the fake server."""
    models = []

    def open_fake_model(name="compatible:tiny", **settings):
        models.append(open_model(ModelSettings(name, **{"base_url": server.url, **settings})))
        return models[-1]

    yield open_fake_model
    for model in models:
        model.close()
