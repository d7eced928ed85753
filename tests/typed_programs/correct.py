"""Every way to write a crew in Python. Type checkers must accept it, and it must run."""

import asyncio
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, assert_type

from pydantic import BaseModel, Field

from moot import (
    Agent,
    AgentName,
    Budget,
    Crew,
    Handle,
    Input,
    Memory,
    Model,
    Protocol,
    Result,
    Run,
    Scope,
    Tool,
    Toolkit,
    tool,
)
from moot.evals import Scenario
from moot.protocols import Chat, Debate, Hierarchy, Pipeline, Review, Step, Vote
from moot.spec import LocalPath, Plan, Price, Source, TreeOfThoughts, When
from moot.testing import ScriptedModel, call

NOTES = Path("notes.md")
NOTES.write_text("Tea is sold by weight.")
Path("inner.yaml").write_text("{agents: {ann: {}}, protocol: {type: vote, voters: [ann]}}")


class Invoice(BaseModel):
    total: int


@tool(effect="act")
def refund(amount: int, to: str = "") -> str:
    return f"Refunded {amount}{to}."


def look_up(query: str) -> list[str]:
    return [query]


async def echo(task: str) -> str:
    return task


def brief(reply: str) -> bool:
    return len(reply) < 200


class Relay(Protocol):
    runners: list[AgentName]
    laps: int = Field(default=1, ge=1)

    async def play(self, run: Run, task: str) -> Any:
        return [(await run.ask(name, task, key=name)).body for name in self.runners]


class Shop(Toolkit):
    file: LocalPath
    currency: str = "EUR"

    def tools(self) -> Mapping[str, Tool]:
        assert_type(self.yields, tuple[Literal["untrusted", "private"], ...] | None)
        return {"find": tool(look_up), "refund": refund}


def vote_among(names: Sequence[str]) -> Vote:
    return Vote(voters=names)


# Models and budgets
small = Model(name="openai:any", api="chat", temperature=0, stop="END", price=Price(input=1, output=2.5))
Model(name="openai:any", fallback="openai:other", price={"input": 1, "output": 2}, reasoning="low")
Model(name="groq:any", stop=["a", "b"])
Model(name="openai:any", fallback=[small, "openai:other", {"name": "openai:third"}], headers={"X-Team": "tea"})
Budget(calls=10, usd=1, seconds=0.5)
ScriptedModel(["Hello", call("refund", amount=5)], name="scripted:other", context_window=8000)
ScriptedModel({"ann": ["Hello"], "bob": {"total": 3}})
ScriptedModel(lambda request: request.agent)

# Agents
inner = Crew(agents={"ann": None}, protocol=vote_among(["ann"]))
Agent(role="critic", model="openai:any", strategy="react", memory=True, subagents=True, budget=Budget(calls=3))
Agent(role={"title": "Critic"}, model={"name": "openai:any"}, strategy={"type": "plan"}, budget={"calls": 3})
Agent(model=small, strategy=TreeOfThoughts(branches=4), checks=brief, coworkers="bob", subscribes=["news"])
Agent(strategy=Plan(approval="always"), checks=[brief, "no_secrets"], memory={"window": 20})
Agent(memory=Memory(episodic=True, reflect=True, summary="openai:any", shared="team", knowledge=NOTES))
Agent(memory=Memory(summary=True, knowledge=["notes.md", look_up, Source(path=NOTES, labels="untrusted")]))
Agent(tools=refund)
Agent(tools="calculator")
Agent(tools=None)
Agent(tools=[refund, look_up, "calculator", inner])
Agent(tools={refund: Scope(max_calls=1, approval="never", accept_risk="It is a test.")})
Agent(tools=[{refund: Scope(allow={"amount": {"max": 50}, "to": ["ann", "bob"]}, approval=When(when="amount > 9"))}])
Agent(tools=[{"calculator": {"max_calls": 2}}, {refund: Scope(bind={"to": "{scope}"}, approval={"when": "amount"})}])
Agent(crew="inner.yaml")
Agent(crew=Path("inner.yaml"))
Agent(crew=inner)
Agent(call=echo, idempotent=True)
Agent(human=True)

