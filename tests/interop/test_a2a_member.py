"""A remote agent as a member, against the A2A SDK's own server."""

import asyncio
import json
import sys
import time
from pathlib import Path

import forked
import pytest
from fake_server import FakeServer
from loopback import Site, closed_port, redirect, reply
from PIL import Image
from remote_agents import Remote, held, message, state
from serving import TOKEN, Serving, clerk, write_desk
from support import bodies, load, moot, obliging, until, write

from moot import CrewError
from moot.agents.remote_agent import RemoteAgent
from moot.testing import ScriptedModel

from a2a.helpers import new_data_part, new_text_part, new_url_part  # isort: skip (after its tracing is switched off)

CARD = "/.well-known/agent-card.json"
COUNT = {"type": "object", "properties": {"count": {"type": "integer"}}, "required": ["count"]}


@pytest.fixture
def remote(monkeypatch, tmp_path):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))  # it is plain HTTP, and each call would load every authority
    with Remote() as remote:
        yield remote


def crew_of(a2a, *, step=None, agent=None, **crew):
    steps = [{"name": "work", "agent": "far", **(step or {})}]
    agents = {"far": {"a2a": a2a, **(agent or {})}}
    return load(json.dumps({"agents": agents, "protocol": {"type": "pipeline", "steps": steps}, **crew}))


def debate(a2a, **crew):
    agents = {"pro": {}, "con": {"a2a": a2a, "instructions": "Doubt everything."}, "judge": {}}
    sides = {"pro": "for", "con": "against"}
    protocol = {"type": "debate", "debaters": ["pro", "con"], "sides": sides, "judge": "judge"}
    model = ScriptedModel(obliging)
    return load(json.dumps({"agents": agents, "protocol": protocol, **crew}), model), model


def code(result):
    return bodies(result, "status")[-1].code


def kill_when(condition):
    process = forked.Popen([sys.executable, "-m", "moot", "run", "crew.yaml", "go", "--run-id", "one"])
    try:
        while not condition():
            assert process.poll() is None
            time.sleep(0.01)
    finally:
        process.kill()
        process.wait()


async def test_a_debate_with_a_remote_debater_waits_for_nobody_and_replays_without_it(remote):
    remote.script = ["Tabs are a trap."]
    crew, model = debate(remote.url)
    result = await crew.arun("Tabs are better")
    assert (result.status, result.warnings) == ("done", [])
    assert "Doubt everything." in remote.texts[0] and "Tabs are better" in remote.texts[0]
    assert "Tabs are a trap." in model.requests[-1].text and "<untrusted" in model.requests[-1].text
    assert {m.labels for m in result.messages if m.kind == "reply" and m.sender == "con"} == {("untrusted",)}
    assert result.usage.calls == len(model.requests) + len(remote.tasks) <= crew.check().bound.calls
    asked = len(remote.headers)
    assert (await crew.attach(result.run).replay()).output == result.output
    assert len(remote.headers) == asked


@pytest.mark.parametrize(("path", "binding", "version"), [("rest", "HTTP+JSON", "1.0"), ("rpc", "JSONRPC", "0.3")])
def test_the_card_s_own_address_and_other_bindings(remote, path, binding, version):
    interface = remote.card.supported_interfaces[0]
    interface.url, interface.protocol_binding, interface.protocol_version = f"{remote.url}/{path}", binding, version
    assert crew_of(remote.url + CARD).run("go").raise_for_status().output == "Hello."


async def test_it_is_shown_attachments_and_steering(remote):
    remote.script = [message("Seen.")]
    Image.new("RGB", (4, 4)).save("dot.png")
    crew = crew_of(remote.url)
    stopped = await crew.arun("go", attachments=[write("notes.txt", "The moon."), "dot.png"], budget={"calls": 0})
    assert (stopped.status, remote.headers) == ("stopped", [])
    await (run := crew.attach(stopped.run)).steer("Be brief.")
    assert (await run.resume(budget={"calls": 1})).output == "Seen."
    (sent,) = remote.messages
    text = " ".join(part.text for part in sent.parts)
    assert "The moon." in text and "Be brief." in text
    assert [part.media_type for part in sent.parts if part.raw] == ["image/png"]


