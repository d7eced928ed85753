"""The words in which an earlier exchange is put to a model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from moot.agents.exchanges import FUNCTION, Action, Exchange
from moot.agents.prompts import CUT, Turns, quoted, result_in_prompt, shown, with_images
from moot.core.digest import digest
from moot.core.json_data import as_json
from moot.core.labels import UNTRUSTED, defuse, mark_untrusted
from moot.core.messages import ModelReply, Pending, Quote, as_text
from moot.models.provider import Image, ToolOutput, UserTurn

STATES = {
    "done": "has ended",
    "waiting": "is waiting for a person, and has no answer yet",
    "failed": "failed, and gave no answer",
    "stopped": "was stopped by a limit, and gave no answer",
    "cancelled": "was cancelled, and gave no answer",
    "interrupted": "has not finished, and has no answer yet",
}
IS_DONE = "What succeeded is done, so do not do it again."
IS_ASKED = "What waits has been asked for, so do not ask again."
STEERED = "Sent while the work on that message was under way:"
NO_WORDS = "(No message.)"
CLEARED = "[Cleared to save room.]"
MOST_LOOKUPS = 10  # of the calls of an unfinished turn that did not act
LONGEST_DETAIL = 1000  # characters of a call's arguments, or of a question


@dataclass(frozen=True)
class Retelling:
    """Turns exchanges into one agent's prompt.

    Unless the agent `has_tools` now, its calls are told as text, since some servers would refuse them.
    """

    agent: str
    has_tools: bool
    with_attachments: bool
    limit: int | None  # on the length of each text

    def turns(self, exchange: Exchange, *, cleared: bool) -> Turns:
        """The user's turn, the agent's own calls, and then the answer or why there is none."""
        turns: Turns = [UserTurn(tuple(self._asking(exchange)))]
        for _, group in groupby(exchange.actions_of(self.agent), key=lambda action: action.step.model_call):
            turns += self._calls(exchange, list(group), 0 if cleared else self.limit)
        if exchange.status != "done":
            turns.append(UserTurn((state_of(exchange, self.limit),)))
        elif exchange.answer.strip():
            turns.append(ModelReply(text=_clipped(exchange.answer, self.limit)))
        return turns

    def _asking(self, exchange: Exchange) -> Iterator[str | Image]:
        for file in exchange.attachments if self.with_attachments else ():
            yield from shown(file, Quote(id=file.id, heading=f"Attachment: {file.body.name}", limit=self.limit))
        if exchange.inputs:
            yield quoted("Inputs", _clipped(exchange.inputs, self.limit), untrusted=UNTRUSTED in exchange.labels)
        # Like a task, these words are there to be followed, whatever their labels.
        yield _clipped(defuse(exchange.asked), self.limit) if exchange.asked.strip() else NO_WORDS
        for steer in exchange.steers:
            yield f"{STEERED}\n{_clipped(defuse(steer), self.limit)}"

    def _calls(self, exchange: Exchange, actions: list[Action], limit: int | None) -> Turns:
        outputs = [_output(exchange, action, limit) for action in actions]
        if not self.has_tools:
            told: list[str | Image] = []
            for action, output in zip(actions, outputs, strict=True):
                told += [f"You called {_named(action)}:\n{output.text}", *output.images]
            return [UserTurn(tuple(told))]
        calls = tuple(action.call.model_copy(update={"id": _id(exchange, action)}) for action in actions)
        return [ModelReply(tool_calls=calls), *outputs]


def state_of(exchange: Exchange, limit: int | None) -> str:
    """How an exchange stands that is not done, and what it did. Why it failed is left out: that is the operator's."""
    notes, actions = [_state(exchange)], _actions_text(exchange, limit)
    if not actions:
        return f"[{notes[0]} It did nothing.]"
    if any(action.acts and action.succeeded for action in exchange.actions):
        notes.append(IS_DONE)
    if exchange.pending:
        notes.append(IS_ASKED)
    return f"[{' '.join(notes)}]\n{quoted('What it did', actions, untrusted=UNTRUSTED in exchange.labels)}"


