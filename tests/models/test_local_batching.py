"""Calls that share a local model: one batch, one reading of a shared prompt, and a context that grows with need."""

import os
from itertools import pairwise
from typing import Literal

import pytest
from pydantic import Field, create_model
from support import bodies

from moot import Crew, Runtime
from moot.models.local.weights import find_weights

pytestmark = pytest.mark.slow


@pytest.fixture
def runtime(monkeypatch):
    """One whose contexts start small, so that short prompts outgrow them."""
    monkeypatch.setattr("moot.models.local.context.FIRST_SIZE", 256)
    monkeypatch.setattr("moot.models.local.provider.USUAL_REPLY_TOKENS", 16)
    with Runtime(":memory:") as runtime:
        yield runtime


def fan_out(items, digits, instructions="", **settings):
    """A crew that makes a call for each item at once. A reply has three tokens for each of its digits."""
    reply = create_model("Digits", digits=(list[Literal[1, 2]], Field(min_length=digits, max_length=digits)))
    return Crew(
        model={"name": f"local:{find_weights('tiny')}", "temperature": 0, **settings},
        agents={"solo": {"instructions": instructions}},
        protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "solo", "for_each": items, "output": reply}]},
    )


def server_of(runtime):
    [context] = runtime.resources.pool.shared.values()
    return context.server


@pytest.mark.parametrize(("concurrency", "together"), [(None, True), (1, False)])
async def test_parallel_calls_are_written_together_unless_concurrency_says_not(concurrency, together):
    crew = fan_out(["a", "b", "c"], digits=8, concurrency=concurrency)
    with Runtime(":memory:") as runtime:
        steps = [m.step async for m in crew.stream("Count.", deltas=True, runtime=runtime) if m.kind == "delta"]

    changes = sum(before != after for before, after in pairwise(steps))
    assert changes > 6 if together else changes == 2


def test_a_start_that_parallel_calls_share_is_read_once_and_leaves_no_file():
    crew = fan_out(["a", "b", "c"], digits=1, instructions="Be brief. " * 50)
    with Runtime(":memory:") as runtime:
        result = crew.run("Count.", runtime=runtime).raise_for_status()
        folder = server_of(runtime).slot_folder
        assert not list(folder.iterdir())

    assert sorted(reply.cache_read_tokens > 150 for reply in bodies(result, "model_reply")) == [False, True, True]
    assert not folder.exists()


def test_the_context_grows_only_when_needed_and_long_prompts_take_turns_in_its_window(runtime):
    fan_out(["a"], digits=1, context_window=768).run("Count.", runtime=runtime).raise_for_status()
    assert server_of(runtime).context_size == 256

    items = [f"{word} " * 300 for word in ("cat", "dog", "cow")]
    result = fan_out(items, digits=1, context_window=768).run("Count.", runtime=runtime)
    assert (result.status, result.usage.calls, result.warnings) == ("done", 3, [])
    assert result.usage.input_tokens > server_of(runtime).context_size == 768


@pytest.mark.parametrize("items", [["a"], ["a", "b"]])
def test_a_reply_that_outgrows_the_context_is_still_written_whole(items, runtime):
    result = fan_out(items, digits=60, context_window=512, retries=0).run("Count.", runtime=runtime)

    assert (result.status, result.usage.calls) == ("done", len(items))
    assert all(reply.usage.tokens > 256 for reply in bodies(result, "model_reply"))


async def test_a_stream_that_outgrows_the_context_is_seen_to_start_again(runtime):
    stream = fan_out(["a"], digits=60, context_window=512).stream("Count.", deltas=True, runtime=runtime)
    first, second = [message.body async for message in stream if message.kind == "model_reply"]

    assert "needs more room" in first.error
    assert second.stop == "end" and second.usage.tokens > 256


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_threads_follow_the_cores_that_the_process_may_use():
    from moot.models.local.llama import _count_cores

    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert _count_cores() <= 1
    finally:
        os.sched_setaffinity(0, allowed)
