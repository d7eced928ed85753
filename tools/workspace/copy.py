"""A run's own copy of a folder. It can be thrown away at any time, since a snapshot holds all of it."""

from __future__ import annotations

import os
import stat
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from moot.store.files import remove_tree

from .snapshots import LINK, Snapshots, git_mode

Listing = dict[str, os.stat_result]  # files, links and folders, by their paths from the top

MAX_FILES = 200_000
MAX_BYTES = 1_000_000_000
USUAL_FOLDER = stat.S_IFDIR | 0o755


class TooLarge(Exception):
    """A folder is over the limits of a workspace."""


class Copy:
    """A folder that is restored from snapshots and saved as them. Its methods block, and suit any thread.

    Attributes:
        at: The snapshot that the folder now equals. Whoever changes the folder first sets this to None.
        listing: What the folder held when it last equalled one.
    """

    def __init__(self, folder: Path, snapshots: Snapshots) -> None:
        self.folder, self.snapshots = folder, snapshots
        self.at: str | None = None
        self.listing: Listing = {}
        self._lock = threading.RLock()  # the thread of a call that was cancelled may still be at work

    def restore(self, snapshot: str) -> None:
        """Make the folder equal to a snapshot."""
        with self._lock:
            if self.at == snapshot and self.folder.is_dir():
                return
            self.at = None
            versions, modes = self.snapshots.versions(snapshot), self.snapshots.modes(snapshot)
            remove_tree(self.folder)
            folders = {"", *map(os.path.dirname, versions), *(path for path in modes if path not in versions)}
            for path in folders:
                (self.folder / path).mkdir(parents=True, exist_ok=True)
            contents = self.snapshots.read(version.blob for version in versions.values())
            for data, (path, version) in zip(contents, versions.items(), strict=True):
                _make(f"{self.folder}/{path}", modes.get(path, version.mode), data)
            for path in folders:
                (self.folder / path).chmod(stat.S_IMODE(modes.get(path, USUAL_FOLDER)))
            self.listing, self.at = scan(self.folder), snapshot

    def change(self, base: str, make: Callable[[], object]) -> str:
        """Make a change that is all or nothing, and give the snapshot after it."""
        with self._lock:
            make()
            return self.snapshot(base)

    def snapshot(self, base: str) -> str:
        """Save the folder, which equalled `base` before it was changed. Raises TooLarge."""
        with self._lock:
            self.at = None
            before, now = self.listing, scan(self.folder, make_readable=True)
            changed = [path for path, status in now.items() if _may_differ(before.get(path), status)]
            removed = [path for path in before if path not in now]
            if changed or removed:
                removed += [path for path in changed if _is_folder(now[path]) and not _is_folder(before.get(path))]
                written = _contents(self.folder, {path: now[path] for path in changed})
                base = self.snapshots.save(base, written, removed, _modes(now))
            self.listing, self.at = now, base
            return base


def first_snapshot(root: Path, snapshots: Snapshots, leave_out: Callable[[str], bool]) -> str:
    """Save the user's own folder, which is only read. Raises TooLarge, or OSError."""
    listing = scan(root, leave_out)
    return snapshots.save(None, _contents(root, listing), (), _modes(listing))


def scan(top: Path, leave_out: Callable[[str], bool] | None = None, *, make_readable: bool = False) -> Listing:
    """All below a folder but pipes, sockets and devices, with no link followed. Raises TooLarge.

    With `make_readable`, the owner is given back the permissions to read that a command took away.
    """
    listing: Listing = {}
    folders, size = [""], 0
    if make_readable:
        top.chmod(stat.S_IMODE(USUAL_FOLDER))
    for folder in folders:
        with os.scandir(f"{top}/{folder}") as entries:
            for entry in entries:
                path = folder + entry.name
                if leave_out and leave_out(path):
                    continue
                status = entry.stat(follow_symlinks=False)
                if stat.S_ISDIR(status.st_mode):
                    folders.append(f"{path}/")
                    needed = stat.S_IRWXU
                elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                    size, needed = size + status.st_size, stat.S_IRUSR
                else:
                    continue
                if make_readable and status.st_mode & needed != needed:
                    Path(entry).chmod(stat.S_IMODE(status.st_mode) | needed)
                    status = os.lstat(entry)
                listing[path] = status
                if len(listing) > MAX_FILES or size > MAX_BYTES:
                    raise TooLarge(f"a workspace holds at most {MAX_FILES:,} files and {MAX_BYTES // 10**9} GB")
    return listing


def link_bytes(link: Path) -> bytes:
    """What git holds for a link."""
    return os.readlink(os.fsencode(link))  # noqa: PTH115 (a Path would tidy it)


def _is_folder(status: os.stat_result | None) -> bool:
    return bool(status and stat.S_ISDIR(status.st_mode))


def _may_differ(before: os.stat_result | None, now: os.stat_result) -> bool:
    """Goes by `ctime`, which no command can set back, unless the disk keeps that only in whole seconds."""
    is_coarse = now.st_ctime_ns % 10**9 == 0
    if not before or before.st_ctime_ns != now.st_ctime_ns or is_coarse:
        return True
    return before.st_ino != now.st_ino or before.st_size != now.st_size


def _contents(top: Path, listing: Mapping[str, os.stat_result]) -> Iterator[tuple[str, int, bytes]]:
    for path, status in listing.items():
        if stat.S_ISLNK(status.st_mode):
            yield path, status.st_mode, link_bytes(top / path)
        elif stat.S_ISREG(status.st_mode):
            with os.fdopen(os.open(f"{top}/{path}", os.O_RDONLY | os.O_NOFOLLOW), "rb", buffering=0) as file:
                yield path, status.st_mode, file.read()


def _modes(listing: Listing) -> dict[str, int]:
    """What git would lose: the folders, since one may be empty, and any mode that it lacks."""
    modes = ((path, status.st_mode & ~(stat.S_ISUID | stat.S_ISGID)) for path, status in listing.items())
    return {path: mode for path, mode in modes if not stat.S_ISLNK(mode) and mode != git_mode(mode)}


def _make(path: str, mode: int, data: bytes) -> None:
    if mode == LINK:
        Path(path).symlink_to(os.fsdecode(data))
        return
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL), "wb") as file:
        os.fchmod(file.fileno(), stat.S_IMODE(mode))
        file.write(data)
