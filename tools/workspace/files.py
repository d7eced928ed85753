"""A run's files, as one call has them: the copy, the folders that are shared with it, and the state that names both."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import resources
from pathlib import Path, PurePath

from moot import Context, ModelError, State, ToolError
from moot.guard.folder import Folder

from ..files import in_scope, reaching
from . import finding
from .copy import Copy, Listing, TooLarge, first_snapshot, scan
from .ignoring import Project, hoisted, is_private
from .saved import MISSING, Saved, never_applied
from .snapshots import GitError, Snapshots
from .source_file import SourceFile

MAX_FILE_BYTES = 5_000_000
# These hold hidden tests, and are in a system folder if Moot is installed in one.
SCENARIOS = Path(str(resources.files("moot.scenarios")))
NOT_HANDED_BACK = "The project ignores this file, so it will not be among the changes that the user gets."


class Files:
    """The work behind a workspace's file tools. Making one restores the copy to the snapshot that the journal names.

    That blocks, as its methods do.
    """

    def __init__(self, root: Path, state: State, context: Context) -> None:
        self.state, self._context = state, context
        snapshots = Snapshots(state.folder)
        if state.value is None:
            state.begin(_begin(root, snapshots, state))
        self._saved: Saved = state.value
        self.root = Path(self._saved["root"])
        self.copy: Copy = state.cache or Copy(state.scratch / "copy", snapshots)
        state.cache = self.copy
        try:
            self.copy.restore(self._saved["snapshot"])
        except (GitError, OSError) as error:  # an outage, like a provider's: no agent should work around it
            raise ModelError(f"the workspace is lost: {MISSING.format(cause=error, folder=state.folder)}") from None

    @property
    def shared(self) -> list[Path]:
        """The user's ignored folders, such as `node_modules`, that are still there."""
        folders = [*(self.root / path for path in self._saved["shared"]), *hoisted(self.root, Path(self._saved["top"]))]
        return [folder for folder in folders if folder.is_dir() and folder.resolve() == folder]

    @property
    def hidden(self) -> list[Path]:
        """What no command may read, even in a folder that it can."""
        secrets = (folder / ".env" for folder in (Path.cwd(), self.root, *self.shared))
        return [*self.state.store_paths, *secrets, Path.home(), SCENARIOS]

    def read(self, path: str, start: int, end: int | None) -> str:
        """Some of a file's lines, numbered."""
        with self._reaching(path) as (folder, file):
            return _source(folder, file).shown(start, end)

    def list(self, path: str, glob: str) -> str:
        """The files and folders below a path that match a glob."""
        with self._reaching(path) as (folder, top):
            listing = self._listing(folder, top)
            shared = {
                str(each.relative_to(self.root)): each.stat() for each in self.shared if self.root in each.parents
            }
            paths = finding.paths_below(top, listing, glob)
            return finding.listed(paths, listing, finding.paths_below(top, shared, glob))

    def search(self, pattern: str, path: str, glob: str) -> str:
        """The lines that match a regular expression, in the files below a path."""
        with self._reaching(path) as (folder, top):
            paths = finding.paths_below(top, self._listing(folder, top), glob)
            return finding.searched(pattern, paths, lambda each: _source(folder, PurePath(each)))

    def edit(self, path: str, old: str, new: str) -> str:
        """Replace the one place in a file that holds `old`."""
        with self._reaching(path, to_write=True) as (folder, file):
            edited, excerpt = _source(folder, file).edited(old, new)
            self._write(folder, file, edited)
        return f"Edited {file}. It now reads:\n{excerpt}"

    def write(self, path: str, content: str) -> str:
        """Write a whole file. One that is replaced keeps its line endings and byte-order mark."""
        with self._reaching(path, to_write=True) as (folder, file):
            if path.endswith(("/", "/.")):
                raise ToolError("That is a folder. Name a file.", "bad_arguments")
            is_new, before = str(file) not in self.copy.listing, SourceFile()
            if is_new and is_private(str(file)):
                raise ToolError("Secrets and git's own files are kept out of the workspace.", "not_allowed")
            with suppress(FileNotFoundError, ValueError):
                before = _source(folder, file)
            after = before.rewritten(content)
            self._write(folder, file, after)
        done = f"Wrote {len(after.lines):,} line(s) to {file}."
        is_ignored = is_new and never_applied(self._saved, self.copy.snapshots, [str(file)])
        return f"{done} {NOT_HANDED_BACK}" if is_ignored else done

    def holds(self, folder: Path) -> bool:
        """Whether the copy has its own version of this folder of the user's."""
        if self.root in folder.parents:
            return str(folder.relative_to(self.root)) in self.copy.listing
        return folder == self.root

    def keep_changes(self) -> None:
        """Take a snapshot of whatever has been done to the copy."""
        with _within_limits():
            self._saved["snapshot"] = self.copy.snapshot(self._saved["snapshot"])

    def _write(self, folder: Folder, file: PurePath, source: SourceFile) -> None:
        if len(data := source.data) > MAX_FILE_BYTES:
            raise ToolError(f"The text is over the limit of {MAX_FILE_BYTES:,} bytes. Split it.", "too_large")
        with _within_limits():
            self._saved["snapshot"] = self.copy.change(self._saved["snapshot"], lambda: folder.write(file, data))

    @contextmanager
    def _reaching(self, path: str, *, to_write: bool = False) -> Iterator[tuple[Folder, PurePath]]:
        """The folder that holds a path, which is the user's own for a shared one, and where it leads in that."""
        if PurePath(path).is_relative_to(self.root):  # commands print absolute paths
            path = os.path.relpath(path, self.root)
            if not in_scope(path, self._context):  # the guard's match may have been with a folder above the project
                raise ToolError("Give the path from the top of the project.", "not_allowed")
        folder = Folder(self.root if self._is_shared(PurePath(path)) else self.copy.folder, hidden=True)
        with reaching(folder, path, self._context) as real:
            if self._is_shared(real) and to_write:
                raise ToolError("That is in a folder that the project ignores, which is read-only.", "not_allowed")
            if folder.root == self.root and not (self._is_shared(real) and self._may_show(str(real))):
                raise ToolError("That is out of reach.", "not_allowed")
            yield folder, real

    def _is_shared(self, path: PurePath) -> bool:
        return any(map(path.is_relative_to, self._saved["shared"]))

    def _may_show(self, path: str) -> bool:
        return not is_private(path) and not any(map((self.root / path).is_relative_to, self.state.store_paths))

    def _listing(self, folder: Folder, top: PurePath) -> Listing:
        is_folder = folder.is_folder(top)  # which raises if it is not there
        if folder.root != self.root:
            return self.copy.listing
        if not is_folder:
            return {str(top): (self.root / top).lstat()}
        try:
            found = scan(self.root / top, lambda path: not self._may_show(f"{top}/{path}"))
        except TooLarge:
            raise ToolError("That folder is too large. Give a narrower path.", "too_large") from None
        return {f"{top}/{path}": status for path, status in found.items()}


def _begin(root: Path, snapshots: Snapshots, state: State) -> Saved:
    try:
        project = Project(root, snapshots, state.store_paths)
        base = first_snapshot(root, snapshots, project.leaves_out)
        rules = snapshots.save(None, project.outer_rules(), (), {})
    except (TooLarge, GitError, OSError) as error:
        remedy = "name a smaller folder, or list what is not needed in its .gitignore"
        raise ModelError(f"cannot copy {root}: {error}; {remedy}") from None
    return Saved(root=str(root), top=str(project.top), shared=project.shared, rules=rules, base=base, snapshot=base)


def _source(folder: Folder, file: PurePath) -> SourceFile:
    if len(data := folder.read_bytes(file, MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise ValueError(f"it is over the limit of {MAX_FILE_BYTES:,} bytes")
    return SourceFile.of(data)


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        yield
    except TooLarge as error:
        raise ToolError(f"That was undone, since {error}.", "too_large") from None
