"""Fixtures for the server's tests, which name this module in `pytest_plugins`."""

import pytest
from fake_server import FakeServer
from serving import Serving, clerk, write_desk


@pytest.fixture
def model():
    write_desk()
    with FakeServer(clerk) as server:
        yield server


@pytest.fixture
def served(model):
    with Serving(model, "desk.yaml", "debate") as server:
        yield server
