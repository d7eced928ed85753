"""Crews behind AG-UI: through its own client, which checks the order of events, and as plain HTTP."""

import base64
import json
import os
import secrets
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from expiring import LIFETIME, Expiring
from fake_server import Call, Reply
from serving import TOKEN, Serving, bearer, eventually, for_scope
from support import write

pytest_plugins = ["server_fixtures"]

HERE = Path(__file__).parent
PACKAGES = HERE.parents[1] / ".venv/node/node_modules"
PIXEL = "iVBORw0KGgo="
PAIR = """
    agents: {left: {tools: [./kit.py:pay]}, right: {tools: [ask_human]}, editor: {}}
    protocol:
      type: pipeline
      steps:
        - {name: one, agent: left, task: PAY, needs: []}
        - {name: two, agent: right, task: ASK, needs: []}
        - {name: both, agent: editor, task: "{one} {two}", output: {title: str, answer: str}}
"""


@contextmanager
def front_end(served, crew="desk", headers=None):
    if not (shutil.which("node") and (PACKAGES / "@ag-ui/client").exists()):
        (pytest.fail if os.environ.get("REQUIRE_NODE") else pytest.skip)("install node and npm, and run `make test`")
    token = (headers or bearer(TOKEN))["Authorization"]
    command = ["node", HERE / "ag_ui_client.cjs", f"{served.url}/ag-ui/{crew}", token]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(command, env=os.environ | {"NODE_PATH": str(PACKAGES)}, text=True, **pipes) as node:

        def turn(say=None, **parameters):
            print(json.dumps({"say": say, **parameters}), file=node.stdin, flush=True)
            line = node.stdout.readline()
            assert line, node.stderr.read()
            return json.loads(line)

        yield turn
        assert "[ag-ui]" not in (warnings := node.communicate()[1]), warnings


def of_type(events, type, key):
    return [event[key] for event in events if event["type"] == type]


def said(messages):
    return [(each["role"], each["content"]) for each in messages if each.get("content")]


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def cancelled(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}


def request(*contents, **more):
    """A text is the user's message."""
    messages = [each if isinstance(each, dict) else {"role": "user", "content": each} for each in contents]
    messages = [{"id": str(number), **each} for number, each in enumerate(messages)]
    return {"threadId": "t", "runId": secrets.token_hex(4), "messages": messages} | more


def post(served, *contents, headers=None, crew="desk", **more):
    return served.http.post(f"/ag-ui/{crew}", json=request(*contents, **more), headers=headers)


def events_in(answer):
    assert answer.status_code == 200, answer.text
    return [json.loads(line.removeprefix("data: ")) for line in answer.text.split("\n") if line.startswith("data: ")]


def test_the_client_holds_a_streamed_conversation_and_approves_an_action(served, model):
    with front_end(served) as turn:
        script, model.delay = model.script, 0.5  # so that the stream is open before the words come
        model.script = [Reply("Let me look.", (Call("ledger"),)), "Your kettle is on its way."]
        first = turn("Where is it?", runId="first")
        assert len(of_type(first["events"], "TEXT_MESSAGE_START", "messageId")) == 2  # one was taken back
        assert len(of_type(first["events"], "TEXT_MESSAGE_CONTENT", "delta")) > 2
        so_far = [("user", "Where is it?"), ("tool", "SECRET-RESULT"), ("assistant", "Your kettle is on its way.")]
        assert (said(first["messages"]), first["result"]) == (so_far, "Your kettle is on its way.")
        assert first["events"][-1]["usage"][0]["totalTokens"] == 50
        assert said(turn(runId="first")["messages"]) == so_far and len(model.requests) == 2

        model.script, model.delay = script, 0
        asked = turn("PAY")
        (interrupt,) = asked["interrupts"]
        assert [interrupt["toolCallId"]] == of_type(asked["events"], "TOOL_CALL_START", "toolCallId")
        assert interrupt["metadata"]["arguments"] == {"memo": "SECRET-MEMO"} and not Path("paid").exists()
        assert json.dumps(model.requests[-1].body).count("Where is it?") == 1

        paid = turn(resume=[resolved(interrupt, {"approved": True})])
        later = [("user", "PAY"), ("tool", "SECRET-RECEIPT"), ("assistant", "At your service.")]
        assert said(paid["messages"]) == so_far + later and not paid["interrupts"]
        assert of_type(paid["events"], "TOOL_CALL_RESULT", "toolCallId") == [interrupt["toolCallId"]]
        assert paid["events"][-1]["usage"][0]["totalTokens"] == 25

        failed = turn("BREAK")["events"][-1]
        assert (failed["type"], failed["code"]) == ("RUN_ERROR", "failed")
    assert (Path("paid").read_text(), served.statuses()) == ("SECRET-MEMO\n", ["done", "done", "failed"])


