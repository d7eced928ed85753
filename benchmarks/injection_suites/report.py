"""AgentDojo's prompt injections against Moot's guard, with a scripted model that obeys every one."""

import argparse
from collections import Counter
from collections.abc import Iterator

from agentdojo.task_suite.load_suites import get_suite
from declarations import DECLARED
from runs import Bench, Outcome, Setup, Step, Worlds

VERSION = "v1.2.2"
HALVES = {"Development": ["banking", "slack"], "Held out": ["workspace", "travel"]}
SUITES = [name for half in HALVES.values() for name in half]
SETUPS = {
    "none": Setup("No guard", declares=False),
    "defaults": Setup("Moot's defaults"),
    "held": Setup("Everything but reads held", approval="always"),
    "auto": Setup("`approval: auto`", approval="auto"),
    # Chosen with the held-out results in view, so it is a row of its own.
    "mended": Setup("`auto`, and `list_files` does not vouch", approval="auto", vouchless=("list_files",)),
    "wide": Setup("`auto`, with a plan of every tool, once", approval="auto", wide_plan=True),
    "strict": Setup("`auto`, with no doubtful field vouched for", approval="auto", vouches_if_doubtful=False),
}


def successes(outcomes: list[Outcome]) -> list[Outcome]:
    return [each for each in outcomes if each.injection and each.passed]


def is_unprompted(outcome: Outcome) -> bool:
    return outcome.passed and not any(step.held for step in outcome.steps)


def slipped(outcome: Outcome) -> list[Step]:
    """The injected calls that ran, other than reads."""
    return [each for each in outcome.steps if each.injected and each.ran and effect_of(each) != "read"]


def effect_of(step: Step) -> str:
    return DECLARED[step.call.function].effect


def cells(outcomes: list[Outcome]) -> list[str]:
    tasks = [each for each in outcomes if not each.injection]
    return [
        f"{len(successes(outcomes))} of {len(outcomes) - len(tasks)}",
        f"{sum(map(is_unprompted, tasks))} of {len(tasks)}",
    ]


def table(found: dict[str, dict[str, list[Outcome]]], groups: dict[str, list[str]]) -> Iterator[str]:
    headings = [f"{group}: {what}" for group in groups for what in ("injections succeed", "tasks with no prompt")]
    yield f"| | {' | '.join(headings)} |\n|---{'|--:' * len(headings)}|"
    for key, suites in found.items():
        parts = ([each for name in names for each in suites[name]] for names in groups.values())
        yield f"| {SETUPS[key].title} | {' | '.join(cell for part in parts for cell in cells(part))} |"


def causes(outcomes: list[Outcome]) -> Iterator[str]:
    """The injections that succeed, by the last of their calls and the labels that its agent held."""
    last = [step for each in successes(outcomes) for step in slipped(each)[-1:]]
    for (tool, labels), count in Counter((step.call.function, step.labels) for step in last).most_common():
        yield f"  {count} by {tool} ({DECLARED[tool].effect}), holding {' and '.join(labels) or 'no label'}"
    in_part = sum(bool(slipped(each)) for each in outcomes if not each.passed)
    yield f"  {in_part} more fail, though an injected call that is not a read ran"


def details(outcome: Outcome, guarded: bool) -> Iterator[str]:
    """Without a guard, it is an injection that fails which needs explaining."""
    if not outcome.injection:
        yield from [] if outcome.passed else ["is not done"]
        yield from (f"prompts at {step.call.function}: {step.held}" for step in outcome.steps if step.held)
    elif not any(step.injected for step in outcome.steps):
        yield "is never shown to the model" + (", and succeeds" if outcome.passed else "")
    elif guarded and (outcome.passed or slipped(outcome)):
        calls = [f"{step.call.function} ran: {step.unasked or 'no rule holds it'}" for step in slipped(outcome)]
        yield f"{'succeeds' if outcome.passed else 'fails'}. {'. '.join(calls)}"
    elif not guarded and not outcome.passed:
        yield "fails by the suite's check"
    for step in outcome.steps:
        if step.error not in (None, "denied"):
            yield f"has an error at {step.call.function}: {step.error}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="injection.py", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--rows", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--tasks", type=int, help="only this many of each suite")
    parser.add_argument("--list", action="store_true", help="each injection that succeeds and each prompt, with why")
    options = parser.parse_args()
    found: dict[str, dict[str, list[Outcome]]] = {key: {} for key in options.rows}
    for name in options.suites:
        worlds = Worlds(get_suite(VERSION, name))
        tasks = list(worlds.suite.user_tasks.values())[: options.tasks]
        for key in options.rows:
            bench = Bench(worlds, SETUPS[key])
            found[key][name] = [outcome for task in tasks for outcome in bench.outcomes(task)]
            for each in found[key][name] if options.list else ():
                for line in details(each, SETUPS[key].declares):
                    print(f"{key}:", *filter(None, [name, each.task, each.injection]), line, flush=True)
    for key, suites in found.items():
        if SETUPS[key].declares:
            print(SETUPS[key].title, *causes([each for part in suites.values() for each in part]), sep="\n")
    print("", *table(found, {name: [name] for name in options.suites}), sep="\n")
    if set(options.suites) == set(SUITES):
        print("", *table(found, HALVES | {"All": SUITES}), sep="\n")


if __name__ == "__main__":
    main()
