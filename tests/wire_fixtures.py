"""Fixtures for tests that talk to the stand-in server: `pytest_plugins = ["wire_fixtures"]`."""

import pytest
from fake_server import APIS, FakeServer
from wires import Wire


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("moot.agents.calling.FIRST_BACKOFF", 0.001)
    with FakeServer() as server:
        yield server


@pytest.fixture
def other():
    with FakeServer() as server:
        yield server


@pytest.fixture(params=[f"{api}-{how}" for api in APIS for how in ("plain", "streamed")])
def wire(request, server):
    api, how = request.param.split("-")
    return Wire(server, api, how == "streamed")