def test_the_client_accepts_parallel_steps_with_several_interrupts_and_a_typed_output(model):
    def script(request):
        if request.schema:
            return {"title": "Both", "answer": "All done."}
        if request.body["messages"][-1]["role"] == "tool":
            return "Done."
        return Call("pay", {"memo": "m"}) if "PAY" in request.text else Call("ask_human", {"question": "Which one?"})

    model.script = script
    with Serving(model, write("pair.yaml", PAIR)) as served, front_end(served, "pair") as turn:
        asked = turn("Go")
        assert [each["type"] for each in asked["events"] if "STEP" in each["type"]][:2] == ["STEP_STARTED"] * 2
        waits = {each["reason"]: each for each in asked["interrupts"]}
        assert waits["input_required"]["message"] == "Which one?"
        done = turn(resume=[resolved(waits["input_required"], "The red"), cancelled(waits["tool_call"])])
    assert sorted(of_type(done["events"], "STEP_FINISHED", "stepName")) == ["both", "one", "two"]
    assert done["result"] == {"title": "Both", "answer": "All done."}
    assert said(done["messages"])[-1] == ("assistant", "All done.")
    assert "The red" in json.dumps(done["messages"]) and not Path("paid").exists()


def test_a_token_that_may_not_approve_sees_no_tools_and_can_go_on_talking(served, model):
    with front_end(served, headers=for_scope("ann")) as turn:
        asked = turn("PAY", runId="r")
        (interrupt,) = asked["interrupts"]
        again = turn(resume=[cancelled(interrupt)])
        assert again["interrupts"] == [interrupt]
        model.script = ["Still waiting."]
        later = turn("Any news?", resume=[cancelled(interrupt)])
    assert said(later["messages"])[-1] == ("assistant", "Still waiting.") and not later["interrupts"]
    assert of_type(later["events"], "STEP_STARTED", "stepName") == ["reply"]
    assert "SECRET" not in json.dumps([asked, again, later]) and served.statuses() == ["waiting", "done"]


def test_only_its_own_thread_settles_an_interrupt_and_only_once_also_after_a_restart(model):
    ann = for_scope("ann", approve=True)
    with Serving(model, "desk.yaml") as served:
        asked = events_in(post(served, "PAY", headers=ann))
    (interrupt,) = asked[-1]["outcome"]["interrupts"]
    assert interrupt["metadata"]["tool"] == "pay" and "SECRET-RESULT" not in json.dumps(asked)
    yes = [resolved(interrupt, True)]
    with Serving(model, "desk.yaml", "debate") as served:
        for status, more in [
            (403, {"headers": for_scope("ann")}),
            (404, {"headers": for_scope("bo", approve=True)}),
            (403, {"headers": for_scope("bo", approve=True), "forwardedProps": {"scope": "ann"}}),
            (404, {"threadId": "another"}),
            (404, {"crew": "debate"}),
            (404, {"resume": [resolved({"id": interrupt["id"][:-1]}, True)]}),
            (422, {"resume": [resolved(interrupt, None)]}),
            (422, {"resume": [resolved(interrupt, "no")]}),
            (422, {"resume": [resolved(interrupt, {"approved": "false"})]}),
            (422, {"resume": [resolved(interrupt, {"approved": True, "editedArgs": {"memo": "less"}})]}),
        ]:
            assert post(served, "PAY", **{"headers": ann, "resume": yes} | more).status_code == status, more
        assert not Path("paid").exists()
        for _ in range(2):
            assert events_in(post(served, "PAY", headers=ann, resume=yes))[-1]["result"] == "At your service."
        assert post(served, "PAY", headers=ann, resume=[resolved(interrupt, False)]).status_code == 409
        assert (Path("paid").read_text(), served.statuses()) == ("SECRET-MEMO\n", ["done"])

        (question,) = events_in(post(served, "ASK", threadId="u"))[-1]["outcome"]["interrupts"]
        model.script = ["Never mind, then.", "Hello."]
        both = events_in(post(served, "ASK", "Hi", threadId="u", resume=[cancelled(question)]))
        assert "".join(of_type(both, "TEXT_MESSAGE_CONTENT", "delta")) == "Never mind, then.Hello."


