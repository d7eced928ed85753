import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import forked
import pytest
from support import importing_tests, obliging, solo

from moot import Crew, Runtime, StoreError
from moot.testing import ScriptedModel


def run(store=None):
    with Runtime(store) as runtime:
        return solo(ScriptedModel(obliging)).run("go", runtime=runtime)


def sql(statement, file="runs.db"):
    with closing(sqlite3.connect(file, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


@pytest.mark.skipif(os.name != "posix", reason="file modes")
def test_the_store_is_private_to_its_user():
    solo(ScriptedModel(obliging)).run("go")
    files = [Path(".moot"), *Path(".moot").rglob("*")]
    assert Path(".moot/moot.db-wal") in files
    assert {file.stat().st_mode & 0o077 for file in files} == {0}


def test_moot_store_names_the_file(monkeypatch):
    monkeypatch.setenv("MOOT_STORE", "deep/er/runs.db")
    run()
    assert sql("SELECT status FROM runs", "deep/er/runs.db") == [("done",)]


def test_a_newer_store_is_refused_untouched():
    run("runs.db")
    sql("PRAGMA user_version = 999")
    with pytest.raises(StoreError, match=r"has format 999.*upgrade Moot"):
        run("runs.db")
    assert sql("SELECT count(*) FROM runs") == [(1,)]


def test_other_files_are_left_alone():
    sql("CREATE TABLE orders (id)")
    with pytest.raises(StoreError, match="another program's database"):
        run("runs.db")
    Path("notes.txt").write_text("my notes " * 100)
    with pytest.raises(StoreError, match="choose another file"):
        run("notes.txt")
    assert Path("notes.txt").read_text() == "my notes " * 100


def test_a_fenced_owner_writes_nothing_more():
    def taken_over(request):
        sql("UPDATE runs SET epoch = epoch + 1")
        return "too late"

    with pytest.raises(StoreError, match="no longer owns the run"):
        solo(ScriptedModel([taken_over])).run("go", store="runs.db")
    assert sql("SELECT count(*) FROM messages WHERE data LIKE '%too late%'") == [(0,)]


def test_processes_may_open_a_new_store_together():
    code = "import test_store; test_store.run('runs.db').raise_for_status()"
    environment = importing_tests()
    processes = [forked.Popen([sys.executable, "-c", code], env=environment) for _ in range(4)]
    assert [process.wait() for process in processes] == [0] * 4
    assert sql("SELECT count(*) FROM runs WHERE status = 'done'") == [(4,)]


def test_a_prompt_refers_to_earlier_messages_instead_of_copying_them():
    model = ScriptedModel(lambda request: obliging(request) if request.shape else "speech " * 100)
    Crew.load("debate", model=model).run("unique motion", store="runs.db")
    assert sql("SELECT count(*) FROM messages WHERE data LIKE '%unique motion%'") == [(1,)]
