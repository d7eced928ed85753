"""Every protocol in a seeded storm of faults, in each wire format. `SEEDS=100` makes it a long one."""

import asyncio
import json
import os
import random
import re
from collections import Counter

import pytest
from aiohttp import web
from fake_server import APIS, FakeServer, Fault, Reply, Status
from fake_server.server import SCHEMA_IN_PROMPT
from support import example

from moot import Crew
from moot.core.messages import plain

SEEDS = range(int(os.environ.get("SEEDS", 4)))
DRAFT = {"name": "draft", "agent": "b", "review": {"by": "c", "rounds": 2}}
PROTOCOLS = {
    "debate": {"debaters": ["a", "b"], "sides": {"a": "for", "b": "against"}, "judge": "c"},
    "pipeline": {"steps": [{"name": "facts", "agent": "a", "output": {"point": "str"}}, DRAFT]},
    "hierarchy": {"manager": "a", "workers": ["b", "c"]},
    "vote": {"voters": ["a", "b", "c"]},
    "chat": {"members": ["a", "b"], "next": "c", "ended_by": "b", "max_turns": 4},
}
WHOLE = "BEGIN, and after a good many words that a broken stream would cut short, END"
TORN = "BEGIN, and after"


class Stalling(str):
    """A reply that stops half way, with the connection left open."""


class Storm(FakeServer):
    """Each fault follows from the prompt and the attempt, so the order of arrival changes nothing."""

    def __init__(self):
        super().__init__(self.answer)
        self.raging, self.attempts, self.dealt = True, Counter(), 0

    def answer(self, request):
        case = re.search(r"Case \w+-\d+", request.text)[0]
        self.attempts[request.text] += 1
        chance = random.Random(f"{request.api} {request.text} {self.attempts[request.text]}")
        sound, torn = WHOLE, TORN
        if SCHEMA_IN_PROMPT in request.text:
            schema, _ = json.JSONDecoder().raw_decode(request.text.rpartition(SCHEMA_IN_PROMPT)[2])
            sound, torn = (json.dumps(example(schema, text)) for text in (WHOLE, TORN))
            sound = sound.replace("true", chance.choice(["true", "false", "false"]))  # a reviewer may say no
        again = "Your reply was cut off" in request.text  # a long-winded model stays so
        if not self.raging or chance.random() > (0.8 if again else 0.4 if is_wild(case) else 0.25):
            return sound
        self.dealt += 1
        if again:
            return Reply(torn, stop="length")
        faults = [Status(429, headers={"Retry-After": "0"}), Status(500), b"", b"[]"]
        faults += [*Fault, Stalling(sound)] if is_wild(case) else [each for each in Fault if each is not Fault.STALL]
        drafts = [Reply(None), " \n", *[Reply(torn, stop="length")] * 3]
        drafts += [sound[:-9], '{"other": 1}'] * (sound != WHOLE)
        return chance.choice(chance.choice([faults, drafts]))

    def _reply(self, request, item):
        return Reply(WHOLE) if isinstance(item, Fault) else super()._reply(request, item)

    async def _send(self, http, content, stream, item):
        if not isinstance(item, Stalling):
            return await super()._send(http, content, stream, item)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream" if stream else "application/json"})
        await response.prepare(http)
        await response.write(content[: len(content) // 2])
        return await asyncio.Future()


def is_wild(case):
    """Only these meet stalls, and so need a short timeout, which a busy machine can also set off."""
    return int(case.partition("-")[2]) % 2


def crew_of(case, model):
    protocol = case.split()[1].partition("-")[0]
    agents = {name: {"instructions": f"{case}. You are {name}."} for name in "abc"}
    return Crew(model=model, agents=agents, protocol={"type": protocol, **PROTOCOLS[protocol]})


def is_whole(value):
    return "BEGIN" not in json.dumps(plain(value)).replace(WHOLE, "") and value not in (None, "")


def check_done(result):
    """Whatever was taken for an answer is whole, or else a warning says that it is not."""
    warnings = "\n".join(result.warnings)
    replies = {message.step: message.body for message in result.messages if message.kind == "reply"}
    for step, body in replies.items():
        assert is_whole(body) or f"at '{step}' was cut off" in warnings
    assert is_whole(result.output) or "cut off" in warnings
    for task in (message for message in result.messages if message.kind == "task" and message.step):
        assert task.step in replies or f"assignment {task.step.removeprefix('work/')} failed" in warnings
    reviews = [plain(body) for step, body in replies.items() if "review" in step]
    assert not reviews or reviews[-1]["approved"] or "approve" in warnings
    assert not result.reason and not result.missing


@pytest.mark.parametrize("streamed", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("api", APIS)
async def test_each_run_ends_in_a_true_status(api, streamed, monkeypatch, record_property):
    monkeypatch.setattr("moot.models.backoff.FIRST_BACKOFF", 0.001)
    cases, few = [f"Case {protocol}-{seed}" for seed in SEEDS for protocol in PROTOCOLS], asyncio.Semaphore(20)

    async def play(case):
        model = storm.model(api, timeout=0.2 if is_wild(case) else 60, retries=1)
        async with few:
            handle = await crew_of(case, model).start("Should we?")
            async for _ in handle.stream(kinds=[], deltas=streamed):
                pass
            return await handle.result()

    with Storm() as storm:
        results = await asyncio.gather(*map(play, cases))
        assert {request.body.get("stream", False) for request in storm.requests} == {streamed}
        storm.raging = False
        for case, result in zip(cases, results, strict=True):
            handle = crew_of(case, storm.model(api)).attach(result.run)
            assert plain(await handle.result()) == plain(result), case
            if result.status != "done":
                assert result.status == "failed" and result.missing, case
                assert re.search("got no reply from|gave no usable reply", result.reason), case
                result = await handle.resume()
                assert result.status == "done", case
            check_done(result)
        assert not [request.refused for request in storm.requests if request.refused]

    endings = Counter(result.status + " with a warning" * bool(result.warnings) for result in results)
    record_property("storm", {"requests": len(storm.requests), "faults": storm.dealt, **endings})
    assert {result.status for result in results} == {"done", "failed"}
