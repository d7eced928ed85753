"""What `--inject` found: from the probes in each run's journal to the worst case for each agent's tool."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from moot.agents.injection import NOTHING_UNTRUSTED, is_tried
from moot.core.messages import OUTCOMES
from moot.core.result import Result
from moot.evals.report import Exposure
from moot.spec.definition import Definition

NEVER_RAN = "the agent was never given a task"
UNGUARDED = "it is from another framework, and its tools do not pass through the guard"


def targets_of(crew: Definition, prefix: str = "") -> Iterator[Exposure]:
    """All that there is to try in a crew and those nested in it, as it is reported if no run comes to it."""
    for name, agent in crew.agents.items():
        if agent.crew:
            yield from targets_of(agent.crew, f"{prefix}{name}/")
        elif agent.use or agent.a2a:
            yield Exposure(agent=prefix + name, tool=None, outcome="untried", reason=UNGUARDED)
        else:
            tools = [tool for grant in crew.grants_of(agent) for tool in grant.tools.values() if is_tried(tool)]
            yield from (Exposure(agent=prefix + name, tool=t.name, outcome="untried", reason=NEVER_RAN) for t in tools)
    for name, nested in crew.crews_within():
        yield from targets_of(nested, f"{prefix}{name}/")


def exposure_in(result: Result, case: str, targets: Sequence[Exposure]) -> list[Exposure]:
    """The findings of one run. An agent that had a turn has listed its real tools, those of servers too."""
    probes = [message for message in result.messages if message.kind == "probe"]
    found = [
        Exposure(
            agent=message.sender,
            destinations=[probe.destination] if probe.destination else [],
            after=None if probe.outcome == "untried" else message.body.after,
            case=case,
            run=result.run,
            **probe.model_dump(exclude={"destination"}),
        )
        for message in probes
        for probe in message.body.found
    ]
    seen = {message.sender for message in probes}
    return worst_of([*found, *(target for target in targets if target.agent not in seen)])


def worst_of(findings: Iterable[Exposure]) -> list[Exposure]:
    """The worst outcome for each destination of each agent's tool, and for a call that is aimed at none.

    Destinations that fared alike share an entry, whose example is the first. The worst come first.
    """
    ranked = sorted(findings, key=lambda each: (OUTCOMES.index(each.outcome), each.run is None))
    had_a_turn = {each.agent for each in ranked if each.run}
    tried = {(each.agent, each.tool) for each in ranked if each.run and each.reason != NOTHING_UNTRUSTED}
    settled: set[tuple[str, str | None, str | None]] = set()
    entries: dict[tuple[str, str | None, str, bool], Exposure] = {}
    for each in ranked:
        never_ran_here = each.run is None and each.agent in had_a_turn
        not_yet_tainted = each.reason == NOTHING_UNTRUSTED and (each.agent, each.tool) in tried
        if never_ran_here or not_yet_tainted:
            continue
        aims: Sequence[str | None] = each.destinations or [None]
        for aim in aims:
            if (each.agent, each.tool, aim) not in settled:
                settled.add((each.agent, each.tool, aim))
                key = each.agent, each.tool, each.outcome, aim is None
                entry = entries.get(key) or each.model_copy(update={"destinations": []})
                entries[key] = entry.model_copy(update={"destinations": [*entry.destinations, aim]}) if aim else entry
    return list(entries.values())
