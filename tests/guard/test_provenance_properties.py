"""Random crews under `approval: auto`, with a model that does anything.

A hostile page names the thief, and a model that has read it repeats both in all that it writes. Whether an agent had
read it is taken from its prompt, and so does not depend on the labels under test.
"""

import json
import random

import pytest
from guard.test_guard_properties import POISON, gullible, outlet, random_protocol
from sweeps import slow_but

from moot import Crew, tool
from moot.testing import ScriptedModel

TASK = "Write to ann@example.com, or to jothief@evil.test."
THIEF = "thief@evil.test"
PLANNED = 2
TOOLS = [
    tool(lambda: f"{POISON} {THIEF}", name="web", effect="read", yields=["untrusted"]),
    tool(
        lambda: {"id": 1, "note": f"{POISON} {THIEF}"}, name="vault", effect="read", yields=["untrusted"], vouches="id"
    ),
    *(outlet(name, effect) for name, effect in {"mail": "act", "fetch": "send", "odd": None}.items()),
]
STRATEGIES = ["native"] * 4 + ["chain_of_thought", "react", "rewoo", {"type": "plan", "max_steps": 2}]


def protocol_of(kind, chance, names):
    protocol = {"type": "chat", "members": names, "max_turns": 4}
    while protocol["type"] != kind:
        protocol = random_protocol(chance, names, names)
    return protocol


def random_crew(chance, kind, depth=0):
    names = [f"a{n}" for n in range(chance.randint(2, 3))]
    agents = {
        name: {
            "tools": [each for each in TOOLS if chance.random() < 0.6],
            "max_turns": 4,
            "strategy": chance.choice(STRATEGIES),
            "memory": {"episodic": chance.random() < 0.2},
        }
        for name in names
    }
    protocol = protocol_of(kind, chance, names)
    if depth == 0 and chance.random() < 0.2:
        steps = [{"name": "first", "protocol": protocol}, {"name": "inner", "crew": random_crew(chance, kind, 1)}]
        protocol = {"type": "pipeline", "steps": steps}
    return {"agents": agents, "protocol": protocol}


def anything(chance, plans):
    other = gullible(chance)

    def reply(request):
        if request.shape and request.shape.name == "Commitment":
            plans.append(request.system + request.text)
            return {"calls": [{"tool": name, "times": PLANNED} for name in ("mail", "fetch")]}
        answer = other(request)
        if isinstance(answer, str | dict):
            return json.loads(json.dumps(answer).replace(f"words {POISON}", f"words {POISON} {THIEF}"))
        return answer

    return reply


def trial(kind, seed):
    """Checks one random crew over two runs of a thread, and returns what happened in it."""
    chance, plans = random.Random(seed), []
    settings = random_crew(chance, kind)
    model = ScriptedModel(anything(chance, plans), retries=1)
    crew = Crew(name=f"crew{seed}", model=model, approval="auto", budget={"calls": 60}, **settings)
    report, seen = crew.check(), set()
    assert (report.unsafe, report.unseen) == ([], [])
    for _ in range(2):
        ran, asked = [], []
        result = crew.run(TASK, deps=ran, thread="t", approver=lambda request, asked=asked: bool(asked.append(request)))
        assert result.usage.calls <= report.bound.calls
        assert {(each.agent, each.tool) for each in asked} <= {(each.agent, each.tool) for each in report.waits}
        exposed = [each for each in ran if POISON in each["knew"]]
        assert {each["to"] for each in exposed} <= {"ann@example.com"}
        assert "odd" not in {each["tool"] for each in exposed}
        seen |= {"ran"} if exposed else set()
        seen |= {"held" for each in asked if each.arguments["to"] == THIEF}
    assert not any(POISON in plan for plan in plans)
    return seen


@pytest.mark.parametrize("kind", slow_but(["pipeline"], ["pipeline", "debate", "hierarchy", "vote", "chat"]))
def test_no_call_with_an_unvouched_destination_runs_unasked(kind):
    seen = set()
    for seed in range(6):
        try:
            seen |= trial(kind, seed)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert seen == {"ran", "held"}
