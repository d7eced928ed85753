"""Keeps a long conversation inside an agent's window. What one run decides here, the later runs of its thread keep."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Awaitable, Callable
from dataclasses import replace

from moot.agents.history import View
from moot.agents.member import Job
from moot.core.origins import Origin

Fits = Callable[[View], bool]
SumUp = Callable[[View, int], Awaitable[str]]  # a view's summary, and its exchanges before a place


async def compact_history(job: Job, window: int | None, fits: Fits, sum_up: SumUp | None) -> None:
    """Clear stale tool output, and then drop or sum up the oldest exchanges, until the rest `fits`.

    At most `window` exchanges are kept, and at least the latest.
    """
    history = job.session.history
    before = view = history.view_of(job.agent)
    last = len(history.exchanges) - 1
    if window:
        view = replace(view, start=max(view.start, last + 1 - window))
    for fresh in (3, 1):
        if not fits(view):
            view = replace(view, cleared=max(view.cleared, last + 1 - fresh))
    if not fits(view):
        dropped = bisect_left(range(view.start, last), True, key=lambda start: fits(replace(view, start=start)))
        view = replace(view, start=view.start + dropped)
    if view.start > before.start:
        summary = await sum_up(before, view.start) if sum_up else ""
        view = replace(view, summary=summary or before.summary, has_gap=True)
        if not sum_up:
            job.warn(
                f"{job.agent} no longer sees the start of this conversation; give it `memory: {{summary: true}}` to "
                "have that summed up"
            )
    if view != before:
        origin = Origin.derived(job.agent, job.labels | set(before.labels))
        path, note = job.path.work("history"), history.note_of(view)
        history.compactions[job.agent] = job.journal.receive("history", path, note, origin, caused_by=job.task.id)