def test_a_typed_reply_is_repaired_and_may_be_data(remote):
    remote.script = ["three", [new_text_part("Here it is."), new_data_part({"count": 3})]]
    result = crew_of(remote.url, step={"output_schema": COUNT}).run("go")
    assert (result.output, result.usage.calls) == ({"count": 3}, 2)
    assert "You answered:\nthree" in remote.texts[1] and "not valid" in remote.texts[1]


def test_an_address_in_a_reply_is_not_fetched_and_a_reply_is_bounded(remote):
    with Site() as other:
        remote.script = [[new_text_part("Se"), new_text_part("e:"), new_url_part(other.url)], "x" * 1_000_001]
        assert crew_of(remote.url).run("go").output == f"See:\n\n[a file, which was not fetched: {other.url}]"
        assert "over the limit of 1,000,000" in crew_of(remote.url).run("go").reason
        assert other.requests == []
        other.routes["*"] = reply(b" " * 20_000_001)
        assert "over the limit of 20,000,000 bytes" in crew_of(other.url).run("go").reason


async def test_questions_go_to_a_person_and_the_answers_to_the_same_task(remote):
    remote.script = [state("INPUT_REQUIRED", "Which city?"), state("INPUT_REQUIRED", "Which day?"), "Booked."]
    crew = crew_of(remote.url)
    waiting = await crew.arun("go")
    assert [(each.kind, each.reason.endswith("Which city?")) for each in waiting.pending] == [("question", True)]
    run = crew.attach(waiting.run)
    assert "declined" in (await run.deny()).reason
    assert (await run.resume()).status == "waiting"
    assert (await run.answer(None, "Oslo")).pending[0].reason.endswith("Which day?")
    result = await run.answer(None, "Monday")
    assert (result.output, result.usage.calls, len(remote.tasks)) == ("Booked.", 3, 1)
    assert (remote.texts[1:], result.warnings) == (["Oslo", "Monday"], [])
    assert (await run.replay()).output == "Booked."


async def test_a_declined_question_keeps_its_task_until_the_run_is_cancelled(remote):
    remote.script = [state("INPUT_REQUIRED", "Which city?")]
    crew = crew_of(remote.url)
    run = crew.attach((await crew.arun("go")).run)
    assert "cancel the run" in (await run.deny()).reason and remote.cancelled == []
    await run.cancel()
    assert remote.cancelled == remote.tasks


async def test_an_answer_that_comes_after_the_task_has_gone_on_is_warned_of(remote):
    remote.script = [state("INPUT_REQUIRED", "Which city?"), "Booked."]
    crew = crew_of(remote.url)
    run = crew.attach((await crew.arun("go")).run)
    async with RemoteAgent(url=remote.url).connect() as there:
        await there.send("other", ["Rome"], remote.tasks[0], remote.messages[0].context_id)
        await until(lambda: len(remote.messages) == 2)
    result = await run.answer(None, "Oslo")
    assert (result.output, remote.texts[1:]) == ("Booked.", ["Rome"])
    (warning,) = result.warnings
    assert "was not sent" in warning and "had gone on" in warning
    assert (await run.replay()).output == "Booked."


def test_endless_questions_stay_within_the_bound(remote):
    remote.script = [state("INPUT_REQUIRED", "And?")]
    crew = crew_of(remote.url)
    result = crew.run("go", approver=lambda request: "More.")
    assert "more than 5 questions" in result.reason and result.usage.calls <= crew.check().bound.calls


@pytest.mark.parametrize(("ending", "words"), [("FAILED", "failed"), ("REJECTED", "rejected")])
async def test_a_task_that_ends_badly_is_an_error_and_a_resume_begins_another(remote, ending, words):
    remote.script = [state(ending, "Not today."), "Done."]
    crew = crew_of(remote.url)
    failed = await crew.arun("go")
    assert code(failed) == "error" and words in failed.reason and "Not today." in failed.reason
    assert (await crew.attach(failed.run).replay()).status == "failed"
    assert (await crew.attach(failed.run).resume()).output == "Done."
    assert len({each.message_id for each in remote.messages}) == 2


