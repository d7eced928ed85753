import gc
import os

import pytest
from hypothesis import settings

from moot import Runtime
from moot.models.catalog import VENDORS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

pytest_plugins = ["postgres"]

PROVIDER_SETTINGS = ("MOOT_", "OTEL_", "AWS_", "GOOGLE_", *(f"{name.upper()}_" for name in VENDORS))
# No cloud's library may look for the developer's identity, or ask a metadata service for this machine's.
NO_IDENTITY = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    "GOOGLE_APPLICATION_CREDENTIALS": "no-such-file.json",
}
os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests spend their time waiting for a limit to pass."""
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) + 1


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing the tests makes a million lasting objects, which the collector would walk again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch, request):
    """Each test has a working directory, and so a default store, of its own, and none of the developer's keys."""
    for name in os.environ:
        if name.startswith(PROVIDER_SETTINGS):
            monkeypatch.delenv(name)
    for name, value in NO_IDENTITY.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    if os.environ.get("DEFAULT_STORE") == "postgres":  # `make test-cluster` runs much of the suite this way too
        monkeypatch.setenv("MOOT_STORE", request.getfixturevalue("postgres"))
    with Runtime() as runtime:
        monkeypatch.setattr("moot.runtime.runtime._default", {os.getpid(): runtime})
        yield
