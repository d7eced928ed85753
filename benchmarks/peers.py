"""Moot, with its journal on a file, beside other frameworks doing the same work against one loopback server.

Each is installed in an environment of its own under .venv/peers, with its telemetry off. They take turns, so that a
busy spell of the machine falls on all. The work is in contenders/work.py. Writes the chart docs/speed.svg.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from chart import bars
from reply_server import serving

ROOT = Path(__file__).parents[1]
AUTOGEN = "autogen-agentchat autogen-ext[openai]"
LANGGRAPH = "langgraph langchain-openai langgraph-checkpoint-sqlite"
# A title, its module in contenders/, and what to install, of which the first gives its version.
CONTENDERS = {
    "raw aiohttp": ("aiohttp", "aiohttp"),
    "bare openai SDK": ("openai", "openai"),
    "Moot": ("moot", "moot"),
    "openai-agents": ("agents", "openai-agents"),
    "LangGraph": ("langgraph", LANGGRAPH),
    "LangGraph, SQLite checkpoints": ("langgraph:sqlite", LANGGRAPH),
    "AutoGen, a team": ("autogen:team", AUTOGEN),
    "AutoGen, chained by hand": ("autogen", AUTOGEN),
    "Pydantic AI": ("pydantic_ai", "pydantic-ai-slim[openai]"),
    "AG2": ("ag2", "ag2[openai]"),
    "CrewAI": ("crewai", "crewai"),
}
FLOORS = ("raw aiohttp", "bare openai SDK")
QUIET = {
    **dict.fromkeys(["CREWAI_DISABLE_TELEMETRY", "CREWAI_DISABLE_TRACKING", "CREWAI_DISABLE_VERSION_CHECK"], "true"),
    **dict.fromkeys(["OTEL_SDK_DISABLED", "AUTOGEN_DISABLE_RUNTIME_TRACING", "OPENAI_AGENTS_DISABLE_TRACING"], "true"),
    **dict.fromkeys(["CREWAI_TRACING_ENABLED", "LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"], "false"),
    **{"ANONYMIZED_TELEMETRY": "false", "PYDANTIC_AI_NO_BANNER": "1", "PYTHONWARNINGS": "ignore"},
}
COLUMNS = {
    "cpu": ("CPU ms a call", "{:.2f}"),
    "rate": ("Runs a second", "{:.0f}"),
    "memory": ("Peak MB", "{:.0f}"),
    "cold": ("Cold start, s", "{:.2f}"),
}
CALLS, AT_ONCE, LATENCY, RUNS_A_ROUND = 3, 500, 0.2, 20


def home_of(title: str) -> Path:
    return ROOT / ".venv/peers" / CONTENDERS[title][0].partition(":")[0]


def install(title: str) -> str:
    """Returns its version. Moot is installed as a user would have it: built, and with no extra."""
    uv, home, packages = Path(sys.executable).with_name("uv"), home_of(title), CONTENDERS[title][1].split()
    wanted = ["--reinstall-package", "moot", ROOT] if title == "Moot" else packages
    subprocess.run([uv, "venv", "-q", "--allow-existing", "-p", sys.executable, home], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--compile-bytecode", "-p", home, *wanted], check=True)
    ask = f"from importlib.metadata import version; print(version({packages[0].partition('[')[0]!r}))"
    return subprocess.check_output([home / "bin/python", "-c", ask], text=True).strip()


@contextmanager
def contender(title: str, url: str) -> Iterator[subprocess.Popen]:
    """It has done one run, in an empty folder and with none of this shell's keys or proxies."""
    command = [home_of(title) / "bin/python", ROOT / "benchmarks/contenders/work.py", CONTENDERS[title][0], url]
    with tempfile.TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        environment = QUIET | {"HOME": folder, "PATH": os.defpath, "OPENAI_API_KEY": "none", "OPENAI_BASE_URL": url}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log, "text": True}
        with subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process:
            try:
                "ready\n" in process.stdout or sys.exit(f"{title} did not start: {Path(log.name).read_text()}")
                yield process
            finally:
                process.kill()