async def test_a_task_that_waits_for_an_approval_there_is_left_to_get_it(monkeypatch, skip_time):
    monkeypatch.setenv("DESK_TOKEN", TOKEN)
    write_desk()
    with FakeServer(clerk) as model, Serving(model, "desk.yaml", "--store", "there.db") as served:
        desk = {"url": f"{served.url}/a2a/desk", "token": "${DESK_TOKEN}"}
        await crew_of(desk).arun("Hi")  # which loads the SDK at both ends
        paying = asyncio.create_task(crew_of(desk | {"timeout": 30}).arun("PAY"))
        await until(lambda: served.statuses() == ["done", "waiting"])
        while not paying.done():  # in steps, so that it polls on the way
            skip_time(1)
            await asyncio.sleep(0.05)
        failed = await paying
        assert code(failed) == "outage"
        assert all(words in failed.reason for words in ("a person's decision", "must decide there", "`token`"))
        assert (await crew_of(desk).attach(failed.run).replay()).status == "failed"
        resumed = asyncio.create_task(crew_of(desk).attach(failed.run).resume())
        await asyncio.sleep(0.3)
        there = failed.reason.split()[-1]
        served.http.post(f"/runs/{there}/approvals/{served.ended(there)['pending'][0]['id']}", json={"approve": True})
        assert (await resumed).output == "At your service."
        assert served.statuses() == ["done", "done"]
        assert [run["title"] for run in served.http.get("/runs").json()["runs"]] == ["PAY", "Hi"]


async def test_an_unreachable_agent_is_an_outage(remote, monkeypatch):
    crew = crew_of("${AGENT_URL}")
    with closed_port() as port:
        monkeypatch.setenv("AGENT_URL", f"http://127.0.0.1:{port}")
        failed = await crew.arun("go")
    assert code(failed) == "outage" and "cannot be reached" in failed.reason
    monkeypatch.setenv("AGENT_URL", remote.url)
    remote.status = 401
    assert "check its `token`" in (await crew.attach(failed.run).resume()).reason
    remote.status = None
    assert (await crew.attach(failed.run).resume()).output == "Hello."


async def test_a_resume_after_a_timeout_attaches(remote, skip_time):
    remote.script = [held("Late.")]
    running = asyncio.create_task(crew_of({"url": remote.url, "timeout": 30}).arun("go"))
    await until(remote.polled.is_set)
    skip_time(30)
    failed = await running
    assert code(failed) == "outage" and "timeout of 30 seconds" in failed.reason
    remote.release.set()
    assert (await crew_of(remote.url).attach(failed.run).resume()).output == "Late."
    assert len(remote.messages) == 1


async def test_a_kill_in_the_middle_of_a_task_leaves_one_task(remote):
    remote.script = [held("Finished.")]
    crew = crew_of(remote.url, budget={"calls": 1})
    kill_when(remote.polled.is_set)
    remote.release.set()
    result = await crew.attach("one").resume()
    assert (result.output, result.usage.calls, len(remote.messages)) == ("Finished.", 1, 1)


async def test_a_kill_before_the_id_is_known_asks_a_person(remote):
    remote.script = [message("First.", is_held=True), "Second."]
    crew = crew_of(remote.url)
    kill_when(lambda: remote.messages)
    run = crew.attach("one")
    assert [each.kind for each in (await run.resume()).pending] == ["in_doubt"]
    assert "was not asked again" in (await run.deny()).reason
    assert (await run.resume()).status == "waiting" and len(remote.messages) == 1
    assert (await run.approve()).output == "Second."
    assert remote.messages[0].message_id == remote.messages[1].message_id


@pytest.mark.parametrize("idempotent", [None, True])
async def test_a_lost_task_is_never_begun_again_unawares(remote, idempotent):
    remote.script = [state("INPUT_REQUIRED", "Which city?"), "Booked."]
    crew = crew_of(remote.url, agent={"idempotent": idempotent})
    run = crew.attach((await crew.arun("go")).run)
    remote.handler.forgotten = remote.tasks
    result = await run.answer(None, "Oslo")
    if idempotent:
        assert result.output == "Booked." and "no longer knows" in result.warnings[0]
        assert "Which city?" in remote.texts[1] and "Oslo" in remote.texts[1]
    else:
        assert "no longer knows" in result.pending[0].reason
        assert (await run.answer(None, "By hand.")).output == "By hand." and len(remote.messages) == 1
    assert (await run.replay()).status == "done"


