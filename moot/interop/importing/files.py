"""The files of a project that is being imported."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pyjson5

from moot.core.errors import CrewError, Fault
from moot.interop.importing.libraries import libraries_in
from moot.spec.yaml_reader import MAX_DEPTH, read_bytes, read_yaml, shown_path

T = TypeVar("T")

MAX_FILES = 5000
SUFFIXES = (".py", ".yaml", ".yml", ".json", ".jsonc")
SKIPPED = ("node_modules", "site-packages", "dist-packages", "__pypackages__", "__pycache__", "build", "dist", "tests")


class FileTree:
    """The files of the project at a path. A file stands for the project that it is part of, and is `named`."""

    def __init__(self, path: Path) -> None:
        if not os.path.exists(path):  # noqa: PTH110 (it never raises)
            raise CrewError(f"there is no file or folder {path}")
        path = path.resolve()
        self.named = None if path.is_dir() else path
        folder = path.parent if self.named else path
        self.root = folder.parent if folder.name == "config" else folder

    @cached_property
    def files(self) -> list[Path]:
        """Its Python, YAML and JSON, apart from what is hidden, built, installed or copied from CrewAI."""
        files: list[Path] = []
        for seen, (folder, below, names) in enumerate(os.walk(self.root)):
            visible = [name for name in below if name[0] != "." and name not in SKIPPED]
            libraries = libraries_in(Path(folder), visible)
            below[:] = sorted(set(visible) - libraries)
            own = sorted(set(names) - libraries)
            found = (Path(folder, name) for name in own if name[0] != "." and name.endswith(SUFFIXES))
            files += filter(os.path.isfile, found)
            if seen + len(files) > MAX_FILES:
                raise CrewError(f"{self.root} is over the limit of {MAX_FILES:,} files; name the project's folder")
        return files

    def called(self, *names: str) -> list[Path]:
        """The files that have one of these names."""
        return [file for file in self.files if file.name in names]


def read_json(path: Path) -> Any:
    """A JSON file's data. Comments and trailing commas are allowed."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
        return pyjson5.decode(text, maxdepth=MAX_DEPTH)
    except UnicodeDecodeError:
        raise CrewError([Fault((), "save the file as UTF-8 text", shown_path(path))]) from None
    except pyjson5.Json5Exception as error:
        said, _, place = str(error.args[0]).partition(" near ")
        line = text.count("\n", 0, int(at)) + 1 if (at := place.partition(",")[0]).isdecimal() else None
        raise CrewError([Fault((), f"not valid JSON ({said.lower()}); fix it", shown_path(path), line)]) from None


def read_entries(path: Path) -> dict[str, Any]:
    """The entries of an agents.yaml or a tasks.yaml, by name."""
    document = read_yaml(path)
    if document.faults:
        raise CrewError(document.faults)
    if not isinstance(document.data, dict | None):
        raise CrewError([Fault((), "expected a mapping of names to entries", document.file, 1)])
    return document.data or {}


def by_name(found: Iterable[tuple[str, T]]) -> dict[str, T]:
    """A mapping of these pairs, in which those that share a name are numbered."""
    named: dict[str, T] = {}
    for name, each in found:
        named[unique(name, named)] = each
    return named


def unique(name: str, taken: Container[str]) -> str:
    """The name, or else the first of name_2, name_3 and so on that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
