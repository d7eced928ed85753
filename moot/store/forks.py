"""After `os.fork()` a child has its parent's objects, files and sockets, but none of its threads."""

from __future__ import annotations

import os
import threading
from weakref import WeakSet


class ForkAware:
    """Something that a child must not share with its parent. It hears of forks once it has called `watch_forks`."""

    def before_fork(self) -> None:
        """Called in the parent."""

    def after_fork_in_parent(self) -> None:
        """Undo `before_fork`."""

    def after_fork_in_child(self) -> None:
        """Let go of what is the parent's. Open nothing yet, since most children never use Moot."""


_watching: WeakSet[ForkAware] = WeakSet()
_forking: list[ForkAware] = []
_inherited: list[object] = []
_lock = threading.RLock()


def watch_forks(watcher: ForkAware) -> None:
    """Tell it of each fork, for as long as it lives."""
    with _lock:
        _watching.add(watcher)


def set_aside(*things: object) -> None:
    """Keep a parent's objects from being collected in the child, where tidying up would undo the parent's work."""
    _inherited.extend(things)


def _before() -> None:
    _lock.acquire()
    for watcher in list(_watching):
        watcher.before_fork()
        _forking.append(watcher)


def _in_parent() -> None:
    while _forking:
        _forking.pop().after_fork_in_parent()
    _lock.release()


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()
    while _forking:
        _forking.pop().after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
