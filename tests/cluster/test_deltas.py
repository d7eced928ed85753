"""Text reaches a caller as it is written, though the run is on a worker."""

import asyncio
import signal

import psycopg
import pytest
from fake_server import Call, Fault, Reply
from serving import Serving, eventually

from moot import Crew, Runtime, Withdrawn

STORY = " ".join(f"Sheep {number} crossed." for number in range(40))


def shown(pieces):
    text = ""
    for piece in pieces:
        text = "" if isinstance(piece, Withdrawn) else text + piece
    return text


def with_deltas_joined(messages):
    """Each message's kind, with the text of the deltas in their place."""
    outline = [""]
    for message in messages:
        if message.kind == "delta":
            outline[-1] += message.body
        elif message.kind != "status":
            outline += [message.kind, ""]
    return [each for each in outline if each]


@pytest.fixture
async def runtime(cluster):
    async with Runtime() as runtime:
        yield runtime


async def test_deltas_come_whole_and_in_their_place_and_are_not_stored(cluster, server, runtime):
    long = 'Mäh \0 🐑 "so" \\ ' * 3000 + "end"  # several notifications' worth
    script = [Reply("Stamping it.", calls=(Call("stamp"),)), long]
    cluster.start_workers(1)
    crew, outlines = Crew.load("desk.yaml"), []
    async with Runtime(temporal=False) as here:
        for where in (here, runtime):
            server.script = list(script)
            messages = [each async for each in crew.stream("Go", deltas=True, runtime=where)]
            outlines.append(with_deltas_joined(messages))
    assert outlines[1] == outlines[0] and {"Stamping it.", long} < set(outlines[1])
    assert sum(each.kind == "delta" for each in messages) < len(long) / server.piece / 10
    stored = await crew.attach(messages[0].run, runtime=runtime).result()
    assert [each for each in messages if each.kind != "delta"] == list(stored.messages)


async def test_a_model_streams_only_for_a_caller_who_may_listen(cluster, server, runtime):
    server.script = lambda request: STORY
    cluster.start_workers(1)
    crew, heard = Crew.load("desk.yaml"), []
    await crew.arun("Go", runtime=runtime)
    assert [each async for each in crew.stream("Go", runtime=runtime)]
    await crew.arun("Go", runtime=runtime, on_delta=heard.append)
    assert [bool(request.body.get("stream")) for request in server.requests] == [False, False, True]
    assert "".join(each.body for each in heard) == STORY


async def test_a_late_listener_in_another_runtime_gets_the_start_of_the_reply(cluster, server, runtime):
    server.script, server.holding = [STORY], True
    cluster.start_workers(1)
    crew = Crew.load("desk.yaml")
    handle = await crew.start("Go", runtime=runtime)
    early = handle.stream_text()
    first = await anext(early)
    async with Runtime(temporal=False) as other:
        late = crew.attach(handle.id, runtime=other).stream(kinds=["delta"])
        start = await anext(late)
        server.holding = False
        assert start.body + "".join([each.body async for each in late]) == STORY
    assert first != STORY and first + "".join([piece async for piece in early]) == STORY


async def test_a_run_that_waited_for_a_worker_is_streamed_from_its_first_call(cluster, server, runtime):
    server.script = lambda request: STORY
    cluster.start_workers(1)
    crew = Crew.load("desk.yaml")
    await crew.arun("Go", runtime=runtime)
    cluster.stop_workers()
    starting = asyncio.create_task(asyncio.to_thread(cluster.start_workers, 1))
    assert "".join([each.body async for each in crew.stream("Go", kinds=["delta"], runtime=runtime)]) == STORY
    await starting


async def test_text_is_neither_doubled_nor_lost_by_a_retry(cluster, server, runtime):
    server.script, server.piece = [Fault.UNFINISHED, STORY], 1
    cluster.start_workers(1)
    pieces = [piece async for piece in Crew.load("desk.yaml").stream_text("Go", runtime=runtime)]
    assert shown(pieces) == STORY and "words".startswith(pieces[0]) and isinstance(pieces[1], Withdrawn)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
async def test_text_is_neither_doubled_nor_lost_when_the_worker_is(cluster, server, runtime, fault):
    server.script, server.holding = [STORY, STORY + STORY], True
    (lost,) = cluster.start_workers(1)
    stream = Crew.load("desk.yaml").stream_text("Go", runtime=runtime)
    pieces = [await anext(stream)]
    lost.send_signal(fault)
    await asyncio.to_thread(cluster.start_workers, 1)
    while len(shown(pieces)) < len(STORY) * 0.75:  # which only the second reply reaches before it is held
        pieces.append(await anext(stream))
    lost.send_signal(signal.SIGCONT)
    server.holding = False
    pieces += [piece async for piece in stream]
    assert "".join(pieces) == STORY + STORY


async def test_text_catches_up_after_every_connection_is_lost(cluster, server, runtime):
    server.script, server.holding = [STORY], True
    cluster.start_workers(1)
    deltas = []
    handle = await Crew.load("desk.yaml").start("Go", runtime=runtime, on_delta=deltas.append)
    stream = handle.stream_text()
    first = await anext(stream)
    with psycopg.connect(cluster.store, autocommit=True) as db:
        db.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'moot'")
    server.holding = False
    assert first + "".join([piece async for piece in stream]) == STORY
    await handle.result()
    assert deltas and STORY.startswith("".join(each.body for each in deltas))


def test_each_of_the_servers_streams_has_text_before_the_reply_is_complete(cluster, server):
    server.script = lambda request: STORY
    cluster.start_workers(1)
    said = {"role": "user", "content": "Go"}
    a2a = {"message": {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Go"}]}}
    ag_ui = {"threadId": "t", "runId": "r", "messages": [said | {"id": "m"}], "tools": [], "context": []}
    posts = {
        "/v1/chat/completions": {"model": "desk", "messages": [said], "stream": True},
        "/v1/responses": {"model": "desk", "input": "Go", "stream": True},
        "/ag-ui/desk": ag_ui | {"state": {}, "forwardedProps": {}},
        "/a2a/desk": {"jsonrpc": "2.0", "id": 1, "method": "SendStreamingMessage", "params": a2a},
    }

    def check(method, path, body=None):
        with serving.http.stream(method, path, json=body, headers={"A2A-Version": "1.0"}) as response:
            lines = response.iter_lines()
            assert "Sheep 39" not in next(line for line in lines if "Sheep" in line), path
            server.holding = False
            assert "39" in "".join(lines), path
        server.holding = True

    server.holding, server.piece = True, 17
    with Serving(server, "desk.yaml") as serving:
        for path, body in posts.items():
            check("POST", path, body)
        for path in ("/runs/{}/messages?deltas=true", "/runs/{}/text", "/viewer/runs/{}/tree"):
            calls, run = len(server.requests), serving.start("Go")
            eventually(lambda calls=calls: len(server.requests) > calls)
            check("GET", path.format(run))
