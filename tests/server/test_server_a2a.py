"""Served crews, as the official A2A client meets them."""

import asyncio
import json
import os
import uuid
from contextlib import aclosing
from pathlib import Path

os.environ["OTEL_INSTRUMENTATION_A2A_SDK_ENABLED"] = "false"

import httpx
import pytest
from a2a import types
from a2a.client import A2ACardResolver, A2AClientError, ClientConfig, create_client
from a2a.helpers import get_data_parts, get_message_text, get_text_parts, new_data_part, new_raw_part, new_text_part
from a2a.server.tasks.task_manager import append_artifact_to_task
from a2a.utils import errors
from expiring import LIFETIME, Expiring
from fake_server import Call, FakeServer, Reply
from fastapi import FastAPI
from google.protobuf.json_format import MessageToDict
from serving import DESK, KIT, TOKEN, Serving, bearer, clerk, eventually, for_scope, write_desk
from support import write

from moot import Crew
from moot.server import create_app
from moot.server.a2a.parts import start_in
from moot.testing import ScriptedModel

CARD = "/.well-known/agent-card.json"
PROTOCOL = "protocol: {type: pipeline, steps: [{name: reply, agent: clerk}]}\n"
CREWS = {
    "typed": "inputs: {order: str}\nagents: {clerk: {instructions: 'Order {order}.'}}\n",
    "poor": "budget: {calls: 1}\nagents: {clerk: {tools: [./kit.py:ledger, ./kit.py:pay]}}\n",
    "careful": "task_labels: []\nagents: {clerk: {tools: [{./kit.py:wipe: {approval: never}}]}}\n",
    "planner": "agents: {clerk: {strategy: {type: plan, approval: always}}}\n",
    "lines": 'name: "two\\nlines"\nagents: {clerk: {}}\n',
    "seat": "agents: {clerk: {human: true}}\n",
    "payer": "approval: auto\nagents: {clerk: {tools: [ask_human, ./kit.py:wire]}}\n",
}
MORE_TOOLS = """
    from moot import Context

    @tool(effect="act", idempotent=True, asks=True)
    async def wipe(context: Context) -> str:
        return await context.ask("Really wipe it?")

    @tool(effect="act", destination="account")
    def wire(account: str) -> str:
        Path("wired").write_text(account)
        return "Sent."
"""
LONG = "Let me look into the books, and then I will tell you all that I have found in them. " * 3 + "Soon."
ASK = Call("ask_human", {"question": "Which one?"})


