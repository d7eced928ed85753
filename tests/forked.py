"""Python processes that start at once, because each is forked from one that has already imported Moot.

`Popen` and `run` are used as `subprocess`'s are, with a command that begins with `sys.executable`. A test of what
is imported, or of what Python reads as it starts, needs `subprocess` itself.
"""

import atexit
import gc
import os
import pkgutil
import runpy
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from types import ModuleType

from moot import CrewError

PACKAGES = ["moot.cli", "moot.models.wires", "moot.protocols", "moot.server", "moot.store.sqlite"]
PACKAGES += ["moot.store.postgres", "moot.tools.workspace"]
MODULES = ["aiohttp", "docstring_parser", "genai_prices.data", "moot.agents.abilities", "moot.testing"]
MODULES += ["psycopg_pool", "pytest", "rich.console", "rich.live", "rich.table"]
MODULES += ["anyio._backends._asyncio", "moot.agents.tools", "moot.tools.human", "uvicorn.protocols.http.auto"]


class Popen(subprocess.Popen):
    """A process like any other, with its own streams, folder and environment, which a signal can stop or kill."""

    def __init__(self, args, *, env=None, **options):
        assert args[0] == sys.executable and options.keys() <= {"stdin", "stdout", "stderr", "text", "encoding"}
        self._request = {"args": list(map(str, args[1:])), "env": dict(env or os.environ), "cwd": str(Path.cwd())}
        super().__init__(args, **options)

    def _execute_child(self, *given):
        """The step of `subprocess.Popen` that starts the process, once it has made the pipes."""
        pipes = stdin, _, _, stdout, _, stderr = given[10:16]
        streams = [ours if pipe == -1 else pipe for ours, pipe in enumerate([stdin, stdout, stderr])]
        here, there = socket.socketpair()
        with there:
            socket.send_fds(_server(), [b"."], [*streams, there.fileno()])
        self._close_pipe_fds(*pipes)
        self._news = Connection(here.detach())
        self._news.send(self._request)
        self.pid = self._news.recv()

    def poll(self):
        if self.returncode is None and self._news.poll():
            self.wait()
        return self.returncode

    def wait(self, timeout=None):
        if self.returncode is None:
            if not self._news.poll(timeout):
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._news:
                self.returncode = self._news.recv()
        return self.returncode


def run(args, *, input="", check=False, **options):
    """Run a process to its end, and capture its output as text."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with Popen(args, encoding="utf-8", **pipes | options) as process:
        try:
            stdout, stderr = process.communicate(input, timeout=120)
        finally:
            process.kill()
    assert not check or process.returncode == 0, stderr
    return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)


@cache
def _server():
    """The socket of the process that forks. It ends when the socket is closed."""
    here, there = socket.socketpair()
    with there:
        process = subprocess.Popen([sys.executable, "-P", __file__], stdin=there, stdout=subprocess.DEVNULL, cwd="/")
    atexit.register(process.wait)
    atexit.register(here.close)
    return here


def _import_moot():
    gc.disable()
    for name in (*PACKAGES, *MODULES):
        with suppress(ImportError, CrewError):  # the environment of `make test-interop` lacks most extras
            imported = import_module(name)
            for module in pkgutil.iter_modules(imported.__path__, f"{name}.") if name in PACKAGES else ():
                import_module(module.name)
    _build_validators(import_module("pydantic").BaseModel)
    gc.freeze()  # or each child's collector would touch, and so copy, all that it shares
    gc.enable()


def _build_validators(base):
    """Moot leaves each until it is first used."""
    for model in base.__subclasses__():
        if model.__module__.startswith("moot."):
            model.model_rebuild(raise_errors=False)
            _build_validators(model)


def _serve():
    """Fork for each request, and return only in the new process. One in between reports how that ends."""
    with socket.socket(fileno=os.dup(0)) as requests:
        signal.signal(signal.SIGINT, signal.default_int_handler)  # tests started in the background ignore Ctrl-C
        while descriptors := socket.recv_fds(requests, 1, 4)[1]:
            if os.fork() == 0:
                break
            for descriptor in descriptors:
                os.close(descriptor)
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        else:
            os._exit(0)
    *streams, news = descriptors
    with Connection(news) as news:
        request = news.recv()
        if (pid := os.fork()) == 0:
            return request, streams
        try:
            for stream in streams:
                os.close(stream)
            news.send(pid)
            news.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        finally:
            os._exit(0)


def _take_streams(streams):
    for number, (name, stream) in enumerate(zip(["stdin", "stdout", "stderr"], streams, strict=True)):
        os.dup2(stream, number)
        os.close(stream)
        buffering = 1 if name == "stderr" or os.isatty(number) else -1
        errors = "backslashreplace" if name == "stderr" else "surrogateescape"
        file = open(number, "r" if name == "stdin" else "w", buffering, "utf-8", errors, closefd=False)  # noqa: SIM115
        setattr(sys, name, file)
        setattr(sys, f"__{name}__", file)


def _run_as_python(args, env, cwd):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.path[:0] = [cwd, *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
    sys.argv[1:] = args[2:] if args[0] in ("-m", "-c") else args[1:]
    match args:
        case ["-m", module, *_]:
            runpy.run_module(module, run_name="__main__", alter_sys=True)
        case ["-c", code, *_]:
            main = sys.modules["__main__"] = ModuleType("__main__")
            exec(code, vars(main))
        case [script, *_]:
            script = Path(script).resolve()
            sys.path[0] = str(script.parent)
            runpy.run_path(str(script), run_name="__main__")


def _exit_early(status):
    """After all other exit handlers, skip taking the modules apart, which costs more than most commands."""
    if isinstance(status[0], int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status[0])


def _main():
    status = [None]
    atexit.register(_exit_early, status)
    _import_moot()
    request, streams = _serve()
    _take_streams(streams)
    try:
        _run_as_python(**request)
    except SystemExit as leaving:
        status[0] = leaving.code or 0
        raise
    status[0] = 0


if __name__ == "__main__":
    _main()
