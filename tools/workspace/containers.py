"""`sandbox: docker` and `sandbox: podman`: a new container for each command."""

from __future__ import annotations

import os
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import suppress

from typing_extensions import override

from .launcher import KILLED, SHELL, Job, Launcher, kill_group
from .limits import OWN_PROCESSES
from .output import Limit

ISOLATION = "--read-only --cap-drop=ALL --security-opt=no-new-privileges --log-driver=none --pull=never --env=HOME=/tmp"
SECONDS_TO_END = 2
SECONDS_TO_REMOVE = 30


class Container(Launcher):
    """Runs a command in a container of `image`. The engine enforces the limits on memory and processes."""

    def __init__(self, job: Job, engine: str, image: str) -> None:
        super().__init__(job)
        self._engine, self._image = engine, image
        self._name = f"moot-{uuid.uuid4().hex}"

    @override
    def start(self) -> subprocess.Popen[bytes]:
        shell, *arguments = SHELL
        run = [self._engine, "run", "--rm", "--interactive", "--init", f"--name={self._name}", *self._options()]
        # The engine's client needs our environment to find its daemon, and passes none of it on.
        return self.spawn([*run, f"--entrypoint={shell}", "--", self._image, *arguments], env=None)

    def _options(self) -> Iterator[str]:
        limits = self.job.limits
        yield from ISOLATION.split()
        yield from (f"--memory={limits.memory}", f"--memory-swap={limits.memory}", f"--shm-size={limits.memory}")
        yield f"--pids-limit={limits.processes + OWN_PROCESSES + 1}"
        yield from (f"--workdir={self.job.at}", f"--user={os.getuid()}:{os.getgid()}")
        if not self.job.network:
            yield "--network=none"
        if self._engine == "podman":
            yield "--http-proxy=false"
            if os.getuid() != 0:
                yield "--userns=keep-id"

        # Podman would fill a folder in memory with the files that it covers.
        empty = ["notmpcopyup"] if self._engine == "podman" else []
        for mount in self.mounts():
            source, target = f"source={mount.source}", f"target={mount.target}"
            match mount.kind:
                case "copy":
                    yield _mount("type=bind", source, target)
                case "read_only":
                    yield _mount("type=bind", source, target, "readonly")
                case "mask" if mount.source.is_dir():
                    yield _mount("type=tmpfs", target, *empty)
                case "mask":
                    yield _mount("type=bind", f"source={os.devnull}", target, "readonly")
                case "scratch" if not mount.target.is_relative_to("/dev"):
                    yield f"--tmpfs={mount.target}:exec,mode=1777,size={limits.memory}"

    @override
    def exceeded(self, exit_code: int | None) -> Limit | None:
        return "memory" if exit_code == KILLED else None

    @override
    def kill(self, process: subprocess.Popen[bytes]) -> None:
        # The shell ends when its stdin does. That lets the engine tidy up, even if the container is still starting.
        assert process.stdin is not None
        process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            if process.wait(SECONDS_TO_END) >= 0:
                return
        # Podman would otherwise give the command ten seconds.
        at_once = ["--time=0"] if self._engine == "podman" else []
        with suppress(subprocess.TimeoutExpired):
            remove = [self._engine, "rm", "--force", *at_once, self._name]
            subprocess.run(remove, stdin=subprocess.DEVNULL, capture_output=True, timeout=SECONDS_TO_REMOVE)
        kill_group(process)


def _mount(*fields: str) -> str:
    """The engines read this option as a row of CSV, and a path may hold a comma."""
    return "--mount=" + ",".join('"' + field.replace('"', '""') + '"' for field in fields)
