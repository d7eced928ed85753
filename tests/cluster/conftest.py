import forked
import pytest
from fake_server import FakeServer
from rig import Cluster, TemporalServer, clerk


@pytest.fixture(scope="session")
def temporal():
    with TemporalServer() as server:
        yield server


@pytest.fixture
def server():
    with FakeServer(clerk) as server:
        yield server


@pytest.fixture
def cluster(isolated, postgres, temporal, server, monkeypatch):
    with Cluster(postgres, temporal, server.model(), start=forked.Popen) as cluster:
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        yield cluster
