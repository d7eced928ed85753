"""How each crew has done, read from the journals of its runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from moot.core.messages import Message
from moot.core.records import Record
from moot.core.result import own_part, total_usage, turns_taken
from moot.store import Store, StoredRun
from moot.store.damage import passing_over_damage

OPEN = ("queued", "running", "waiting")


class CrewStats(Record):
    """A figure with nothing to divide by is None, and so is an unknown cost."""

    crew: str
    runs: int
    ended: int  # all but those that are running or wait for a person
    done: int
    success_rate: float | None  # of those that ended
    usd_per_done: float | None  # what all that ended cost, failures included
    turns: float | None  # the mean of those that are done
    approvals: int  # calls and plans that were put to a person
    approval_rate: float | None  # of those that were decided
    denial_rate: float | None


async def with_usage(store: Store, run: StoredRun) -> StoredRun:
    """A run that is running, or was killed, has left no total, so it is added up. A damaged one stays without."""
    if not run.usage:
        with passing_over_damage(run):
            return replace(run, usage=total_usage(await store.messages(run, brief=True)))
    return run


async def stats_of(store: Store, runs: Iterable[StoredRun]) -> list[CrewStats]:
    """A fork is left out, since it paid for only a part of its task. So is a damaged run."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    costs: defaultdict[str, list[float | None]] = defaultdict(list)
    for run in runs:
        messages = []
        with passing_over_damage(run):
            messages = await store.messages(run)
        if messages and len(own_part(messages)) == len(messages):
            totals[run.crew].update(_approvals(messages), runs=1)
            if run.status == "done":
                totals[run.crew].update(done=1, turns=turns_taken(messages))
            if run.status not in OPEN:
                costs[run.crew].append(total_usage(messages).usd)
    return [_summed(crew, totals[crew], costs[crew]) for crew in sorted(totals)]


def _approvals(messages: Sequence[Message[Any]]) -> dict[str, int]:
    asked = {m.id for m in messages if m.kind == "approval" and m.body.kind in ("approval", "plan")}
    verdicts = [m.body.approve for m in messages if m.kind == "decision" and m.caused_by in asked]
    return {"asked": len(asked), "approved": verdicts.count(True), "denied": verdicts.count(False)}


def _summed(crew: str, total: Counter[str], costs: Sequence[float | None]) -> CrewStats:
    decided = total["approved"] + total["denied"]
    return CrewStats(
        crew=crew,
        runs=total["runs"],
        ended=len(costs),
        done=total["done"],
        success_rate=_ratio(total["done"], len(costs)),
        usd_per_done=None if None in costs else _ratio(sum(filter(None, costs)), total["done"]),
        turns=_ratio(total["turns"], total["done"]),
        approvals=total["asked"],
        approval_rate=_ratio(total["approved"], decided),
        denial_rate=_ratio(total["denied"], decided),
    )


def _ratio(part: float, whole: int) -> float | None:
    return round(part / whole, 10) if whole else None