@pytest.mark.parametrize("first", [held("Never."), state("INPUT_REQUIRED", "Which?")], ids=["working", "asking"])
async def test_cancelling_cancels_the_remote_task_and_a_resume_begins_another(remote, first):
    remote.script = [first, "Done."]
    run = await crew_of(remote.url).start("go")
    await until(remote.polled.is_set)
    if first.__qualname__.startswith("state"):
        await run.result()
    assert (await run.cancel()).status == "cancelled" and remote.cancelled == remote.tasks
    result = await run.resume()
    result = await run.answer(None, "That.") if result.pending else result
    assert (result.output, len(remote.tasks)) == ("Done.", 2)
    assert len({each.message_id for each in remote.messages}) == 2


async def test_a_fork_leaves_its_source_s_task_alone(remote):
    remote.script = [state("INPUT_REQUIRED", "Which city?"), "For the fork.", "For the source."]
    crew = crew_of(remote.url)
    waiting = await crew.arun("go")
    source, asked = crew.attach(waiting.run), waiting.pending[0].id
    fork = await source.fork(asked)
    await fork.result()
    await fork.cancel()
    await fork.resume()
    assert (await fork.answer(None, "Rome")).output == "For the fork."
    assert (await source.answer(None, "Oslo")).output == "For the source."
    first, forked, answered = remote.messages
    assert first.task_id == answered.task_id != forked.task_id and remote.cancelled == []


def test_credentials_are_sent_and_never_stored(remote, monkeypatch):
    monkeypatch.setenv("TOKEN", "open-sesame-123\n")
    remote.script = [state("FAILED", "open-sesame-123 has expired")]
    result = crew_of({"url": remote.url, "token": "${TOKEN}", "headers": {"X-Team": "blue"}}).run("go")
    assert {(each[b"authorization"], each[b"x-team"]) for each in remote.headers} == {
        (b"Bearer open-sesame-123", b"blue")
    }
    assert "[secret] has expired" in result.reason
    assert b"open-sesame" not in b"".join(
        file.read_bytes() for file in Path(".moot").glob("moot.db*") if file.is_file()
    )


@pytest.mark.parametrize("wrap", [str, lambda text: {"detail": text}], ids=["body", "detail"])
def test_an_http_error_is_quoted_briefly_and_without_secrets(monkeypatch, wrap):
    with Site() as site:
        monkeypatch.setenv("TOKEN", "open-sesame-123")
        monkeypatch.setenv("AGENT_URL", f"{site.url}/hidden-door")
        card = {"supportedInterfaces": [{"url": f"{site.url}/rpc", "protocolBinding": "JSONRPC"}]}
        refusal = reply(wrap("open-sesame-123 is spent\nat /hidden-door " + "x" * 5000), 429)
        site.routes = {f"/hidden-door{CARD}": reply(card), "*": refusal}
        reason = crew_of({"url": "${AGENT_URL}", "token": "${TOKEN}"}).run("go").reason
    assert "HTTP 429 ([secret] is spent at [secret] xxx" in reason and len(reason) < 600


def test_nothing_goes_to_another_origin(remote):
    with Site() as other, Site() as named:
        card = {"supportedInterfaces": [{"url": f"{named.url}/rpc", "protocolBinding": "JSONRPC"}]}
        remote.card.supported_interfaces[0].url = other.url
        assert "another origin" in crew_of(remote.url).run("go").reason
        for routes in ({}, {CARD: reply(card)}):
            named.routes = routes | {"*": redirect(other.url, 307)}
            assert "another origin" in crew_of(named.url).run("go").reason
        assert other.requests == []


@pytest.mark.parametrize("answer", ["<html>", [], {"jsonrpc": "2.0", "result": {}}, {"result": {"task": {}}}])
def test_an_answer_that_is_not_a2a_is_an_outage(answer):
    with Site() as site:
        card = {"supportedInterfaces": [{"url": f"{site.url}/rpc", "protocolBinding": "JSONRPC"}]}
        site.routes = {CARD: reply(card), "*": reply(answer)}
        result = crew_of(site.url).run("go")
    assert code(result) == "outage" and f"far got no reply from {site.url}" in result.reason