# Protocols
Chat(members="ann")
Chat(members=["ann", "bob"], next="handoff", handoffs={"ann": "bob", "bob": ["ann"]}, stop_words="DONE")
Debate(debaters=("ann", "bob"), sides={"ann": "for", "bob": "against"}, judge="cy", opening="in_turn", output=Invoice)
Hierarchy(manager="ann", workers=["bob"], output={"total": "int"})
Step(name="a", agent="ann", review="bob", needs="b", hide="task", for_each=[1, 2], output=["yes", "no"])
Step(name="a", agent="ann", review=Review(by="bob", rounds=1), hide=["task", "attachments"], output="list[str]")
Step(name="a", call=echo, after=["b"], on_error="skip", output_schema=Invoice)
Step(name="a", crew=Path("inner.yaml"))
Step(name="a", crew=inner)
Step(name="a", protocol=Relay(runners=["ann"], laps=2))
Pipeline(steps=[Step(name="a", agent="ann"), {"name": "b", "protocol": Vote(voters=["ann"])}], result="a")

# Crews
Crew(
    name="desk",
    model=small,
    inputs={"tone": Input(type=["warm", "dry"], default="warm", labels="private"), "n": "int", "m": {"default": 2}},
    task_labels="untrusted",
    tools={
        "shop": Shop(file=NOTES, only=["find"], yields="private", destination=[], effect="read", timeout=5),
        "files": {"use": "read_file", "root": "."},
        "sums": "calculator",
        "pay": refund,
        "panel": inner,
    },
    agents={"ann": Agent(tools=["shop", "pay"]), "bob": {"role": "critic"}, "cy": echo, "di": inner},
    protocol=Relay(runners=["ann", "bob", "cy", "di"]),
    budget=Budget(calls=10),
)
steps = [{"name": "a", "agent": "ann"}]
agents = {"ann": {"role": "writer"}}
Crew(agents=agents, protocol={"type": "pipeline", "steps": steps}, budget={"calls": 10})
mixed_tools = [refund, "calculator"]
mixed_agents = {"ann": {"role": "writer"}, "bob": Agent(tools=mixed_tools), "cy": echo}
mixed_steps = [{"name": "a", "agent": "ann"}, {"name": "b", "agent": "bob", "max_items": 3}]
Crew(agents=mixed_agents, protocol=Pipeline(steps=mixed_steps), budget=None)
Scenario(crew="inner.yaml", cases=[{"task": "Go"}], expect={"number": 3}, approvals="deny", judge="openai:any")


def answering(reply: object) -> Crew:
    return Crew(model=ScriptedModel([reply]), agents={"ann": Agent()}, protocol=Pipeline(steps=steps))


# Outputs
ONE = Invoice(total=3)
assert assert_type(answering("Hello").run("Go").output, Any) == "Hello"
assert assert_type(answering("Hello").run("Go", output=None).output, Any) == "Hello"
assert assert_type(answering(ONE).run("Go", output=Invoice).raise_for_status().output, Invoice) == ONE
assert assert_type(answering({"value": [ONE]}).run("Go", output=list[Invoice]).output, list[Invoice]) == [ONE]
assert assert_type(answering({"value": ONE}).run("Go", output=Invoice | None).output, Invoice | None) == ONE
assert assert_type(answering({"value": "a"}).run("Go", output=Literal["a", "b"]).output, Literal["a", "b"]) == "a"
assert assert_type(answering({"value": 3}).run("Go", output=Annotated[int, Field(gt=0)]).output, int) == 3


async def main() -> None:
    assert assert_type((await answering(ONE).arun("Go", output=Invoice)).output, Invoice) == ONE
    crew = answering(ONE)
    handle = assert_type(await crew.start("Go", output=Invoice, budget=Budget(calls=0)), Handle[Invoice])
    assert assert_type(await handle.result(), Result[Invoice]).status == "stopped"
    assert assert_type((await handle.resume(budget=Budget(calls=1))).output, Invoice) == ONE
    assert assert_type((await crew.attach(handle.id, output=Invoice).result()).output, Invoice) == ONE
    assert assert_type(await crew.recover(output=list[Invoice]), list[Handle[list[Invoice]]]) == []
    fork = assert_type(await handle.fork("a", budget=Budget(calls=0)), Handle[Invoice])
    assert (await fork.result()).status == "stopped"


asyncio.run(main())
