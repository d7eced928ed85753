"""Versions of a folder, in a git object store of their own.

Git is handed bytes and hands them back. It never sees the folder, so nothing that a command leaves there, such as a
hook or an attributes file, can make git run a program or alter a file.
"""

from __future__ import annotations

import json
import os
import re
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO, NamedTuple

FILE, EXECUTABLE, LINK = stat.S_IFREG | 0o644, stat.S_IFREG | 0o755, stat.S_IFLNK  # the only modes that git has
ABSENT = 0
SETTINGS = (
    "fastimport.unpackLimit=0",  # one file for each snapshot, however many it holds
    "pack.compression=1",
    "core.protectNTFS=false",
    "core.protectHFS=false",
    "core.quotePath=false",
    "core.fsmonitor=false",
)
# Git holds no folder of its own name, so such a name is stored with a mark after it.
GIT_NAME = re.compile(rb"(?:^|(?<=/))(\.git\x01*)(?=/|$)", re.IGNORECASE)
MARKED_NAME = re.compile(rb"(?:^|(?<=/))(\.git\x01*)\x01(?=/|$)", re.IGNORECASE)
NEEDS_ESCAPE = re.compile(rb'[\x00-\x1f"\\]')
PATHS_AT_ONCE = 200


class GitError(Exception):
    """Git could not do as it was asked."""


class Version(NamedTuple):
    """A file or a link in a snapshot: its mode as git has it, and the id of its bytes."""

    mode: int
    blob: str


class Change(NamedTuple):
    """How a path differs between two snapshots. On a side that lacks it, its mode is ABSENT."""

    path: str
    old: Version
    new: Version


@dataclass(frozen=True)
class Snapshots:
    """A snapshot is named by the id of a tree. That holds `files`, and in `modes` whatever git has no place for."""

    folder: Path

    def save(
        self,
        base: str | None,
        written: Iterable[tuple[str, int, bytes]],
        removed: Iterable[str],
        modes: Mapping[str, int],
    ) -> str:
        """A snapshot that is `base` with these changes. Each of `written` is a path, its mode and its bytes."""
        self.create()
        with self._pipes("fast-import", "--quiet", "--depth=0", "--done") as (send, receive):
            send.write(b"commit refs/heads/next\ncommitter moot <> 0 +0000\ndata 0\n")
            if base:
                send.write(b'M 040000 %s ""\n' % base.encode())
            for path in removed:
                send.write(b"D %s\n" % _quoted(path))
            for path, mode, data in written:
                send.write(b"M %o inline %s\ndata %d\n" % (git_mode(mode), _quoted(path), len(data)))
                send.write(data)
            listed = json.dumps(modes, sort_keys=True).encode()
            send.write(b"M 100644 inline modes\ndata %d\n%s\n" % (len(listed), listed))
            send.write(b'ls ""\n\nreset refs/heads/next\n\ndone\n')  # with no branch, no file here ever changes
            send.flush()
            answer = receive.readline()
        return answer.split()[2].decode()

    def versions(self, snapshot: str) -> dict[str, Version]:
        """Each file and link of a snapshot, by its path."""
        found = {}
        for line in self.git("ls-tree", "-r", "-z", snapshot, "files").split(b"\0")[:-1]:
            details, _, path = line.partition(b"\t")
            mode, _, blob = details.split()
            found[_path(path)] = Version(int(mode, 8), blob.decode())
        return found

    def modes(self, snapshot: str) -> dict[str, int]:
        """What `save` was given as `modes`."""
        return dict(json.loads(self.git("cat-file", "blob", f"{snapshot}:modes")))

    def read(self, blobs: Iterable[str]) -> Iterator[bytes]:
        """The bytes of each, in turn."""
        with self._pipes("cat-file", "--batch") as (send, receive):
            for blob in blobs:
                send.write(blob.encode() + b"\n")
                send.flush()
                if len(header := receive.readline().split()) != 3:
                    raise GitError(f"the object {blob} is missing")
                yield receive.read(int(header[2]))
                receive.read(1)

    def changes(self, old: str, new: str) -> list[Change]:
        """What differs between two snapshots."""
        parts = self.git("diff-tree", "-r", "-z", old, new, "--", "files").split(b"\0")[:-1]
        found = []
        for details, path in zip(parts[::2], parts[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = details.decode().removeprefix(":").split()
            found.append(Change(_path(path), Version(int(old_mode, 8), old_blob), Version(int(new_mode, 8), new_blob)))
        return found

    def patch(self, old: str, new: str, paths: Sequence[str], place: PurePath) -> bytes:
        """The changes to these paths, as `git apply` takes them in a repository that has the files at `place`."""
        prefixes = f"--src-prefix={'a' / place}/", f"--dst-prefix={'b' / place}/"
        command = ("diff-tree", "-p", "--binary", "--relative=files", *prefixes, old, new, "--")
        batches = (paths[start : start + PATHS_AT_ONCE] for start in range(0, len(paths), PATHS_AT_ONCE))
        return b"".join(self.git(*command, *map(_pathspec, batch)) for batch in batches)

    def create(self) -> None:
        """Make the store, if it is not there."""
        for name in ("objects", "refs"):
            (self.folder / name).mkdir(parents=True, exist_ok=True)
        if not (head := self.folder / "HEAD").exists():
            head.write_text("ref: refs/heads/none\n")

    def git(self, *arguments: str) -> bytes:
        """What a git command prints about this store."""
        return git(self.folder, *arguments)

    @contextmanager
    def _pipes(self, *arguments: str) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """The stdin and stdout of a git command. Raises GitError when the block ends, if it has failed."""
        pipe = subprocess.PIPE
        command = _command(self.folder, arguments)
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=_environment(), cwd=self.folder)
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):  # git has given up, and says why below
                yield process.stdin, process.stdout
        except BaseException:
            process.kill()
            raise
        finally:
            _, errors = process.communicate()
        if process.returncode:
            raise _failure(process.returncode, errors)


