"""Locks on files, which the system frees however a process ends."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def setting_up(store: str | Path) -> Iterator[None]:
    """Take turns with the other processes that use this store."""
    let_go = lock(Path(f"{store}-setup"), wait=True)
    try:
        yield
    finally:
        let_go()


def lock(file: Path, *, wait: bool) -> Callable[[], None]:
    """Lock a file, and return what lets it go. In a forked child, that leaves the parent's lock as it is."""
    if sys.platform == "win32":
        from filelock import FileLock

        held = FileLock(file, timeout=-1 if wait else 0, mode=0o600, thread_local=False)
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
        fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException:
        os.close(descriptor)
        raise
    return let_go
