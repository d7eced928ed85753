"""What a run has changed in its workspaces: as a patch, or made in the user's own folder."""

from __future__ import annotations

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from moot import Handle, RunError, State, ToolError
from moot.core.concurrency import call_off_loop
from moot.core.result import LIVE
from moot.guard.folder import Folder
from moot.guard.marks import mark_contents, mark_path

from .copy import link_bytes, scan
from .ignoring import is_always_ignored
from .saved import MISSING, STATE, Saved, never_applied, place_of
from .snapshots import ABSENT, EXECUTABLE, LINK, Change, GitError, Snapshots, Version, git_mode

MOST_NAMED = 10


async def diff(run: Handle[Any], *, relative: bool = False) -> bytes:
    """A run's changes so far, as a patch that `git apply` takes. New files that the project ignores are left out.

    Its paths are from the top of the project's repository, or if `relative` from the workspace's `root`. If the run has
    several workspaces, a line before each patch says whose it is.
    """
    return await Changes(run).patch(relative=relative)


async def apply(run: Handle[Any]) -> list[Path]:
    """Make a run's changes in the folder that it copied, and return the files that this changed.

    Raises RunError, with nothing changed, if one of those files is no longer as the run found it.
    """
    return await Changes(run).apply()


class Changes:
    """A run's changes to all of its workspaces. They are worked out once, when they are first asked for."""

    def __init__(self, run: Handle[Any]) -> None:
        self._run = run
        self._found: list[_StoredWorkspace] = []

    async def patch(self, *, relative: bool = False) -> bytes:
        """As `diff`."""
        workspaces, patches = await self._workspaces(), []
        for workspace in workspaces:
            with _as_run_error(self._run, workspace):
                patch = await call_off_loop(workspace.patch, relative=relative)
            if patch and len(workspaces) > 1:
                patches.append(b"# In %s\n" % os.fsencode(workspace.root))
            patches.append(patch)
        return b"".join(patches)

    async def apply(self) -> list[Path]:
        """As `apply`."""
        run, plans = self._run, []
        if (await run.result(wait=False)).status in LIVE:
            raise RunError(f"run {run.id} is still at work; wait for it, or cancel it first")
        for workspace in await self._workspaces():
            with _as_run_error(run, workspace):
                plans.append((workspace, await call_off_loop(workspace.unapplied)))
        store, changed = run.manager.store, []
        for workspace, changes in plans:
            written = [workspace.root / each.path for each in changes if each.new.mode != ABSENT]
            for file in written:
                await mark_path(store, file, workspace.labels)
            with _as_run_error(run, workspace):
                await call_off_loop(workspace.apply, changes)
            for file in written:
                if not file.is_symlink():
                    await mark_contents(store, file, workspace.labels)
            changed += [workspace.root / each.path for each in changes]
        return changed

    async def left_out(self) -> list[str]:
        """The files that the run added and the patch does not show, but for caches, dependencies and git's own."""
        found: set[str] = set()
        for workspace in await self._workspaces():
            with _as_run_error(self._run, workspace):
                found |= await call_off_loop(workspace.ignored)
        return sorted(path for path in found if not is_always_ignored(path) and ".git" not in path.split("/"))

    async def _workspaces(self) -> list[_StoredWorkspace]:
        if not self._found:
            states = [
                each for name, each in (await self._run.states()).items() if name.startswith(STATE) and each.value
            ]
            if not states:
                raise RunError(f"run {self._run.id} has used no workspace, so it has changed no files")
            self._found = [_StoredWorkspace(state.value, Snapshots(state.folder), state.labels) for state in states]
        return self._found


def patch_of(state: State) -> bytes:
    """As a `relative` diff, for one workspace of a run under way."""
    return _StoredWorkspace(state.value, Snapshots(state.folder), ()).patch(relative=True)


class _Conflict(Exception):
    """The user's folder is not as the run found it."""


