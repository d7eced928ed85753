"""A run's tree as the viewer's page is sent it: in patches, each with what has changed since the last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from moot.core.messages import Message
from moot.views.layout import Data, DebateLayout, HierarchyLayout, Layout, VoteLayout
from moot.views.pipeline import PipelineLayout
from moot.views.pipeline_graph import Parameters
from moot.views.transcript import where_found
from moot.views.tree import Call, Event, Tree, Turn

WORTH_SHOWING = {"recall": "ids", "tool_result": "images", "check": "findings"}  # if this field holds anything
# The work that always has a line on its turn's card.
LISTED_KINDS = ("tool_call", "approval", "decision", "plan", "commitment")
LAYOUTS = {"debate": DebateLayout, "hierarchy": HierarchyLayout, "vote": VoteLayout}
COPIED, EDITED, SIMULATED = "copied", "edited by a person", "simulated"


class Patches:
    """Makes the patches for one page, which already has the messages in `known`. Patches name messages by id.

    Without the run's stored `crew`, its turns are only listed. `parameters` are as for `nodes_of`.
    """

    def __init__(
        self, known: Iterable[Message[Any]] = (), crew: Data | None = None, parameters: Parameters | None = None
    ) -> None:
        self.tree, self._crew, self._parameters = Tree(known), crew, parameters or {}
        self._status: str | None = None
        self._layouts: dict[Turn, Layout] = {}  # by the turn that they are nested in
        self._places: dict[Turn, Data] = {}
        self._parts: dict[Turn, Data] = {}  # as they were last sent
        self._steers = 0  # how many have been sent

    def patch(self, messages: Sequence[Message[Any]], status: str | None = None) -> dict[str, Any]:
        """Add the run's next messages, or a delta. `status` is the run's, where they cannot be trusted to give it."""
        tree, fork = self.tree, self.tree.fork
        events = [event for message in messages if (event := tree.add(message))]
        status = status or tree.status
        became_a_fork = tree.fork is not fork
        if status != self._status or became_a_fork:  # any turn's state or usage may have changed
            changed = dict.fromkeys(tree.turns.values())
        else:  # a parent comes before its children
            changed = dict.fromkeys(turn for event in events for turn in reversed([*event.turn.lineage()]))
        self._status = status
        calls = dict.fromkeys(event.call for event in events if event.call and event.call.start)
        # A turn that is sent has its whole draft, and needs no delta.
        deltas = [message for message in messages if message.kind == "delta" and tree.adds_to_draft(message)]
        turns = [self._turn(turn, status) for turn in changed if turn is not tree.root]
        steers, self._steers = tree.steers[self._steers :], len(tree.steers)
        return {
            "status": status,
            "usage": tree.root.usage,
            "clock": tree.clock,
            "task": _id(tree.root.task),
            "forked_from": tree.fork and tree.fork.fork_of,
            "messages": [event.message for event in events],
            "marks": dict(self._marks(tree.events.values() if became_a_fork else events)),
            "attachments": [event.message.id for event in events if event.message.kind == "attachment"],
            "calls": [_call(call) for call in calls],
            "turns": turns,
            "steers": [{"message": message.id, "parent": around.step} for message, around in steers],
            "layouts": [self._layout_patch(turn, status) for turn in changed if turn.children or turn is tree.root],
            "deltas": [(each.step, each.body) for each in deltas if tree.turns[each.step] not in changed],
        }

    def _layout(self, owner: Turn) -> Layout:
        if owner not in self._layouts:
            crew = self._layout(owner.parent).played_by(owner) if owner.parent else self._crew
            kind = crew["protocol"]["type"] if crew else ""
            if crew and kind == "pipeline":
                self._layouts[owner] = PipelineLayout(self.tree, owner, crew, self._parameters)
            else:
                self._layouts[owner] = LAYOUTS.get(kind, Layout)(self.tree, owner, crew)
        return self._layouts[owner]

    def _layout_patch(self, owner: Turn, status: str) -> dict[str, Any]:
        """A layout's frame, the first time, and those of its parts that have changed."""
        layout, before = self._layout(owner), self._parts.get(owner)
        parts = self._parts[owner] = layout.parts(status)
        if before is None:
            return {"step": owner.step, "frame": layout.frame(), "parts": parts}
        return {"step": owner.step, "parts": {name: part for name, part in parts.items() if before.get(name) != part}}

    def _turn(self, turn: Turn, status: str) -> dict[str, Any]:
        answering = turn.answering_call
        if turn.parent and turn not in self._places:
            self._places[turn] = self._layout(turn.parent).place(turn)
        return {
            "step": turn.step,
            "key": "" if turn.step.delegating_call else turn.key,
            "parent": turn.parent and turn.parent.step,
            "seq": turn.seq,
            "place": self._places[turn],
            "speaker": turn.speaker,
            "voice": turn.voice,
            "state": turn.state(status),
            "usage": turn.usage,
            "task": _id(turn.task),
            "reply": _id(turn.reply),
            "prompt": answering and _id(answering.start),
            "marks": self._turn_marks(turn),
            "typed": turn.typed,
            "draft": turn.draft,
            "lines": [(each.message.id, each.is_failure, each.note) for each in turn.work if self._is_listed(each)],
            "citations": list(self._citations(turn)),
        }

    def _marks(self, events: Iterable[Event]) -> Iterator[tuple[str, list[str]]]:
        """What sets a message apart from one that this run's own models and tools gave."""
        for event in events:
            call = event.call
            is_simulated = bool(call and call.end and call.end.kind == "tool_result" and call.end.body.simulated)
            for message in filter(None, [call.start, call.end] if call else [event.message]):
                if marks := [*self._fork_marks(message), *([SIMULATED] if is_simulated else [])]:
                    yield message.id, marks

    def _fork_marks(self, message: Message[Any]) -> list[str]:
        if message.id in self.tree.edited:
            return [EDITED]
        return [COPIED] if message.seq <= self.tree.copied else []

    def _turn_marks(self, turn: Turn) -> list[str]:
        """A person who edits what the model said has written the turn's reply."""
        answering = turn.answering_call
        if answering and _id(answering.end) in self.tree.edited:
            return [EDITED]
        marks = [f"task {EDITED}"] if _id(turn.task) in self.tree.edited else []
        return marks + (self._fork_marks(turn.reply) if turn.reply else [])

    def _is_listed(self, event: Event) -> bool:
        message = event.message
        if event.note == "vote":  # its layout puts it into words
            return False
        if message.kind == "tool_result" and message.id in self.tree.edited:
            return True
        has_something_to_show = message.kind in WORTH_SHOWING and getattr(message.body, WORTH_SHOWING[message.kind])
        return bool(message.kind in LISTED_KINDS or event.note or event.is_failure or has_something_to_show)

    def _citations(self, turn: Turn) -> Iterator[dict[str, Any]]:
        """What its last check looked for in the sources, each with the attachment that holds it, if one does."""
        checks = [event.message.body for event in turn.work if event.message.kind == "check"]
        for finding in next((check.findings for check in reversed(checks) if check.findings), ()):
            files = [each.id for each in self.tree.attachments if each.body.name == finding.file]
            yield vars(finding) | {"where": where_found(finding), "attachment": files[0] if len(files) == 1 else None}


def _call(call: Call) -> dict[str, Any]:
    reported = call.kind == "model_call" and call.end and call.end.body.usage
    requests = [each for each in call.turn.calls if each.kind == "approval" and each.step.call == call.step]
    return {
        "kind": call.kind,
        "start": _id(call.start),
        "end": _id(call.end),
        "request": _id(requests[-1].start) if requests else None,  # what a person was asked about it
        "clock": call.clock,
        "voice": call.turn.voice,
        "usage": call.usage if reported else None,
    }


def _id(message: Message[Any] | None) -> str | None:
    return message.id if message else None
