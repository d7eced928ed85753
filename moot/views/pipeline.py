"""A pipeline as the viewer draws it: its graph, and how each step stands in each round."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any

from moot.core.messages import Status, plain
from moot.core.paths import StepPath
from moot.core.result import undecided
from moot.views.layout import Data, Layout
from moot.views.pipeline_graph import Node, Parameters, nodes_of
from moot.views.text import count
from moot.views.tree import Tree, Turn

# How a step stands that has begun and not ended, by the run's status. When one step fails, a pipeline lets all the
# others that are under way end first. So in a run that has failed, each that has not ended has failed.
UNDER_WAY = {"running": "running", "failed": "failed"}
CUT_OFF = ("cancelled", "interrupted", "queued")  # the statuses that may come between a step and the next


@dataclass(frozen=True)
class StepState:
    """A step's `state`, a few `words` on it, and whether those that wait for it may begin."""

    state: str
    words: str = ""
    has_ended: bool = False


@dataclass(frozen=True)
class ReviewState:
    """How a step's review stands: whether a draft was never approved, and whether no more of it is to come."""

    words: str = ""
    is_refused: bool = False
    is_settled: bool = True


class PipelineLayout(Layout):
    """Its parts are its steps, by their paths: `draft`, or `fix/2/change` in the second round of the loop `fix`."""

    def __init__(self, tree: Tree, owner: Turn, crew: Data, parameters: Parameters) -> None:
        super().__init__(tree, owner, crew)
        self._nodes = nodes_of(self.protocol, parameters)
        self._turns: defaultdict[str, list[Turn]] = defaultdict(list)  # by the path of each step that they are in
        self._rounds: defaultdict[str, dict[StepPath, str]] = defaultdict(dict)  # each loop's, with their names

    def frame(self) -> Data:
        return {"kind": "pipeline", "path": self.owner.step, "steps": _outline(self._nodes)}

    def place(self, turn: Turn) -> Data:
        """A turn goes in the `round` that it is part of. A round opens with a note, for which a `heading` stands."""
        place: dict[str, str] = {}
        for node, path, round in self._steps_around(turn):
            self._turns[path].append(turn)
            if round == turn.step and round.keys[-1].isdecimal():
                *item, number = round.relative_to(path).keys
                self._rounds[path][round] = name = f"item {item[0]}, round {number}" if item else f"round {number}"
                place["heading"] = f"{node.name} · {name}"
            elif round:
                place["round"] = round
        return place

    def played_by(self, turn: Turn) -> Data | None:
        for node, path, _ in self._steps_around(turn):
            if _review_keys(node, path, turn)[0] == "review":
                break
            if node.stored.get("protocol"):
                return {**self.crew, "protocol": node.stored["protocol"]}
            if crew := node.stored.get("crew"):
                return dict(crew)
        return super().played_by(turn)

    def parts(self, status: str) -> Data:
        if self.owner.reply or self.owner.failed:  # a nested one may end long before the run
            status = self.owner.state(status)
        return dict(self._parts(self._nodes, self.owner.step, status))

    def _steps_around(self, turn: Turn) -> Iterator[tuple[Node, StepPath, StepPath | None]]:
        """The steps that a turn is in, from the outermost, each with its path and, for a loop, that of the round."""
        nodes, base, keys = self._nodes, self.owner.step, turn.key.keys
        while keys and (node := nodes.get(keys[0])):
            is_in_a_round = node.steps and len(keys) > node.depth
            round = base.child("/".join(keys[: node.depth + 1])) if is_in_a_round else None
            yield node, base.child(node.name), round
            if not round:
                return
            nodes, base, keys = node.steps, round, keys[node.depth + 1 :]

    def _parts(self, nodes: dict[str, Node], base: StepPath, status: str) -> Iterator[tuple[str, Data]]:
        """One pass through some steps: the pipeline's own, or a round of a loop."""
        order = list(TopologicalSorter({name: node.waits for name, node in nodes.items()}).static_order())
        passed = self._passed(nodes, order, base, status)
        states: dict[str, StepState] = {}
        for node in map(nodes.__getitem__, order):
            path = base.child(node.name)
            if self._has_begun(path):
                step = self._state_once_begun(node, path, status, is_passed=node.name in passed)
            elif node.name in passed or self._is_stopped:
                step = StepState("skipped", self._why_skipped(node), has_ended=True)
            elif all(states[name].has_ended for name in node.waits):
                step = self._state_before_any_message(node, base, status)
            else:
                step = StepState("ahead")
            states[node.name] = step
            yield path, self._part(path, step)
            for round in self._rounds[path]:
                yield from self._parts(node.steps, round, self._status_of_round(round, path, step, status))

    def _part(self, path: StepPath, step: StepState) -> Data:
        """A click on it goes to its first `turn`, or else opens its `message`."""
        message = self.tree.notes["skipped"].get(path) or self.tree.functions.get(path)
        return {
            "state": step.state,
            "words": step.words,
            "turn": next((turn.step for turn in self._turns[path]), None),
            "message": message and message.id,
            "rounds": list(self._rounds[path].items()),
        }

    def _passed(self, nodes: dict[str, Node], order: list[str], base: StepPath, status: str) -> set[str]:
        """The steps that are sure to be over. One that is skipped leaves no message, so this is how it is known."""
        if status == "done":
            return set(nodes)
        passed: set[str] = set()
        if not base and (missing := self._missing(status)):
            passed = set(nodes).difference(missing)
        for name in reversed(order):
            if name in passed or self._has_begun(base.child(name)):
                passed.update(nodes[name].waits)
        return passed

    def _missing(self, status: str) -> tuple[str, ...]:
        """The steps that the run's own pipeline said were left, if it has just stopped."""
        last = self.tree.messages[-1].body if self.tree.messages else None
        return last.missing if isinstance(last, Status) and last.status == status else ()

    def _has_begun(self, path: StepPath) -> bool:
        tree = self.tree
        return bool(self._turns[path]) or any(path in each for each in (tree.functions, *tree.notes.values()))

    @property
    def _is_stopped(self) -> bool:
        return self.owner.step in self.tree.notes["stop"]

    def _why_skipped(self, node: Node) -> str:
        if self._is_stopped:
            return f"stopped at {self.tree.notes['stop'][self.owner.step].body['step']}"
        return f"only when {node.stored['when']}" if node.stored.get("when") else ""

    def _state_before_any_message(self, node: Node, base: StepPath, status: str) -> StepState:
        """For a step that could begin. Any but an idempotent function leaves a message as soon as it does."""
        is_known_to_be_left = not base and self._missing(status)
        if status in CUT_OFF:
            return StepState("ahead")
        if node.stored.get("when") and not node.stored.get("idempotent") and not is_known_to_be_left:
            return StepState("skipped", self._why_skipped(node), has_ended=True)
        if status == "running" and not node.stored.get("call"):
            return StepState("ahead")
        return StepState(UNDER_WAY.get(status, "ahead"))

    def _state_once_begun(self, node: Node, path: StepPath, status: str, *, is_passed: bool) -> StepState:
        if path in self.tree.notes["skipped"]:
            return StepState("failed", "the run went on", has_ended=True)
        review = self._review(node, path)
        words = _joined(self._items(path), self._rounds_taken(node, path), review.words)
        output = self.tree.turns.get(path)
        has_output = bool(output and output.reply) and review.is_settled
        fails_the_run = review.is_refused and node.stored["review"].get("on_exhausted") == "fail"
        is_being_saved = node.stored.get("save_to") and path not in self.tree.notes["saved"] and not review.words
        if is_passed or (has_output and not fails_the_run and not is_being_saved):
            state = "unapproved" if review.is_refused else "done"
            return StepState(state if has_output or not self._is_stopped else "unfinished", words, has_ended=True)
        if status == "waiting" and self._waits(path):
            return StepState("waiting", words)
        if output and output.state(status) == "failed":
            return StepState("failed", words)
        return StepState(UNDER_WAY.get(status, "unfinished"), words)

    def _waits(self, path: StepPath) -> bool:
        requests = (self.tree.events[request.id] for request in undecided(self.tree.messages))
        return any(request.step.call.is_within(path) for request in requests)

    def _status_of_round(self, round: StepPath, loop: StepPath, step: StepState, status: str) -> str:
        """What a run's status would be if this round were all of it."""
        *outer, number = round.keys
        item = StepPath("/".join(outer))  # the loop itself, unless it has `for_each`
        if item.child(str(int(number) + 1)) in self._rounds[loop]:
            return "done"
        if item in self.tree.notes["skipped"]:
            return "failed"
        return "done" if step.has_ended or item in self.tree.turns else status

    def _items(self, path: StepPath) -> str:
        if not (items := self.tree.notes["items"].get(path)):
            return ""
        failed = sum(StepPath(step).keys[:-1] == path.keys for step in self.tree.notes["skipped"])
        return count(len(items.body), "item") + (f", {failed:,} failed" if failed else "")

    def _rounds_taken(self, node: Node, path: StepPath) -> str:
        if not node.steps:
            return ""
        taken = count(len(self._rounds[path]), "round")
        return f"{taken} of at most {node.most_rounds:,}" if node.stored.get("until") and node.depth == 1 else taken

    def _review(self, node: Node, path: StepPath) -> ReviewState:
        if not (review := node.stored.get("review")):
            return ReviewState()
        panel = 1 if isinstance(review["by"], str) else len(review["by"])
        verdicts: defaultdict[tuple[str, int], list[bool]] = defaultdict(list)  # by draft and round
        revisions = 0
        for turn in self._turns[path]:
            kind, draft, number = _review_keys(node, path, turn)
            if kind == "revision" and turn.reply:
                revisions += 1
            elif kind == "review" and turn.reply:
                verdicts[draft, number].append(plain(turn.reply.body)["approved"])
        complete = {key: approvals for key, approvals in verdicts.items() if len(approvals) == panel}
        ends = [
            all(approvals) for (_, number), approvals in complete.items() if all(approvals) or number > review["rounds"]
        ]
        revised = count(revisions, "revision") if revisions else ""
        if not all(ends):
            return ReviewState(_joined("never approved", revised), is_refused=True)
        if node.depth > 1:  # it has no output until each item's review has ended
            return ReviewState(revised)
        if ends:
            return ReviewState(f"approved after {revised}" if revised else "approved")
        return ReviewState(_joined("in review" if verdicts else "", revised), is_settled=False)


def _joined(*words: str) -> str:
    return ", ".join(filter(None, words))


def _review_keys(node: Node, path: StepPath, turn: Turn) -> tuple[str, str, int]:
    """Whether a turn of a step is a `review` or a `revision`, of which item's draft, and its number."""
    keys = [node.name, *turn.step.relative_to(path).keys]
    kind, _, number = "".join(keys[node.depth : node.depth + 1]).partition("-")
    if kind in ("review", "revision") and number.isdecimal() and not node.steps:
        return kind, keys[node.depth - 1], int(number)
    return "", "", 0


def _outline(nodes: dict[str, Node]) -> list[dict[str, Any]]:
    return [
        {
            "name": node.name,
            "doer": node.doer,
            "waits": node.waits,
            "until": node.stored.get("until"),
            "steps": _outline(node.steps),
        }
        for node in nodes.values()
    ]
