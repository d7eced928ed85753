"""A reply may share its commit with the next step, and no promise is the weaker for it."""

import asyncio
import sqlite3
from contextlib import closing
from typing import Annotated

import pytest
from pydantic import AfterValidator
from support import bodies, solo

from moot import Crew, Model, Protocol, Runtime, tool
from moot.models import ModelReply, Provider
from moot.protocols import Pipeline
from moot.store.sqlite.store import SqliteStore
from moot.testing import ScriptedModel, call

STORE = "store.db"


def sql(statement):
    """As another process would."""
    with closing(sqlite3.connect(STORE, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def stored_kinds():
    return [kind for (kind,) in sql("SELECT json_extract(data, '$.kind') FROM messages ORDER BY place")]


def chain(model, length=3):
    steps = [{"name": f"s{n}", "agent": "a"} for n in range(length)]
    return Crew(model=model, agents={"a": {}}, protocol={"type": "pipeline", "steps": steps})


def test_a_chain_commits_once_for_each_call_and_once_to_end(monkeypatch):
    commits, append = [], SqliteStore.append

    def noting(self, lease, messages, **how):
        commits.append([message.kind for message in messages])
        return append(self, lease, messages, **how)

    monkeypatch.setattr(SqliteStore, "append", noting)
    monkeypatch.setattr(SqliteStore, "is_undisturbed", lambda self, lease: True)  # even while its thread tidies up
    chain(ScriptedModel(["One.", "Two."]), 2).run("Go", store=STORE)
    assert commits == [
        ["task", "model_call"],
        ["model_reply", "reply", "task", "model_call"],
        ["model_reply", "reply", "status"],
    ]


async def test_a_reply_is_committed_though_the_next_step_has_to_wait():
    model = ScriptedModel(["One.", "Two."], rpm=0.001)
    async with Runtime(STORE) as runtime:
        async for message in chain(model, 2).stream("Go", kinds=["reply"], runtime=runtime):
            assert message.body == "One."
            assert "reply" in stored_kinds()
            break


class Looking(Protocol):
    async def play(self, run, task):
        await run.ask("a", task)
        return stored_kinds()[-1]


class LookingPipeline(Pipeline):
    async def play(self, run, task):
        await super().play(run, task)
        return stored_kinds()[-1]


@pytest.mark.parametrize("protocol", [Looking(), LookingPipeline(steps=[{"name": "s", "agent": "a"}])])
def test_any_other_protocol_gets_only_committed_replies(protocol):
    crew = Crew(model=ScriptedModel(["One."]), agents={"a": {}}, protocol=protocol)
    assert crew.run("Go", store=STORE).output == "reply"


def test_a_message_that_another_process_leaves_during_a_call_is_in_the_very_next_prompt():
    def leave_a_message(request):
        sql("""INSERT INTO decisions SELECT key, 'steer-1', '{"text": "Be brief."}' FROM runs""")
        return "One."

    model = ScriptedModel([leave_a_message, "Two."])
    assert chain(model, 2).run("Go", store=STORE).status == "done"
    assert "Be brief." in model.requests[1].text


def test_no_call_is_announced_after_another_process_cancels():
    def cancel(request):
        sql("UPDATE runs SET cancelled = 1")
        return "One."

    result = chain(ScriptedModel([cancel])).run("Go", store=STORE)
    assert (result.status, result.usage.calls, bodies(result, "reply")) == ("cancelled", 1, ["One."])


async def test_a_provider_that_never_waits_does_not_keep_the_loop_to_itself(monkeypatch):
    class Instant(Provider):
        async def complete(self, request, on_text):
            return ModelReply(text="Done.")

    monkeypatch.setattr(Model, "connect", lambda model: Instant(model))
    handle = await chain("openai:instant", 100).start("Go", store=STORE)
    for _ in range(8):
        await asyncio.sleep(0)
    assert 0 < stored_kinds().count("model_call") < 10
    assert (await handle.result()).status == "done"


async def test_a_repeat_that_is_cancelled_as_it_is_announced_leaves_the_first_call_in_doubt():
    paid, cancels = [], []

    def cancel_if_due(amount):
        if cancels and cancels.pop():
            sql("UPDATE runs SET cancelled = 1")
        return amount

    @tool(effect="write", timeout=0.01)
    async def pay(amount: Annotated[int, AfterValidator(cancel_if_due)]):
        paid.append(amount)
        await asyncio.Event().wait()

    handle = await solo(ScriptedModel([call("pay", amount=5)]), tools=[pay]).start("Go", store=STORE)
    assert [request.kind for request in (await handle.result()).pending] == ["in_doubt"]
    cancels.append(True)
    cancelled = await handle.approve()
    assert (cancelled.status, [each.error for each in bodies(cancelled, "tool_result")]) == (
        "cancelled",
        ["not_started"],
    )
    resumed = await handle.resume()
    assert ([request.kind for request in resumed.pending], paid) == (["in_doubt"], [5])
