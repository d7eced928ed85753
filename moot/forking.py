"""A new run that shares another's past, and makes anew only what follows from one message."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json

from moot.bus import Bus
from moot.errors import CrewError, RunError, unknown
from moot.guard.toolbox import NOT_STARTED, OUT_OF_TIME
from moot.handle import Handle, checked_id
from moot.messages import MAX_BYTES, Message, Status, as_text, plain, well_formed
from moot.replaying import replay
from moot.result import budget_changes
from moot.spec.casting import cast_of

if TYPE_CHECKING:
    from moot.crew import Models

Messages = Sequence[Message[Any]]

CHORE = re.compile(r"#[^#/]*(reflect|summary-\w+)-\d+$")
# What else an edit changes, by the kind of message whose text it replaces.
EDITS: dict[str, dict[str, Any]] = {
    "task": {},
    "model_reply": {"tool_calls": (), "native": None, "stop": "end", "error": None},
    "tool_result": {"error": None, "cut": None},
}


async def fork(
    source: Handle, at: str | int, edit: Any, model: Models | None, run_id: str | None, budget: Mapping[str, float]
) -> Handle:
    store, stored = source._store, await source._stored()
    messages, crew = await store.messages(stored), source._crew or await source._stored_crew()
    crew = crew.with_model(model) if model else crew
    chosen, id = _choose(messages, str(at)), checked_id(run_id)
    past = _past(messages, chosen, None if edit is None else _edited(chosen, edit))
    past = [message.model_copy(update={"run": id, "seq": seq}) for seq, message in enumerate(past, 1)]
    opening = Status(
        status="running",
        budget=budget_changes(messages) | dict(budget),
        fork_of=source.id,
        edited=None if edit is None else chosen.id,
    )
    if edit is not None and chosen.kind in ("reply", "post"):
        trial = Bus(id, store, past)
        trial.post("status", "", opening, sender="moot")
        try:
            await replay(crew, store, replace(stored, status="interrupted"), trial.messages, strict=False)
        except RunError as error:
            raise CrewError(f"the edit cannot be used: {str(error).partition('journal: ')[2]}") from None
    handle = Handle(source._runtime, store, id, source.scope, crew, source._deps, approver=source._approver)
    if not await handle._begin(cast_of(crew).ready(), Bus(id, store, past), opening):
        raise RunError(f"the run id '{id}' is taken; choose a new id")
    return handle


def _choose(messages: Messages, at: str) -> Message[Any]:
    """By its id, its `seq`, the step that it answers or the start of its id. `task` is the run's own."""
    steps = {m.step or "task": m for m in messages if m.kind in ("task", "post", "reply", "tool_result")}
    exact = [message for message in messages if at in (message.id, str(message.seq))]
    found = exact or ([steps[at]] if at in steps else [m for m in messages if at[3:] and m.id.startswith(at)])
    if len(found) != 1:
        raise CrewError(f"{unknown('message', at, (s for s in steps if '#' not in s))}; give a step, an id or a seq")
    return found[0]


def _edited(message: Message[Any], edit: Any) -> Message[Any]:
    body, text = message.body, well_formed(edit) if isinstance(edit, str) else as_text(edit)
    if len(text.encode()) > MAX_BYTES:
        raise CrewError("the edit is over the limit of 20 MB")
    if message.kind in EDITS:
        return message.model_copy(update={"body": body.model_copy(update={"text": text, **EDITS[message.kind]})})
    if message.kind not in ("reply", "post"):
        raise CrewError(f"a {message.kind} message cannot be edited; choose a task, a reply or a tool's result")
    if isinstance(body, str):
        return message.model_copy(update={"body": text})
    try:
        data = from_json(text, allow_inf_nan=False)
    except ValueError:
        raise CrewError(f"that message is data, so give the edit as JSON, like {as_text(body)[:300]}") from None
    merged = plain(body) | data if isinstance(plain(body), dict) and isinstance(data, dict) else data
    return message.model_copy(update={"body": merged})


def _past(messages: Messages, chosen: Message[Any], edited: Message[Any] | None) -> list[Message[Any]]:
    """What came before the message, and the rest of any work that was already under way beside it."""
    by_id = {message.id: message for message in messages}
    root = next(message for message in messages if message.kind == "task")
    if chosen.seq <= root.seq and not (edited and chosen is root):
        chosen = edited = root
    elif not edited:
        chosen = _where_it_began(messages, chosen, by_id)
    involved = {chosen.id, *_causes(chosen, by_id)}
    kept: dict[str, Message[Any]] = {}
    beside: set[str | None] = set()
    for message in messages:
        if message.seq < chosen.seq:
            kept[message.id] = message
            if message.caused_by in beside or (message.kind in ("task", "tool_call") and message.id not in involved):
                beside.add(message.id)
        elif message is chosen and edited:
            kept[message.id] = edited
        elif message.caused_by in beside and all(id in kept for id in _quoted(message)):
            kept[message.id] = message
            beside.add(message.id)
    return _without_open_approvals(list(kept.values()))


def _where_it_began(messages: Messages, chosen: Message[Any], by_id: Mapping[str, Message[Any]]) -> Message[Any]:
    """To have a message made anew, go back to the call that made it."""
    if chosen.kind == "reply":
        calls = (m for m in reversed(messages[: chosen.seq]) if m.kind == "model_call" and not CHORE.search(m.step))
        chosen = next((call for call in calls if chosen.caused_by in set(_causes(call, by_id))), chosen)
    if chosen.kind not in ("model_call", "model_reply", "tool_call", "tool_result", "approval", "decision"):
        return chosen
    family = ("model_call",) if chosen.kind.startswith("model") else ("approval", "tool_call", "tool_result")
    return next(m for m in messages if m.kind in family and _call_of(m) == _call_of(chosen))


def _without_open_approvals(messages: Messages) -> list[Message[Any]]:
    """A decision stands only for what was carried out in the shared past."""
    results = {m.step: m.body.error for m in messages if m.kind == "tool_result"}
    answered = {message.step for message in messages if message.kind == "reply"}

    def carried_out(message: Message[Any]) -> bool:
        ended = results.get(_call_of(message), NOT_STARTED) not in (NOT_STARTED, OUT_OF_TIME)
        return ended or message.step.rpartition("#")[0] in answered

    return [message for message in messages if message.kind not in ("approval", "decision") or carried_out(message)]


def _call_of(message: Message[Any]) -> str:
    return re.sub(r"\?\w+$", "", message.step)


def _causes(message: Message[Any], by_id: Mapping[str, Message[Any]]) -> Iterator[str]:
    while message.caused_by:
        yield message.caused_by
        message = by_id[message.caused_by]


def _quoted(message: Message[Any]) -> list[str]:
    return [quote.id for quote in (*message.body.sees, *message.body.delivered)] if message.kind == "task" else []