def git(
    repository: Path, *arguments: str, top: Path | None = None, within: Path | None = None, given: bytes = b""
) -> bytes:
    """What a git command prints. One that looks at the work tree `top`, from `within` it, has the user's settings."""
    command = _command(repository, [f"--work-tree={top}", *arguments] if top else arguments)
    settings = {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if top and name in os.environ}
    done = subprocess.run(command, input=given, capture_output=True, env=_environment() | settings, cwd=within or "/")
    if done.returncode not in (0, 1):  # 1 says only that nothing was found
        raise _failure(done.returncode, done.stderr)
    return done.stdout


def git_mode(mode: int) -> int:
    """The one of git's modes that is nearest to a file's."""
    if stat.S_ISLNK(mode):
        return LINK
    return EXECUTABLE if mode & stat.S_IXUSR else FILE


def _command(repository: Path, arguments: Iterable[str]) -> list[str]:
    return ["git", f"--git-dir={repository}", *(word for each in SETTINGS for word in ("-c", each)), *arguments]


def _environment() -> dict[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}


def _failure(exit_code: int, stderr: bytes) -> GitError:
    if exit_code < 0:
        return GitError(f"git was killed by signal {-exit_code}")
    return GitError(stderr.decode(errors="replace").strip().partition("\n")[0])


def _pathspec(path: str) -> str:
    """A glob with each character escaped. A literal path would also match all that is in a folder of that name."""
    return ":(glob)files/" + re.sub(r"[^/]", r"\\\g<0>", path)


def _quoted(path: str) -> bytes:
    marked = GIT_NAME.sub(b"\\1\x01", os.fsencode(path))
    return b'"files/%s"' % NEEDS_ESCAPE.sub(lambda found: b"\\%03o" % ord(found[0]), marked)


def _path(stored: bytes) -> str:
    return os.fsdecode(MARKED_NAME.sub(rb"\1", stored.removeprefix(b"files/")))
