"""A new run that shares another's past, and makes anew only what follows from one message."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from moot.compiler.compiled import compile_crew
from moot.compiler.models import Models, with_model
from moot.core.errors import CrewError, Divergence, Fault, RunError, unknown
from moot.core.messages import MAX_BYTES, Message, Status, as_text, plain, steers_in, well_formed
from moot.core.paths import HISTORY, ROOT, StepPath
from moot.core.result import budget_changes, run_task
from moot.core.storable import check_storable
from moot.journal.intents import NO_ANSWER, NOT_STARTED
from moot.journal.journal import Journal
from moot.journal.state import beginnings_lost
from moot.runtime.manager import RunManager
from moot.runtime.replay import replay
from moot.runtime.start import checked_id
from moot.store.damage import whole_run
from moot.store.files import sharing_files

Messages = Sequence[Message[Any]]

MODEL_CALL = ("model_call", "model_reply")
TOOL_CALL = ("approval", "decision", "tool_call", "tool_result")
# What else an edit changes, by the kind of message whose text it replaces.
EDITS: dict[str, dict[str, Any]] = {
    "task": {},
    "model_reply": {"tool_calls": (), "native": None, "stop": "end", "error": None},
    "tool_result": {"error": None, "cut": None},
}


async def fork(
    source: RunManager, at: str | int, edit: Any, model: Models | None, run_id: str | None, budget: Mapping[str, float]
) -> RunManager:
    """As `Handle.fork`."""
    store, stored = source.store, await source.stored()
    messages, crew = await whole_run(store, stored), await source.definition()
    if source.options.deps is None and run_task(messages).body.deps:
        raise CrewError("its tools were given `deps`, which only its app has; fork crew.attach(run, deps=...) there")
    crew = with_model(crew, model) if model else crew
    id, edited = checked_id(run_id), None if edit is None else _edited(_choose(messages, str(at)), edit)
    past = _past(messages, _replaced(messages, edited) if edited else _made_anew(messages, str(at)), edited)
    past += beginnings_lost(messages, past)
    past = [message.model_copy(update={"run": id, "seq": seq}) for seq, message in enumerate(past, 1)]
    limits = {k: v for k, v in budget_changes(messages).items() if compile_crew(crew).has_account(k)} | dict(budget)
    opening = Status(status="running", budget=limits, fork_of=source.id, edited=edited.id if edited else None)
    if edited and edited.kind in ("reply", "post"):  # only the protocol knows the type that it must have
        trial = Journal(id, store, past)
        trial.post("status", ROOT, opening, sender="moot")
        try:
            await replay(
                crew, store, replace(stored, status="interrupted"), trial.messages, source.options.output, strict=False
            )
        except Divergence as divergence:
            raise CrewError(f"the edit cannot be used: {divergence.problem}") from None
    run = replace(source, id=id, crew=crew, options=replace(source.options, shared=None))
    async with sharing_files(store, stored, id):
        if not await run.start(Journal(id, store, past), opening):
            raise RunError(f"the run id '{id}' is taken; choose a new id")
    return run


def _choose(messages: Messages, at: str) -> Message[Any]:
    """By its id, its `seq`, the step that it answers or the start of its id. `task` is the run's own."""
    steps = {m.step or "task": m for m in messages if m.kind in ("task", "post", "reply", "tool_result")}
    exact = [message for message in messages if at in (message.id, str(message.seq))]
    found = exact or ([steps[at]] if at in steps else [m for m in messages if at[3:] and m.id.startswith(at)])
    if len(found) != 1:
        names = (step for step in steps if not StepPath(step).is_internal)
        problem = f"{unknown('message', at, names)} (or give a message's number, from 1 to {len(messages)})"
        raise CrewError([Fault(("at",), problem)])
    return found[0]


def _made_anew(messages: Messages, at: str) -> Messages:
    """A reply is made anew by its whole step, and any part of a call by the whole call."""
    may_name_steps = at and not at[0].isdecimal() and not StepPath(at).is_internal
    if may_name_steps and (group := _within(messages, at)):  # one, or several, as `rebuttal-1` does
        return group
    chosen = _choose(messages, at)
    if chosen.kind in ("attachment", "history") and not StepPath(chosen.step).turn:
        return _within(messages, "")
    if chosen.kind in ("task", "reply"):
        return _within(messages, chosen.step)
    family = next((kinds for kinds in (MODEL_CALL, TOOL_CALL) if chosen.kind in kinds), ())
    return [m for m in messages if m.kind in family and _call_of(m) == _call_of(chosen)] or [chosen]


def _replaced(messages: Messages, edited: Message[Any]) -> Messages:
    return _within(messages, edited.step) if edited.kind == "task" else [edited]


