import gc
import os
import shutil
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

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


def pytest_configure():
    """Most tests make a store, which is much quicker in memory. A container's /dev/shm is too small, or `noexec`."""
    memory = "/dev/shm"
    is_usable = os.access(memory, os.W_OK) and not os.statvfs(memory).f_flag & os.ST_NOEXEC
    if is_usable and shutil.disk_usage(memory).free > 2 << 30:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", memory)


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
        gc.set_threshold(20_000)
        gc.enable()
        # Tests rewrite a module within the second, and Python would take the old bytecode for the new file's.
        sys.dont_write_bytecode = True
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Unlike pytest's own, it is removed after its test, and is named without a look at the thousands before it."""
    with TemporaryDirectory(dir=tmp_path_factory.getbasetemp(), ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture
def skip_time(monkeypatch):
    """A function that puts the clock forward by some seconds. Call it on the run's loop, which it does not wake."""
    now, monotonic, skipped = time.time, time.monotonic, []
    monkeypatch.setattr(time, "time", lambda: now() + sum(skipped))
    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(skipped))
    return skipped.append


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