def _state(exchange: Exchange) -> str:
    return f"The turn for that message {STATES[exchange.status]}."


def _actions_text(exchange: Exchange, limit: int | None) -> str:
    lookups = [action.step for action in exchange.actions if not action.acts][-MOST_LOOKUPS:]
    listed = (each for each in exchange.actions if each.acts or each.step in lookups or each.step in exchange.pending)
    lines = [f"- {action.agent} called {_named(action)}: {_outcome_text(exchange, action)}" for action in listed]
    lines += [f"- {_question(each)}" for each in exchange.pending.values() if each.kind in ("question", "plan")]
    if exchange.answer.strip() and limit != 0:
        lines.append(f"Its work so far:\n{_clipped(exchange.answer, limit)}")
    return "\n".join(lines)


def news_of(exchange: Exchange, limit: int | None) -> str:
    """That an exchange went on after the later ones above had been answered, so that what they say of it is stale."""
    which = as_json(defuse(exchange.asked[:80]))
    if exchange.status != "done":
        return f"[Since then, the turn for the message {which} has gone on.]\n{state_of(exchange, limit)}"
    answer = quoted("Its answer", _clipped(exchange.answer, limit), untrusted=UNTRUSTED in exchange.labels)
    return f"[Since then, the turn for the message {which} has gone on, and has ended.]\n{answer}"


def as_one_text(exchange: Exchange) -> str:
    """An exchange with no tool calls or attachments, for a reader that takes no turns."""
    steers = (f"{STEERED} {steer}" for steer in exchange.steers)
    asked = "\n".join(filter(None, [exchange.asked, exchange.inputs, *steers]))
    if exchange.status == "done":
        return f"The user: {asked}\n\nThe answer: {exchange.answer}"
    return f"The user: {asked}\n\n{_state(exchange)}\n{_actions_text(exchange, None)}".strip()


def _output(exchange: Exchange, action: Action, limit: int | None) -> ToolOutput:
    if not (result := action.result):
        return ToolOutput(_id(exchange, action), f"There is no result: {_outcome_text(exchange, action)}.")
    # A note on `read_more` would name a message of another run.
    longest = min((each for each in (limit, result.body.cut) if each is not None), default=None)
    text = CLEARED if limit == 0 and not result.body.error else _clipped(result.text, longest or None)
    whole = result.model_copy(update={"body": result.body.model_copy(update={"text": text, "cut": None})})
    guarded = mark_untrusted if UNTRUSTED in result.labels and text != CLEARED else defuse
    output = ToolOutput(_id(exchange, action), result_in_prompt(whole, guarded, None), bool(result.body.error))
    return with_images(output, result.body, limit)


def _outcome_text(exchange: Exchange, action: Action) -> str:
    if action.outcome:
        error = action.result.body.error if action.result else None
        return f"it did not succeed ({error})" if error else "it succeeded"
    request = exchange.pending.get(action.step)
    if request and request.kind == "approval":
        return "it has not been made, and waits for a person's approval"
    if request and request.kind == "question":
        return "it waits for a person's answer"
    return "it began, and may or may not have taken effect" if action.began else "it was not made"


def _question(request: Pending) -> str:
    if request.kind == "plan":
        return f"the plan of {request.agent} waits for a person's approval"
    if request.tool:
        return f"{request.agent} waits for an answer to: {_clipped(request.reason, LONGEST_DETAIL)}"
    return f"{request.agent}, a person, has yet to answer"


def _named(action: Action) -> str:
    call = action.call
    return call.name if call.id == FUNCTION else f"{call.name} {_clipped(as_text(call.arguments), LONGEST_DETAIL)}"


def _id(exchange: Exchange, action: Action) -> str:
    """A new one, since a server may want the thinking back that came with the old. Nine characters suit them all."""
    return digest(exchange.id, action.step)[:9]


def _clipped(text: str, limit: int | None) -> str:
    return text if limit is None or len(text) <= limit else f"{text[:limit]}\n{CUT}"
