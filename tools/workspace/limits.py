"""Measures what a command uses. An ordinary user cannot count on having a control group to do that."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .output import Limit

BLOCK = 4096
# The launcher's shell, and the one that waits for Moot to go away.
OWN_PROCESSES = 2
THREADS = re.compile(rb"^Threads:\s+(\d+)", re.MULTILINE)
RESIDENT_KB = re.compile(rb"^(?:RssAnon|RssShmem|VmSwap):\s+(\d+)", re.MULTILINE)
PROPORTIONAL_KB = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss):\s+(\d+)", re.MULTILINE)


@dataclass(frozen=True)
class Limits:
    """What one command may use. Memory and disk are in bytes."""

    seconds: float
    memory: int
    processes: int
    disk: int


class DiskMeter:
    """Adds up the files that have changed in a folder, but only once the disk has filled enough for it to matter."""

    def __init__(self, folder: Path, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._since = time.time() - 0.01  # files are stamped by a coarser clock
        self._free = self._free_space()
        self._at_most = 0

    def is_over(self) -> bool:
        """Whether more than the limit has been written."""
        free = self._free_space()
        self._at_most += max(0, self._free - free)
        self._free = free
        if self._at_most >= self._limit:  # but other programs use the disk too
            with suppress(OSError):  # a folder that cannot be read may hold all of it
                self._at_most = self._changed()
        return self._at_most >= self._limit

    def _free_space(self) -> int:
        disk = os.statvfs(self._folder)
        return disk.f_bfree * disk.f_frsize

    def _changed(self) -> int:
        total, folders = 0, [str(self._folder)]
        while folders and total < self._limit:
            with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        status = entry.stat(follow_symlinks=False)
                        if status.st_ctime >= self._since:
                            total += max(status.st_blocks * 512, BLOCK)
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(entry.path)
        return total


class ProcessMeter:
    """Counts the threads and the memory in a sandbox, from the sandbox's own /proc, which lists nothing else."""

    def __init__(self, pid: int, scratch: Sequence[Path], limits: Limits, cleanup: ExitStack) -> None:
        def opened(path: Path) -> int:
            descriptor = os.open(f"/proc/{pid}/root{path}", os.O_DIRECTORY)
            cleanup.callback(os.close, descriptor)
            return descriptor

        self._limits = limits
        self._proc = opened(Path("/proc"))
        self._scratch = [opened(path) for path in scratch]

    def exceeded(self) -> Limit | None:
        """The limit that the sandbox is over, if any."""
        threads, resident = 0, {}
        for pid in filter(str.isdigit, os.listdir(self._proc)):  # noqa: PTH208
            status = self._read(f"{pid}/status")
            threads += sum(map(int, THREADS.findall(status)))
            if threads > self._limits.processes + OWN_PROCESSES:
                return "processes"
            resident[pid] = _bytes(RESIDENT_KB, status)

        disks = map(os.statvfs, self._scratch)
        room = self._limits.memory - sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        if sum(resident.values()) < room:
            return None
        # Forked processes share pages. To count those once is slow, so it is done only now.
        shares = (self._share(pid) for pid in resident)
        return "memory" if sum(shares) >= room else None

    def _share(self, pid: str) -> int:
        rollup = self._read(f"{pid}/smaps_rollup")
        return _bytes(PROPORTIONAL_KB, rollup) or _bytes(RESIDENT_KB, self._read(f"{pid}/status"))

    def _read(self, path: str) -> bytes:
        try:
            with os.fdopen(os.open(path, os.O_RDONLY, dir_fd=self._proc), "rb", buffering=0) as file:
                return file.read()
        except OSError:  # the process has ended
            return b""


def _bytes(pattern: re.Pattern[bytes], text: bytes) -> int:
    return 1024 * sum(map(int, pattern.findall(text)))
