"""llama.cpp's server, in a child process that ends with its parent.

In our own process it would hold the GIL while it loads, delay an exit until a long prompt had been read, and take us
with it if it aborted. The child runs this file as a script, so it imports only the standard library.
"""

from __future__ import annotations

import json
import mmap
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from pathlib import Path

SLOTS = 8  # calls that are decoded as one batch
MOST_THREADS = 16
PROMPT_CACHE_MIB = 512
LOG_ERRORS = 1
# Threads wait for each other by spinning. Left to spin for long, one that has to share a core slows them all.
BRIEF_SPINNING = {"GOMP_SPINCOUNT": "300"}
# Every token reads all of the weights, which goes a sixth faster from large pages.
LARGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}


class LoadError(Exception):
    """The server could not load its model. The message is llama.cpp's own."""


class LlamaServer:
    """Serves one model on loopback, for as long as this object lives. All calls share its `context_size` tokens."""

    def __init__(self, weights: Path, context_size: int) -> None:
        self.url = ""
        self.key = secrets.token_urlsafe()
        self.context_size = context_size
        self.slot_folder = Path(tempfile.gettempdir()) / f"moot-{secrets.token_hex(8)}"  # for copying between slots
        self._weights = weights
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        """Whether the model is loaded and its process is alive."""
        return bool(self.url and self._child and self._child.poll() is None)

    def start(self) -> None:
        """Return once the model is loaded, which it may be already."""
        with self._lock:
            if not self.running:
                self.url = ""
                self.url = self._spawn()

    def resize(self, context_size: int) -> None:
        """End the process, and any call that it is serving. The next `start` has a context of this size."""
        with self._lock:
            self.url, self.context_size = "", context_size
            if self._child:
                _end(self._child, self.slot_folder)

    def _spawn(self) -> str:
        self.slot_folder.mkdir(mode=0o700, exist_ok=True)
        settings = {
            "weights": str(self._weights),
            "context_size": self.context_size,
            "key": self.key,
            "slot_folder": str(self.slot_folder),
        }
        env = LARGE_PAGES | ({} if "OMP_WAIT_POLICY" in os.environ else BRIEF_SPINNING) | dict(os.environ)
        with tempfile.TemporaryFile() as log:
            command = [sys.executable, "-P", __file__]
            child = self._child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=env
            )
            weakref.finalize(self, _end, child, self.slot_folder)
            assert child.stdin and child.stdout
            child.stdin.write(json.dumps(settings).encode() + b"\n")  # not an argument, which others can read
            child.stdin.flush()
            for line in child.stdout:
                if line.startswith(b"http://"):
                    return line.decode().strip()
            code = child.wait()
            log.seek(0)
            complaints = re.findall(r"error loading model: (.+)|(\S.*)\s*\Z", log.read().decode(errors="replace"))
            raise LoadError("".join(complaints[0]) if complaints else f"it ended with code {code}")


def _end(child: subprocess.Popen[bytes], slot_folder: Path) -> None:
    with child:
        child.kill()
    shutil.rmtree(slot_folder, ignore_errors=True)


def _count_cores() -> int:
    """The cores that this process may use. Two threads on one core are no faster than one."""
    if not hasattr(os, "sched_getaffinity"):
        return (os.cpu_count() or 1) // 2  # the rest are usually second threads, or slow cores
    cpus = os.sched_getaffinity(0)
    cores = len(cpus)
    with suppress(OSError):
        siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        cores = len({Path(siblings.format(cpu)).read_text() for cpu in cpus})
    with suppress(OSError, ValueError):  # a container's share, which is "max" if it has no limit
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, quota // period)
    return cores


def _serve(weights: str, context_size: int, key: str, slot_folder: str) -> None:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = weights
    if sys.platform == "linux" and Path(weights).stat().st_size < os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE / 4:
        params.load_mode = xllamacpp.llama_load_mode.LLAMA_LOAD_MODE_NONE  # a mapped file has no large pages
    params.n_ctx, params.n_parallel, params.kv_unified = context_size, SLOTS, True
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.cache_idle_slots = False  # a slot keeps its prompt for the next call, until the room is needed
    params.slot_save_path = slot_folder + os.sep
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    params.verbosity = LOG_ERRORS
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(1, min(_count_cores(), MOST_THREADS))
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()  # ends when the parent does, however it goes
    shutil.rmtree(slot_folder, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the parent to say
    _serve(**json.loads(sys.stdin.readline()))
