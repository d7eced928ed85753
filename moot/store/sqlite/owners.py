"""Tells a live owner from a dead one: each holds a file lock, which the system frees however a process ends."""

from __future__ import annotations

import os
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from moot.store.forks import ForkAware, watch_forks


class Owners(ForkAware):
    """The processes that use one store. `me` is this one's name in the `owner` column."""

    def __init__(self, location: str) -> None:
        self.me = secrets.token_hex(8)
        self._store = Path(location).resolve()
        self._folder = None if location == ":memory:" else Path(f"{self._store}-owners")
        self._let_go: Callable[[], None] | None = None
        self.join()
        watch_forks(self)

    def join(self) -> str:
        """Show that this process is alive, unless it already does, and give its name."""
        if self._folder and not self._let_go:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with self._turn():
                for file in self._folder.iterdir():
                    _probe(file)
                self._let_go = _lock(self._folder / self.me, wait=True)
        return self.me

    def alive(self, owner: str) -> bool:
        """Probe another owner, and clear away its file if it is dead."""
        if not self._folder or not (file := self._folder / owner).exists():
            return False
        with self._turn():
            return _probe(file)

    def close(self) -> None:
        """Free this process's lock, after which others take it for dead."""
        if self._folder and self._let_go:
            with suppress(OSError):
                self._leave()
                (self._folder / self.me).unlink()

    def after_fork_in_child(self) -> None:
        """The child's copy of the lock would keep a dead parent looking alive."""
        self.me = secrets.token_hex(8)
        self._leave()

    def _leave(self) -> None:
        let_go, self._let_go = self._let_go, None
        if let_go:
            let_go()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """One at a time, or two processes probing a dead owner's lock would each take the other for it."""
        let_go = _lock(Path(f"{self._store}-setup"), wait=True)
        try:
            yield
        finally:
            let_go()


def _probe(file: Path) -> bool:
    try:
        _lock(file, wait=False)()
    except (BlockingIOError, TimeoutError):
        return True
    file.unlink(missing_ok=True)
    return False


def _lock(file: Path, *, wait: bool) -> Callable[[], None]:
    """Lock a file, and return what lets it go. In a forked child, that leaves the parent's lock as it is."""
    if sys.platform == "win32":
        lock = FileLock(file, timeout=-1 if wait else 0, mode=0o600, thread_local=False)
        lock.acquire()
        return lock.release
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
