"""What `moot diff` and `moot apply` share."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

from moot.cli.screen import screen_for
from moot.runtime.handle import Handle
from moot.views.text import count, one_line, visible


def workspace_changes() -> Any:
    """The module that reads and applies them. The toolkits are installed beneath the engine, and found by name."""
    return import_module("moot.tools.workspace.changes")


async def warn_of_left_out(run: Handle[Any]) -> None:
    """The run's tests may have passed only thanks to such a file."""
    if paths := await workspace_changes().left_out(run):
        words = f"Left out, as ignored or secret: {count(len(paths), 'new file')} ({one_line(', '.join(paths), 200)})."
        screen_for(sys.stderr).line(visible(words), "warning")
