"""What a run has changed in its workspaces, and a patch of that as files and lines to draw."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from moot.runtime.handle import Handle

MOST_LINES = 2000  # of one file
KINDS = {"+": "added", "-": "removed", "@": "hunk", " ": "kept"}
FILE = re.compile(r'diff --git "?a/(.*?)"? "?b/\1"?')
NOT_WORTH_SHOWING = ("index ", "--- ", "+++ ")


@dataclass
class ChangedFile:
    """One file of a patch. `lines` are pairs of a kind and a text, and `more` counts those left out of a long one."""

    path: str
    added: int = 0
    removed: int = 0
    more: int = 0
    lines: list[tuple[str, str]] = field(default_factory=list)

    def add(self, kind: str, line: str) -> None:
        """Count a line, and keep it if there is room."""
        if kind == "added":
            self.added += 1
        elif kind == "removed":
            self.removed += 1
        if len(self.lines) < MOST_LINES:
            self.lines.append((kind, line))
        else:
            self.more += 1


def changes_of(run: Handle[Any]) -> Any:
    """A run's `moot.tools.workspace.changes.Changes`. The engine imports no toolkit, so it is found by name."""
    return import_module("moot.tools.workspace.changes").Changes(run)


def changed_files(patch: bytes) -> list[ChangedFile]:
    """The files of what `moot.tools.workspace.diff` returns."""
    files: list[ChangedFile] = []
    root, part = "", "head"
    for line in patch.decode(errors="replace").replace("\r\n", "\n").split("\n"):
        if line.startswith("# In "):
            root = line.removeprefix("# In ") + "/"
        elif line.startswith("diff --git "):
            named = FILE.fullmatch(line)
            files.append(ChangedFile(root + named[1] if named else line))
            part = "head"
        elif not line or part == "binary":
            continue
        elif line == "GIT binary patch":
            files[-1].add("note", "a binary file")
            part = "binary"
        elif part == "hunks" or line.startswith("@@"):
            files[-1].add(KINDS.get(line[0], "note"), line)
            part = "hunks"
        elif not line.startswith(NOT_WORTH_SHOWING):
            files[-1].add("note", line)
    return files
