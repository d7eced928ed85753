"""Fixtures for tests that talk to the stand-in server: `pytest_plugins = ["wire_fixtures"]`."""

import pytest
from fake_server import APIS, FakeServer
from wires import Wire

from moot.models.catalog import VENDORS


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("moot.models.backoff.FIRST_BACKOFF", 0.001)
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


@pytest.fixture
def at_home(server, monkeypatch):
    """Each vendor's own address is the server's, so that no request can leave."""
    for name, vendor in VENDORS.items():
        url = "${FAKE_URL}" if "${" in vendor.url else f"{server.url}/{name}" + "/v1" * vendor.url.endswith("/v1")
        monkeypatch.setitem(VENDORS, name, vendor._replace(url=url))
    monkeypatch.setenv("FAKE_URL", server.url)


@pytest.fixture
def vendors(at_home, monkeypatch):
    """As `at_home`, with a key for each."""
    for vendor in VENDORS.values():
        if vendor.key_env:
            monkeypatch.setenv(vendor.key_env, "secret")
