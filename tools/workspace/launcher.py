"""Runs one command to its end, whichever sandbox it is in.

A launcher starts a shell in its sandbox. That shell prints one byte, which shows that the sandbox works, and then
reads a script with the variables and the command from its stdin. So no variable is ever an argument, or in the
environment of a process outside.
"""

from __future__ import annotations

import os
import selectors
import shlex
import signal
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from moot import ToolError

from ..credentials import MAX_ERROR, Secrets
from .limits import DiskMeter, Limits
from .mount_points import MountPoints
from .mounts import Mount, arrange, holder
from .output import MAX_PRINTED, Finished, Limit, Output

SHELL = ("/bin/sh", "-c", "echo; exec /bin/sh -s")
SECONDS_TO_START = 60
SECONDS_BETWEEN_CHECKS = 0.02
CHUNK = 65_536
KILLED = 128 + 9

# The braces make the shell read all of it before it runs any. Its stdin then stays open until Moot ends, however that
# happens, and a second shell waits for that to kill the command.
SCRIPT = """{{
exec 3<&0 </dev/null 2>&1
( (read -r _ <&3; kill -9 0) >/dev/null 2>&1 & )
exec 3<&-
ulimit -c 0; ulimit -f {blocks} 2>/dev/null
set -- "$(command -v bash || echo /bin/sh)"
export {variables}
export PATH={first_on_path}"$PATH"
"$1" -c -- {command}
exit
}}
"""


@dataclass(frozen=True)
class Job:
    """A command, and all that it is given. `folder` is the copy, which it sees at `at`."""

    command: str
    folder: Path
    at: Path
    mounts: Sequence[Mount]
    hidden: Sequence[Path]
    variables: Mapping[str, str]
    first_on_path: Sequence[Path]
    secrets: Secrets
    network: bool
    limits: Limits


class Launcher(ABC):
    """One command's sandbox. A subclass says how to start a shell in it, and how to kill everything there."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.cleanup = ExitStack()
        self._output = Output()

    @abstractmethod
    def start(self) -> subprocess.Popen[bytes]:
        """Start `SHELL` in the sandbox, with `spawn`."""

    @abstractmethod
    def kill(self, process: subprocess.Popen[bytes]) -> None:
        """End whatever is left of the command. It is called once, also after a command that has ended by itself."""

    def prepare(self) -> None:  # noqa: B027
        """Called when the sandbox is up, before the command starts."""

    def exceeded(self, exit_code: int | None) -> Limit | None:
        """The limit on memory or processes that the command is over, if any."""
        return None

    def spawn(
        self,
        arguments: Sequence[str],
        env: Mapping[str, str] | None,
        cwd: Path = Path("/"),
        pass_fds: Sequence[int] = (),
    ) -> subprocess.Popen[bytes]:
        """Start a program with pipes, and no terminal."""
        return subprocess.Popen(
            arguments,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env=env,
            pass_fds=pass_fds,
            start_new_session=True,
        )

    def mounts(self, system: Sequence[Mount] = ()) -> list[Mount]:
        """The mounts to make, with a place ready for each one in the copy.

        One whose place is taken, as by a link, is left out. The command sees what is there, and can remove it.
        """
        job = self.job
        copy = Mount("copy", job.folder, job.at)
        points = self.cleanup.enter_context(MountPoints(job.folder))
        made: dict[Path, Mount] = {}
        for mount in arrange(copy, [*system, *job.mounts], job.hidden):
            is_on_copy = holder(mount.target, made) is copy
            if is_on_copy and (mount.kind == "mask" or not points.make(mount.target.relative_to(job.at), mount.source)):
                continue
            made[mount.target] = mount
        return list(made.values())

    def run(self, cancelled: threading.Event) -> Finished:
        """Run the command, and return once none of its processes is left. Raises ToolError if it cannot start."""
        try:
            with self.cleanup:
                return self._run(cancelled)
        except OSError as error:
            raise ToolError(f"The sandbox failed: {error}") from None

    def _run(self, cancelled: threading.Event) -> Finished:
        disk = DiskMeter(self.job.folder, self.job.limits.disk)
        with self.start() as process:
            stdin, stdout, stderr = cast(list[IO[bytes]], [process.stdin, process.stdout, process.stderr])
            try:
                if has_started := _await_shell(stdout, cancelled):
                    self.prepare()
                    stdin.write(self._script())
                    limit = self._watch(process, stdout, disk, cancelled)
            finally:
                self.kill(process)
                process.wait()
            if not has_started:
                reason = _rest_of(stderr).decode(errors="replace").strip() or "it gave no reason"
                raise ToolError(f"The sandbox did not start: {reason[-MAX_ERROR:]}")
            self._output.add(_rest_of(stdout))

        exit_code = process.returncode if process.returncode >= 0 else 128 - process.returncode
        limit = limit or self._over(disk, exit_code)
        return Finished(exit_code, self._output.text(self.job.secrets.hide), limit)

    def _script(self) -> bytes:
        script = SCRIPT.format(
            blocks=self.job.limits.disk // 512 * 2,  # above the limit, so that the meter can say what happened
            variables=shlex.join(f"{name}={value}" for name, value in self.job.variables.items()),
            first_on_path=shlex.quote("".join(f"{path}:" for path in self.job.first_on_path)),
            command=shlex.quote(self.job.command),
        )
        return script.encode(errors="replace")

    def _watch(
        self, process: subprocess.Popen[bytes], stdout: IO[bytes], disk: DiskMeter, cancelled: threading.Event
    ) -> Limit | None:
        """Gather output until the shell ends, or a limit is reached."""
        deadline = time.monotonic() + self.job.limits.seconds
        next_check = time.monotonic() + SECONDS_BETWEEN_CHECKS
        with selectors.DefaultSelector() as selector:
            selector.register(stdout, selectors.EVENT_READ)
            while process.poll() is None and not cancelled.is_set():
                if selector.select(SECONDS_BETWEEN_CHECKS):
                    if data := stdout.read(CHUNK):
                        self._output.add(data)
                    else:
                        with suppress(subprocess.TimeoutExpired):
                            process.wait(SECONDS_BETWEEN_CHECKS)
                if time.monotonic() >= next_check and process.poll() is None:
                    if time.monotonic() >= deadline:
                        return "time"
                    if limit := self._over(disk, None):
                        return limit
                    next_check = time.monotonic() + SECONDS_BETWEEN_CHECKS
        return None

    def _over(self, disk: DiskMeter, exit_code: int | None) -> Limit | None:
        if self._output.size > MAX_PRINTED:
            return "output"
        return self.exceeded(exit_code) or ("disk" if disk.is_over() else None)


def kill_group(process: subprocess.Popen[bytes]) -> None:
    """Kill a program that `spawn` started, and its process group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _await_shell(stdout: IO[bytes], cancelled: threading.Event) -> bool:
    deadline = time.monotonic() + SECONDS_TO_START
    with selectors.DefaultSelector() as selector:
        selector.register(stdout, selectors.EVENT_READ)
        while time.monotonic() < deadline and not cancelled.is_set():
            if selector.select(SECONDS_BETWEEN_CHECKS):
                return stdout.read(1) == b"\n"
    return False


def _rest_of(pipe: IO[bytes]) -> bytes:
    """What is in a pipe now. It does not wait for the end, which an unconfined child could put off for ever."""
    os.set_blocking(pipe.fileno(), False)
    return pipe.read(16 * CHUNK) or b""
