"""llama.cpp's server, in a child process that ends with its parent.

In our own process it would hold the GIL while it loads, delay an exit until a long prompt had been read, and take us
with it if it aborted. The child runs this file as a script, so it imports only the standard library.
"""

from __future__ import annotations

import json
import os
import re
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from pathlib import Path

MOST_THREADS = 8
PROMPT_CACHE_MIB = 1024
LOG_ERRORS = 1


class LoadError(Exception):
    """In llama.cpp's own words."""


class LlamaServer:
    """Serves one model on loopback, one call at a time, for as long as this object lives."""

    def __init__(self, weights: Path, context_window: int) -> None:
        self.url = ""
        self.key = secrets.token_urlsafe()
        self._settings = {"weights": str(weights), "context_window": context_window, "key": self.key}
        self._lock = threading.Lock()
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def running(self) -> bool:
        return bool(self.url and self._child and self._child.poll() is None)

    def start(self) -> None:
        """Return once the model is loaded, which it may be already."""
        with self._lock:
            if not self.running:
                self.url = ""
                self.url = self._spawn()

    def _spawn(self) -> str:
        with tempfile.TemporaryFile() as log:
            command = [sys.executable, "-P", __file__]
            child = self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)
            weakref.finalize(self, _end, child)
            assert child.stdin and child.stdout
            child.stdin.write(json.dumps(self._settings).encode() + b"\n")  # not an argument, which others can read
            child.stdin.flush()
            for line in child.stdout:
                if line.startswith(b"http://"):
                    return line.decode().strip()
            code = child.wait()
            log.seek(0)
            complaints = re.findall(r"error loading model: (.+)|(\S.*)\s*\Z", log.read().decode(errors="replace"))
            raise LoadError("".join(complaints[0]) if complaints else f"it ended with code {code}")


def _end(child: subprocess.Popen[bytes]) -> None:
    with child:
        child.kill()


def _serve(weights: str, context_window: int, key: str) -> None:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = weights
    params.n_ctx, params.n_parallel, params.cache_ram_mib = context_window, 1, PROMPT_CACHE_MIB
    params.hostnames, params.port, params.api_keys, params.ui = ["127.0.0.1"], 0, [key], False
    params.verbosity = LOG_ERRORS
    # Its threads wait for each other by spinning, so one that has to share a core slows them all severalfold.
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = max(1, min(cores // 2, MOST_THREADS))
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()  # ends when the parent does, however it goes
    os._exit(0)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # what Ctrl-C means is for the parent to say
    _serve(**json.loads(sys.stdin.readline()))
