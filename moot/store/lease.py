"""The right to write a run, which one process holds at a time."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

LOST = "this process no longer owns the run; it was taken over or erased"


@dataclass
class Lease:
    """The right to write one run. `on_cancel` may be called from any thread."""

    key: int
    epoch: int
    cancelled: bool = False
    steers: int = 0  # how many people's messages had been left for the run, as of its last commit
    on_cancel: Callable[[], object] | None = None
    process: int = field(default_factory=os.getpid)

    @property
    def inherited(self) -> bool:
        """Whether this process is a fork of the one that holds it, and so has no right to it."""
        return self.process != os.getpid()

    def cancel(self) -> None:
        """Tell the owner, once, that the run is to stop."""
        if not self.cancelled:
            self.cancelled = True
            if tell := self.on_cancel:
                with suppress(Exception):  # its loop may have closed, and this thread serves every other run too
                    tell()
