"""The flow graph as Mermaid."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from moot.analysis.flows import Flows, Node
from moot.labels import UNTRUSTED

SHAPES = {"agent": '["{}"]', "tool": '{{{{"{}"}}}}', "code": '[["{}"]]', "given": '(["{}"])'}


def mermaid(flows: Flows, unsafe: Collection[tuple[str, str]]) -> str:
    """`unsafe` holds agents and their tools. A dotted arrow carries no untrusted text."""
    nodes, tainted = flows.graph.nodes, flows.reach(UNTRUSTED)
    shown = {node: data for node, data in nodes.items() if "name" in data}
    arrows = [(node, *arrow) for node in shown for arrow in _onward(flows, node).items() if arrow[0] != node]
    linked = {node for arrow in arrows for node in arrow[:2]}
    lines = ["flowchart LR"]
    for node, data in shown.items():
        if data["kind"] != "given" or (node in linked and (data["name"] != "attachments" or node in tainted)):
            notes = [each for each in (data.get("key"), data.get("effect"), *data.get("yields", ())) if each]
            text = _escaped(data["name"]) + (f"<br>{_escaped(', '.join(notes))}" if notes else "")
            lines.append(f"  n{node}{SHAPES[data['kind']].format(text)}" + ":::untrusted" * (node in tainted))
        else:
            linked.discard(node)
    for start, end, closed in arrows:
        if start in linked:
            calls = nodes[start]["kind"] == "tool" and nodes[end]["kind"] == "agent"
            at_risk = calls and (nodes[end]["name"], nodes[start]["name"]) in unsafe
            arrow = "<== unsafe ==>" if at_risk else "<-->" if calls else "-.->" if closed else "-->"
            lines.append(f"  n{start} {arrow} n{end}")
    return "\n".join([*lines, "  classDef untrusted stroke:#c0392b,stroke-width:2px"])


def _onward(flows: Flows, start: Node) -> dict[Node, bool]:
    """The shown nodes next along from this one, and whether every way to each is closed to text."""
    found: dict[Node, bool] = {}
    for node, closed in _walk(flows, start):
        found[node] = closed and found.get(node, True)
    return found


def _walk(flows: Flows, start: Node) -> Iterator[tuple[Node, bool]]:
    seen, stack = set(), [(start, False)]
    while stack:
        node, closed = stack.pop()
        for other, edge in flows.graph.succ[node].items():
            if (step := (other, closed or edge.get("closed", False))) not in seen:
                seen.add(step)
                if "name" in flows.graph.nodes[other]:
                    yield step
                else:
                    stack.append(step)


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ,/()-]", lambda match: f"#{ord(match[0])};", text)
