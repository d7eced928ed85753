"""The steps of a stored pipeline and what each waits for, read without running any of its crew's code."""

from __future__ import annotations

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moot.core.plugins import plugin, reference_to
from moot.spec.definition import Definition

Data = Mapping[str, Any]
Parameters = Mapping[tuple[str, str], Collection[str]]  # of a `call` step's function, by the step's name and `call`

# The keys that bear on a step's place in the graph. None of them can name code.
PLAIN_KEYS = ["name", "needs", "after", "task", "inputs", "when", "stop_when", "for_each", "review", "save_to"]
PLAIN_KEYS += ["until", "max_rounds"]


@dataclass(frozen=True)
class Node:
    """A step as it is `stored`, with the names of those that it `waits` for, and the `steps` that it repeats."""

    name: str
    stored: Data
    waits: list[str]
    steps: dict[str, Node]
    most_rounds: int

    @property
    def depth(self) -> int:
        """How many keys it adds to a path: its name, and with `for_each` an item's number."""
        return 1 if self.stored.get("for_each") is None else 2

    @property
    def doer(self) -> str:
        """Who or what does it, in a word."""
        if self.steps:
            return "loop"
        if call := self.stored.get("call"):
            return f"{call.rpartition(':')[2]}()"
        if protocol := self.stored.get("protocol"):
            return str(protocol["type"]).rpartition(":")[2]
        return str(self.stored.get("agent") or self.stored["crew"]["name"])


def nodes_of(protocol: Data, known: Parameters) -> dict[str, Node]:
    """A stored pipeline's steps, by name. The pipeline's own rule says what waits for what."""
    steps = [_without_code(step, known) for step in protocol["steps"]]
    return _nodes(protocol["steps"], plugin("protocol", "pipeline").model_validate({"steps": steps}).graph)


def parameters_in(crew: Definition) -> Parameters:
    """The parameters of a loaded crew's `call` steps. It has them even for a function that no file defines."""
    found: dict[tuple[str, str], Collection[str]] = {}
    if isinstance(crew.protocol, plugin("protocol", "pipeline")):
        steps = list(crew.protocol.steps)
        for step in steps:  # which grows by those inside each loop
            steps += step.steps or ()
            if step.call:
                found[step.name, reference_to(step.call)] = step.parameters
    return found


def _nodes(steps: list[Data], graph: Any) -> dict[str, Node]:
    nodes = {}
    for stored, step in zip(steps, graph.steps, strict=True):
        inner = _nodes(stored["steps"], graph.loops[step.name]) if step.steps else {}
        nodes[step.name] = Node(step.name, stored, graph.waits[step.name], inner, step.most_rounds)
    return nodes


def _without_code(step: Data, known: Parameters) -> Data:
    """A step waits for those that its function's parameters name, just as if they were in its `after`."""
    plain = {key: step[key] for key in PLAIN_KEYS if step.get(key) is not None}
    if call := step.get("call"):
        parameters = known.get((step["name"], call)) or _parameters_as_written(call)
        plain["after"] = [*plain.get("after", ()), *parameters]
    if step.get("steps"):
        plain["steps"] = [_without_code(inner, known) for inner in step["steps"]]
    return plain


def _parameters_as_written(reference: str) -> list[str]:
    """A function's parameters, from the text of its file, if that is still there."""
    source, _, name = reference.rpartition(":")
    if not source.endswith(".py") or not Path(source).is_file():
        return []
    try:
        statements = ast.parse(Path(source).read_bytes()).body
    except (OSError, SyntaxError, ValueError):
        return []
    for each in reversed(statements):
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.name == name:
            return [parameter.arg for parameter in (*each.args.args, *each.args.kwonlyargs)]
    return []
