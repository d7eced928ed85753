"""Running the contenders of contenders/ side by side, each in a process and an environment of its own."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

from environments import MOOT, PEERS, ROOT, install, install_moot, variables

T = TypeVar("T")

CPU_ROUNDS, CPU_SECONDS = 21, 8


@dataclass(frozen=True)
class Contender:
    """`module` is in contenders/. The first of `packages` gives the version. A floor is shown, but is not a peer."""

    title: str
    module: str
    packages: str
    floor: bool = False

    @property
    def is_peer(self) -> bool:
        return not self.floor and self.packages != "moot"

    @property
    def home(self) -> Path:
        return MOOT if self.packages == "moot" else PEERS / self.module.partition(":")[0]

    def install(self) -> str:
        """Returns its version."""
        packages = self.packages.split()
        python = install_moot() if self.packages == "moot" else install(self.home, *packages)
        ask = f"from importlib.metadata import version; print(version({packages[0].partition('[')[0]!r}))"
        return subprocess.check_output([python, "-I", "-c", ask], text=True).strip()


class Cost(NamedTuple):
    cpu_seconds: float
    seconds: float
    peak_megabytes: float


@contextmanager
def running(contender: Contender, url: str) -> Iterator[Callable[[int, int], Cost]]:
    """Start it in an empty folder, and wait for its first run. Gives `work(runs, at_once)`, which has it do more."""
    command = [contender.home / "bin/python", ROOT / "benchmarks/contenders/work.py", contender.module, url]

    def line_starting(start: str) -> str:
        for line in process.stdout:
            if line.startswith(start):
                return line
        sys.exit(f"{contender.title} failed: {Path(log.name).read_text()}")

    def work(runs: int, at_once: int) -> Cost:
        print(runs, at_once, file=process.stdin, flush=True)
        return Cost(*json.loads(line_starting("[")))

    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        model = {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none", "OPENAI_BASE_URL": url}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen(command, cwd=folder, env=variables(folder) | model, **pipes) as process:
            try:
                line_starting("ready")
                yield work
            finally:
                process.kill()


def in_turns(
    contenders: Sequence[Contender], measure: Callable[[Contender], T], rounds: int, seconds: float
) -> dict[Contender, list[T]]:
    """Measure each in turn, so that a busy spell of the machine falls on all.

    One that has used up its `seconds` sits out the later rounds. That spares the time of those far from the best.
    """
    figures = {contender: [] for contender in contenders}
    used = dict.fromkeys(contenders, 0.0)
    for _ in range(rounds):
        for contender in contenders:
            if used[contender] < seconds:
                began = time.perf_counter()
                figures[contender].append(measure(contender))
                used[contender] += time.perf_counter() - began
    return figures


def cpu_for_a_call(contenders: Sequence[Contender], url: str, runs: int, calls: int) -> dict[Contender, list[float]]:
    """Milliseconds, in each round of `runs` runs of `calls` calls, made one at a time. A first round warms up."""
    with ExitStack() as stack:
        workers = {contender: stack.enter_context(running(contender, url)) for contender in contenders}

        def measure(contender: Contender) -> float:
            return 1000 * workers[contender](runs, 1).cpu_seconds / (runs * calls)

        for contender in contenders:
            measure(contender)
        return in_turns(contenders, measure, CPU_ROUNDS, CPU_SECONDS)


def cell(figures: list[float], form: str) -> str:
    """Their median and range."""
    if len(figures) == 1:
        return f"{form} (once)".format(*figures)
    return f"{form} ({form} to {form})".format(median(figures), min(figures), max(figures))
