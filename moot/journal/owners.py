"""Tells a live owner from a dead one: each holds a file lock, which the system frees however a process ends."""

from __future__ import annotations

import secrets
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout


class Owners:
    def __init__(self, location: str) -> None:
        self.me = secrets.token_hex(8)
        self._folder = None if location == ":memory:" else Path(f"{Path(location).resolve()}-owners")
        if self._folder:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            # One at a time, or two processes probing a dead owner's lock would each take the other for it.
            self._turn = FileLock(f"{Path(location).resolve()}-setup", mode=0o600, thread_local=False)
            with self._turn:
                for file in self._folder.iterdir():
                    self.alive(file.name)
                self._lock = FileLock(self._folder / self.me, mode=0o600, thread_local=False)
                self._lock.acquire()

    def alive(self, owner: str) -> bool:
        """Probe another owner, and clear away its file if it is dead."""
        if not self._folder or not (file := self._folder / owner).exists():
            return False
        with self._turn:
            try:
                with FileLock(file, timeout=0):
                    pass
            except Timeout:
                return True
            file.unlink(missing_ok=True)
            return False

    def close(self) -> None:
        if self._folder:
            self._lock.release()
            with suppress(OSError):
                (self._folder / self.me).unlink()