@dataclass(frozen=True)
class _StoredWorkspace:
    """One workspace of a stored run."""

    saved: Saved
    snapshots: Snapshots
    labels: Collection[str]

    @property
    def root(self) -> Path:
        return Path(self.saved["root"])

    def changes(self) -> list[Change]:
        changes, ignored = self._all_changes
        return [each for each in changes if each.path not in ignored]

    def ignored(self) -> set[str]:
        return self._all_changes[1]

    @cached_property
    def _all_changes(self) -> tuple[list[Change], set[str]]:
        """Every change, and the paths of those that are never applied."""
        changes = self.snapshots.changes(self.saved["base"], self.saved["snapshot"])
        added = [each.path for each in changes if each.old.mode == ABSENT]
        return changes, never_applied(self.saved, self.snapshots, added)

    def patch(self, *, relative: bool) -> bytes:
        paths = [each.path for each in self.changes()]
        place = PurePath() if relative else place_of(self.saved)
        return self.snapshots.patch(self.saved["base"], self.saved["snapshot"], paths, place)

    def unapplied(self) -> list[Change]:
        """The changes that the folder lacks, removals first. Raises _Conflict."""
        if not self.root.is_dir() or self.root.resolve() != self.root:
            raise _Conflict("that folder is gone")
        changes = sorted(self.changes(), key=lambda each: each.new.mode != ABSENT)
        removed = {each.path for each in changes if each.new.mode == ABSENT}
        left = [each for each in changes if not self._has_version(each.path, each.new, removed)]
        conflicts = [
            self._conflict_at(each.path) for each in left if not self._has_version(each.path, each.old, removed)
        ]
        conflicts += [f"{each.path!r} is read-only" for each in left if _is_read_only(self.root / each.path)]
        if conflicts:
            more = f", and {len(conflicts) - MOST_NAMED} more" if len(conflicts) > MOST_NAMED else ""
            raise _Conflict(", ".join(conflicts[:MOST_NAMED]) + more)
        return left

    def apply(self, changes: list[Change]) -> None:
        folder = Folder(self.root, hidden=True)
        for change in changes:
            file, data = self.root / change.path, self._bytes(change.new)
            if file.parent.resolve() != file.parent:
                raise OSError(f"{change.path!r} lies behind a link")
            if change.old.mode == ABSENT:
                _remove_folder_of_no_files(file)
            elif change.old.mode == LINK or change.new.mode in (LINK, ABSENT):
                file.unlink()
            if change.new.mode == ABSENT:
                self._remove_empty_folders(PurePath(change.path).parent)
            elif change.new.mode == LINK:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.symlink_to(os.fsdecode(data))
            else:
                folder.write(PurePath(change.path), data)
                if (change.new.mode == EXECUTABLE) != (change.old.mode == EXECUTABLE):
                    _set_executable(file, change.new.mode == EXECUTABLE)

    def _has_version(self, path: str, version: Version, removed: Collection[str]) -> bool:
        """Whether the folder has this at a path, or will have once the files that the run `removed` are gone."""
        for parent in map(str, reversed(PurePath(path).parents[:-1])):
            outer = self.root / parent
            if outer.is_symlink() or outer.is_file():
                return version.mode == ABSENT and (parent in removed or path in removed)
        file = self.root / path
        if not os.path.lexists(file):
            return version.mode == ABSENT
        mode = file.lstat().st_mode
        if stat.S_ISDIR(mode):
            inside = [f"{path}/{each}" for each, status in scan(file).items() if not stat.S_ISDIR(status.st_mode)]
            was_there = path in self.snapshots.modes(self.saved["base"])  # which lists every folder
            is_emptied = was_there and all(each in removed for each in inside)
            return version.mode == ABSENT and (is_emptied or path in removed)
        if git_mode(mode) != version.mode or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return False
        return self._bytes(version) == (link_bytes(file) if version.mode == LINK else file.read_bytes())

    def _conflict_at(self, path: str) -> str:
        folder = (self.root / path).parent
        return f"{path!r} has changed since" if folder.resolve() == folder else f"{path!r} now lies behind a link"

    def _bytes(self, version: Version) -> bytes:
        return b"" if version.mode == ABSENT else self.snapshots.git("cat-file", "blob", version.blob)

    def _remove_empty_folders(self, folder: PurePath) -> None:
        with suppress(OSError):
            while folder.name:
                (self.root / folder).rmdir()
                folder = folder.parent


@contextmanager
def _as_run_error(run: Handle[Any], workspace: _StoredWorkspace) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        raise RunError(f"run {run.id}: {MISSING.format(cause=error, folder=workspace.snapshots.folder)}") from None
    except _Conflict as error:
        remedy = f"Undo that, or merge the patch that `moot diff {run.id}` prints"
        raise RunError(f"nothing was applied to {workspace.root}: {error}. {remedy}") from None
    except (OSError, ToolError) as error:
        raise RunError(f"cannot finish with {workspace.root}: {error}. Fix that, and try again") from None


def _remove_folder_of_no_files(path: Path) -> None:
    """Make way for a new file, if there is a folder in its place."""
    if not path.is_symlink():
        for folder, _, _ in os.walk(path, topdown=False):
            Path(folder).rmdir()


def _set_executable(file: Path, executable: bool) -> None:
    """For whoever may read it, as git does."""
    mode = stat.S_IMODE(file.stat().st_mode)
    readers = mode & 0o444
    file.chmod(mode | (readers >> 2) if executable else mode & ~0o111)


def _is_read_only(file: Path) -> bool:
    return not file.is_symlink() and file.is_file() and not file.stat().st_mode & stat.S_IWUSR