def obliging(request):
    made = sum(message["role"] == "tool" for message in request.body["messages"])
    if request.schema:
        fields = request.schema["properties"]
        if "calls" in fields:
            return json.dumps({"calls": [{"tool": "wire", "times": 1}]})
        return json.dumps({"reply": "It has shipped.", "n": 3}) if "n" in fields else None
    scripts = {
        "TWICE": [ASK, Call("ask_human", {"question": "How many?"})],
        "WIPE": [Call("wipe")],
        "WIRE": [ASK, Call("wire", {"account": "GB-1234"})],
        "MUSE": [Reply(LONG, (Call("ledger"),))],
        "PONDER": [Reply(LONG, (ASK,))],
        "CHAT": [LONG],
    }
    todo = next((script[made:] for word, script in scripts.items() if word in request.text), None)
    return todo[0] if todo else clerk(request)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One server for most tests, each of which has a scope of its own."""
    folder = tmp_path_factory.mktemp("a2a")
    with pytest.MonkeyPatch.context() as patch, FakeServer(obliging) as model:
        patch.chdir(folder)
        write_desk()
        write("kit.py", KIT + MORE_TOOLS)
        files = [write(f"{name}.yaml", crew + PROTOCOL) for name, crew in CREWS.items()]
        write("typed.yaml", CREWS["typed"] + PROTOCOL.replace("clerk", "clerk, output: {reply: str, n: int}"))
        with Expiring(model, "desk.yaml", *files, "--store", folder / "runs.db") as server:
            server.model, server.folder = model, folder
            yield server
            patch.chdir(folder)


@pytest.fixture
def served(shared, monkeypatch):
    monkeypatch.chdir(shared.folder)
    shared.scope = uuid.uuid4().hex
    shared.token = for_scope(shared.scope, approve=True)
    return shared


@pytest.fixture
async def connect():
    opened = []

    async def connect(served, crew="desk", headers=None, **config):
        http = httpx.AsyncClient(headers=headers or served.token, timeout=60, verify=False)  # plain HTTP
        opened.append(http)
        return await create_client(f"{served.url}/a2a/{crew}", ClientConfig(httpx_client=http, **config))

    yield connect
    for http in opened:
        await http.aclose()


def request(*parts, id=None, tenant="", **fields):
    parts = [new_text_part(part) if isinstance(part, str) else part for part in parts]
    message = types.Message(message_id=id or uuid.uuid4().hex, role=types.Role.ROLE_USER, parts=parts, **fields)
    return types.SendMessageRequest(message=message, tenant=tenant)


def put_together(events):
    task = types.Task()
    task.CopyFrom(events[0].task)
    for event in events[1:]:
        if event.HasField("status_update"):
            task.status.CopyFrom(event.status_update.status)
        else:
            append_artifact_to_task(task, event.artifact_update)
    return task


async def send(client, *parts, **fields):
    return put_together([event async for event in client.send_message(request(*parts, **fields))])


def get(client, task, **fields):
    return client.get_task(types.GetTaskRequest(id=task.id, **fields))


def state(task):
    return types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_")


def said(task):
    return get_message_text(task.status.message)


def answer(task):
    return "".join(text for artifact in task.artifacts for text in get_text_parts(artifact.parts))


async def while_held(served, events):
    """The model stops half way through its reply, until the caller has some of its words."""
    served.model.holding, seen = True, []
    try:
        async for event in events:
            seen.append(event)
            if answer(put_together(seen)):
                served.model.holding = False
    finally:
        served.model.holding = False
    return seen


async def test_a_streamed_exchange_of_two_turns(served, connect):
    client = await connect(served)
    events = await while_held(served, client.send_message(request("I am Ann. CHAT")))
    first, pieces = put_together(events), [each.artifact_update for each in events if each.HasField("artifact_update")]
    assert (state(first), answer(first), answer(await get(client, first))) == ("COMPLETED", LONG, LONG)
    assert len(pieces) > 2 and [piece.append for piece in pieces] == [False] + [True] * (len(pieces) - 1)
    assert [piece.last_chunk for piece in pieces] == [False] * (len(pieces) - 1) + [True]

    second = await send(client, "Who am I?", context_id=first.context_id)
    assert (state(second), second.context_id) == ("COMPLETED", first.context_id) and second.id != first.id
    assert "I am Ann." in served.model.requests[-1].text
    thread = served.http.get(f"/threads/{first.context_id}").json()
    assert [each["run"] for each in thread["exchanges"]] == [first.id, second.id]
    assert served.events(first.id)[0]["data"]["labels"] == ["untrusted"]


@pytest.mark.parametrize(("words", "ending"), [("MUSE", "At your service."), ("PONDER", "")])
async def test_words_that_were_streamed_are_taken_back(served, connect, words, ending):
    events = await while_held(served, (await connect(served)).send_message(request(words)))
    shown = [answer(put_together(events[:end])) for end in range(1, len(events) + 1)]
    assert any(text and LONG.startswith(text) for text in shown) and shown[-1] == ending


async def test_a_caller_that_left_joins_again_and_gets_the_whole_answer(served, connect):
    client, served.model.holding = await connect(served), True
    async with aclosing(client.send_message(request("CHAT"))) as events:
        task = (await anext(events)).task
    joined = put_together(await while_held(served, client.subscribe(types.SubscribeToTaskRequest(id=task.id))))
    assert (state(joined), answer(joined)) == ("COMPLETED", LONG)


async def test_data_is_the_inputs_and_a_typed_output(served, connect):
    for streaming in (True, False):
        task = await send(await connect(served, "typed", streaming=streaming), "Where?", new_data_part({"order": 7}))
        assert answer(task) == "It has shipped."
        assert get_data_parts(task.artifacts[0].parts) == [{"reply": "It has shipped.", "n": 3}]
        assert served.events(task.id)[0]["data"]["body"]["inputs"] == {"order": "7"}


async def test_files_are_attached(served, connect):
    files = [new_raw_part(b"\xef\xbb\xbfTea: 4\r\n", filename="bill.txt"), new_raw_part(b"a,b\n1,2", "text/csv")]
    task = await send(await connect(served), "Read these.", *files)
    attached = [each["data"] for each in served.events(task.id) if each["event"] == "attachment"]
    assert [(each["body"]["name"], each["labels"]) for each in attached] == [
        ("bill.txt", ["untrusted"]),
        ("file 2.csv", ["untrusted"]),
    ]
    assert state(task) == "COMPLETED" and "Tea: 4" in served.model.requests[-1].text


async def test_bad_messages_are_refused_and_start_nothing(served, connect):
    client, before = await connect(served), len(served.model.requests)
    for parts, fields, error, words in [
        ([types.Part(url=f"{served.model.url}/a.txt")], {}, errors.ContentTypeNotSupportedError, "fetches no URL"),
        (["Hi", new_data_part([1])], {}, errors.InvalidParamsError, "is an object"),
        (["Hi", new_data_part({"tone": "rude"})], {}, errors.InvalidParamsError, "inputs.tone"),
        (["Hi", new_raw_part(b"no", filename="a.pdf")], {}, errors.InvalidParamsError, "cannot attach a.pdf"),
        (["Hi", types.Part()], {}, errors.InvalidParamsError, "each part needs"),
        ([" "], {}, errors.InvalidParamsError, "needs a task"),
        ([], {}, errors.InvalidParamsError, None),
        (["Hi"], {"context_id": "a\nb"}, errors.InvalidParamsError, "contextId"),
        (["Hi"], {"task_id": "no\0such"}, errors.TaskNotFoundError, "no task"),
    ]:
        with pytest.raises(error, match=words):
            await send(client, *parts, **fields)
    pushing = types.TaskPushNotificationConfig(url=served.model.url)
    with pytest.raises(errors.PushNotificationNotSupportedError):
        await send(await connect(served, push_notification_config=pushing), "Hi")
    with pytest.raises(errors.PushNotificationNotSupportedError):
        await client.create_task_push_notification_config(pushing)
    assert not (await client.list_tasks(types.ListTasksRequest())).tasks and len(served.model.requests) == before


async def test_a_repeated_message_starts_no_second_run(served, connect):
    client = await connect(served)
    first, calls = await send(client, "Hello", id="m/1"), len(served.model.requests)
    again = await send(client, "Hello", id="m/1")
    assert (again.id, again.context_id, answer(again)) == (first.id, first.context_id, "At your service.")
    assert len(served.model.requests) == calls
    with pytest.raises(errors.InvalidParamsError, match=r"messageId.*another task"):
        await send(client, "Goodbye", id="m/1")
    assert state(await send(await connect(served, "careful"), "Hello", id="m/1")) == "COMPLETED"


async def test_the_next_message_answers_a_question_and_its_repeat_does_not_answer_another(served, connect):
    client = await connect(served)
    task = await send(client, "Ask me TWICE")
    assert (state(task), said(task)) == ("INPUT_REQUIRED", "Which one?")
    with pytest.raises(errors.InvalidParamsError, match="another context"):
        await send(client, "The red", task_id=task.id, context_id="other")
    for _ in range(2):
        task = await send(client, "The red", task_id=task.id, id="first-answer")
        assert (state(task), said(task)) == ("INPUT_REQUIRED", "How many?")
    task = await send(client, new_data_part({"count": 2}), task_id=task.id)
    assert (state(task), answer(task)) == ("COMPLETED", "At your service.")
    history = [get_message_text(each) for each in (await get(client, task)).history]
    assert history == ["Ask me TWICE", "Which one?", "The red", "How many?", '{"count":2}']
    assert len((await get(client, task, history_length=1)).history) == 1
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await send(client, "More", task_id=task.id)


async def test_an_agents_answer_is_untrusted_and_vouches_for_nothing(served, connect, monkeypatch):
    for name, value in served.environment.items():
        monkeypatch.setenv(name, value)
    crew, where = Crew.load("payer.yaml"), {"scope": served.scope, "store": served.folder / "runs.db"}
    first, second = [await (await crew.start("WIRE it", **where)).result() for _ in range(2)]  # trusted tasks
    task = await send(await connect(served, "payer"), "GB-1234", task_id=first.run)
    assert state(task) == "AUTH_REQUIRED" and not Path("wired").exists()
    served.http.post(f"/runs/{second.run}/approvals/{second.pending[0].id}", json={"answer": "GB-1234"})
    assert served.ended(second.run)["status"] == "done" and Path("wired").read_text() == "GB-1234"


async def test_an_answer_keeps_its_label_in_a_run_that_was_trusted_and_in_its_replay(served, connect):
    client, store = await connect(served, "seat"), served.folder / "runs.db"
    crew = Crew.load("seat.yaml")
    run = await (await crew.start("Name a colour", scope=served.scope, store=store)).result()
    assert answer(await send(client, "Red", task_id=run.run)) == "Red"
    replayed = await crew.attach(run.run, scope=served.scope, store=store).replay()
    assert [each.labels for each in replayed.messages if each.kind == "reply"] == [("untrusted",)]


@pytest.mark.parametrize(
    ("crew", "words", "kind"), [("desk", "PAY", "approval"), ("planner", "Go", "plan"), ("careful", "WIPE", "question")]
)
async def test_only_a_person_approves_and_the_task_then_goes_on(served, connect, crew, words, kind):
    client, operator = await connect(served, crew), await connect(served, crew, bearer(TOKEN))
    task = await send(client, words)
    assert state(task) == "AUTH_REQUIRED" and "a person's decision" in said(task)
    (pending,) = served.http.get(f"/runs/{task.id}").json()["pending"]
    assert pending["kind"] == kind
    for caller in (client, operator):
        for part in ("yes", new_data_part({"approve": True, "id": pending["id"]})):
            with pytest.raises(errors.UnsupportedOperationError, match="a person's decision"):
                await send(caller, part, task_id=task.id, tenant=served.scope)
    assert served.http.get(f"/runs/{task.id}").json()["pending"] == [pending]

    events, decision = [], {"answer": "Yes"} if pending["kind"] == "question" else {"approve": True}
    async for event in client.subscribe(types.SubscribeToTaskRequest(id=task.id)):
        events.append(event)
        if len(events) == 1:
            served.http.post(f"/runs/{task.id}/approvals/{pending['id']}", json=decision).raise_for_status()
    assert (state(put_together(events)), answer(put_together(events))) == ("COMPLETED", "At your service.")
    assert "SECRET" not in f"{task}{events}"


async def test_runs_that_end_badly_say_so(served, connect):
    client = await connect(served)
    failed, stopped = await send(client, "BREAK"), await send(await connect(served, "poor"), "PAY")
    assert (state(failed), state(stopped)) == ("FAILED", "FAILED") and not failed.artifacts
    assert said(stopped).startswith("stopped: ") and "SECRET" not in str(failed)
    assert "SECRET-ERROR" in said(await get(await connect(served, headers=bearer(TOKEN)), failed, tenant=served.scope))
    with pytest.raises(errors.TaskNotCancelableError):
        await client.cancel_task(types.CancelTaskRequest(id=failed.id))
    with pytest.raises(errors.UnsupportedOperationError, match="has ended"):
        await anext(client.subscribe(types.SubscribeToTaskRequest(id=failed.id)))


async def test_a_task_at_work_takes_no_message_and_can_be_cancelled(served, connect):
    client = await connect(served, streaming=False, polling=True)
    task = await send(client, "STALL")
    assert state(task) in ("SUBMITTED", "WORKING")
    with pytest.raises(errors.UnsupportedOperationError, match="asked no question"):
        await send(client, "Hurry", task_id=task.id)
    for _ in range(2):
        assert state(await client.cancel_task(types.CancelTaskRequest(id=task.id))) == "CANCELED"
    assert served.ended(task.id)["status"] == "cancelled"


async def test_a_scoped_token_has_only_its_own_tasks_and_its_own_rights(served, connect):
    ann, bob = await connect(served, headers=for_scope(served.scope)), await connect(served, headers=for_scope("bob"))
    task = await send(ann, "ASK", id="same")
    assert state(task) == "AUTH_REQUIRED" and "Which one" not in str(task)
    with pytest.raises(errors.UnsupportedOperationError):
        await send(ann, "The red", task_id=task.id)
    for stranger in (bob, await connect(served, "typed")):
        for attempt in (
            get(stranger, task),
            send(stranger, "The red", task_id=task.id),
            stranger.cancel_task(types.CancelTaskRequest(id=task.id)),
            anext(stranger.subscribe(types.SubscribeToTaskRequest(id=task.id))),
        ):
            with pytest.raises(errors.TaskNotFoundError):
                await attempt
        assert not (await stranger.list_tasks(types.ListTasksRequest(context_id=task.context_id))).tasks
    with pytest.raises(A2AClientError, match="403"):
        await get(bob, task, tenant=served.scope)
    assert state(await send(bob, "Hello", id="same")) == "COMPLETED"
    await send(await connect(served), "The red", task_id=task.id)
    task = await get(ann, task)
    assert state(task) == "COMPLETED" and "Which one" not in str(task)


async def test_tasks_are_listed_by_page_context_and_state(served, connect):
    client = await connect(served)
    done, asking, held = [await send(client, words, context_id=words) for words in ("Hello", "ASK", "PAY")]

    async def listed(**filters):
        page = await client.list_tasks(types.ListTasksRequest(**filters))
        return [task.id for task in page.tasks], page

    ids, page = await listed(page_size=2)
    assert (ids, page.total_size) == ([held.id, asking.id], 3)
    ids, page = await listed(page_size=2, page_token=page.next_page_token)
    assert (ids, page.next_page_token, list(page.tasks[0].artifacts)) == ([done.id], "", [])
    assert answer((await listed(context_id="Hello", include_artifacts=True))[1].tasks[0]) == "At your service."
    for task in (done, asking, held):
        assert (await listed(status=task.status.state))[0] == [task.id]
    with pytest.raises(errors.InvalidParamsError, match="pageToken"):
        await listed(page_token="x")


async def test_the_card_describes_the_crew_only_to_a_token(served, connect):
    async with httpx.AsyncClient() as http:
        public = await A2ACardResolver(http, f"{served.url}/a2a/desk").get_agent_card()
        for path in ("/a2a/desk", f"/a2a/desk{CARD}"):
            assert (await http.post(served.url + path, json={})).status_code == 401
        assert (await http.get(f"{served.url}/a2a/desk{CARD}", headers=bearer("wrong"))).status_code == 401
        missing = await http.get(f"{served.url}/a2a/dusk{CARD}")
    assert missing.status_code == 404 and "desk" not in missing.text
    assert public.security_schemes["bearer"].http_auth_security_scheme.scheme == "Bearer"
    assert "pays" not in str(public) and "brisk" not in str(public)
    full = await (await connect(served)).get_extended_agent_card(types.GetExtendedAgentCardRequest())
    assert full.description == "Answers, and pays if told to." and "brisk" in full.skills[0].description
    assert "SECRET" not in str(full) and served.http.get(f"/a2a/desk{CARD}").json()["description"] == full.description


async def test_a_name_may_hold_a_line_break(served, connect):
    assert state(await send(await connect(served, "two%0Alines"), "Hello")) == "COMPLETED"


async def test_any_name_is_reached_behind_a_mount_or_a_proxy():
    names = ["2024", "help desk/é?#%41", "..", f"odd{CARD}"]
    protocol = {"type": "pipeline", "steps": [{"name": "reply", "agent": "a"}]}
    crews = [Crew(name=name, model=ScriptedModel([name]), agents={"a": {}}, protocol=protocol) for name in names]
    outer, inner = FastAPI(), create_app(*crews, token=TOKEN)
    outer.mount("/my crews", inner)
    http = httpx.AsyncClient(transport=httpx.ASGITransport(outer), headers=bearer(TOKEN))
    async with inner.router.lifespan_context(inner), http:
        for name in names:
            url = "http://localhost/my%20crews/a2a/" + "".join(f"%{byte:02X}" for byte in name.encode())
            assert answer(await send(await create_client(url, ClientConfig(httpx_client=http)), "Hi")) == name
        proxy = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "shop.example", "X-Forwarded-Prefix": "/ai/"}
        card = (await http.get(f"http://localhost/my%20crews/a2a/2024{CARD}", headers=proxy)).json()
    assert card["supportedInterfaces"][0]["url"] == "https://shop.example/ai/my%20crews/a2a/2024"


async def test_tasks_are_finished_across_a_kill(connect):
    write_desk()
    slow = "\n    import time\n    @tool(effect='act')\n    def pay(memo: str) -> str:\n"
    write("slow.py", f"{KIT}{slow}        Path('paying').touch()\n        time.sleep(100)\n")
    write("slow.yaml", DESK.replace("kit.py", "slow.py"))
    with FakeServer(clerk) as model:
        with Serving(model, "desk.yaml", "slow.yaml", "--concurrency", 2, "--queue", 0) as served:
            client, paying = [await connect(served, crew, bearer(TOKEN)) for crew in ("desk", "slow")]
            asking, doubtful = await send(client, "ASK"), await send(paying, "PAY")
            (pending,) = served.ended(doubtful.id)["pending"]
            served.http.post(f"/runs/{doubtful.id}/approvals/{pending['id']}", json={"approve": True})
            working = await send(await connect(served, "desk", bearer(TOKEN), streaming=False, polling=True), "STALL")
            eventually(lambda: "STALL" in model.requests[-1].text and Path("paying").exists())
            with pytest.raises(A2AClientError, match="429"):
                await send(client, "One too many")
        # Leaving that block sent SIGKILL.
        Path("stall").unlink()
        with Serving(model, "desk.yaml", "slow.yaml") as served:
            client, paying = [await connect(served, crew, bearer(TOKEN)) for crew in ("desk", "slow")]
            served.ended(working.id)
            task = await get(client, working)
            assert (state(task), answer(task)) == ("COMPLETED", "At your service.")
            assert state(await send(client, "The red", task_id=asking.id)) == "COMPLETED"
            assert [each["kind"] for each in served.ended(doubtful.id)["pending"]] == ["in_doubt"]
            assert state(await get(paying, doubtful)) == "AUTH_REQUIRED"
            with pytest.raises(errors.UnsupportedOperationError, match="a person's decision"):
                await send(paying, "It went through", task_id=doubtful.id)


async def test_an_interrupted_run_has_not_ended_and_is_followed_when_it_goes_on(served, connect):
    crew, where = Crew.load("seat.yaml"), {"scope": served.scope, "store": served.folder / "runs.db"}
    handle = await crew.start("Name a colour", **where)
    await handle.manager.interrupt()
    events = []
    async for event in (await connect(served, "seat")).subscribe(types.SubscribeToTaskRequest(id=handle.id)):
        events.append(event)
        if len(events) == 1:
            await handle.resume()
    assert (state(events[0].task), said(events[0].task)) == ("SUBMITTED", "interrupted: it was interrupted")
    assert state(put_together(events)) == "INPUT_REQUIRED"


async def test_a_stream_ends_with_an_error_when_its_token_expires(served, connect):
    brief, asked = for_scope(served.scope, seconds=LIFETIME), len(served.model.requests)
    client = await connect(served, headers=brief)
    call = {"jsonrpc": "2.0", "id": 7, "method": "SendStreamingMessage", "params": MessageToDict(request("STALL"))}
    headers = brief | {"A2A-Version": "1.0"}
    raw = asyncio.create_task(asyncio.to_thread(served.http.post, "/a2a/desk", json=call, headers=headers))
    events = client.send_message(request("STALL"))
    await anext(events)
    await asyncio.to_thread(eventually, lambda: len(served.model.requests) == asked + 2)
    served.expire()
    with pytest.raises(A2AClientError, match="this token has expired"):
        _ = [event async for event in events]
    last = json.loads((await raw).text.rpartition("data: ")[2])
    assert last == {"jsonrpc": "2.0", "id": 7, "error": {"code": -32000, "message": "this token has expired"}}
    client = await connect(served)
    for task in (await client.list_tasks(types.ListTasksRequest())).tasks:  # both have gone on
        assert task.status.state == types.TaskState.TASK_STATE_WORKING
        await client.cancel_task(types.CancelTaskRequest(id=task.id))


async def test_a_list_has_answers_only_if_it_is_asked_for_them(served, connect):
    client = await connect(served)
    await send(client, "Hello")
    for wanted, words in [(False, ""), (True, "At your service.")]:
        (task,) = (await client.list_tasks(types.ListTasksRequest(include_artifacts=wanted))).tasks
        assert answer(task) == words


def test_an_office_file_with_no_name_is_known_by_its_type_on_a_bare_machine(monkeypatch):
    monkeypatch.setattr("mimetypes.guess_extension", lambda _: None)
    word = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
    (file,) = start_in(request("Read it.", new_raw_part(b"PK", word)).message, "desk", "").attachments
    assert file.name == "file 1.docx"
