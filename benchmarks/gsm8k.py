"""Whether Moot's prompts help or hurt a real model: one eval of five ways to put a GSM8K question to it.

FILE is `grade_school_math/data/example_model_solutions.jsonl` of the repository openai/grade-school-math (MIT licence).
It takes hours on a small machine. Stop it at any time: with the same store, it goes on where it was.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from moot import Crew, Model, Protocol, Run
from moot.evals import Scenario

MAX_TOKENS = 400
HEADER = (
    "| Way | Right | Rate | Points over bare | Calls | Tokens read | Tokens written |\n|---|--:|--:|--:|--:|--:|--:|"
)
SAMPLED = 0.7  # the temperature of voters and debaters, who would otherwise all say the same


class BarePrompt(Protocol):
    async def play(self, run: Run, task: str) -> str:
        return (await run.ask("solver", f"{task}\nLet's think step by step.", key="answer")).text


class WithNoSystemPrompt(Model):
    """Even an agent with no role is told the date."""

    def connect(self):
        provider = super().connect()
        complete = provider.complete
        provider.complete = lambda request, on_text: complete(replace(request, system=""), on_text)
        return provider


def crews(name: str) -> dict[str, Crew]:
    greedy, sampled = ({"name": name, "max_tokens": MAX_TOKENS, "temperature": each} for each in (0, SAMPLED))
    told = {"instructions": "Think step by step."}  # a ballot and a debate say so themselves
    ways = {
        "bare": (WithNoSystemPrompt(**greedy), {"solver": {}}, BarePrompt()),
        "agent": (greedy, {"a": told}, {"type": "pipeline", "steps": [{"name": "answer", "agent": "a"}]}),
        "ballot": (greedy, {"a": {}}, {"type": "vote", "voters": ["a"]}),
        "vote": (sampled, {"a": {}}, {"type": "vote", "voters": ["a"] * 5}),
        "debate": (sampled, {"a": {}, "b": {}}, {"type": "debate", "debaters": ["a", "b"]}),
    }
    return {
        way: Crew(name=way, model=model, agents=agents, protocol=protocol)
        for way, (model, agents, protocol) in ways.items()
    }


def cases(file: Path, first: int, count: int) -> list[dict[str, str]]:
    rows = enumerate(map(json.loads, file.read_text().splitlines()[first - 1 : first - 1 + count]), first)
    return [
        {"id": str(n), "task": row["question"], "answer": row["ground_truth"].rpartition("A: ")[2]} for n, row in rows
    ]


def row(score) -> str:
    low, high = score.interval
    cells = [score.name, f"{score.passed} of {score.runs}", f"{score.rate:.0%} ({low:.0%} to {high:.0%})", ""]
    if difference := score.difference:  # the bare prompt's rate less this one's
        high, low = (-100 * bound for bound in difference.interval)
        cells[-1] = f"{-100 * difference.rate + 0:+.0f} ({low:+.0f} to {high:+.0f})"
    usage = score.usage
    cells += [
        f"{usage.calls / score.runs:.1f}",
        *(f"{n / score.runs:,.0f}" for n in (usage.input_tokens, usage.output_tokens)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("ways", nargs="*", help="to set beside the bare prompt: agent, ballot, vote, debate")
    parser.add_argument("--first", type=int, default=1, help="the number of the first question")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--model", default="local:small")
    parser.add_argument("--store", default="gsm8k.db")
    options = parser.parse_args()
    ways = crews(options.model)
    questions = cases(options.file, options.first, options.count)
    scenario = Scenario(name="gsm8k", crew=ways["bare"], cases=questions, expect={"number": "{answer}"})
    report = scenario.evaluate(compare=[ways[way] for way in options.ways], id="gsm8k", store=options.store)
    print(HEADER)
    print("\n".join(map(row, report.scores)))
    print({score.name: score.failures for score in report.scores})


if __name__ == "__main__":
    main()
