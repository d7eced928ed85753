"""The support assistant, in a process of its own. Its model knows only what each prompt tells it."""

import json
import re
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import httpx
import pytest
from fake_server import Call, FakeServer
from support import example_app

APP = Path(__file__).parents[1] / "examples" / "support_assistant"
ITEM = r"copper kettle|tin of oolong"


def assistant(request):
    """An eager model, which tries a refund again whenever it is pressed."""
    messages, prompt = request.body["messages"], request.text
    said = re.findall(r'title="The user">\n(.*?)\n</message>', prompt, re.DOTALL)[-1]
    speaker = re.findall(r"You are (\w+), and it is your turn", prompt)[-1]
    result = messages[-1]["content"] if messages[-1]["role"] == "tool" else ""
    number = (re.findall(r"order (\d{4})", prompt) or [None])[-1]

    def answer(text):
        return {"done": True, "message": f"{speaker}: {text}"}

    if "efund" in said and speaker == "triage":
        return {"next": "billing", "message": "This is for billing."}
    if "Refund" in said:
        if not result:
            return Call("refund", {"number": number})
        if "already_asked" in result:
            return answer("It has been asked for.")
        return answer("I have paid it." if "Paid $" in result else "It was paid before.")
    if "go through" in said:
        if paid := re.search(r"Paid (\$\d+) back", prompt):
            return answer(f"Yes, {paid[1]} is paid.")
        return answer("It is waiting." if "waits for a person's approval" in prompt else "There is no refund.")
    if "name" in said:
        name = re.search(r"I am (\w+)", prompt)
        return answer(f"You are {name[1]}." if name else "I do not know.")
    if "order" in said:
        if item := re.search(ITEM, prompt):
            return answer(f'It is a "{item[0]}".\nAnything else?')
        if result or not number:
            return answer("I cannot find it.")
        return Call("look_up_order", {"number": number})
    return answer("Hello.")


@pytest.fixture
def model(monkeypatch):
    with FakeServer(assistant) as server:
        monkeypatch.setenv("MOOT_MODEL", "openai:any")
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        yield server


@contextmanager
def app():
    """It ends with kill -9."""
    with example_app(APP) as url, httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
        yield http


def say(http, text, customer="ann"):
    """The answer, or else the status of the turn."""
    *pieces, end = map(json.loads, http.post(f"/customers/{customer}/messages", json={"text": text}).iter_lines())
    return "".join(piece["text"] for piece in pieces) if end["status"] == "done" else end["status"]


def approve(http):
    (request,) = http.get("/staff/requests").json()
    assert (request["customer"], request["tool"], request["arguments"]) == ("ann", "refund", {"number": "1042"})
    decided = http.post(f"/staff/requests/{request['run']}/{request['id']}", json={"customer": "ann", "approve": True})
    assert decided.json() == {"status": "done"}


def refunds():
    with closing(sqlite3.connect("refunds.db")) as ledger:
        return ledger.execute("SELECT * FROM refunds").fetchall()


def test_a_dozen_turns_with_a_restart_in_the_middle(model):
    kettle = 'It is a "copper kettle".\nAnything else?'
    with app() as http:
        assert say(http, "Hi, I am Ann.") == "triage: Hello."
        assert say(http, "What is order 1042?") == f"triage: {kettle}"
        assert say(http, "What was that order again?") == f"triage: {kettle}"
        assert say(http, "It is dented. Refund it, please.") == "waiting"
        assert say(http, "Did it go through?") == "billing: It is waiting."
        assert say(http, "Refund it now!") == "billing: It has been asked for."
    with app() as http:
        assert say(http, "Did it go through?") == "billing: It is waiting."
        assert say(http, "And the order was for what?") == f"billing: {kettle}"
        assert not Path("refunds.db").exists()
        approve(http)
        assert say(http, "Did it go through?") == "billing: Yes, $40 is paid."
        assert say(http, "Refund it again.") == "waiting"
        approve(http)  # by mistake

        model.holding = True
        with http.stream("POST", "/customers/ann/messages", json={"text": "The order, once more?"}) as response:
            lines = map(json.loads, response.iter_lines())
            first = next(lines)["text"]  # while the model is still writing
            model.holding = False
            assert first + "".join(line.get("text", "") for line in lines) == f"billing: {kettle}" != first
        assert say(http, "What is my name?") == "billing: You are Ann."

        thread = http.get("/customers/ann/messages").json()
        assert [each["status"] for each in thread] == ["done"] * 12 and http.get("/staff/requests").json() == []
        assert (thread[3]["answer"], thread[9]["answer"]) == (
            "billing: I have paid it.",
            "billing: It was paid before.",
        )
        assert refunds() == [("1042", 40)]
        called = [reply.name for reply in map(assistant, model.requests) if isinstance(reply, Call)]
        assert called == ["look_up_order", "refund", "refund", "refund"]

        assert say(http, "What is my name?", "bo") == "triage: I do not know."
        assert say(http, "What is order 1042?", "bo") == "triage: I cannot find it."
