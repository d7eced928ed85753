"""File access that is confined to one folder.

A path is resolved and checked, and then opened one part at a time with links switched off. So a link that appears
after the check is an error, not a way out.
"""

from __future__ import annotations

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from moot.core.messages import MAX_BYTES
from moot.documents.text import text_of
from moot.guard.tool import ToolError


@dataclass(frozen=True)
class Folder:
    """Its methods take and give paths relative to the root, with no link in them, as `resolve` makes them."""

    root: Path
    hidden: bool

    def resolve(self, path: str) -> PurePath:
        """Where a model's path leads. Raises ToolError if that is out of reach."""
        given = PurePath(path)
        if given.is_absolute() or ".." in given.parts:
            raise ToolError("Give a path inside your folder, with no leading / and no '..'.", "not_allowed")
        real = PurePath(os.path.realpath(self.root / given))
        if not real.is_relative_to(self.root):
            raise ToolError("That is a link that leads out of your folder.", "not_allowed")
        inside = real.relative_to(self.root)
        if not all(map(self._shows, (*given.parts, *inside.parts))):
            raise ToolError("Hidden files and folders, whose names start with a dot, are out of reach.", "not_allowed")
        return inside

    def is_folder(self, path: PurePath) -> bool:
        """Whether a path is a folder."""
        with self._opened(path.parent) as parent:
            return stat.S_ISDIR(os.lstat(path.name or ".", dir_fd=parent).st_mode)

    def read(self, path: PurePath) -> str:
        """A document's text."""
        return text_of(self.read_bytes(path, MAX_BYTES + 1), path.suffix)

    def read_bytes(self, path: PurePath, most: int) -> bytes:
        """A file, or the start of it."""
        with self._opened(path.parent) as parent:
            _refuse_special(os.lstat(path.name or ".", dir_fd=parent))  # merely opening a device can have effects
            opened = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
            with os.fdopen(opened, "rb") as file:
                _refuse_special(status := os.fstat(file.fileno()))
                return file.read(min(most, status.st_size))

    def write(self, path: PurePath, data: bytes) -> None:
        """All of it or none: a finished copy takes the file's place."""
        with self._opened(path.parent, make=True) as parent:
            old, draft = None, f".moot-{uuid.uuid4().hex}"
            with suppress(FileNotFoundError):
                _refuse_special(old := os.lstat(path.name or ".", dir_fd=parent))
            if old and not old.st_mode & stat.S_IWUSR:
                raise ToolError("That file is read-only. Write to another name.", "not_allowed")
            try:
                opened = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=parent)
                with os.fdopen(opened, "wb") as file:
                    if old:
                        os.fchmod(file.fileno(), old.st_mode & 0o777)
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, path.name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)

    def walk(self, top: PurePath) -> Iterator[tuple[PurePath, int | None]]:
        """Each file with its size and each folder with None, nearest first. Links and special files are left out."""
        folders = [top]
        for folder in folders:
            try:
                entries = self._entries(folder)
            except OSError:
                if folder == top:
                    raise
                continue
            for name, status in entries:
                if stat.S_ISDIR(status.st_mode):
                    folders.append(folder / name)
                    yield folder / name, None
                elif stat.S_ISREG(status.st_mode):
                    yield folder / name, status.st_size

    def _entries(self, path: PurePath) -> list[tuple[str, os.stat_result]]:
        entries = []
        with self._opened(path) as folder:
            for name in sorted(filter(self._shows, os.listdir(folder))):  # noqa: PTH208
                with suppress(FileNotFoundError):
                    entries.append((name, os.lstat(name, dir_fd=folder)))
        return entries

    def _shows(self, name: str) -> bool:
        return self.hidden or not name.startswith(".")

    @contextmanager
    def _opened(self, path: PurePath, *, make: bool = False) -> Iterator[int]:
        with ExitStack() as stack:
            flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
            stack.callback(os.close, folder := os.open(self.root, flags))
            for name in path.parts:
                if make:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                stack.callback(os.close, folder := os.open(name, flags, dir_fd=folder))
            yield folder


def _refuse_special(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError("That is a folder. Name a file.", "bad_arguments")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError("That is not an ordinary file.", "not_allowed")
