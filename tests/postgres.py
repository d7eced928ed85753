"""A throwaway Postgres server. Import both fixtures: `from postgres import postgres, postgres_server`."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

PASSWORD = "throwaway-4-tests"


def _binaries():
    on_path = [Path(found).resolve() for found in [shutil.which("initdb")] if found]
    return next((initdb.parent for initdb in [*on_path, *Path("/usr/lib/postgresql").glob("*/bin/initdb")]), None)


@contextmanager
def _server(binaries):
    # Postgres refuses to run as root, and another user cannot enter pytest's own temporary folders.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="moot-postgres-") as home, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        Path(home, "password").write_text(PASSWORD)
        for path in [home, Path(home, "password")] if user else []:
            shutil.chown(path, user)
        initdb = [binaries / "initdb", "-Ddata", "-Upostgres", "-Ascram-sha-256", "--pwfile=password", "-EUTF8"]
        subprocess.run([*initdb, "--no-locale", "--no-sync"], cwd=home, user=user, check=True, stdout=subprocess.PIPE)
        probe.close()
        with Path(home, "log").open("w") as log:
            command = [binaries / "postgres", "-Ddata", "-h127.0.0.1", f"-p{port}", "-k", "", "-F"]
            server = subprocess.Popen(command, cwd=home, user=user, stdout=log, stderr=log)
        try:
            url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{port}"
            while not _answers(url):
                assert server.poll() is None, Path(home, "log").read_text()
                time.sleep(0.05)
            yield url
        finally:
            server.send_signal(signal.SIGQUIT)
            server.wait()


def _answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture(scope="session")
def postgres_server():
    """The superuser's URL, with no database in it."""
    if not (binaries := _binaries()):
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("Postgres is not installed")
    with _server(binaries) as url:
        yield url


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database."""
    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(postgres_server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres_server}/{name}"
