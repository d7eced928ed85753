"""What spending only where it helps would win, on real models' recorded answers.

`recordings.py` says where the files are published. Each call goes through Moot's own provider to a loopback server.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import recordings
from recordings import Question

from moot import Crew, Model
from moot.evals import Evaluation, Scenario, summary
from moot.evals.tuning import summary as words
from moot.evals.tuning.plot import standalone_svg
from moot.spec import canonical

SAMPLES = 16
SETS = {"math500": "MATH500", "gpqa_diamond": "GPQA Diamond"}
CHEAP, STRONG = ["flash", "llama70b"], "pro"


def alone(model: Model) -> Crew:
    steps = [{"name": "answer", "agent": "solver"}]
    return Crew(name="alone", model=model, agents={"solver": {}}, protocol={"type": "pipeline", "steps": steps})


def vote(models: dict[str, Model], voters: list[str], **keys: object) -> Crew:
    agents = {name: {"model": model} for name, model in models.items()}
    return Crew(name="vote", agents=agents, protocol={"type": "vote", "voters": voters, **keys})


def scored(crew: Crew, questions: list[Question]) -> Evaluation:
    scenario = Scenario(name="recorded", crew=crew, cases=recordings.cases(questions), expect={"equals": "{gold}"})
    return scenario.evaluate(store=":memory:", fresh=True)


def by_hand(question: Question, most: int, lead: int, same: Callable[[str], str], *, blanks: bool) -> tuple[str, int]:
    """A vote's answer and the samples that it took, one at a time and with no part of Moot's vote."""
    answers = [reply.answer for reply in question.replies.values()][:most]
    counts, first_written, taken = Counter(), {}, 0
    for answer in answers:
        taken += 1
        if answer or blanks:
            counts[same(answer)] += 1
            first_written.setdefault(same(answer), answer)
        first, second, *_ = [*sorted(counts.values(), reverse=True), 0, 0]
        if first - second >= lead:
            break
    return first_written[counts.most_common(1)[0][0]] if counts else "", taken


def repeated(url: str, name: str, questions: list[Question]) -> None:
    """Moot's figures, and a count by hand that goes from exact text to Moot's rules one rule at a time."""
    ways = [(1, 1), (SAMPLES, SAMPLES), (SAMPLES, 2)]
    rules = [
        ("By hand, as exact text", str, True, str),
        ("... and a blank abstains", str, False, str),
        ("... and ballots are compared as Moot does", canonical, False, str),
        ("... and so is the answer with the gold", canonical, False, canonical),
    ]
    print(f"\n| {name} ({len(questions)}) | One call | Vote of {SAMPLES} | Lead of 2 | Its ballots a case |")
    print("|---|--:|--:|--:|--:|")
    for title, same, blanks, scorer in rules:
        counted = [[by_hand(each, *way, same, blanks=blanks) for each in questions] for way in ways]
        right = [
            sum(scorer(answer) == scorer(each.gold) for (answer, _), each in zip(found, questions, strict=True))
            for found in counted
        ]
        ballots = sum(taken for _, taken in counted[-1]) / len(questions)
        print(f"| {title} | {' | '.join(map(str, right))} | {ballots:.3f} |")

    models = recordings.sample_models(url, SAMPLES)
    # A lead of 16 asks all 16 at once, and unlike a plain vote lets one with a blank answer abstain.
    crews = [alone(models["sample-1"]), *(vote(models, list(models), lead=lead) for _, lead in ways[1:])]
    reports = [scored(crew, questions) for crew in crews]
    early = reports[-1]
    print(f"| Moot | {' | '.join(str(report.passed) for report in reports)} | {early.turns:.3f} |")
    unlike = sum(
        trial.answer != answer
        for report, found in zip(reports, counted, strict=True)
        for trial, (answer, _) in zip(report.results, found, strict=True)
    )
    print(f"\nAnswers of Moot's that are not those of the last count by hand: {unlike}.")
    print(f"With repairs, a lead of 2 takes {early.usage.calls / early.runs:.3f} calls a case.")
    print(f"It writes {early.usage.output_tokens / reports[1].usage.output_tokens:.1%} of the full vote's tokens.")


def cascade(url: str, questions: list[Question]) -> None:
    """The strong model alone, and only where the cheap ones differ or one gives no answer."""
    models = recordings.priced_models(url)
    strong = scored(alone(models[STRONG]), questions)
    both = scored(vote({name: models[name] for name in [*CHEAP, STRONG]}, CHEAP, lead=2, escalate=STRONG), questions)
    escalated = sum(trial.agreement != 1 for trial in both.results)
    print(f"\n| MMLU-Pro ({len(questions):,}) | Right | Asks `{STRONG}` | Calls a case | Dollars for 1,000 |")
    print("|---|--:|--:|--:|--:|")
    for title, report, asks in [(f"`{STRONG}` alone", strong, strong.runs), ("Moot's cascade", both, escalated)]:
        cells = [f"{report.passed:,} ({report.rate:.1%})", f"{asks:,} ({asks / report.runs:.1%})"]
        cells += [f"{report.usage.calls / report.runs:.3f}", f"{1000 * report.usage.usd / report.runs:.3f}"]
        print(f"| {title} | {' | '.join(cells)} |")

    right = asks = 0
    for each in questions:
        first, second = (each.replies[name].answer for name in CHEAP)
        is_settled = bool(first) and first == second
        asks += not is_settled
        right += (first if is_settled else each.replies[STRONG].answer) == each.gold
    print(f"| The cascade by hand | {right:,} | {asks:,} | | |\n\nIts failures: {both.failures}\n")
    print("\n".join(f"| {' | '.join(row)} |" for row in summary.agreement_rows(both)))


def votes(options: argparse.Namespace) -> None:
    with recordings.serving(options.repeated, options.mmlu_pro) as url:
        problems = recordings.read(options.repeated)
        for key, name in SETS.items():
            repeated(url, name, [each for each in problems if each.id.startswith(f"{key}/")][: options.limit])
        cascade(url, recordings.read(options.mmlu_pro)[: options.limit])


def tune(options: argparse.Namespace) -> None:
    """The original is the strong model alone, asked as any voter is. The search is given only the five models."""
    with recordings.serving(options.mmlu_pro) as url:
        models, questions = recordings.priced_models(url), recordings.read(options.mmlu_pro)[: options.limit]
        # The recordings hold one answer from each model, so asking one twice would tell nothing new.
        models = {name: model.model_copy(update={"temperature": 0}) for name, model in models.items()}
        crew = alone(models[STRONG]) if options.bare else vote({STRONG: models[STRONG]}, [STRONG])
        cases, expect = recordings.cases(questions), {"equals": "{gold}"}
        scenario = Scenario(name="MMLU-Pro", crew=crew, cases=cases, expect=expect)
        found = scenario.tune(models=list(models.values()), store=":memory:")
    for table in (words.held_out_table(found), words.search_table(found)):
        print(f"\n{table.heading}\n\n| {' | '.join(table.header)} |")
        print("\n".join(f"| {row.name} ({row.roles}) | {' | '.join(row.cells)} |" for row in table.rows))
    print("", words.headline(found), *words.findings(found), words.spent(found), *found.warnings, sep="\n")
    print(f"That is {found.spent.usd / found.exhaustive_usd:.1%} of it.")
    if options.plot:
        options.plot.write_text(standalone_svg(found), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("votes", help="one call, a full vote, a vote that stops early, and a cascade")
    command.add_argument("repeated", type=Path, help="repeated-gpt-oss-20b.jsonl")
    command.add_argument("mmlu_pro", type=Path, help="mmlu-pro.csv")
    command.add_argument("--limit", type=int, help="only the first so many questions of each set")
    command.set_defaults(run=votes)
    command = commands.add_parser("tune", help="a search among the crews that five models can make")
    command.add_argument("mmlu_pro", type=Path, help="mmlu-pro.csv")
    command.add_argument("--limit", type=int, help="only the first so many questions")
    command.add_argument("--bare", action="store_true", help="the original is asked for no working and no JSON")
    command.add_argument("--plot", type=Path, help="write the plot to this SVG file")
    command.set_defaults(run=tune)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
