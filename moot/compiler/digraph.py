"""A directed graph whose nodes and edges have attributes. Everything in it keeps the order in which it was added."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Any

Node = Hashable
Attributes = dict[str, Any]


class DiGraph:
    """`successors[a][b]` holds the attributes of the edge from a to b."""

    def __init__(self) -> None:
        self.nodes: dict[Node, Attributes] = {}
        self.successors: dict[Node, dict[Node, Attributes]] = {}
        self.predecessors: dict[Node, list[Node]] = {}

    def add_node(self, node: Node, **attributes: Any) -> None:
        """Add a node, or update its attributes."""
        if node not in self.nodes:
            self.nodes[node], self.successors[node], self.predecessors[node] = {}, {}, []
        self.nodes[node].update(attributes)

    def add_edge(self, source: Node, target: Node, **attributes: Any) -> None:
        """Add an edge and any end of it that is new, or update its attributes."""
        self.add_node(source)
        self.add_node(target)
        if target not in self.successors[source]:
            self.successors[source][target] = {}
            self.predecessors[target].append(source)
        self.successors[source][target].update(attributes)

    def add_edges(self, edges: Iterable[tuple[Node, Node]]) -> None:
        """Add an edge for each pair of source and target."""
        for source, target in edges:
            self.add_edge(source, target)


def breadth_first(start: Node, neighbours: Callable[[Node], Iterable[Node]]) -> dict[Node, Node]:
    """Each other node that can be reached from `start`, with the node before it on a shortest way there."""
    before: dict[Node, Node] = {}
    queue = deque([start])
    while queue:
        node = queue.popleft()
        for other in neighbours(node):
            if other != start and other not in before:
                before[other] = node
                queue.append(other)
    return before
