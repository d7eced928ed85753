"""What keeps a store from being used, and how a person hears of it."""

from __future__ import annotations

import logging
import sys
import time
from contextlib import suppress

# Fit to show to anyone, since they name no path or host.
LOCKED = "another process is holding the store"
FULL = "the store's disk is full, or cannot be written"
UNREACHABLE = "the store cannot be reached"
GONE = "the store's file was deleted or replaced"
UNUSABLE = "the store cannot be used"

NOTICE_SECONDS = 1  # a shorter wait is ordinary

log = logging.getLogger("moot")


def notify(text: str) -> None:
    """Log what a person must hear, such as why nothing is happening. With no log set up, it goes to stderr."""
    if logging.getLogger().handlers or any(not isinstance(each, logging.NullHandler) for each in log.handlers):
        log.warning("%s", text)
    elif log.isEnabledFor(logging.WARNING):
        with suppress(OSError, ValueError):  # it may be closed, or on the disk that is full
            print(f"warning: {text}", file=sys.stderr, flush=True)


class Trouble:
    """One store's spell of failures. It is announced once it has lasted a moment, and again when it ends."""

    def __init__(self) -> None:
        self.reason: str | None = None  # from when it is announced
        self._since: float | None = None

    def note(self, reason: str, detail: str) -> None:
        """An attempt has failed, and will be made again. `detail` is for the log alone."""
        now = time.monotonic()
        since = self._since = self._since or now
        if now - since >= NOTICE_SECONDS and self.reason != reason:
            self.reason = reason
            notify(f"waiting, since {reason} ({detail})")

    def clear(self, *, mended: bool = True) -> None:
        """Nothing waits any longer: the store was `mended`, or else all have given up."""
        if self.reason and mended:
            notify("the store can be used again")
        self.reason = self._since = None
