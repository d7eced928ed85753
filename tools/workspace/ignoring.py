"""What a project's copy goes without: secrets, dependencies, caches, and whatever else git is told to ignore."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Collection, Iterable
from pathlib import Path, PurePath
from typing import NamedTuple

from .snapshots import FILE, Snapshots, git

PRIVATE = re.compile(r"\.git|\.moot|\.env(rc)?|\.env\.(?!(example|sample|template)$).*", re.IGNORECASE)
DEPENDENCIES = ("node_modules", ".venv")
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".cache")
OUTPUTS = ("build", "dist", "target", "out", "coverage", "htmlcov", "log", "logs", "tmp", ".next", ".gradle")
ALWAYS_IGNORED = (*DEPENDENCIES, *CACHES)


class Ignored(NamedTuple):
    """What a copy goes without, by its path from the root. The folders that are `shared` can be read where they are."""

    paths: set[str]
    shared: list[str]


def is_private(path: str) -> bool:
    """Whether it is never to be copied from a project, nor written to one."""
    return any(map(PRIVATE.fullmatch, path.split("/")))


def ignored_in(root: Path, snapshots: Snapshots, store_paths: Collection[Path]) -> Ignored:
    """By its `.gitignore` files, whether or not it is a repository. A file that git tracks is not ignored."""
    snapshots.create()
    repository = root / ".git" if (root / ".git").exists() else snapshots.folder
    listing = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    listed = _paths(git(repository, *listing, *(f"--exclude={name}/" for name in ALWAYS_IGNORED), within=root))
    # Git also lists a folder that is not ignored itself, if all that it holds is.
    folders = [path for path in listed if path.endswith("/")]
    folders = sorted(_matching(repository, root, folders) | set(filter(_is_always_ignored, folders)))
    folders = [path.removesuffix("/") for path in folders]
    stored = {str(path.relative_to(root)) for path in store_paths if path.is_relative_to(root)}
    # A command must be able to make its own caches and outputs.
    shared = [path for path in folders if PurePath(path).name not in (*CACHES, *OUTPUTS) and not is_private(path)]
    return Ignored({*listed, *folders, *stored}, [path for path in shared if path not in stored])


def ignored_among(paths: Collection[str], snapshots: Snapshots, snapshot: str) -> set[str]:
    """Those of these paths that a snapshot's own `.gitignore` files leave out."""
    versions = snapshots.versions(snapshot).items()
    rules = {path: each.blob for path, each in versions if PurePath(path).name == ".gitignore" and each.mode == FILE}
    with tempfile.TemporaryDirectory() as folder:
        for text, path in zip(snapshots.read(rules.values()), rules, strict=True):
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_bytes(text)
        return _matching(snapshots.folder, Path(folder), paths) | set(filter(_is_always_ignored, paths))


def _is_always_ignored(path: str) -> bool:
    return any(name in ALWAYS_IGNORED for name in path.split("/")[:-1])


def _matching(repository: Path, within: Path, paths: Iterable[str]) -> set[str]:
    given = b"".join(b"./%s\0" % os.fsencode(path) for path in paths)  # or a name that starts with ':' is an option
    found = git(repository, "check-ignore", "-z", "--stdin", "--no-index", within=within, given=given) if given else b""
    return {path.removeprefix("./") for path in _paths(found)}


def _paths(printed: bytes) -> list[str]:
    return [os.fsdecode(path) for path in printed.split(b"\0")[:-1]]
