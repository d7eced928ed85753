"""CPU for a call in a streamed tool loop on Anthropic's format: Moot, with its journal on a file, beside its peers.

The work is in contenders/tool_loop/. Each run is checked for its tool calls and its streamed text.
"""

import argparse
from statistics import median

from contenders.script import TOOL_CALLS
from contest import Contender, cell, cpu_for_a_call
from reply_server import serving
from targets import at_most

MOOT = Contender("Moot", "tool_loop.with_moot", "moot")
CONTENDERS = [
    Contender("raw aiohttp", "tool_loop.with_aiohttp", "aiohttp", floor=True),
    MOOT,
    # It imports tiktoken without requiring it, and passes a `temperature` that later SDKs refuse.
    Contender("AutoGen", "tool_loop.with_autogen", "autogen-agentchat autogen-ext[anthropic] tiktoken anthropic<1"),
    Contender("LangGraph", "tool_loop.with_langgraph", "langgraph langchain langchain-anthropic"),
    Contender("Pydantic AI", "tool_loop.with_pydantic_ai", "pydantic-ai-slim[anthropic]"),
    Contender("openai-agents", "tool_loop.with_agents", "openai-agents[litellm]"),
]
TARGET = 0.6


def main() -> None:
    peers = [each.title for each in CONTENDERS if each.is_peer]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=peers, default=peers, metavar="PEER", help=f"some of {peers}")
    only = parser.parse_args().only
    contenders = [each for each in CONTENDERS if not each.is_peer or each.title in only]
    versions = {each: each.install() for each in contenders}
    with serving() as url:
        figures = cpu_for_a_call(contenders, url, runs=5, calls=TOOL_CALLS + 1)

    print("| | CPU ms a call |\n|---|---|")
    for contender, each in figures.items():
        print(f"| {contender.title} {versions[contender]} | {cell(each, '{:.2f}')} |")
    best, title = min((median(each), peer.title) for peer, each in figures.items() if peer.is_peer)
    print(f"CPU, times that of {title}: {at_most(median(figures[MOOT]) / best, TARGET)}")


if __name__ == "__main__":
    main()
