"""`moot serve` in a process of its own, on crews whose model is a loopback server."""

import json
import os
import subprocess
import time
from pathlib import Path

import forked
import httpx
from fake_server import Call, Fault, Status
from support import MOOT, write

from moot.server import scoped_token

TOKEN = "a-token-of-ample-length"
KIT = """
    from pathlib import Path

    from moot import tool

    @tool(effect="read", yields=["private"])
    def ledger() -> str:
        return "SECRET-RESULT"

    @tool(effect="act")
    def pay(memo: str) -> str:
        with Path("paid").open("a") as file:
            file.write(memo + "\\n")
        return "SECRET-RECEIPT"
"""
KEEPING_KIT = f"""{KIT}
    from moot import Context

    @tool(effect="read")
    async def ledger(context: Context) -> str:
        (await context.state("books")).value = "SECRET-STATE"
        return "Balanced."
"""
DESK = """
    description: Answers, and pays if told to.
    inputs: {tone: {type: [calm, brisk], default: calm}}
    agents: {clerk: {instructions: SECRET-PROMPT, tools: [./kit.py:ledger, ./kit.py:pay, ask_human]}}
    protocol: {type: pipeline, steps: [{name: reply, agent: clerk}]}
"""


def clerk(request):
    """Does what a word in its task says. It stalls for as long as there is a file `stall`."""
    if "STALL" in request.text and Path("stall").exists():
        return Fault.STALL
    if "BREAK" in request.text:
        return Status(400, "SECRET-ERROR")
    calls = {
        "PAY": [Call("ledger"), Call("pay", {"memo": "SECRET-MEMO"})],
        "ASK": [Call("ask_human", {"question": "Which one?"})],
    }
    made = sum(message["role"] == "tool" for message in request.body["messages"])
    todo = next((each[made:] for word, each in calls.items() if word in request.text), None)
    return todo[0] if todo and request.body.get("tools") else None if request.schema else "At your service."


def write_desk():
    write("kit.py", KIT)
    write("desk.yaml", DESK)
    write("stall", "")


class Serving:
    def __init__(self, model, *arguments, token=TOKEN):
        self.environment = {"OPENAI_BASE_URL": f"{model.url}/v1", "MOOT_MODEL": "openai:x", "MOOT_TOKEN": token}
        self.command = [*MOOT, "serve", "--port", "0", *map(str, arguments)]

    def __enter__(self):
        with Path("server.log").open("a") as log:
            self.process = forked.Popen(
                self.command, env=os.environ | self.environment, stdout=subprocess.PIPE, stderr=log, text=True
            )
        self.link = self.process.stdout.readline().strip()
        assert self.link, Path("server.log").read_text()
        self.url = self.link.partition("#")[0].rstrip("/")
        self.http = httpx.Client(base_url=self.url, headers=bearer(TOKEN), timeout=60, verify=False)  # plain HTTP
        return self

    def __exit__(self, *_):
        self.http.close()
        self.process.kill()
        self.process.communicate()
        assert "Traceback" not in (log := Path("server.log").read_text()), log

    def start(self, task, crew="desk", headers=None, **more):
        answer = self.http.post("/runs", json={"crew": crew, "task": task, **more}, headers=headers)
        assert answer.status_code == 202, answer.text
        return answer.json()["run"]

    def events(self, run, headers=None, **query):
        """Until the run stops."""
        text = self.http.get(f"/runs/{run}/messages", headers=headers, params=query).raise_for_status().text
        blocks = (dict(line.split(": ", 1) for line in block.split("\n")) for block in text.split("\n\n") if block)
        return [block | {"data": json.loads(block["data"])} for block in blocks if "data" in block]

    def ended(self, run, headers=None):
        self.events(run, headers)
        return self.http.get(f"/runs/{run}", headers=headers).json()

    def statuses(self):
        return [run["status"] for run in reversed(self.http.get("/runs").json()["runs"])]


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def for_scope(scope, **grants):
    return bearer(scoped_token(scope, token=TOKEN, **grants))


def eventually(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)
