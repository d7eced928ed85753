"""`sandbox: bubblewrap`: Linux namespaces, with no daemon, image or privilege."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile

from typing_extensions import override

from moot import ToolError

from .launcher import SHELL, Launcher, kill_group
from .limits import OWN_PROCESSES, ProcessMeter
from .mounts import Mount, exposing
from .output import Limit
from .seccomp import filter_for

ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/tmp"}
SYSTEM = "usr bin sbin lib lib32 lib64 libx32"
# What programs need in order to run. The rest of /etc may hold passwords and keys, which root could read.
ETC = """
    alternatives ld.so.cache ld-musl-*.path passwd group nsswitch.conf hosts localtime os-release protocols services
    mime.types fonts java* maven/m2.conf maven/logging python3* ssl/certs ssl/cert.pem ssl/openssl.cnf
    ca-certificates pki/ca-trust pki/tls/certs pki/tls/cert.pem crypto-policies
"""
# The shell is process 1, so the kernel kills all the others when it ends, and bubblewrap ends only after that.
ISOLATION = "--unshare-all --unshare-user --cap-drop ALL --new-session --die-with-parent --as-pid-1 --hostname sandbox"
NICENESS = 10


class Bubblewrap(Launcher):
    """Runs a command in new namespaces. It is killed when the thread that started it ends."""

    _pid: int | None = None

    @override
    def start(self) -> subprocess.Popen[bytes]:
        if not (program := shutil.which("bwrap")):
            raise ToolError("bubblewrap is not installed")
        resolver = exposing([Path("/etc/resolv.conf")] if self.job.network else [])
        self._mounts = self.mounts([*_system(), *resolver])
        arguments = [program, *self._options(_options_of(program))]

        descriptors = []
        if rules := filter_for(os.uname().machine):
            file = self.cleanup.enter_context(TemporaryFile())  # noqa: SIM115
            os.pwrite(file.fileno(), rules, 0)
            arguments += ["--seccomp", str(file.fileno())]
            descriptors.append(file.fileno())

        reading, writing = os.pipe()
        arguments += ["--info-fd", str(writing), *SHELL]
        with os.fdopen(reading, "rb") as report:
            try:
                process = self.spawn(arguments, ENVIRONMENT, pass_fds=[*descriptors, writing])
            finally:
                os.close(writing)
            with suppress(ValueError):  # there is no report if it could not make the namespaces
                self._pid = json.load(report)["child-pid"]
        return process

    def _options(self, known: frozenset[str]) -> Iterator[str]:
        yield from ISOLATION.split()
        if self.job.network:
            yield "--share-net"
        if "--disable-userns" in known:
            yield "--disable-userns"
        yield from ("--proc", "/proc", "--dev", "/dev")

        # Made read-only last. Otherwise root could change the kernel's settings, and anyone could fill memory.
        sealed = ["/", "/proc", "/dev"]
        for mount in self._mounts:
            source, target = str(mount.source), str(mount.target)
            match mount.kind:
                case "copy":
                    yield from ("--bind", source, target)
                case "read_only":
                    yield from ("--ro-bind", source, target)
                case "link":
                    yield from ("--symlink", source, target)
                case "mask" if mount.source.is_dir():
                    yield from ("--tmpfs", target)
                    sealed.append(target)
                case "mask":
                    yield from ("--ro-bind", os.devnull, target)
                case "scratch":
                    if "--size" in known:
                        yield from ("--size", str(self.job.limits.memory))
                    yield from ("--tmpfs", target)
        for target in sealed:
            yield from ("--remount-ro", target)
        yield from ("--chdir", str(self.job.at))

    @override
    def prepare(self) -> None:
        import resource

        assert self._pid is not None
        scratch = [mount.target for mount in self._mounts if mount.kind == "scratch"]
        self._meter = ProcessMeter(self._pid, scratch, self.job.limits, self.cleanup)

        # A command can do much between two checks. If the machine runs short, the command is the first to suffer.
        with suppress(OSError):
            Path(f"/proc/{self._pid}/oom_score_adj").write_text("1000")
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, self._pid, NICENESS)
        if _counts_processes_by_namespace():
            ceiling = 2 * self.job.limits.processes + OWN_PROCESSES
            with suppress(OSError):  # it is lower already
                resource.prlimit(self._pid, resource.RLIMIT_NPROC, (ceiling, ceiling))

    @override
    def exceeded(self, exit_code: int | None) -> Limit | None:
        return self._meter.exceeded()

    @override
    def kill(self, process: subprocess.Popen[bytes]) -> None:
        if process.poll() is not None:
            return
        if self._pid is None:
            kill_group(process)
            return
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)


@cache
def _system() -> list[Mount]:
    in_etc = (path for pattern in ETC.split() for path in Path("/etc").glob(pattern))
    mounts = exposing([*(Path("/", name) for name in SYSTEM.split()), *in_etc])
    return [mount for mount in mounts if Path("/usr") not in mount.target.parents]


@cache
def _options_of(program: str) -> frozenset[str]:
    """The options that this version has."""
    usage = subprocess.run([program, "--help"], capture_output=True, text=True, env={}, stdin=subprocess.DEVNULL)
    return frozenset(usage.stdout.split())


def _counts_processes_by_namespace() -> bool:
    """Before Linux 5.14, RLIMIT_NPROC counts all of a user's processes, those outside the sandbox too."""
    return [int(number) for number in re.findall(r"\d+", os.uname().release)[:2]] >= [5, 14]