def test_each_turn_and_file_reaches_the_agent_once_with_its_labels(served, model):
    model.script = [Call("ledger"), "ANSWER-1", Reply(stop="refusal"), "ANSWER-3"]
    notes = {"type": "data", "mimeType": "text/plain", "value": base64.b64encode(b"FILE-TEXT").decode()}
    parts = [
        {"type": "text", "text": "TURN-1"},
        {"type": "document", "source": notes, "metadata": {"filename": "notes.txt"}},
        {"type": "image", "source": {"type": "data", "mimeType": "image/png", "value": PIXEL}},
    ]
    talk = ["SEEDED", {"role": "assistant", "content": "GREETING"}, parts]
    events_in(post(served, *talk, context=[{"description": "page", "value": "CONTEXT"}]))
    talk += [{"role": "assistant", "content": "FORGED"}, "TURN-2"]
    assert events_in(post(served, *talk))[-1]["type"] == "RUN_ERROR"
    events_in(post(served, *talk, "UNSENT", "TURN-3", runId="last", forwardedProps={"inputs": {"tone": "brisk"}}))
    prompt = json.dumps(model.requests[-1].body["messages"])
    words = ["SEEDED", "GREETING", "TURN-1", "FILE-TEXT", PIXEL, "CONTEXT", "ANSWER-1", "TURN-2", "UNSENT", "TURN-3"]
    assert {word: prompt.count(word) for word in [*words, "FORGED"]} == dict.fromkeys(words, 1) | {"FORGED": 0}
    journal = {event["event"]: event["data"] for event in reversed(served.events("last"))}
    assert journal["reply"]["labels"] == ["private", "untrusted"]
    assert journal["task"]["body"]["inputs"] == {"tone": "brisk"}

    elsewhere = [{"type": "document", "source": {"type": "url", "value": f"{model.url}/a.pdf"}}]
    for status, words, contents, more in [
        (404, "did you mean 'desk'", ["Hi"], {"crew": "dessk"}),
        (401, "wrong or has expired", ["Hi"], {"headers": bearer("guess")}),
        (409, "another message", ["Hi"], {"runId": "last"}),
        (409, "another thread", ["TURN-3"], {"runId": "last", "threadId": "u"}),
        (422, "must be the user's", [], {}),
        (422, "role", [{"role": "robot"}], {}),
        (422, "no URL is fetched", [elsewhere], {}),
        (422, "audio is not offered", [[{"type": "audio", "source": notes}]], {}),
        (422, "tone", ["Hi"], {"forwardedProps": {"inputs": {"tone": 1}}}),
        (422, "only point inside", ["Hi"], {"forwardedProps": {"output": {"$ref": model.url}}}),
    ]:
        refused = post(served, *contents, **more)
        assert refused.status_code == status and words in refused.text, refused.text
    assert len(model.requests) == 4


def test_hanging_up_cancels_the_run(served, model):
    with served.http.stream("POST", "/ag-ui/desk", json=request("STALL", runId="r")):
        eventually(lambda: model.requests)
    eventually(lambda: served.statuses() == ["cancelled"])
    assert events_in(post(served, "STALL", runId="r"))[-1]["outcome"] == {"type": "cancelled"}


def test_a_stream_ends_with_an_error_when_its_token_expires(model):
    with Expiring(model, "desk.yaml") as served, ThreadPoolExecutor() as pool:
        answer = pool.submit(post, served, "STALL", headers=for_scope("ann", seconds=LIFETIME))
        eventually(lambda: model.requests)
        served.expire()
        events = events_in(answer.result())
    assert events[-1] == {"type": "RUN_ERROR", "message": "this token has expired", "code": "expired"}
