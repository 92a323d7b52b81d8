from contextlib import contextmanager

import pytest
from support.fake_telegram import FakeTelegram
from support.gateway import run_gateway

from scholiast import Expert

BASE_CONFIG = """[learning]
reflect = false
[search]
entailment_model = ""
"""


@pytest.fixture
def telegram():
    with FakeTelegram() as server:
        yield server


@pytest.fixture
def serve_telegram(telegram, write_config):
    """Return a context manager that yields an expert whose gateway hears user 1, the owner, and user 2."""

    @contextmanager
    def serve_telegram(extra_config=""):
        write_config(BASE_CONFIG + telegram.format_config([1, 2], extra_config))
        with Expert.open() as expert, run_gateway(expert):
            yield expert

    return serve_telegram


@pytest.fixture
def served_expert(model, serve_telegram):
    with serve_telegram() as expert:
        yield expert
