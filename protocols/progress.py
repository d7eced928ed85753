"""How far a run of a pipeline has come, and whether a `stop_when` has ended it."""

from __future__ import annotations

from typing import Any

from moot import Run

STOP = "#stop"


class Progress:
    """Shared by a pipeline's steps and the rounds of its loops, all of which it knows by their keys."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.achieved: dict[str, Any] = {}  # the run's output, if it does not finish
        self.ran: dict[str, None] = {}  # the steps that have ended, and the rounds that have begun

    @property
    def stop(self) -> dict[str, Any] | None:
        """What `stop_at` has journalled, which after a resume is there from the start."""
        recorded = self._run.recorded(STOP)
        return recorded.body if recorded else None

    def stop_at(self, key: str, output: Any) -> None:
        """End the pipeline with this step's output."""
        self._run.record(STOP, {"step": key, "output": output, "ran": list(self.ran)})

    def may_start(self, key: str) -> bool:
        """After a stop nothing new starts, but a resume goes through all that led to it."""
        stop = self.stop
        return not stop or any(ran == key or ran.startswith(f"{key}/") for ran in stop["ran"])

    def is_cut_short(self, key: str) -> bool:
        """Whether the pipeline was stopped before this loop had ended."""
        stop = self.stop
        return bool(stop and key not in stop["ran"])
