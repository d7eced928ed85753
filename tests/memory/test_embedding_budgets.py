"""A run pays for its calls of a hosted embedding model."""

import asyncio

import pytest
from fake_server import FakeServer, Status
from support import bodies, obliging, solo, write

from moot import Crew
from moot.testing import ScriptedModel, call
from moot.views.tree import Tree

PRICE = {"input": 1000, "output": 0}  # a tenth of a cent for each token
PASSAGE = "cats purr " * 30


@pytest.fixture
def server():
    write("docs/0.md", PASSAGE)
    with FakeServer() as server:
        server.embedding.models = {"animal": ["cats", "dogs"]}
        yield server


def librarian(server, script=obliging, price=PRICE, budget=None, **memory):
    embeddings = {"name": "openai:animal", "base_url": f"{server.url}/v1", "price": price}
    return solo(ScriptedModel(script), budget=budget, memory={"knowledge": "docs", "embeddings": embeddings} | memory)


def fill_folder(files):
    for number in range(files):
        write(f"docs/{number}.md", PASSAGE)


def embedded(result):
    return [body["input_tokens"] for body in bodies(result, "embedding_reply")]


async def test_indexing_and_queries_show_in_tokens_and_dollars_but_are_no_calls(server):
    fill_folder(130)
    crew = librarian(server)
    first, second = [await crew.arun("cats", budget={"calls": 1}) for _ in range(2)]
    for result, requests in (first, 4), (second, 1):
        (reply,) = bodies(result, "model_reply")
        assert (result.status, result.usage.calls, len(embedded(result))) == ("done", 1, requests)
        assert result.usage.input_tokens == reply.usage.input_tokens + sum(embedded(result))
        assert result.usage.usd == pytest.approx(sum(embedded(result)) / 1000)
    assert sum(embedded(first)) > 130 * len(PASSAGE.split())
    assert (await crew.attach(first.run).result()).usage == first.usage
    sent = len(server.embedding.embedded)
    assert (await crew.attach(first.run).replay()).status == "done" and len(server.embedding.embedded) == sent


@pytest.mark.parametrize(("limit", "amount"), [("tokens", 8000), ("usd", 8)])
async def test_a_budget_that_cannot_pay_for_indexing_stops_the_run_and_a_resume_goes_on(server, limit, amount):
    fill_folder(192)  # three requests, of about 6,500 tokens each
    crew = librarian(server)
    stopped = await crew.arun("cats", budget={limit: amount})
    ending = bodies(stopped, "status")[-1]
    assert (stopped.status, ending.code, ending.limit.key) == ("stopped", "budget", limit)
    assert f"resume with a higher '{limit}'" in stopped.reason and len(server.embedding.embedded) == 64
    assert "cannot cover the embedding of more text" in stopped.reason
    again = await crew.attach(stopped.run).resume()
    assert (again.status, again.usage, len(server.embedding.embedded)) == ("stopped", stopped.usage, 64)
    further = await crew.attach(stopped.run).resume(budget={limit: 2 * amount})
    assert (further.status, further.usage.tokens) == ("stopped", 2 * stopped.usage.tokens)
    done = await crew.attach(stopped.run).resume(budget={limit: 10 * amount})
    assert (done.status, len(server.embedding.embedded)) == ("done", 192 + 1)
    assert done.usage.usd == pytest.approx(sum(embedded(done)) / 1000)


async def test_an_agent_pays_for_its_own_searches_and_not_for_indexing(server):
    script = [call("search_knowledge", query="dogs " * 60), "ok"]
    crew = librarian(server, script, budget={"usd": 0.05})
    stopped = await crew.arun("cats")
    assert stopped.status == "stopped" and "'solo.usd'" in stopped.reason and stopped.usage.usd > 0.05
    assert not any("dogs" in text for _, text in server.embedding.embedded)
    done = await crew.attach(stopped.run).resume(budget={"solo.usd": 1})
    assert done.output == "ok" and "cats purr" in bodies(done, "tool_result")[-1].text


async def test_memories_are_paid_for_and_a_fork_does_not_pay_for_its_past(server):
    crew = librarian(server, knowledge=[], episodic=True)
    await crew.arun("cats")
    second = await crew.arun("dogs")
    assert len(embedded(second)) == 2  # the first run's episode, and the query
    (asked,) = [message for message in second.messages if message.kind == "model_call"]
    fork = await (await crew.attach(second.run).fork(asked.id)).result()
    assert (fork.status, fork.usage.usd) == ("done", 0)


def test_a_refused_attempt_costs_nothing(server):
    server.embedding.script = [Status(429, headers={"retry-after-ms": "1"})]
    refused, indexed, query = embedded(librarian(server).run("cats"))
    assert refused == 0 < query < indexed


def test_a_dollar_limit_says_that_it_leaves_out_a_model_with_no_price(server):
    crew = librarian(server, price=None)
    limited, unlimited = crew.run("cats", budget={"usd": 1}), crew.run("cats")
    assert (limited.status, unlimited.warnings) == ("done", []) and limited.warnings == crew.check().warnings
    (warning,) = limited.warnings
    assert "no price is known for the embedding model openai:animal" in warning and "price: {input" in warning


@pytest.mark.parametrize(
    ("embeddings", "budget", "tokens", "usd"),
    [
        (True, {}, 1100, 0.0011),
        ({"name": "openai:animal", "price": PRICE}, {}, None, None),
        ({"name": "openai:animal", "price": PRICE}, {"tokens": 5000}, 5000, 5.0011),
        ({"name": "openai:animal", "price": PRICE}, {"usd": 2}, None, 2),
    ],
)
def test_only_a_budget_bounds_what_is_embedded(embeddings, budget, tokens, usd):
    write("docs/0.md", PASSAGE)
    model = {"name": "openai:chat", "context_window": 1000, "max_tokens": 100, "price": {"input": 1, "output": 1}}
    crew = Crew(
        model=model,
        agents={"a": {"memory": {"knowledge": "docs", "embeddings": embeddings}}},
        protocol={"type": "pipeline", "steps": [{"name": "work", "agent": "a"}]},
        budget={"calls": 1, **budget},
    )
    bound = crew.check().bound
    assert (bound.calls, bound.tokens, bound.usd) == (1, tokens, usd)


async def test_an_attempt_that_was_cut_off_keeps_its_reservation_after_a_resume(server, monkeypatch):
    crew, began = librarian(server), asyncio.Event()
    await crew.arun("cats")

    async def stall(self, texts):
        began.set()
        await asyncio.Event().wait()

    with monkeypatch.context() as patch:
        patch.setattr("moot.models.wires.wire.Wire.embed", stall)
        handle = await crew.start("dogs " * 60, budget={"usd": 0.15})  # enough for the query once
        await began.wait()
        assert (await handle.cancel()).usage.usd == 0
    stopped = await crew.attach(handle.id).resume()
    assert stopped.status == "stopped" and "held for calls that never reported their usage" in stopped.reason


def test_the_tokens_that_a_provider_reports_replace_the_estimate(server):
    reply = {"data": [{"index": 0, "embedding": [1, 0]}], "usage": {"prompt_tokens": 7}}
    server.embedding.script = [reply, reply]
    result = librarian(server).run("cats")
    assert (embedded(result), result.usage.usd) == ([7, 7], 0.014)
    assert Tree(result.messages).root.usage == result.usage
