"""Asking a person. The run stops until one decides, and holds no process meanwhile."""

from __future__ import annotations

from collections.abc import Collection

from moot.bus import Bus
from moot.errors import Halt
from moot.messages import Decision, Message, Pending, as_text


async def consult(bus: Bus, step: str, request: Pending, labels: Collection[str], caused_by: str) -> Decision:
    """The decision on this request, if there is one yet. Otherwise the run waits."""
    asked = bus.find("approval", step)
    if asked is None or _differs(asked.body, request) or (_voided(bus, asked) and not bus.replaying):
        asked = bus.post("approval", step, request, sender=request.agent, to="user", labels=labels, caused_by=caused_by)
        asked = bus.retype(asked, request.model_copy(update={"id": asked.id}))
    decided = bus.find("decision", step)
    if decided and decided.caused_by == asked.id:
        decision: Decision = decided.body
        return decision
    await bus.commit()
    if arrived := (await bus.store.decisions(bus.lease.key)).get(asked.id):
        return bus.post("decision", step, arrived, sender="user", to=request.agent, caused_by=asked.id).body
    raise Halt("waiting", "it needs a person's decision")


def _differs(shown: Pending, request: Pending) -> bool:
    return (shown.tool, as_text(shown.arguments)) != (request.tool, as_text(request.arguments))


def _voided(bus: Bus, asked: Message[Pending]) -> bool:
    return any(later.kind == "status" and later.body.status == "cancelled" for later in bus.messages[asked.seq :])
