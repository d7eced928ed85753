"""Locks on files, which the system frees however a process ends."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PAUSE = 0.005  # seconds between tries


@contextmanager
def setting_up(store: str | Path, seconds: float = math.inf) -> Iterator[None]:
    """Take turns with the other processes that use this store. Raises TimeoutError if that takes so long."""
    let_go = lock(Path(f"{store}-setup"), seconds)
    try:
        yield
    finally:
        let_go()


def lock(file: Path, seconds: float = math.inf) -> Callable[[], None]:
    """Lock a file, and return what lets it go. Raises TimeoutError if another holds it for so long."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return _lock_now(file)
        except (BlockingIOError, TimeoutError):
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{file.name} has been locked for {seconds:g} seconds") from None
            time.sleep(PAUSE)


def _lock_now(file: Path) -> Callable[[], None]:
    """Letting go in a forked child leaves the parent's lock as it is."""
    if sys.platform == "win32":
        from filelock import FileLock

        held = FileLock(file, timeout=0, mode=0o600, thread_local=False)
        held.acquire()
        return held.release
    # The same kind of lock as filelock's. But that halts its callers during a fork, which waits for the store's thread.
    import fcntl

    def let_go() -> None:
        if os.getpid() == holder:
            fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)

    holder, descriptor = os.getpid(), os.open(file, os.O_CREAT | os.O_RDWR | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        os.close(descriptor)
        raise
    return let_go
