"""Time and peak memory of `moot eval` on 1,000 cases and on 10,000, with its store on a file.

Each eval is a process of its own, and writes its JSON, CSV and page. The server runs in another.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from reply_server import serving

SIZES = (1_000, 10_000)
MOST_TIMES, MOST_MEGABYTES = 12, 300


class Figures(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def write_scenario(folder: Path, url: str, cases: int) -> None:
    """The server always speaks of a ford, so one case in four fails."""
    rows = (f"Where did flock {n} cross the river?,{'ford' if n % 4 else 'bridge'}\n" for n in range(cases))
    (folder / "cases.csv").write_text("task,answer\n" + "".join(rows))
    crew = {
        "model": {"name": "openai:bench", "base_url": url},
        "agents": {"shepherd": {}},
        "protocol": {"type": "pipeline", "steps": [{"name": "reply", "agent": "shepherd"}]},
    }
    scenario = {"crew": crew, "cases": "cases.csv", "expect": {"contains": "{answer}"}}
    (folder / "flocks.yaml").write_text(json.dumps(scenario))


def measure(url: str, cases: int) -> Figures:
    flags = ["--store", "moot.db", "--json", "--csv", "runs.csv", "--report", "report.html"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_scenario(folder, url, cases)
        with (folder / "out").open("wb") as out, (folder / "err").open("wb") as err:
            began = time.perf_counter()
            command = [sys.executable, "-m", "moot", "eval", "flocks.yaml", *flags]
            process = subprocess.Popen(command, cwd=folder, stdout=out, stderr=err)
            _, status, used = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit((folder / "err").read_text())
        # Read in another process, since a child's peak memory starts from that of its parent.
        read = "import json; found = json.load(open('out')); print(found['cases'], found['passed'])"
        counts = subprocess.check_output([sys.executable, "-c", read], cwd=folder, text=True)
    assert counts.split() == [str(cases), str(cases * 3 // 4)], counts
    return Figures(
        seconds, used.ru_utime + used.ru_stime, used.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    with serving() as url:
        measured = [[measure(url, cases) for cases in SIZES] for _ in range(rounds)]
    medians = []
    for cases, runs in zip(SIZES, zip(*measured, strict=True), strict=True):
        seconds, cpu, megabytes = zip(*runs, strict=True)
        medians.append(each := Figures(statistics.median(seconds), statistics.median(cpu), max(megabytes)))
        spread = f"{min(seconds):.1f}-{max(seconds):.1f}"
        print(f"{cases:>6,} cases  {each.seconds:.1f} s ({spread})  {each.cpu:.1f} s of CPU  {each.megabytes:.0f} MB")
    small, large = medians
    times = large.seconds / small.seconds
    print(f"{times:.1f} times the time, and {large.cpu / small.cpu:.1f} times the CPU; medians of {rounds} rounds")
    if times > MOST_TIMES or large.megabytes >= MOST_MEGABYTES:
        sys.exit(f"missed the target of at most {MOST_TIMES} times the time, under {MOST_MEGABYTES} MB")


if __name__ == "__main__":
    main()
