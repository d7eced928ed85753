"""Plays a stored run again, agents' loops included, with every outside answer taken from its journal."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Sequence
from os.path import commonprefix
from typing import Any

from moot.agents.member import Stretch
from moot.agents.strategies.react import TOOL_LIST
from moot.budget import RUN, Budget, Ledger
from moot.bus import Bus
from moot.errors import Halt, ModelError, RunError, describe
from moot.journal import Lease, Store, StoredRun
from moot.messages import Entry, Message, Quote, Usage, as_text, plain
from moot.models.model import Model
from moot.models.pool import Pool
from moot.result import Result, read_result
from moot.run import Run
from moot.spec.casting import cast_of
from moot.spec.definition import Definition
from moot.spec.recasting import with_models

WORDING = ("task", "prompt")
EXCERPT = 60  # characters


class ReplayBus(Bus):
    """Stores nothing, lets no outside work begin, and notes where the playing parts from the journal."""

    replaying = True

    def __init__(self, store: Store, run: StoredRun, history: Collection[Message[Any]]) -> None:
        super().__init__(run.id, store, history)
        self.lease = Lease(run.key, epoch=0)
        self.reworded: list[str] = []
        self.diverged: list[str] = []
        self.unanswered: list[str] = []
        self.posts_read: set[str] = set()
        self.edited = {message.body.edited for message in history if message.kind == "status"} - {None}

    def find(self, kind: str, step: str) -> Message[Any] | None:
        if (found := super().find(kind, step)) and kind == "post":
            self.posts_read.add(step)
        return found

    def post(self, kind: str, step: str, body: Any, **envelope: Any) -> Message[Any]:
        if kind == "reply" and (stored := self.find(kind, step)):
            self.compare(step, "reply", plain(stored.body), plain(body))
            return self.retype(stored, body)
        return super().post(kind, step, body, **envelope)

    async def commit(self, *, durable: bool = False, release: tuple[str, Usage] | None = None) -> None:
        pass

    def before_work(self, step: str, what: str) -> None:
        if (attempt := self.find("model_reply", step)) and attempt.body.error:
            raise ModelError(attempt.body.error)
        self.unanswered.append(f"at '{step}' it needs {what} that the journal does not hold")
        raise Halt("stopped", self.unanswered[-1])

    def retraces(self, message: Message[Any]) -> bool:
        return message.id not in self.edited

    def compare(self, step: str, what: str, then: Any, now: Any) -> None:
        if what == "prompt":
            then, now = _words(then), _words(now)
        if then != now:
            (self.reworded if what in WORDING else self.diverged).append(f"at '{step}' {_change(what, then, now)}")


async def replay(
    crew: Definition, store: Store, run: StoredRun, messages: list[Message[Any]], *, strict: bool
) -> Result:
    """Unless `strict`, other words in a prompt only give a warning, since an upgrade may change our own."""
    original, bus = read_result(run.id, run.status, list(messages)), ReplayBus(store, run, messages)
    stretch = Stretch(bus, Ledger({RUN: Budget()}), Pool(), run.scope, None, {})
    stage = cast_of(with_models(crew, Model(name="scripted:replay"), {})).stage(bus.task)
    failure: BaseException | None = None
    try:
        output = plain(await stage.play(Run(stretch, stage, bus.task), bus.task.text))
    except (Exception, Halt, BaseExceptionGroup) as error:
        failure = error
    except asyncio.CancelledError as error:  # a mismatch closes the stretch
        if not stretch.halt:
            raise
        failure = error
    await stretch.drain()

    problems = [*bus.reworded * strict, *bus.diverged]
    if stretch.halt and stretch.halt.status == "failed" and original.reason != str(stretch.halt):
        problems.append(str(stretch.halt).partition("; resume")[0])
    if original.status == "done":
        problems += bus.unanswered
        if failure:
            problems.append(f"it now fails: {describe(failure)}")
    elif original.status == "failed" and not failure:
        problems.append(f"it now finishes, and then it failed: {original.reason}")
    if bus.posts_read <= stretch.keys.keys() and not bus.edited:  # else it may rightly skip some steps
        answered = (m.step for m in messages if m.kind == "reply" and "#" not in m.step)
        problems += [f"it never reaches '{step}'" for step in answered if step not in stretch.keys]
    if original.status == "done" and not failure and output != original.output:
        problems.append(_change("output", original.output, output))
    if problems:
        raise RunError(f"run {run.id} diverges from its journal: {problems[0]}", original)
    reworded = [f"the wording has changed since the run: {bus.reworded[0]}"] if bus.reworded else []
    return original.model_copy(update={"warnings": original.warnings + reworded, "usage": Usage(usd=0)})


def _words(prompt: Sequence[Entry]) -> str:
    """Without a list of tools, which may have come from a server that a replay does not start."""

    def shown(role: str, part: str | Quote) -> str:
        if isinstance(part, Quote):
            return f"<{part.heading or 'message'} {part.id}>"
        return part.partition(TOOL_LIST)[0] if role == "system" else part

    return "\n".join(shown(entry.role, part) for entry in prompt for part in entry.parts)


def _change(what: str, then: object, now: object) -> str:
    before, after = as_text(then), as_text(now)
    start = max(0, len(commonprefix([before, after])) - EXCERPT // 3)  # noqa: RUF071 (these are not paths)
    shown = (
        "…" * bool(start) + text[start : start + EXCERPT] + "…" * (len(text) > start + EXCERPT)
        for text in (before, after)
    )
    return "the {} was {!r}, and is now {!r}".format(what, *shown)
