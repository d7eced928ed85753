"""Who hears whom, and how often. `moot check` reads it before a run, and labels follow it during one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

from moot.core.paths import StepPath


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
    key: str | None = None  # how its steps' keys begin, to tell one agent's turns apart: `draft`, or `fix/*/draft`
    name: str | None = None
    plays: Any = None  # the protocol or crew that `run.play` is given, under the name `agent`
    saves: str | None = None  # the path that `run.save` is given for its reply, as a template
    task: str | None = None  # the crew's own words for its task, as a template. `approval: auto` plans from them
    loop: str | None = None  # for code that ends a loop of the turns whose keys are below its own: when, in words

    @property
    def agents(self) -> Sequence[str | None]:
        """Those who may take it."""
        return [self.agent] if isinstance(self.agent, str | None) else self.agent

    @property
    def heard_as(self) -> Sequence[str]:
        """Its `name`, or else its `key`, or else its agent."""
        return [name] if (name := self.name or self.key) else [agent for agent in self.agents if agent]

    @property
    def limit(self) -> int:
        """How often it may be taken."""
        return max(self.times, self.most or 0)


Place = tuple[str | None, str | None]  # an agent and a key


class Outline:
    """A protocol's turns, by the places at which they are taken."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self.turns = list(turns)
        self.places: dict[Place, list[Turn]] = {}
        for turn in self.turns:
            for agent in turn.agents:
                self.places.setdefault((agent, turn.key), []).append(turn)
        self.limits = {place: sum(turn.limit for turn in turns) for place, turns in self.places.items()}
        self.templates = {
            place: "\n\n".join(turn.task for turn in turns if turn.task) for place, turns in self.places.items()
        }
        self.names = {name for turn in self.turns for name in turn.heard_as}
        keys = dict.fromkeys(turn.key for turn in self.turns if turn.key and "/" in turn.key)
        self._long_keys = sorted((StepPath(key).keys for key in keys), key=len, reverse=True)

    def head(self, key: str | None) -> str:
        """The longest of the turns' keys that a step's key begins with, or else its first part."""
        if not key or "/" not in key:
            return key or ""
        parts = StepPath(key).keys
        for long in self._long_keys:
            if _begins_with(parts, long):
                return "/".join(long)
        return parts[0]

    def place(self, agent: str | None, key: str | None) -> Place | None:
        """The place of a step, if the outline has one for it."""
        if key and (place := (agent, self.head(key))) in self.places:
            return place
        return (agent, None) if (agent, None) in self.places else None


def _begins_with(parts: list[str], pattern: list[str]) -> bool:
    """`*` stands for any one part, such as a round's number, but not for bookkeeping such as `#saved`."""
    return len(parts) >= len(pattern) and all(
        part == wanted or (wanted == "*" and not StepPath(part).is_internal)
        for part, wanted in zip(parts, pattern, strict=False)
    )


def outline_of(protocol: Any) -> Outline | None:
    """A protocol's outline, worked out once."""
    owner, outline = protocol.__dict__.get("_outline", (None, None))
    if owner is not protocol:  # a copy of a protocol carries the original's
        turns = protocol.outline()
        outline = None if turns is None else Outline(turns)
        protocol.__dict__["_outline"] = protocol, outline
    return cast("Outline | None", outline)


def name_of(protocol: object) -> str:
    """The sender of a protocol's messages."""
    return type(protocol).__name__.lower()


class LabelTracker:
    """The labels of what a protocol has been told. With no outline, it may have passed anything to anyone."""

    def __init__(self, outline: Outline | None, given: Mapping[str, Collection[str]], always: Collection[str]) -> None:
        self.outline = outline
        self._given = {name: labels for name, labels in given.items() if labels}
        self._always = always
        self._said: defaultdict[str, set[str]] = defaultdict(set)
        self._taken: dict[Place, int] = {}

    def allows(self, agent: str, key: str | None) -> bool:
        """Count a turn. False if the outline has no room for it, which would make its bound on cost untrue."""
        if not self.outline:
            return True
        if not (place := self.outline.place(agent, key)):
            return False
        taken = self._taken[place] = self._taken.get(place, 0) + 1
        return taken <= self.outline.limits[place]

    def before(self, agent: str | None, key: str | None) -> set[str]:
        """The labels of whatever may have gone into this step."""
        if not self._given and not self._said:
            return set(self._always)
        if turns := self._turns(agent, key):
            heard = (self._said[name] for turn in turns for name in turn.hears if name in self._said)
            return set(self._always).union(*heard, *(self.given(turn.reads) for turn in turns))
        head = self.head(key)
        if self.outline and head in self.outline.names:  # a turn's replies, gathered
            return set(self._always).union(self._said.get(head, ()))
        return self.everything()

    def after(self, agent: str | None, key: str | None, labels: Collection[str]) -> None:
        """Note the labels of what a step came to."""
        if labels:
            for name in [name for turn in self._turns(agent, key) for name in turn.heard_as] or [agent or ""]:
                self._said[name].update(labels)

    def head(self, key: str | None) -> str:
        """As `Outline.head`, also where there is no outline."""
        return self.outline.head(key) if self.outline else StepPath(key or "").keys[0]

    def template(self, agent: str, key: str | None) -> str:
        """The crew's own words for this step's task, if the outline has them."""
        place = self.outline and self.outline.place(agent, key)
        return self.outline.templates[place] if self.outline and place else ""

    def given(self, names: Collection[str] | None) -> set[str]:
        """The labels of these inputs, or with None of them all."""
        if not self._given:
            return set()
        return set().union(*(labels for name, labels in self._given.items() if names is None or name in names))

    def of(self, name: str) -> set[str]:
        """The labels of the turn or input of this name."""
        return {*self._said.get(name, ()), *self._given.get(name, ())}

    def everything(self) -> set[str]:
        """The labels of all that the protocol has been given or told."""
        return set(self._always).union(*self._given.values(), *self._said.values())

    def _turns(self, agent: str | None, key: str | None) -> list[Turn]:
        place = self.outline and self.outline.place(agent, key)
        return self.outline.places[place] if self.outline and place else []
