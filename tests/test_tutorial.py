"""Follows the tutorial and the page on extending as a reader would: saves each file, and types each command."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from fake_server import Call, FakeServer
from support import write

DOCS = Path(__file__).parents[1] / "docs"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NAMED = re.compile(r"# (\S+\.\w+)\n")


@pytest.fixture
def server(monkeypatch):
    with FakeServer() as server:
        monkeypatch.setenv("MOOT_MODEL", "openai:any")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield server


def follow(page, start):
    """Save each block that starts with `# name.ext`, run each `sh`, and find each `text` in what that printed."""
    printed = ""
    for language, code in BLOCK.findall((DOCS / page).read_text("utf-8").split(start)[1]):
        if named := NAMED.match(code):
            write(named[1], code)
        elif language == "sh":
            printed = "".join(map(shell, code.splitlines()))
        else:
            assert language == "text", f"nothing tests this block:\n{code}"
            assert shows(code, printed), f"the page shows:\n{code}\nbut the command printed:\n{printed}"


def shell(line):
    """Run a line, which must succeed unless it ends in a comment such as `# exits 4`."""
    command, _, status = line.partition("# exits ")
    done = subprocess.run(
        ["bash", "-c", f"{command}; exit $?"],  # so that a signal becomes a status, as it does at a prompt
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=120,
    )
    print(f"$ {line}\n{done.stdout}")
    assert done.returncode == int(status or 0), line
    return done.stdout


def shows(excerpt, printed):
    """Whether the excerpt was printed, whatever the spacing. `…` stands for anything."""
    pieces = (re.escape(" ".join(piece.split())) for piece in excerpt.split("…"))
    return re.search(".*?".join(pieces), " ".join(printed.split())) is not None


def offered(request):
    return {tool["function"]["name"] for tool in request.body.get("tools", ())}


def results(request):
    return [message["content"] for message in request.body["messages"] if message["role"] == "tool"]


def help_desk(request):
    """Uses the tool that it is offered, and otherwise passes on what the order book said."""
    found = re.search(r"(A tin of|A teapot|There is no order)[^.]*\.", request.text)
    if "find_order" in offered(request):
        if not results(request):
            return Call("find_order", {"number": int(re.search(r"order (\d+)", request.text)[1])})
        return {"points": [found[0]]} if '"points"' in request.text else found[0]
    if "send_reply" in offered(request):
        return "Sent." if results(request) else Call("send_reply", {"text": found[0]})
    return found[0] if found and not request.schema else None


@pytest.mark.slow
def test_the_tutorial(server):
    server.script = help_desk
    follow("tutorial.md", "## 1. ")

    sencha, teapot = "A tin of sencha, shipped on 3 May.", "A teapot, delayed until 20 May."
    assert Path("outbox.txt").read_text().splitlines() == [sencha, teapot, sencha], "the eval sends nothing"
    crashed = [request for request in server.requests if "Where is order 8?" in request.text]
    assert len(crashed) == 6, "no call is made twice"
    assert Path("tickets.html").exists()

    calls = len(server.requests)
    assert shell("python app.py").endswith("done\n")
    assert (len(server.requests), len(Path("outbox.txt").read_text().splitlines())) == (calls, 3)


def shopkeeper(request):
    calls = [Call("steep_seconds", {"tea": "green"}), Call("shop_price", {"item": "sencha"}), Call("shop_items")]
    wanted = [call for call in calls if call.name in offered(request)]
    return wanted if wanted and not results(request) else None


@pytest.mark.slow
def test_extending_from_files_and_from_a_package(server, monkeypatch, tmp_path):
    site = tmp_path / "site"  # the page's `pip` installs here, and leaves the tests' own environment alone
    python = shlex.quote(sys.executable)
    pip = f'#!/bin/sh\nexec {python} -m uv pip "$@" --python {python} --target {shlex.quote(str(site))}\n'
    write("bin/pip", pip).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    server.script = shopkeeper
    follow("extending.md", "## A protocol")

    returned = [result for request in server.requests for result in results(request)]
    assert {"120", "9 GBP", "9 EUR"} <= set(returned)
    assert returned.count("120") == 2 and sum("assam" in result for result in returned) == 2
    assert '"BestOf"' in shell("moot schema")
