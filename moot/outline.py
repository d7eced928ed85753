"""Who hears whom, and how often. `moot check` reads it before a run, and labels follow it during one."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Turn:
    """A place in a protocol where `agent` is asked: any one of them if it is a list, or code if it is None."""

    agent: str | Sequence[str] | None
    _: KW_ONLY
    hears: Collection[str] = ()  # the names of the turns whose replies it is shown, or its task is written from
    reads: Collection[str] | None = None  # likewise "task", "attachments" and inputs; None is all of them
    times: int = 1  # how often it is taken when all goes well
    most: int | None = None  # and at most, if that is more often
    reply: Any = None
    key: str | None = None  # the first part of its steps' keys, to tell one agent's turns apart
    name: str | None = None
    plays: Any = None  # the protocol or crew that `run.play` is given, under the name `agent`
    saves: str | None = None  # the path that `run.save` is given for its reply, as a template

    @property
    def agents(self) -> Sequence[str | None]:
        return [self.agent] if isinstance(self.agent, str | None) else self.agent

    @property
    def heard_as(self) -> Sequence[str]:
        """Its `name`, or else its `key`, or else its agent."""
        return [name] if (name := self.name or self.key) else [agent for agent in self.agents if agent]

    @property
    def limit(self) -> int:
        return max(self.times, self.most or 0)


Place = tuple[str | None, str | None]  # an agent and a key


class Outline:
    def __init__(self, turns: Iterable[Turn]) -> None:
        self.turns = list(turns)
        self.places: dict[Place, list[Turn]] = {}
        for turn in self.turns:
            for agent in turn.agents:
                self.places.setdefault((agent, turn.key), []).append(turn)
        self.names = {name for turn in self.turns for name in turn.heard_as}

    def place(self, agent: str | None, key: str | None) -> Place | None:
        head = key and key.partition("/")[0]
        return next((place for place in ((agent, head), (agent, None)) if place in self.places), None)


class Hearing:
    """The labels of what a protocol has been told. With no outline, it may have passed anything to anyone."""

    def __init__(self, outline: Outline | None, given: Mapping[str, Collection[str]], always: Collection[str]) -> None:
        self._outline = outline
        self._given = {name: labels for name, labels in given.items() if labels}
        self._always = always
        self._said: defaultdict[str, set[str]] = defaultdict(set)
        self._taken: Counter[Place] = Counter()

    def allows(self, agent: str, key: str | None) -> bool:
        """Count a turn. False if the outline has no room for it, which would make its bound on cost untrue."""
        if not self._outline:
            return True
        if not (place := self._outline.place(agent, key)):
            return False
        self._taken[place] += 1
        return self._taken[place] <= sum(turn.limit for turn in self._outline.places[place])

    def before(self, agent: str | None, key: str | None) -> set[str]:
        """The labels of whatever may have gone into this step."""
        if not self._given and not self._said:
            return set(self._always)
        if turns := self._turns(agent, key):
            heard = (self._said[name] for turn in turns for name in turn.hears if name in self._said)
            return set(self._always).union(*heard, *(self.given(turn.reads) for turn in turns))
        if (
            self._outline and (head := (key or "").partition("/")[0]) in self._outline.names
        ):  # a turn's replies, gathered
            return set(self._always).union(self._said.get(head, ()))
        return self.everything()

    def after(self, agent: str | None, key: str | None, labels: Collection[str]) -> None:
        if labels:
            for name in [name for turn in self._turns(agent, key) for name in turn.heard_as] or [agent or ""]:
                self._said[name].update(labels)

    def given(self, names: Collection[str] | None) -> set[str]:
        return set().union(*(labels for name, labels in self._given.items() if names is None or name in names))

    def of(self, name: str) -> set[str]:
        return {*self._said.get(name, ()), *self._given.get(name, ())}

    def everything(self) -> set[str]:
        return set(self._always).union(*self._given.values(), *self._said.values())

    def _turns(self, agent: str | None, key: str | None) -> list[Turn]:
        place = self._outline and self._outline.place(agent, key)
        return self._outline.places[place] if self._outline and place else []
