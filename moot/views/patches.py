"""A run's tree as the viewer's page is sent it: in patches, each with what has changed since the last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from moot.core.messages import Message
from moot.views.tree import Call, Event, Tree, Turn

WORTH_SHOWING = {"recall": "ids", "tool_result": "images", "check": "findings"}  # if this field holds anything
# The work that always has a line on its turn's card.
LISTED_KINDS = ("tool_call", "approval", "decision", "plan", "commitment")


class Patches:
    """Makes the patches for one page, which already has the messages in `known`. Patches name messages by id."""

    def __init__(self, known: Iterable[Message[Any]] = ()) -> None:
        self.tree = Tree(known)
        self._status: str | None = None

    def patch(self, messages: Sequence[Message[Any]], status: str | None = None) -> dict[str, Any]:
        """Add the run's next messages, or a delta. `status` is the run's, where they cannot be trusted to give it."""
        tree, fork = self.tree, self.tree.fork
        events = [event for message in messages if (event := tree.add(message))]
        status = status or tree.status
        if status != self._status or tree.fork is not fork:  # any turn's state or usage may have changed
            changed = dict.fromkeys(tree.turns.values())
        else:  # a parent comes before its children
            changed = dict.fromkeys(turn for event in events for turn in reversed([*event.turn.lineage()]))
        self._status = status
        calls = dict.fromkeys(event.call for event in events if event.call and event.call.start)
        # A turn that is sent has its whole draft, and needs no delta.
        deltas = [message for message in messages if message.kind == "delta" and tree.adds_to_draft(message)]
        return {
            "status": status,
            "usage": tree.root.usage,
            "clock": tree.clock,
            "task": _id(tree.root.task),
            "forked_from": tree.fork and tree.fork.fork_of,
            "messages": [event.message for event in events],
            "calls": [_call(call) for call in calls],
            "turns": [self._turn(turn, status) for turn in changed if turn is not tree.root],
            "deltas": [(each.step, each.body) for each in deltas if tree.turns[each.step] not in changed],
        }

    def _turn(self, turn: Turn, status: str) -> dict[str, Any]:
        fork, answering = self.tree.fork, turn.answering_call
        return {
            "step": turn.step,
            "keys": [] if turn.step.delegating_call else turn.key.keys,
            "parent": turn.parent and turn.parent.step,
            "agent": turn.agent,
            "speaker": turn.speaker,
            "voice": turn.voice,
            "state": turn.state(status),
            "usage": turn.usage,
            "task": _id(turn.task),
            "reply": _id(turn.reply),
            "prompt": answering and _id(answering.start),
            "edited": bool(fork and turn.reply and turn.reply.id == fork.edited),
            "typed": turn.typed,
            "draft": turn.draft,
            "lines": [(event.message.id, event.is_failure) for event in turn.work if _has_a_line(event)],
        }


def _call(call: Call) -> dict[str, Any]:
    reported = call.kind == "model_call" and call.end and call.end.body.usage
    return {
        "kind": call.kind,
        "start": _id(call.start),
        "end": _id(call.end),
        "clock": call.clock,
        "voice": call.turn.voice,
        "usage": call.usage if reported else None,
    }


def _has_a_line(event: Event) -> bool:
    message = event.message
    has_something_to_show = message.kind in WORTH_SHOWING and getattr(message.body, WORTH_SHOWING[message.kind])
    return bool(message.kind in LISTED_KINDS or event.note or event.is_failure or has_something_to_show)


def _id(message: Message[Any] | None) -> str | None:
    return message.id if message else None
