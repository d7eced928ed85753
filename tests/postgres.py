"""A throwaway Postgres server. Its fixtures are offered to every test."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import pytest

PASSWORD = "throwaway-4-tests"


def binaries():
    on_path = [
        Path(found).resolve() for found in [shutil.which("initdb", path=os.environ.get("POSTGRES_BIN"))] if found
    ]
    return next((initdb.parent for initdb in [*on_path, *Path("/usr/lib/postgresql").glob("*/bin/initdb")]), None)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Postgres:
    """`url` is the superuser's, with no database in it."""

    def __init__(self, fsync=False):
        # Unless it is to be measured, it does without what only costs the tests time: SCRAM slows each connection.
        self._options = [] if fsync else ["-F", "-cautovacuum=off", "-cfull_page_writes=off", "-cjit=off"]
        self._login = "scram-sha-256" if fsync else "md5"
        # Postgres refuses to run as root, and another user cannot enter pytest's own temporary folders.
        self._user = "nobody" if os.geteuid() == 0 else None

    def __enter__(self):
        self._home, self._port = tempfile.mkdtemp(prefix="moot-postgres-"), free_port()
        self.url = f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self._port}"
        Path(self._home, "password").write_text(PASSWORD)
        for path in [self._home, Path(self._home, "password")] if self._user else []:
            shutil.chown(path, self._user)
        initdb = [binaries() / "initdb", "-Ddata", "-Upostgres", f"-A{self._login}", "--pwfile=password", "-EUTF8"]
        initdb += ["--no-locale", "--no-sync"]
        subprocess.run(initdb, cwd=self._home, user=self._user, check=True, stdout=subprocess.PIPE)
        self.start()
        return self

    def __exit__(self, *_):
        self.crash()
        # In the background: a suite's databases are so many files that removing them can take a minute.
        subprocess.run(["sh", "-c", 'rm -rf "$0" >/dev/null 2>&1 &', self._home], check=True)

    def start(self):
        command = [binaries() / "postgres", "-Ddata", "-h127.0.0.1", f"-p{self._port}", "-k", "", *self._options]
        with Path(self._home, "log").open("a") as log:
            self.process = subprocess.Popen(command, cwd=self._home, user=self._user, stdout=log, stderr=log)
        while not _answers(self.url):
            assert self.process.poll() is None, Path(self._home, "log").read_text()
            time.sleep(0.05)

    def crash(self):
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def database(self):
        """The URL of a new, empty one."""
        import psycopg

        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self.url}/{name}"


def _answers(url):
    import psycopg

    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture(scope="session")
def postgres_server():
    if not binaries():
        (pytest.fail if os.environ.get("REQUIRE_POSTGRES") else pytest.skip)("Postgres is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """The URL of a new, empty database."""
    return postgres_server.database()
