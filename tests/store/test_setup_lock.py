"""Processes take turns to open a store, and one that is frozen in its turn does not hold up the rest for ever."""

import threading
from pathlib import Path

import pytest
from filelock import FileLock
from support import solo

from moot import StoreError
from moot.testing import ScriptedModel


@pytest.fixture
def held():
    """The lock, as the first release takes it."""
    with FileLock(Path("runs.db-setup").absolute(), thread_local=False) as lock:
        yield lock


def test_opening_a_store_gives_up_on_a_lock_that_is_never_freed(held, monkeypatch):
    monkeypatch.setattr("moot.store.sqlite.schema.BUSY_SECONDS", 0.05)
    crew = solo(ScriptedModel(["Hello."]))
    with pytest.raises(StoreError, match=r"runs\.db-setup has been locked .* another process is holding it"):
        crew.run("Greet.", store="runs.db")
    held.release()
    assert crew.run("Greet.", store="runs.db").output == "Hello."


def test_opening_a_store_waits_for_its_turn(held):
    threading.Timer(0.1, held.release).start()
    assert solo(ScriptedModel(["Hello."])).run("Greet.", store="runs.db").output == "Hello."
    assert not held.is_locked
