"""A short run of the simulation, the same each time. `make soak` makes a long one."""

from simulation.machine import Simulation, counts, simulate
from simulation.world import MISHAPS


def test_no_history_breaks_a_promise():
    simulate(histories=90, from_seed=0)

    def seen(heading):
        return {name for (under, name), count in counts.items() if under == heading and count}

    assert seen("mishaps that struck") == set(MISHAPS)
    assert seen("outcomes") >= {"done", "waiting", "interrupted", "stopped", "failed", "cancelled"}
    assert seen("checked") >= {"effects, approved", "effects, repeated", "messages, untrusted"}
    assert seen("checked") >= {"messages, steer", "model calls, steered", "messages, state"}


def test_a_cancelled_repeat_leaves_the_first_call_in_doubt():
    tools = ["ship", {"pay": {"approval": "never", "accept_risk": "It is play money."}}, {"tip": {"approval": "never"}}]
    crew = {
        "name": "shop",
        "agents": {"ann": {"tools": ["remember"]}, "bob": {"tools": tools, "memory": {"episodic": True}}},
        "protocol": {"type": "pipeline", "steps": [{"name": "s1", "task": "Find words for job 1.", "agent": "bob"}]},
    }
    kill = "kill before write", 4
    history = [
        ("start", {"crew": crew, "mishap": kill, "budget": {}, "attach": False, "thread": True}),
        ("edit_and_resume", {"edit": ("run1", "add step", "s1"), "mishap": ("kill before write", 5)}),
        ("approve", {"twice": False, "request": ("run1", 2), "mishap": ("cancel in flight", 1)}),
        ("resume", {"mishap": None, "run": "run1"}),
    ]
    state = Simulation()
    try:
        for step in history:
            state.play(step=step)
        assert [effect.job for effect in state.world.effects].count("tip for s1") == 1
    finally:
        state.teardown()
