"""A short run of the simulation, the same each time. `make soak` makes a long one."""

import pytest
from simulation.machine import counts, simulate
from simulation.world import MISHAPS


@pytest.mark.slow
def test_no_history_breaks_a_promise():
    simulate(histories=90, from_seed=0)

    def seen(heading):
        return {name for (under, name), count in counts.items() if under == heading and count}

    assert seen("mishaps that struck") == set(MISHAPS)
    assert seen("outcomes") >= {"done", "waiting", "interrupted", "stopped", "failed", "cancelled"}
    assert seen("checked") >= {"effects, approved", "effects, repeated", "messages, untrusted"}
    assert seen("checked") >= {"messages, steer", "model calls, steered", "messages, state"}


def test_none_of_a_few_histories_breaks_a_promise():
    simulate(histories=10, from_seed=0)
