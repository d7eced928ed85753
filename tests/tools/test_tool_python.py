import sys
from pathlib import Path

import pytest
from local_tools import use, use_after_resuming_elsewhere

from moot import CrewError


def run(*programs, **settings):
    return use({"use": "python", **settings}, *({"code": code} for code in programs))


def test_it_gives_the_prints_and_the_last_value():
    expected = {
        "print('a')\nprint('b')\n6 * 7": "a\nb\n42",
        "é = 'é'; (é,\r\n 2)  # both": "('é', 2)",
        "print(1)": "1",
        "0": "0",
        "x = 1": "[It ran, and printed nothing.]",
        "class A:\n    def __repr__(self): return 'mine'\nA()": "mine",
        "import math, statistics, decimal, random, json, csv, re, datetime, collections, itertools, functools\n"
        "import dataclasses\nstatistics.mean([1, 2])": "1.5",
    }
    assert [result.text for result in run(*expected)] == list(expected.values())


def test_an_error_comes_back_with_its_line_and_what_was_printed():
    raised, syntax, _, forgotten = run("print('so far')\n1 / 0", "def", "x = 1", "x")
    assert (raised.error, syntax.error, forgotten.error) == ("failed", "bad_arguments", "failed")
    assert all(words in raised.text for words in ("so far", "line 2", "ZeroDivisionError"))


def test_it_reaches_no_file_variable_or_network(monkeypatch):
    monkeypatch.setenv("MINE", "hush")
    (mine := Path("mine.txt").resolve()).write_text("hush")
    programs = (
        f"open({str(mine)!r}).read()",
        f"open({str(mine)!r}, 'w')",
        "import os\nos.getenv('MINE')",
        "import socket",
    )
    assert [(result.error, "hush" in result.text) for result in run(*programs)] == [("failed", False)] * 4
    assert mine.read_text() == "hush"


def test_a_hang_is_stopped():
    stubborn = "while True:\n    try:\n        while True: pass\n    except BaseException: pass"
    results = run("while True: pass", stubborn, "import time\ntime.sleep(99)", timeout=0.3)
    assert [result.error for result in results] == ["timeout"] * 3


def test_what_is_huge_is_refused():
    doubled = "a = ['x' * 999]\nfor _ in range(60): a = [a, a]\na"
    results = run("'x' * 10**9", "print('x' * 10**6)", "'x' * 10**6", doubled, max_memory_mb=20)
    assert [result.error for result in results] == ["too_large"] * 4
    deep, long = run("def f(): f()\nf()", "raise ValueError('x' * 10**6)")
    assert (deep.error, long.error) == ("failed", "failed")
    assert max(len(result.text) for result in (*results, deep, long)) < 5000


def test_a_missing_extra_is_named_before_the_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "pydantic_monty", None)
    with pytest.raises(CrewError, match=r"moot\[sandbox\]"):
        run("1")


async def test_it_survives_the_store():
    settings = {"use": "python", "max_memory_mb": 5}
    assert "5 MB" in (await use_after_resuming_elsewhere(settings, code="len('x' * 10**7)")).text