def _within(messages: Messages, step: str) -> Messages:
    if not step:
        return messages[run_task(messages).seq - 1 :]
    return [m for m in messages if StepPath(m.step).is_within(step)]


def _edited(message: Message[Any], edit: Any) -> Message[Any]:
    _refuse_unstorable(well_formed(edit) if isinstance(edit, str) else edit)
    body, text = message.body, well_formed(edit) if isinstance(edit, str) else as_text(edit)
    if len(text.encode()) > MAX_BYTES:
        raise CrewError("the edit is over the limit of 20 MB")
    if not text.strip() and message.kind != "tool_result":
        raise CrewError("the edit is empty; give the new text, or leave it out to have the message made anew")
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
    _refuse_unstorable(data)
    if isinstance(fields := plain(body), dict) and isinstance(data, dict):
        for name in (name for name in data if name not in fields):
            raise CrewError(f"the edit has an {unknown('field', name, fields)}")
        data = fields | data
    return message.model_copy(update={"body": data})


def _refuse_unstorable(edit: Any) -> None:
    try:
        check_storable(edit)
    except ValueError as problem:
        raise CrewError(f"the edit cannot be used: {problem}") from None


def _past(messages: Messages, lost: Messages, edited: Message[Any] | None) -> list[Message[Any]]:
    """What came before the work that is lost, and the rest of any work that was already under way beside it."""
    by_id = {message.id: message for message in messages}
    # Its tasks stay, since those that are asked at the same time as it may be journalled just after them.
    cut = next((message.seq for message in lost if message.kind != "task"), lost[-1].seq + 1)
    stale = {message.id for message in lost} if edited else set()
    roots = (message for message in lost if message.kind == "task" or message.seq == cut)
    involved = {"", *(step for message in roots for step in _steps_around(message, by_id))}
    kept: dict[str, Message[Any]] = {}
    beside: set[str | None] = set()
    for message in messages:
        if edited and message.id == edited.id:
            kept[message.id] = edited
        elif message.kind == "status" and message.body.fork_of:  # it says which messages a person wrote
            stands = message.body.edited in kept
            body = message.body if stands else message.body.model_copy(update={"edited": None})
            kept[message.id] = message.model_copy(update={"body": body})
        elif message.step == HISTORY:  # it is shown the same conversation as its source, whatever has followed
            kept[message.id] = message
        elif message.seq < cut and message.id not in stale:
            kept[message.id] = message
            if message.caused_by in beside or (message.kind in ("task", "tool_call") and message.step not in involved):
                beside.add(message.id)
        elif message.caused_by in beside and all(id in kept and id not in stale for id in _quoted(message)):
            kept[message.id] = message
            beside.add(message.id)
        elif message.caused_by in beside:  # it has heard from the lost work, and so has all that it is part of
            beside -= {cause.id for cause in _causes(message, by_id)}
    ended = {message.step for message in kept.values() if message.kind == "post"}
    # A function that the fork is to call anew has not been cut off in it.
    return _without_open_approvals([each for each in kept.values() if each.kind != "call" or each.step in ended])


def _steps_around(message: Message[Any], by_id: Mapping[str, Message[Any]]) -> Iterator[str]:
    """Its own step and those that wait for it, with the call that a subagent works for."""
    for each in (message, *_causes(message, by_id)):
        yield from (each.step, StepPath(each.step).delegating_call or each.step)


def _without_open_approvals(messages: Messages) -> list[Message[Any]]:
    """A decision stands only for what was carried out in the shared past."""
    results = {m.step: m.body.error for m in messages if m.kind == "tool_result"}
    answered = {message.step for message in messages if message.kind == "reply"}

    def carried_out(message: Message[Any]) -> bool:
        ended = results.get(_call_of(message), NOT_STARTED) not in NO_ANSWER
        return ended or StepPath(message.step).turn in answered

    return [message for message in messages if message.kind not in ("approval", "decision") or carried_out(message)]


def _call_of(message: Message[Any]) -> str:
    return StepPath(message.step).call


def _causes(message: Message[Any], by_id: Mapping[str, Message[Any]]) -> Iterator[Message[Any]]:
    while message.caused_by:
        yield (message := by_id[message.caused_by])


def _quoted(message: Message[Any]) -> list[str]:
    """The ids of the messages that it builds on."""
    if message.kind == "model_call":
        return steers_in(message.body.prompt)
    if message.kind == "state":
        return [message.body.follows] if message.body.follows else []
    if message.kind != "task":
        return []
    task = message.body
    return [*filter(None, [task.continues]), *(quote.id for quote in (*task.sees, *task.delivered))]
