"""What a project's copy goes without: secrets, dependencies, caches, and whatever else git is told to ignore."""

from __future__ import annotations

import codecs
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

from .snapshots import FILE, LINK, Snapshots, git

PRIVATE = re.compile(r"\.git|\.moot|\.env(rc)?|\.env\.(?!(example|sample|template)$).*", re.IGNORECASE)
DEPENDENCIES = ("node_modules", ".venv")
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox", ".cache")
OUTPUTS = ("build", "dist", "target", "out", "coverage", "htmlcov", "log", "logs", "tmp", ".next", ".gradle")
ALWAYS_IGNORED = (*DEPENDENCIES, *CACHES)
BUILT = ("_version.py", "version.py", "*.so", "*.node")  # ignored files without which a project cannot be imported


def is_private(path: str) -> bool:
    """Whether it is not to be copied from a project, nor added to one."""
    return any(map(PRIVATE.fullmatch, path.split("/")))


def is_always_ignored(path: str) -> bool:
    """Whether it lies in a cache, or among dependencies."""
    return any(name in ALWAYS_IGNORED for name in path.split("/")[:-1])


class Project:
    """A user's folder, as git sees it, whether or not it is in a repository.

    Attributes:
        top: That of the repository which the folder is part of, or else the folder itself.
        shared: The ignored folders that commands can read where they are, by their paths from `root`.
    """

    def __init__(self, root: Path, snapshots: Snapshots, store_paths: Collection[Path]) -> None:
        snapshots.create()
        self.root = root
        self.top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
        self._repository = self.top / ".git" if (self.top / ".git").exists() else snapshots.folder
        if self.top != root and _check_ignore(self._repository, self.top, self.top, [f"{root.relative_to(self.top)}/"]):
            self.top, self._repository = root, snapshots.folder  # it lies in that repository, but is no part of it
        always = (f"--exclude={name}/" for name in ALWAYS_IGNORED)
        listed = self._ls_files("--others", "--ignored", "--exclude-standard", "--directory", *always)
        # Git also lists a folder that is not ignored itself, if all that it holds is.
        candidates = [path for path in listed if path.endswith("/") and path != "./"]
        matching = _check_ignore(self._repository, self.top, root, candidates)
        folders = [path.removesuffix("/") for path in candidates if path in matching or is_always_ignored(path)]
        files = [path for path in listed if not any(map(PurePath(path).match, BUILT))]
        stored = {str(path.relative_to(root)) for path in store_paths if path.is_relative_to(root)}
        self._ignored = {*files, *folders, *stored}
        self._tracked = set(self._ls_files("--cached", "--", ":(glob)**/.env.*"))
        # A command must be able to make its own caches and outputs.
        usable = (path for path in folders if PurePath(path).name not in (*CACHES, *OUTPUTS))
        self.shared = [path for path in usable if path not in stored and not is_private(path)]

    def leaves_out(self, path: str) -> bool:
        """Whether a copy goes without the file or folder at this path from `root`."""
        return path in self._ignored or (is_private(path) and path not in self._tracked)

    def outer_rules(self) -> Iterator[tuple[str, int, bytes]]:
        """What its repository ignores from outside `root`, as `.gitignore` files by their paths from `top`."""
        # A worktree's is in its main repository.
        excludes = git(self._repository, "rev-parse", "--git-path", "info/exclude").removesuffix(b"\n")
        for folder in _folders_above(self.root, self.top) or [self.top]:
            files = [Path(os.fsdecode(excludes))] if folder == self.top else []
            if folder != self.root:
                files.append(folder / ".gitignore")
            rules = b"\n".join(file.read_bytes() for file in files if file.is_file())
            yield str(folder.relative_to(self.top) / ".gitignore"), FILE, rules

    def _ls_files(self, *which: str) -> list[str]:
        return _paths(git(self._repository, "ls-files", "-z", *which, top=self.top, within=self.root))


def hoisted(root: Path, top: Path) -> list[Path]:
    """Where a package of a larger repository may have its dependencies, above its own folder."""
    return [folder / name for folder in _folders_above(root, top) for name in DEPENDENCIES]


def ignored_among(paths: Collection[str], snapshots: Snapshots, snapshot: str, outer: str, place: PurePath) -> set[str]:
    """Those of a snapshot's paths that git would ignore, if it stood at `place` beneath the `outer` rules."""
    rules = [(PurePath(path), version) for path, version in snapshots.versions(outer).items()]
    for name, version in snapshots.versions(snapshot).items():
        if name.endswith(".gitignore") and version.mode != LINK:
            rules.append((place / name, version))
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        (top / place).mkdir(parents=True, exist_ok=True)
        for text, (path, _) in zip(snapshots.read(each.blob for _, each in rules), rules, strict=True):
            (top / path).parent.mkdir(parents=True, exist_ok=True)
            with (top / path).open("ab") as file:
                file.write(text.removeprefix(codecs.BOM_UTF8) + b"\n")
        return _check_ignore(snapshots.folder, top, top / place, paths) | set(filter(is_always_ignored, paths))


def _folders_above(root: Path, top: Path) -> list[Path]:
    return [folder for folder in root.parents if folder.is_relative_to(top)]


def _check_ignore(repository: Path, top: Path, within: Path, paths: Iterable[str]) -> set[str]:
    """Those of the paths that git ignores."""
    given = b"".join(b"./%s\0" % os.fsencode(path) for path in paths)  # without ./ git reads a leading : as magic
    if not given:
        return set()
    found = git(repository, "check-ignore", "-z", "--stdin", "--no-index", top=top, within=within, given=given)
    return {path.removeprefix("./") for path in _paths(found)}


def _paths(printed: bytes) -> list[str]:
    return [os.fsdecode(path) for path in printed.split(b"\0")[:-1]]
