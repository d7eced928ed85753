"""The flow graph as Mermaid."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import pairwise
from typing import Any

from moot.compiler.digraph import Node
from moot.compiler.flows import Flows
from moot.core.labels import PRIVATE, UNTRUSTED
from moot.core.paths import StepPath
from moot.memory.settings import Source

Arrow = tuple[Node, Node]

SHAPES = {"agent": '["{}"]', "tool": '{{{{"{}"}}}}', "memory": '[("{}")]', "code": '[["{}"]]', "given": '(["{}"])'}
CLASSES = {
    "untrusted": "fill:#fdebc8,stroke:#b9770e,color:#000",
    "unsafe": "fill:#f9d0cb,stroke:#c0392b,stroke-width:3px,color:#000",
    "key": "fill:none,stroke:none",
}
STROKES = {UNTRUSTED: "#c0392b", PRIVATE: "#7d3c98"}
ROUND = "*()"  # the name of code whose key is only a number, such as that which opens a round
CROWDED = 16  # lines, not counting those to tools and memories


def mermaid(flows: Flows, unsafe: Collection[tuple[str, str]]) -> str:
    """Draw a flow graph. `unsafe` holds the pairs of agent and tool to mark."""
    return "\n".join(_Drawing(flows, unsafe).lines())


class _Drawing:
    def __init__(self, flows: Flows, unsafe: Collection[tuple[str, str]]) -> None:
        self.nodes = flows.graph.nodes
        self.reached = {label: flows.reach(label) for label in STROKES}
        pairs = [(tool, member.node) for member in flows.members for tool in flows.graph.predecessors[member.node]]
        self.holders = {tool: member for tool, member in pairs if self.nodes[tool].get("kind") == "tool"}
        # A tool that writes has a second node, for what goes into it. The two are drawn as one.
        tools = {(member, self.nodes[tool]["name"]): tool for tool, member in self.holders.items()}
        self.twins = {
            node: tools[member.node, self.nodes[node]["name"]]
            for member in flows.members
            for node in flows.graph.successors[member.node]
            if self.nodes[node].get("kind") == "tool"
        }
        self.twins |= _same_knowledge(flows)
        abilities = {member.node: member.agent.abilities for member in flows.members}
        # A cylinder stands for the tools that come with it, and a protocol's own bookkeeping tells a reader nothing.
        self.minor = {tool for tool, member in self.holders.items() if self.nodes[tool]["name"] in abilities[member]}
        self.minor |= {
            node
            for node, data in self.nodes.items()
            if data.get("kind") == "code" and StepPath(data["name"]).is_internal and not _onward(flows, node)
        }
        self.minor |= {node for node, data in self.nodes.items() if data.get("name", "").endswith(ROUND)}
        # By the nodes that end them, outermost first.
        self.conditions = {nodes[-1]: words for words, nodes in reversed(flows.loops)}
        self.loops = {nodes[-1]: set(nodes) for _, nodes in reversed(flows.loops)}
        self.arrows: dict[Arrow, bool] = {
            (self.twins.get(start, start), self.twins.get(end, end)): closed
            for start, data in self.nodes.items()
            if "name" in data
            and (data["name"] != "attachments" or start in self.reached[UNTRUSTED] or data["kind"] != "given")
            for end, closed in _onward(flows, start).items()
            if end != start
        }
        self.arrows |= {(member, tool): False for tool, member in self.holders.items()}
        self.paths: dict[Arrow, str] = {}
        self.unsafe_calls: set[Arrow] = set()
        for tool, member in self.holders.items():
            if (self.nodes[member]["name"], self.nodes[tool]["name"]) in unsafe:
                self._trace(member, tool)

    def _trace(self, member: Node, tool: Node) -> None:
        labels = [UNTRUSTED, PRIVATE] if self.nodes[tool]["effect"] == "send" else [UNTRUSTED]
        if all(member in self.reached[label] for label in labels):  # the agent may be safe at its other places
            self.unsafe_calls.add((member, tool))
            for label in labels:
                node, way = member, [tool]
                while node in self.reached[label]:
                    if "name" in self.nodes[node]:
                        way.append(self.twins.get(node, node))
                    node = self.reached[label][node]
                for arrow in pairwise(reversed(way)):
                    if self.paths.get(arrow) != UNTRUSTED:
                        self.paths[arrow] = label

    def lines(self) -> Iterator[str]:
        arrows = {a: closed for a, closed in self.arrows.items() if a in self.paths or self.minor.isdisjoint(a)}
        owned = {node for node, data in self.nodes.items() if data.get("kind") in ("tool", "memory")}
        implied = _implied({arrow: closed for arrow, closed in arrows.items() if owned.isdisjoint(arrow)})
        implied -= self.paths.keys()
        arrows = {arrow: closed for arrow, closed in arrows.items() if arrow not in implied}
        linked = {node for arrow in arrows for node in arrow}
        actors = {node for node, data in self.nodes.items() if data.get("kind") in ("agent", "code")} - self.minor
        shown = [node for node in self.nodes if node in linked or node in actors]
        endangered = {node for arrow, label in self.paths.items() if label == UNTRUSTED for node in arrow}
        classes = {node: "untrusted" for node in shown if node in self.reached[UNTRUSTED]}
        classes |= dict.fromkeys(endangered, "unsafe")
        links = [*self._links(arrows), *self._ways_back([node for node in shown if node in actors])]
        key = {
            "red: an unsafe flow": bool(self.paths),
            "purple: the private data that it could leak": PRIVATE in self.paths.values(),
            "amber: holds untrusted text": "untrusted" in classes.values(),
            "dotted: a reply that can hold no text": any(arrows.values()),
            "arrows that a longer way implies are left out": bool(implied),
        }
        yield "flowchart LR"
        yield from self._boxes(shown, classes, 0, [])
        yield from (f"  {link}" for link, _ in links)
        if any(key.values()):
            yield f'  key["{"<br><br>".join(note for note, applies in key.items() if applies)}"]:::key'
        for label, colour in STROKES.items():
            if numbers := [str(number) for number, (_, path) in enumerate(links) if path == label]:
                yield f"  linkStyle {','.join(numbers)} stroke:{colour},stroke-width:4px"
        yield from (f"  classDef {name} {style}" for name, style in CLASSES.items())

    def _boxes(self, shown: list[Node], classes: Mapping[Node, str], depth: int, within: list[Node]) -> Iterator[str]:
        """The nodes of one crew, with a frame around each crew and loop in it. `within` are the loops around them."""
        nested: dict[str, list[Node]] = {}
        looped: dict[Node, list[Node]] = {}
        margin = "  " * (depth + len(within) + 1)
        loops = [end for end in self.loops if end not in within and self.nodes[end]["name"].count("/") == depth]
        for node in shown:
            data = self.nodes[node]
            if data["kind"] != "memory" and (around := [end for end in loops if node in self.loops[end]]):
                looped.setdefault(around[0], []).append(node)
                continue
            whole = self.nodes[self.holders.get(node, node)]["name"]
            is_common = data["kind"] == "memory" and whole.startswith("shared ")  # to all crews, whatever its name
            if not is_common and (crews := whole.split("/")[depth:-1]):
                nested.setdefault(crews[0], []).append(node)
                continue
            name = whole if is_common else data["name"].rpartition("/")[2]
            notes = [data.get("effect"), *data.get("yields", ())]
            if data["kind"] == "agent":
                notes = [] if data["key"] == name else [data["key"]]
            elif data["kind"] == "given":
                notes = [label for label, reached in self.reached.items() if node in reached]
            text = "<br>".join(map(_escaped, filter(None, [name, ", ".join(filter(None, notes))])))
            style = f":::{classes[node]}" if node in classes else ""
            if node in self.conditions:
                yield f'{margin}n{node}{{"{_escaped(self.conditions[node])}"}}{style}'
            else:
                yield f"{margin}n{node}{SHAPES[data['kind']].format(text)}{style}"
        for name, members in nested.items():
            yield f'{margin}subgraph crew{depth}n{members[0]} ["{_escaped(name)}"]'
            yield from self._boxes(members, classes, depth + 1, within)
            yield f"{margin}end"
        for end, members in looped.items():
            name = self.nodes[end]["name"].rpartition("/")[2].removesuffix("()")
            yield f'{margin}subgraph loop{end} ["{_escaped(name)}"]'
            yield from self._boxes(members, classes, depth, [*within, end])
            yield f"{margin}end"

    def _ways_back(self, actors: list[Node]) -> Iterator[tuple[str, None]]:
        """A line from the end of each loop to its first step."""
        for end, members in self.loops.items():
            first = next(node for node in actors if node in members)
            yield f"n{end} -. next round .-> n{first}", None

    def _links(self, arrows: Mapping[Arrow, bool]) -> Iterator[tuple[str, str | None]]:
        """Each line, and the label whose path it is on. Two like arrows between the same nodes share one."""
        drawn: set[Arrow] = set()
        for (start, end), closed in sorted(arrows.items(), key=lambda item: self._is_return(*item[0])):
            back, path = (end, start), self.paths.get((start, end))
            if path:
                yield f"n{start} {'== unsafe ==>' if (start, end) in self.unsafe_calls else '==>'} n{end}", path
            elif back not in drawn and not (back in self.paths and self._is_call(start, end)):
                arrow = "-.->" if closed else "-->"
                if arrows.get(back) == closed and back not in self.paths:
                    drawn.add((start, end))
                    arrow = f"<{arrow}"
                yield f"n{start} {arrow} n{end}", None

    def _is_call(self, one: Node, other: Node) -> bool:
        return self.holders.get(one) == other or self.holders.get(other) == one

    def _is_return(self, start: Node, end: Node) -> bool:
        """A tool is set before its agent if it brings something in, and after it if it changes something."""
        tool = start if start in self.holders else end
        return self._is_call(start, end) and (tool == start) != (self.nodes[tool]["effect"] in ("read", "send"))


def _same_knowledge(flows: Flows) -> dict[Node, Node]:
    """A source has a node at each place where it is read. All are drawn as the first."""
    first: dict[Source, Node] = {}
    twins = {}
    for member in flows.members:
        around = ((node, flows.graph.nodes[node]) for node in flows.graph.predecessors[member.node])
        nodes = [node for node, data in around if data.get("kind") == "memory" and "yields" in data]
        for source, node in zip(member.agent.memory.knowledge, nodes, strict=True):
            twins[node] = first.setdefault(source, node)
    return twins


def _implied(arrows: Mapping[Arrow, bool]) -> set[Arrow]:
    """In a crowded drawing, the arrows that only skip a node. Each label still has its way to all that it reaches."""
    if len({frozenset(arrow) for arrow in arrows}) <= CROWDED:
        return set()
    after: defaultdict[Node, set[Node]] = defaultdict(set)
    before: defaultdict[Node, set[Node]] = defaultdict(set)
    for start, end in arrows:
        after[start].add(end)
        before[end].add(start)
    implied = set()
    # Those between later nodes go first, which leaves a manager at the centre of its workers.
    for start, end in sorted(arrows, key=_ends, reverse=True):
        if any(max(arrows[start, via], arrows[via, end]) <= arrows[start, end] for via in after[start] & before[end]):
            after[start].remove(end)
            before[end].remove(start)
            implied.add((start, end))
    return implied


def _ends(arrow: tuple[Any, Any]) -> list[int]:
    return sorted(arrow)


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
        for other, edge in flows.graph.successors[node].items():
            if (step := (other, closed or edge.get("closed", False))) not in seen:
                seen.add(step)
                if "name" in flows.graph.nodes[other]:
                    yield step
                else:
                    stack.append(step)


def _escaped(text: str) -> str:
    """Also an underscore that Markdown would take for emphasis."""
    return re.sub(r"[^\w ,()-]|(?<![^\W_])_", lambda match: f"#{ord(match[0])};", text)
