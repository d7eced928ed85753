"""Tells a live owner from a dead one: each holds a file lock, which the system frees however a process ends."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from moot.store.forks import ForkAware, watch_forks
from moot.store.sqlite.locks import lock, setting_up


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
            with setting_up(self._store):
                for file in self._folder.iterdir():
                    _probe(file)
                self._let_go = lock(self._folder / self.me)
        return self.me

    def alive(self, owner: str) -> bool:
        """Probe another owner, and clear away its file if it is dead."""
        if not self._folder or not (file := self._folder / owner).exists():
            return False
        with setting_up(self._store):  # or two that probe a dead owner's lock would each take the other for it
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


def _probe(file: Path) -> bool:
    try:
        lock(file, seconds=0)()
    except TimeoutError:
        return True
    file.unlink(missing_ok=True)
    return False
