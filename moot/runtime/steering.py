"""A person's message to a run that is under way. It is left in the store, and the run's owner journals it."""

from __future__ import annotations

import asyncio
import secrets
import time

from moot.core.errors import CrewError, RunError
from moot.core.messages import Steer, well_formed
from moot.core.origins import Origin
from moot.runtime.manager import RunManager
from moot.store.damage import read_crew

LONGEST = 10_000  # characters. Every later prompt holds it whole
MOST = 100
ENDING_SECONDS = 0.1  # more than a run takes from its last look for messages until it is done


async def steer(run: RunManager, text: str, *, from_outside: bool) -> None:
    """As `Handle.steer`. One `from_outside`, such as from a server's caller, is labelled as such a task would be."""
    if not isinstance(text, str) or not text.strip():
        raise CrewError("the message is empty; say what the agents should know or do")
    if len(text) > LONGEST:
        raise CrewError(f"the message is over the limit of {LONGEST:,} characters; shorten it")
    store, stored = run.store, await run.stored()
    too_late = RunError(f"run {run.id} is done, so no agent would read this; fork it, or start another")
    if stored.status == "done":
        raise too_late
    if len(await store.steers(stored.key)) >= MOST:
        raise RunError(f"run {run.id} has had the {MOST} messages that a run takes; fork it, or start another")
    labels = await labels_of_sender(run, from_outside=from_outside)
    id = f"{time.time_ns():020}-{secrets.token_hex(4)}"  # so that they sort in the order sent
    await store.steer(stored.key, id, Steer(text=well_formed(text), labels=labels))
    if (await run.stored()).status == "running":
        await asyncio.sleep(ENDING_SECONDS)
    if (stored := await run.stored()).status == "done":
        messages = await store.messages(stored, brief=True)
        if not any(each.kind == "steer" and each.step.endswith(id) for each in messages):
            raise too_late


async def labels_of_sender(run: RunManager, *, from_outside: bool) -> tuple[str, ...]:
    """Words that are sent to a run have the labels that a task from their sender would have."""
    declared = read_crew(await run.store.definition((await run.stored()).key)).get("task_labels")
    return tuple(sorted(Origin.task(declared, from_outside=from_outside, marked=()).labels))
