"""A crew's flow graph: where labels start, and every way that they can travel."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePath
from typing import Any

from moot.compiler.digraph import DiGraph, Node, breadth_first
from moot.core.labels import UNTRUSTED, is_closed, steerable
from moot.core.messages import READ_MORE
from moot.core.shapes import shape_of
from moot.engine.outline import Outline, Turn, outline_of
from moot.engine.protocol import Protocol
from moot.guard.grants import Grant
from moot.guard.tool import Tool
from moot.spec.definition import Agent, Definition

OUTSIDE = "outside"  # where a task, its attachments and inputs come from when they are not the operator's own
STATE = "state"


@dataclass(frozen=True)
class AgentNode:
    """An agent at one place in a protocol."""

    node: Node
    name: str
    agent: Agent
    grants: list[Grant]
    steerable: Collection[str]


@dataclass(frozen=True)
class ProtocolContext:
    """What surrounds a protocol: its crew, and the nodes of the task and inputs."""

    crew: Definition
    prefix: str
    given: Mapping[str, Node]
    steerable: Collection[str]
    entry: Node | None = None  # of a nested one, whose every agent hears it


class Flows:
    """Mirrors how labels travel in a run. A node with a `name` is shown, and the rest are junctions."""

    def __init__(self, crew: Definition) -> None:
        self.graph = DiGraph()
        self.members: list[AgentNode] = []
        self.loops: list[tuple[str, list[Node]]] = []  # when each ends, in words, and its nodes. The last ends it
        self.task_labels = crew.task_labels
        self._numbers = count()
        self._grants: dict[tuple[int, str | None, str], list[Grant]] = {}
        self._namespaces: dict[str, Node] = {}
        self._places: dict[str, None] = {}
        labels = crew.input_labels(crew.task_labels or ())
        given = self._given({"task": crew.task_labels or (), "attachments": crew.task_labels or (), **labels})
        if crew.task_labels is None:
            inputs = [name for name, each in crew.input_labels([UNTRUSTED]).items() if UNTRUSTED in each]
            self.graph.add_edges((OUTSIDE, given[name]) for name in ("task", "attachments", *inputs))
        self._protocol(crew.protocol, ProtocolContext(crew, "", given, steerable(labels, nested=False)))
        for written in self._places:
            for read in self._places:
                if PurePath(written).is_relative_to(read) or PurePath(read).is_relative_to(written):
                    self.graph.add_edge(("written", written), ("read", read))

    def reach(self, label: str, source: str | None = None) -> dict[Node, Node]:
        """Each node that a label can reach, with the node before it on a shortest way there."""
        edges = self.graph.successors

        def onward(node: Node) -> Iterator[Node]:
            return (other for other, edge in edges[node].items() if not (label == UNTRUSTED and edge.get("closed")))

        start = source or label
        return breadth_first(start, onward) if start in self.graph.nodes else {}

    def path(self, reached: Mapping[Node, Node], node: Node) -> list[str]:
        """The names on the way by which a label reached a node."""
        names: list[str] = []
        while node in reached:
            if (name := self.graph.nodes[node].get("name")) and name not in names[-1:]:
                names.append(name)
            node = reached[node]
        return names[::-1]

    def sources(self, label: str, nodes: Collection[Node]) -> list[str]:
        """The names of the places where a label starts, from which there is a way to one of these nodes."""
        before = {each for node in nodes for each in breadth_first(node, lambda at: self.graph.predecessors[at])}
        starts = (node for node in self.graph.successors.get(label, ()) if node in before)
        return list(dict.fromkeys(self.graph.nodes[node]["name"] for node in starts))

    def _node(self, *sources: Node | None, **attributes: Any) -> Node:
        node = next(self._numbers)
        self.graph.add_node(node, **attributes)
        self.graph.add_edges((source, node) for source in sources if source is not None)
        return node

    def _given(self, labels: Mapping[str, Collection[str]], prefix: str = "") -> dict[str, Node]:
        return {name: self._node(*each, name=prefix + name, kind="given") for name, each in labels.items()}

    def _protocol(self, protocol: Protocol, context: ProtocolContext) -> Node:
        """Add a protocol's turns, and return the node of all that was said in it."""
        given = context.given
        everything = self._node(context.entry, *given.values())
        outline = outline_of(protocol) or _default_outline(context.crew, protocol)
        said = {name: self._node() for name in outline.names}
        self.graph.add_edges((node, everything) for node in said.values())
        junctions: dict[tuple[str, ...], Node] = {}
        starts: dict[str, int] = {}  # how many nodes there were before each key's
        for (name, key), turns in outline.places.items():
            starts.setdefault(key or "", len(self.graph.nodes))
            heard = [self._junction(tuple(turn.hears), said, junctions) for turn in turns]
            heard += [given[n] for turn in turns for n in (given if turn.reads is None else turn.reads) if n in given]
            spoken = self._turn(name, key, turns, [context.entry, *heard], context, everything)
            for turn in turns:
                if turn.loop and name is None:
                    start = min(count for inner, count in starts.items() if f"{inner}/".startswith(f"{key}/"))
                    self.loops.append((turn.loop, list(self.graph.nodes)[start:]))
                if turn.saves:
                    fixed_part = turn.saves.partition("{")[0]
                    place = str(Path(fixed_part + "x").parent.resolve())  # "x" stands for the rest of the name
                    self._places[place] = None
                    self.graph.add_edge(self._node(spoken, name=turn.saves, kind="tool"), ("written", place))
                closed = turn.reply not in (None, str) and is_closed(shape_of(turn.reply).value_schema)
                for heard_as in turn.heard_as:
                    known = self.graph.successors[spoken].get(said[heard_as], {"closed": True})
                    self.graph.add_edge(spoken, said[heard_as], closed=closed and known["closed"])
        return everything

    def _junction(self, hears: tuple[str, ...], said: Mapping[str, Node], known: dict[tuple[str, ...], Node]) -> Node:
        """Turns that hear the same, or one more, share edges. Else a pipeline would need its length squared."""
        if (node := known.get(hears)) is None:
            earlier = known.get(hears[:-1])
            node = known[hears] = self._node(earlier, *map(said.get, hears if earlier is None else hears[-1:]))
        return node

    def _turn(
        self,
        name: str | None,
        key: str | None,
        turns: list[Turn],
        heard: list[Any],
        context: ProtocolContext,
        everything: Node,
    ) -> Node:
        """Add what happens at one place, and return the node that its reply comes from."""
        key = key and key.rpartition("/")[2]  # the drawing has frames for the loops around it
        if name is None:
            return self._runs_code(self._node(*heard, name=f"{context.prefix}{key}()", kind="code"), context)
        played = [turn.plays for turn in turns if turn.plays]
        agent = context.crew.agents.get(name) if len(played) < len(turns) else None
        if agent:
            heard += [context.given.get(each) for each in context.crew.reads_of(agent)]
            if agent.subscribes:
                heard.append(everything)
            if agent.crew:
                played.append(agent.crew)
        if agent and not agent.crew:
            node = self._node(*heard, name=context.prefix + name, kind="agent", key=key)
            self._add_member(node, name, agent, context)
            for coworker in agent.coworkers:
                asked = self._node(node, name=context.prefix + coworker, kind="agent", key=key)
                self._add_member(asked, coworker, context.crew.as_coworker(coworker), context)
                self.graph.add_edge(asked, node)
            if agent.a2a:  # its words are untrusted, which does not make what it is sent so
                title = f"{context.prefix}{name}'s words"
                node = self._node(node, self._node(UNTRUSTED, name=title, kind="tool", yields=[UNTRUSTED]))
        else:
            node = self._node(*heard)
        return self._node(node, *(self._nested(each, name, node, context) for each in played))

    def _runs_code(self, node: Node, context: ProtocolContext) -> Node:
        """A user's function may use any of its crew's toolkits, and so their state."""
        for tool in (tool for kit in context.crew.tools.values() for tool in kit.declared.values() if tool.stateful):
            self._uses_state(tool, node, node)
            self.graph.add_edges((label, node) for label in tool.yields)
        return node

    def _uses_state(self, tool: Tool, caller: Node, result: Node) -> None:
        """Which state a call will use is known only in the run, so all of them count as one."""
        self.graph.add_node(STATE, name="the run's files and state", kind="memory")
        self.graph.add_edges([(caller, STATE), (STATE, result)])
        if tool.place:
            self._places[tool.place] = None
            self.graph.add_edge(("read", tool.place), STATE)

    def _nested(self, played: Protocol | Definition, name: str, entry: Node, outer: ProtocolContext) -> Node:
        if isinstance(played, Protocol):
            inputs = {key: node for key, node in outer.given.items() if key not in ("task", "attachments")}
            return self._protocol(played, ProtocolContext(outer.crew, outer.prefix, inputs, outer.steerable, entry))
        prefix, labels = f"{outer.prefix}{name}/", played.input_labels(())
        crew = played.nested_in(outer.crew)
        context = ProtocolContext(crew, prefix, self._given(labels, prefix), steerable(labels, nested=True), entry)
        return self._protocol(played.protocol, context)

    def _add_member(self, node: Node, name: str, agent: Agent, context: ProtocolContext) -> None:
        if (key := (id(context.crew.agents), context.crew.approval, name)) not in self._grants:
            self._grants[key] = context.crew.grants_of(agent)
        self.members.append(AgentNode(node, context.prefix + name, agent, self._grants[key], context.steerable))
        if agent.call or agent.checks:
            self._runs_code(node, context)
        if agent.use:
            self.graph.add_edge(
                self._node(UNTRUSTED, name=f"{name}'s own tools", kind="tool", yields=[UNTRUSTED]), node
            )
        for tool_name, crew, _ in context.crew.crews_of(agent):
            self.graph.add_edge(self._nested(crew, tool_name, self._node(node), context), node)
        self._memory(node, context.prefix + name, agent, {grant.name for grant in self._grants[key]})
        for tool in (tool for grant in self._grants[key] if grant.name != READ_MORE for tool in grant.tools.values()):
            result = self._node(*tool.yields, name=tool.name, kind="tool", yields=tool.yields, effect=tool.effect)
            self.graph.add_edge(result, node)
            if tool.stateful:
                self._uses_state(tool, node, result)
            elif tool.place:
                self._places[tool.place] = None
                if tool.effect != "write":
                    self.graph.add_edge(("read", tool.place), result)
                if tool.effect != "read":
                    self.graph.add_edge(self._node(node, name=tool.name, kind="tool"), ("written", tool.place))

    def _memory(self, node: Node, name: str, agent: Agent, tools: Collection[str]) -> None:
        """What one run remembers, the next recalls, so order does not matter here."""
        memory = agent.memory
        for source in memory.knowledge:
            title = ", ".join(path.name for path in source.path) or getattr(source.use, "__name__", "retriever")
            passages = self._node(*source.labels, name=title, kind="memory", yields=source.labels)
            self.graph.add_edge(passages, node)
            for place in map(str, source.path):  # which a step or a tool may write to
                self._places[place] = None
                self.graph.add_edge(("read", place), passages)
        titles = [f"shared {each}" for each in memory.shared]
        if memory.episodic or "remember" in tools or "recall" in tools:
            titles.insert(0, f"{name}'s memory")
        for title in titles:
            if title not in self._namespaces:
                self._namespaces[title] = self._node(name=title, kind="memory")
            self.graph.add_edges([(node, self._namespaces[title]), (self._namespaces[title], node)])


def _default_outline(crew: Definition, protocol: Protocol) -> Outline:
    """With no outline, everyone is taken to hear everyone."""
    nested = [Turn(name, name="all", hears=["all"], plays=each) for name, each in crew.crews_in_protocol(protocol)]
    return Outline([*(Turn(name, name="all", hears=["all"]) for name in crew.agents), *nested])