async def test_private_data_waits_only_beside_untrusted_text(remote):
    assert not crew_of(remote.url, task_labels=["private"]).check().waits
    assert (await crew_of(remote.url, task_labels=["private"]).arun("go")).status == "done"
    remote.messages.clear()
    crew, _ = debate(remote.url, task_labels=["private"])
    assert [each.agent for each in crew.check().waits] == ["con"]
    waiting = await crew.arun("Salaries are fair")
    (request,), run = waiting.pending, crew.attach(waiting.run)
    assert request.kind == "approval" and len(remote.messages) == 1
    assert (await run.approve()).status == "done"
    assert request.arguments == {"to": remote.url, "message": remote.texts[1]}
    crew, _ = debate({"url": remote.url, "accept_risk": "It is ours"}, task_labels=["private"])
    assert (await crew.arun("Salaries are fair")).status == "done" and not crew.check().waits


async def test_a_denied_message_is_not_sent_and_one_approval_covers_a_repair(remote):
    remote.script = ["three", '{"count": 3}']
    crew = crew_of({"url": remote.url, "approval": "always"}, step={"output_schema": COUNT})
    run = crew.attach((await crew.arun("go")).run)
    denied = await run.deny()
    assert "denied" in denied.reason and (denied.usage.calls, remote.headers) == (0, [])
    assert (await run.replay()).status == "failed"
    await run.resume()
    assert (await run.approve()).output == {"count": 3}


def test_it_votes(remote):
    remote.script = ["Hard to say.", '{"reasoning": "It is blue.", "answer": "yes"}']
    protocol = {"type": "vote", "voters": ["far"]}
    result = load(json.dumps({"agents": {"far": {"a2a": remote.url}}, "protocol": protocol})).run("Is the sky blue?")
    assert result.raise_for_status().output["answer"] == "yes"


def test_an_eval_really_asks_it(remote):
    remote.script = [state("INPUT_REQUIRED", "Which city?"), "Booked."]
    crew_of({"url": remote.url, "approval": "always"})
    case = {"task": "go", "expect": {"contains": "Booked"}, "approvals": {"a2a": "approve", "question": "Oslo"}}
    done = moot("eval", write("trip.yaml", json.dumps({"crew": "crew.yaml", "cases": [case]})))
    assert (done.returncode, remote.texts[1:]) == (0, ["Oslo"]), done.stderr
    assert "really asks" in done.stdout + done.stderr


def test_check_follows_data_both_ways_with_no_network(remote):
    write("kit.py", "import moot\n@moot.tool(effect='act')\ndef pay(to: str) -> str:\n    'Pay.'\n")
    agents = {"far": {"a2a": remote.url}, "clerk": {"tools": [{"./kit.py:pay": {"approval": "never"}}]}}
    steps = [{"name": "ask", "agent": "far", "task": "{salary}"}, {"name": "act", "agent": "clerk"}]
    crew = {"inputs": {"salary": {"labels": ["private"]}}, "agents": agents}
    report = load(json.dumps(crew | {"protocol": {"type": "pipeline", "steps": steps}})).check()
    assert f"sent to {remote.url}, with private data from salary" in report.outside[0].reason
    assert report.unsafe[0].path == ["far's words", "clerk", "pay"] and "far" in report.mermaid()
    assert crew_of(remote.url).check().bound.calls == 8
    assert remote.headers == []


@pytest.mark.parametrize(
    ("a2a", "words"),
    [
        ("example.com", "such as https://"),
        ("https://example.com/{task}", "cannot choose"),
        ("https://me:pw@example.com", "VARIABLE"),
        ({"url": "https://example.com", "token": "abc"}, "VARIABLE"),
        ({"url": "https://example.com", "headers": {"Authorization": "abc"}}, "VARIABLE"),
    ],
)
def test_bad_settings_are_refused(a2a, words):
    with pytest.raises(CrewError, match=words):
        crew_of(a2a)


def test_what_this_machine_lacks_is_named_before_a_run(remote, monkeypatch):
    with pytest.raises(CrewError, match="TOKEN is not set"):
        crew_of({"url": remote.url, "token": "${TOKEN}"}).run("go")
    monkeypatch.setitem(sys.modules, "a2a.client", None)
    assert "pip install 'moot[a2a]'" in crew_of(remote.url).check().warnings[0]
