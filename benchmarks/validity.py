"""How often the ready crews end with valid typed output on a small model: python benchmarks/validity.py [MODEL]"""

import os
import platform
import sys
import time
from statistics import median
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from moot import Crew, Runtime

Words = Annotated[str, Field(pattern=r"\w")]


class Exact(BaseModel):
    """The outputs as documented, written again here so that the engine does not mark its own work."""

    model_config = ConfigDict(strict=True, extra="forbid")


class Verdict(Exact):
    winner: Literal["pro", "con"] | None
    answer: Words
    confidence: float = Field(ge=0, le=1)
    reason: Words
    dissent: Words


class Report(Exact):
    title: Words
    answer: Words


class Work(Exact):
    answer: Words
    open_questions: list[str]


class Count(Exact):
    answer: Words
    tally: dict[str, int] = Field(min_length=1)


OUTPUTS = {"debate": Verdict, "research": Report, "team": Work, "vote": Count}
TASKS = [
    "Should we launch on Friday?",
    "Should a town of 20,000 people make its buses free?",
    "Is Postgres a better choice than SQLite for a shop with 200 orders a day?",
    "Homework should be abolished in primary schools.",
    "What is 17 * 23?",
    "Why do bees matter to farming?",
    "Plan the opening of a small bakery on a budget of $15,000.",
    'Our logs show {"error": "timeout", "ms": 30000} twice an hour. Should we add retries?',
    "¿Debería una empresa pequeña adoptar la semana de cuatro días?",
    "Our team has grown from four to nineteen in a year. Reviews now wait two days, the tests take forty minutes, and "
    "three of the last ten releases were rolled back. Half of us want to split the application into services, and "
    "the rest want to spend a quarter on the tests. We can afford only one. Customers have started to complain, and "
    "the largest contract is up for renewal in May. Which should we do?",
]


def is_valid(output: object, shape: type[Exact]) -> bool:
    try:
        shape.model_validate(output)
    except ValidationError:
        return False
    return True


def main(model: str = "local:tiny") -> None:
    print(f"{model} on {os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}\n")
    print("| Crew | Done and valid | Calls | Repeated calls | Runs with warnings | Median seconds | Longest |")
    print("|---|---|---|---|---|---|---|")
    with Runtime(":memory:") as runtime:
        Crew.load("vote", model=model).run("Is it loaded?", runtime=runtime)  # keeps loading out of the times
        for name, shape in OUTPUTS.items():
            crew, results, seconds = Crew.load(name, model=model), [], []
            for task in TASKS:
                started = time.perf_counter()
                results.append(result := crew.run(task, runtime=runtime))
                seconds.append(time.perf_counter() - started)
                for note in filter(None, [result.reason, *result.warnings]):
                    print(f"{name}: {note}", file=sys.stderr)
            valid = sum(result.status == "done" and is_valid(result.output, shape) for result in results)
            calls = sum(result.usage.calls for result in results)
            asked = sum(len({m.step.partition("#")[0] for m in r.messages if m.kind == "model_call"}) for r in results)
            warned = sum(bool(result.warnings) for result in results)
            times = f"{median(seconds):.1f} | {max(seconds):.1f}"
            print(f"| {name} | {valid}/{len(TASKS)} | {calls} | {calls - asked} | {warned} | {times} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
