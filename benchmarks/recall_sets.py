"""The passages and questions that recall.py searches. Each set is a list of a `text` and its questions, by kind."""

import importlib
import inspect
from pathlib import Path
from random import Random

import yaml

SYLLABLES = ("ka", "vor", "lin", "mu", "dre", "sol", "ti", "bek", "ran", "zu", "pel", "osh", "ni", "gar", "wen", "thu")
MODULES = ("argparse", "calendar", "difflib", "ftplib", "imaplib", "inspect", "ipaddress", "logging", "pdb")
MODULES += ("shutil", "smtplib", "statistics", "subprocess", "tarfile", "tempfile", "threading", "zipfile")


def handbook():
    """Short passages on distinct subjects."""
    return _written("recall.yaml")


def shop():
    """The handbook, and records that differ in little but a number and a name. The fusion was chosen on this set."""
    record = "Order {number} for {name} holds {thing}, and {state}."
    things = "a kettle", "two blankets", "a vacuum cleaner", "an oven", "a set of pans"
    states = "has been sent", "is being packed", "was returned", "is waiting for payment"
    numbers = "Where is order {number}?", "{number}", "I have been waiting for ages and my reference is {number}."
    names = "What did {name} buy?", "A customer called {name} is on the phone and wants to know about the delivery."
    return handbook() + _records(1, record, things, states, numbers, names)


def station():
    """The same kinds of question on another subject."""
    record = "Sample {number} of {thing} was collected by {name}, and {state}."
    things = "sea ice", "lichen", "krill", "lake water", "volcanic ash", "snow"
    states = "is in the freezer", "has been shipped", "was used up", "awaits analysis"
    numbers = "What became of {number}?", "sample {number}", "The lab wrote to ask whether we still have {number} here."
    names = "What did {name} bring back?", "I am taking over from {name} next week and need to find their material."
    return _written("recall_held_out.yaml") + _records(2, record, things, states, numbers, names)


def docstrings():
    """Text that people wrote: the first line of a docstring in Python's library is to find the rest of it."""
    entries = {}
    for module in map(importlib.import_module, MODULES):
        classes = [each for _, each in inspect.getmembers(module, inspect.isclass)]
        functions = [each for owner in [module, *classes] for each in vars(owner).values() if inspect.isfunction(each)]
        for function in functions:
            summary, _, rest = (inspect.getdoc(function) or "").partition("\n\n")
            if function.__module__ == module.__name__ and "\n" not in summary and 100 <= len(rest) <= 600:
                entries.setdefault(summary, " ".join(rest.split()))
    return [{"text": text, "summary": summary} for text, summary in {text: s for s, text in entries.items()}.items()]


def _written(file):
    return yaml.safe_load(Path(__file__).with_name(file).read_text("utf-8"))


def _records(seed, record, things, states, by_number, by_name):
    """120 records: 30 are asked for by their number, 30 by their made-up name, and 30 by a name that three share."""
    random = Random(seed)
    names = random.sample(sorted({"".join(random.sample(SYLLABLES, 3)).title() for _ in range(200)}), 120)
    entries = []
    for place in range(120):
        kind = ("identifier", "rare word", "shared word", None)[place // 30]
        person = place - place % 3 if kind == "shared word" else place
        facts = {"number": 40_000 + 80 * place + random.randrange(80), "name": names[person]}
        entry = {"text": record.format(thing=random.choice(things), state=random.choice(states), **facts)}
        if kind:
            questions = by_number if kind == "identifier" else by_name
            entry[kind] = questions[person % len(questions)].format(**facts)
        entries.append(entry)
    return entries
