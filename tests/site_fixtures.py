"""Fixtures for the network tools' tests, which name this module in `pytest_plugins`."""

import aiohttp  # noqa: F401 (now, so that its import does not use up a short time limit)
import pytest
from loopback import Site


@pytest.fixture
def site():
    with Site() as started:
        yield started


@pytest.fixture
def other_site():
    with Site() as started:
        yield started
