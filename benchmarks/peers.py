"""Moot, with its journal on a file, beside other frameworks doing the same work against one loopback server.

Each is installed in an environment of its own under .venv, with its telemetry off. The work is in
contenders/pipeline/. Writes the chart docs/speed.svg.
"""

import argparse
import subprocess
import time
from dataclasses import replace
from statistics import median

from chart import bars
from contest import Contender, Cost, cell, cpu_for_a_call, in_turns, running
from environments import ROOT
from reply_server import serving
from targets import at_least, at_most

AUTOGEN = "autogen-agentchat autogen-ext[openai]"
LANGGRAPH = "langgraph langchain-openai langgraph-checkpoint-sqlite"
MOOT = Contender("Moot", "pipeline.with_moot", "moot")
CONTENDERS = [
    Contender("raw aiohttp", "pipeline.with_aiohttp", "aiohttp", floor=True),
    Contender("aiohttp and SQLite, by hand", "pipeline.with_sqlite", "aiohttp pydantic pyyaml", floor=True),
    Contender("bare openai SDK", "pipeline.with_openai", "openai", floor=True),
    MOOT,
    Contender("openai-agents", "pipeline.with_agents", "openai-agents"),
    Contender("LangGraph", "pipeline.with_langgraph", LANGGRAPH),
    Contender("LangGraph, SQLite checkpoints", "pipeline.with_langgraph:sqlite", LANGGRAPH),
    Contender("AutoGen, a team", "pipeline.with_autogen:team", AUTOGEN),
    Contender("AutoGen, chained by hand", "pipeline.with_autogen", AUTOGEN),
    Contender("AutoGen, by hand, on aiohttp", "pipeline.with_autogen_aiohttp", f"{AUTOGEN} openai[aiohttp]"),
    Contender("Pydantic AI", "pipeline.with_pydantic_ai", "pydantic-ai-slim[openai]"),
    Contender("AG2", "pipeline.with_ag2", "ag2[openai]"),
    Contender("CrewAI", "pipeline.with_crewai", "crewai"),
]
COLUMNS = {
    "cpu": ("CPU ms a call", "{:.2f}"),
    "rate": ("Runs a second", "{:.0f}"),
    "memory": ("Peak MB", "{:.0f}"),
    "cold": ("Cold start, s", "{:.2f}"),
}
# For each column: which figure is best, and the target for Moot's as a multiple of the best peer's.
TARGETS = {
    "cpu": (min, at_most, 0.5),
    "rate": (max, at_least, 2.5),
    "memory": (min, at_most, 0.75),
    "cold": (min, at_most, 0.6),
}
CALLS, AT_ONCE, LATENCY = 3, 500, 0.2
HELP_SECONDS = 0.15


def measure(contenders: list[Contender]) -> dict[Contender, dict[str, list[float]]]:
    with serving() as instant, serving(LATENCY) as slow:

        def cold_start(contender: Contender) -> float:
            began = time.perf_counter()
            with running(contender, instant):
                return time.perf_counter() - began

        def under_load(contender: Contender) -> Cost:
            with running(contender, slow) as work:
                return work(AT_ONCE, AT_ONCE)

        cpu = cpu_for_a_call(contenders, instant, runs=20, calls=CALLS)
        cold = in_turns(contenders, cold_start, rounds=7, seconds=7)
        load = in_turns(contenders, under_load, rounds=3, seconds=16)
    return {
        contender: {
            "cpu": cpu[contender],
            "rate": [AT_ONCE / cost.seconds for cost in load[contender]],
            "memory": [cost.peak_megabytes for cost in load[contender]],
            "cold": cold[contender],
        }
        for contender in contenders
    }


def seconds_for_help() -> float:
    began = time.perf_counter()
    subprocess.run([MOOT.home / "bin/moot", "--help"], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def print_verdicts(medians: dict[Contender, dict[str, float]]) -> None:
    for key, (best_of, verdict, target) in TARGETS.items():
        best, title = best_of((each[key], peer.title) for peer, each in medians.items() if peer.is_peer)
        print(f"{COLUMNS[key][0]}, times that of {title}: {verdict(medians[MOOT][key] / best, target)}")
    print(f"moot --help, in seconds: {at_most(median(seconds_for_help() for _ in range(21)), HELP_SECONDS)}")


def print_breakdown() -> None:
    """What Moot holds before any load, and what Python's collector costs it under load."""
    with serving(LATENCY) as slow:

        def under_load(contender: Contender) -> tuple[float, Cost]:
            with running(contender, slow) as work:
                return work(1, 1).peak_megabytes, work(AT_ONCE, AT_ONCE)

        no_collector = replace(MOOT, title="Moot, with the collector off", module=f"{MOOT.module}:no_collector")
        figures = in_turns([*CONTENDERS[:2], MOOT, no_collector], under_load, rounds=3, seconds=60)
    print("| | MB before | kB a live run | CPU s | Runs a second |\n|---|---|---|---|---|")
    for contender, rounds in figures.items():
        before = median(megabytes for megabytes, _ in rounds)
        cpu, seconds, peak = map(median, zip(*(cost for _, cost in rounds), strict=True))
        each = 1024 * (peak - before) / AT_ONCE
        print(f"| {contender.title} | {before:.0f} | {each:.0f} | {cpu:.2f} | {AT_ONCE / seconds:.0f} |")


def main() -> None:
    peers = [each.title for each in CONTENDERS if each.is_peer]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=peers, metavar="PEER", help=f"some of {peers}, and no chart")
    only = parser.parse_args().only
    contenders = [each for each in CONTENDERS if not each.is_peer or each.title in (only or peers)]
    versions = {each: each.install() for each in contenders}
    figures = measure(contenders)

    print(f"| | {' | '.join(heading for heading, _ in COLUMNS.values())} |\n|---|---|---|---|---|")
    for contender, each in figures.items():
        cells = [cell(each[key], form) for key, (_, form) in COLUMNS.items()]
        print(f"| {contender.title} {versions[contender]} | {' | '.join(cells)} |")
    medians = {contender: {key: median(each[key]) for key in COLUMNS} for contender, each in figures.items()}
    print_verdicts(medians)
    print_breakdown()
    if not only:
        rows = {contender.title: each for contender, each in medians.items()}
        floors = [each.title for each in contenders if each.floor]
        (ROOT / "docs/speed.svg").write_text(bars(rows, COLUMNS, ours=MOOT.title, floors=floors), encoding="utf-8")


if __name__ == "__main__":
    main()
