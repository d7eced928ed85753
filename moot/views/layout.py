"""Where the viewer draws the turns of a protocol, and what it says of the protocol as a whole."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from moot.core.messages import plain
from moot.views.text import one_line
from moot.views.tree import Tree, Turn
from moot.views.votes import how_settled

Data = Mapping[str, Any]
BRIEF = 300  # characters of an assignment


class Layout:
    """The turns that `owner` set going, in order. `crew` is the stored crew that it plays, if it is known to play one.

    A subclass reads the keys that one protocol gives its steps.
    """

    def __init__(self, tree: Tree, owner: Turn, crew: Data | None) -> None:
        self.tree, self.owner, self.crew = tree, owner, crew or {}
        self.protocol: Data = self.crew.get("protocol", {})

    def frame(self) -> Data:
        """What is known of it before the run. Its `kind` names the page's layout."""
        return {"kind": "list"}

    def place(self, turn: Turn) -> Data:
        """Where one of its turns goes. It is asked once for each, in order."""
        return {}

    def parts(self, status: str) -> Data:
        """What there is to show beside its turns, by name, given the run's status."""
        return {}

    def played_by(self, turn: Turn) -> Data | None:
        """The stored crew that one of its turns plays, if any."""
        crew: Data | None = self.crew.get("agents", {}).get(turn.agent.rpartition("/")[2], {}).get("crew")
        return crew


class DebateLayout(Layout):
    """A column for each debater and a row for each round, and then the rulings."""

    def frame(self) -> Data:
        sides = self.protocol.get("sides") or {}
        debaters = [{"name": name, "side": one_line(sides.get(name, ""), 80)} for name in self.protocol["debaters"]]
        return {"kind": "debate", "debaters": debaters, "has_sides": bool(sides)}

    def place(self, turn: Turn) -> Data:
        round, name = [*turn.key.keys, ""][:2]
        if round != "verdict" and name in self.protocol["debaters"]:
            return {"round": round.replace("-", " "), "column": self.protocol["debaters"].index(name)}
        if turn.key.keys[-1] == "speakers" and not turn.task:  # the ruling that follows says it
            return {"hidden": True}
        speakers = self.tree.turns.get(turn.step.child("speakers"))
        names = speakers.reply.body if speakers and speakers.reply else {}
        return {"brief": ", ".join(f"{alias} is {debater}" for alias, debater in names.items())}


class VoteLayout(Layout):
    """The ballots, how they were counted, and then any escalation."""

    def frame(self) -> Data:
        return {"kind": "vote"}

    def place(self, turn: Turn) -> Data:
        return {"ballot": turn.key.keys[0] != "escalation"}

    def parts(self, status: str) -> Data:
        note = self.tree.notes["vote"].get(self.owner.step)
        return {"count": note and how_settled(plain(note.body))}

    def played_by(self, turn: Turn) -> Data | None:
        escalate = self.protocol.get("escalate")
        if turn.key == "escalation" and isinstance(escalate, dict):
            return {**self.crew, "protocol": escalate}
        return super().played_by(turn)


class HierarchyLayout(Layout):
    """Each of the manager's plans, with its assignments as branches."""

    def __init__(self, tree: Tree, owner: Turn, crew: Data | None) -> None:
        super().__init__(tree, owner, crew)
        self._plans: list[Turn] = []

    def frame(self) -> Data:
        return {"kind": "hierarchy"}

    def place(self, turn: Turn) -> Data:
        if turn.key.keys[0] == "plan":
            self._plans.append(turn)
            return {"field": "reasoning"}  # its assignments are the branches
        if turn.key.keys[0] == "work" and turn.task:
            return {"branch": True, "brief": one_line(turn.task.text, BRIEF)}
        return {}

    def parts(self, status: str) -> Data:
        """The assignments that have not begun. They are numbered from 1 across all of the plans."""
        assigned = [each for plan in self._plans if plan.reply for each in plain(plan.reply.body)["assignments"]]
        return {
            "ahead": [
                {"key": f"work/{number}", "worker": each["worker"], "brief": one_line(each["task"], BRIEF)}
                for number, each in enumerate(assigned, 1)
                if self.owner.step.child(f"work/{number}") not in self.tree.turns
            ]
        }
