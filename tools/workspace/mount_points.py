"""Mount points and links in a run's copy, which last for one command.

A command can put links anywhere in the copy, and move its folders. So each step here starts from an open folder and
follows no link, and whatever was made is removed through the folder that it was made in.
"""

from __future__ import annotations

import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path


class MountPoints(ExitStack):
    """Makes places in `folder`, and removes them on exit."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def make(self, path: Path, source: Path) -> bool:
        """Make a place to mount `source` on. False if something else, such as a link, is in the way."""
        try:
            if source.is_dir():
                self._open(path)
                return True
            parent = self._open(path.parent)
            with suppress(FileExistsError):
                os.close(os.open(path.name, os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent))
                self.callback(_remove_file, path.name, parent)
            return stat.S_ISREG(os.lstat(path.name, dir_fd=parent).st_mode)
        except OSError:
            return False

    def link(self, path: Path, source: Path) -> None:
        """Make a link to `source`, unless something else is in the way."""
        with suppress(OSError):
            parent = self._open(path.parent)
            self.callback(_remove_link, path.name, parent, source)
            os.symlink(source, path.name, dir_fd=parent)

    def _open(self, path: Path) -> int:
        """Open a folder of the copy, making it if need be."""
        here = os.open(self._folder, os.O_DIRECTORY)
        self.callback(os.close, here)
        for name in path.parts:
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=here)
                self.callback(_remove_folder, name, here)
            here = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=here)
            self.callback(os.close, here)
        return here


def _remove_folder(name: str, parent: int) -> None:
    with suppress(OSError):  # it stays if the command has put files in it
        os.rmdir(name, dir_fd=parent)


def _remove_file(name: str, parent: int) -> None:
    with suppress(OSError):
        os.unlink(name, dir_fd=parent)


def _remove_link(name: str, parent: int, source: Path) -> None:
    with suppress(OSError):
        if os.readlink(name, dir_fd=parent) == str(source):
            os.unlink(name, dir_fd=parent)