def order(process: subprocess.Popen, runs: int, at_once: int) -> list[float]:
    print(runs, at_once, file=process.stdin, flush=True)
    return json.loads(next(line for line in process.stdout if line.startswith("[")))


def measure(titles: list[str], rounds: int) -> dict[str, dict[str, list[float]]]:
    figures = {title: defaultdict(list) for title in titles}
    with serving() as url:
        with ExitStack() as stack:
            warm = {title: stack.enter_context(contender(title, url)) for title in titles}
            for number in range(1 + 7 * rounds):
                for title, process in warm.items():
                    cpu = 1000 * order(process, RUNS_A_ROUND, 1)[0] / (RUNS_A_ROUND * CALLS)
                    figures[title]["cpu"] += [cpu] * bool(number)  # the first round warms up
        for title in titles * 2 * rounds:
            began = time.perf_counter()
            with contender(title, url):
                figures[title]["cold"].append(time.perf_counter() - began)
    with serving(LATENCY) as url:
        for title in titles * rounds:
            with contender(title, url) as process:
                _, seconds, peak = order(process, AT_ONCE, AT_ONCE)
            figures[title]["rate"].append(AT_ONCE / seconds)
            figures[title]["memory"].append(peak)
    return figures


def seconds_for_help() -> float:
    def once() -> float:
        began = time.perf_counter()
        subprocess.run([home_of("Moot") / "bin/moot", "--help"], check=True, stdout=subprocess.DEVNULL)
        return time.perf_counter() - began

    return median(once() for _ in range(21))


def verdicts(found: dict[str, dict[str, float]]) -> Iterator[str]:
    ours, peers = found["Moot"], [each for title, each in found.items() if title not in (*FLOORS, "Moot")]
    best = {key: (max if key == "rate" else min)(each[key] for each in peers) for key in COLUMNS}
    for what, figure, word, target in [
        ("CPU, of the best peer's", ours["cpu"] / best["cpu"], "at most", 0.5),
        *([("CPU, of CrewAI's", ours["cpu"] / found["CrewAI"]["cpu"], "at most", 0.1)] if "CrewAI" in found else []),
        ("Throughput, times the best peer's", ours["rate"] / best["rate"], "at least", 2),
        ("Memory, of the smallest peer's", ours["memory"] / best["memory"], "at most", 1),
        ("Cold start, times the bare SDK's", ours["cold"] / found[FLOORS[1]]["cold"], "at most", 1.3),
        ("moot --help, in seconds", seconds_for_help(), "at most", 0.15),
    ]:
        met = figure <= target if word == "at most" else figure >= target
        yield f"{what}: {figure:.3g} ({word} {target}: {'met' if met else 'MISSED'})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, metavar="PEER", help="these peers, and no chart")
    options = parser.parse_args()
    titles = [title for title in CONTENDERS if not options.only or title in (*FLOORS, "Moot", *options.only)]
    versions = {title: install(title) for title in titles}
    figures = measure(titles, options.rounds)
    found = {title: {key: median(each[key]) for key in COLUMNS} for title, each in figures.items()}
    print("| | " + " | ".join(heading for heading, _ in COLUMNS.values()) + " |\n" + "|---" * 5 + "|")
    for title, each in figures.items():
        spans = ((form, found[title][key], min(each[key]), max(each[key])) for key, (_, form) in COLUMNS.items())
        cells = [f"{form} ({form} to {form})".format(*numbers) for form, *numbers in spans]
        print(f"| {title} {versions[title]} | {' | '.join(cells)} |")
    print(*verdicts(found), sep="\n")
    if not options.only:
        (ROOT / "docs/speed.svg").write_text(bars(found, COLUMNS, ours="Moot", floors=FLOORS), encoding="utf-8")


if __name__ == "__main__":
    main()
