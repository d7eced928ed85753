"""Crews of every kind, for the tests of replay and fork."""

from desk import calling, files, mail
from support import example, write

from moot import Context, Crew, Protocol, gather
from moot.testing import ScriptedModel, call

INNER = """
    agents: {a: , b: }
    protocol: {type: pipeline, steps: [{name: one, agent: a}, {name: two, agent: b}]}
"""


class Gossip(Protocol):
    async def play(self, run, task):
        number = await run.step("draw", lambda: run.context("draw").deps.append(("draw",)) or 4)
        first, _ = await gather([run.ask("a", f"{task} {number}", key="first"), run.ask("c", task)])
        run.publish("news", first.body)
        return (await run.ask("b", "Go on.", key="second")).body


def shout(one, context: Context):
    context.deps.append(("shout",))
    return one.upper()


def polite(reply, context: Context):
    context.deps.append(("polite",))


def steps(*listed):
    return {"type": "pipeline", "steps": list(listed)}


def step(name, agent="a", **keys):
    return {"name": name, "agent": agent, **keys}


SIDES = {"type": "debate", "debaters": ["a", "b"], "sides": {"a": "for", "b": "against"}, "judge": "c"}
CHAIN = steps(step("one"), step("two", "b"), step("three", "c"))
MEMORY = {"episodic": True, "reflect": 1, "knowledge": "notes"}
# By name: the protocol, the settings of agents, and the calls that `a` makes.
KINDS = {
    "debate": (SIDES, {}, []),
    "open debate": ({"type": "debate", "debaters": ["a", "b"], "opening": "in_turn"}, {}, []),
    "vote": ({"type": "vote", "voters": ["a", "b", "c"]}, {}, []),
    "vote with a lead": ({"type": "vote", "voters": ["a", "b", "c"], "lead": 2, "output": ["x", "y"]}, {}, []),
    "hierarchy": ({"type": "hierarchy", "manager": "c", "workers": ["a", "b"]}, {}, []),
    "pipeline": (
        steps(
            step("one", review={"by": "c"}),
            {"name": "loud", "call": shout},
            step("each", "b", for_each=["x", "y"], needs=[]),
            step("skipped", when="len(one) == 0"),
            step("typed", output={"fine": "bool"}, stop_when="typed.fine"),
            step("never"),
        ),
        {},
        [],
    ),
    "nested": (
        steps({"name": "desk", "crew": "inner.yaml"}, {"name": "talk", "protocol": SIDES, "needs": []}, step("end")),
        {},
        [],
    ),
    "own protocol": (Gossip(), {"b": {"subscribes": ["news"]}}, []),
    "tools": (CHAIN, {"a": {"tools": [files, mail], "checks": [polite]}}, [[call("files"), call("mail", to="ann")]]),
    "subagent": (CHAIN, {"a": {"tools": [files], "subagents": 1}}, [call("delegate", task="Look."), call("files")]),
    "plan": (CHAIN, {"a": {"strategy": {"type": "plan", "approval": "always"}}}, []),
    "thoughts": (CHAIN, {"a": {"strategy": "tree_of_thoughts"}, "b": {"strategy": "chain_of_thought"}}, []),
    "memory": (CHAIN, {"a": {"memory": MEMORY, "tools": ["remember"]}}, [call("remember", text="Bridges hum.")]),
}


def crew_of(kind):
    """The crew, and its model."""
    write("inner.yaml", INNER)
    write("notes/bridges.md", "Bridges hum in the wind.")
    protocol, settings, calls = KINDS[kind]
    model = ScriptedModel(calling(a=calls))
    return Crew(model=model, agents={"a": {}, "b": {}, "c": {}} | settings, protocol=protocol), model


def saying(words):
    """A model that gives any request a valid reply in these words."""
    return ScriptedModel(lambda request: example(request.shape.schema, words) if request.shape else words)


async def finished(crew, task="Why do bridges hum?", **options):
    handle = await crew.start(task, **{"deps": [], "approver": lambda _: True} | options)
    (await handle.result()).raise_for_status()
    return handle


def journal(result):
    return [message.model_dump(mode="json") for message in result.messages]
