"""Plays a stored run again, agents' loops included, with every outside answer taken from its journal."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from os.path import commonprefix
from typing import Any

from moot.agents.session import Session
from moot.agents.strategies.react import TOOL_LIST
from moot.compiler.compiled import compile_crew
from moot.compiler.models import with_model
from moot.core.errors import Divergence, Halt, describe
from moot.core.messages import Entry, Message, Quote, Usage, as_text
from moot.core.paths import StepPath
from moot.core.result import Result, read_result
from moot.core.shapes import Shape
from moot.guard.grants import Grant
from moot.guard.session import Tools, ToolSession
from moot.guard.tool import Tool
from moot.journal.budget import RUN, Budget, Ledger
from moot.journal.replay import ReplayJournal
from moot.models.pool import ProviderPool
from moot.spec.definition import Definition
from moot.store import Store, StoredRun

WORDING = ("task", "prompt")
EXCERPT = 60  # characters


class RecordedTools(ToolSession):
    """A replay starts no server, and needs only the names of the tools that were called."""

    async def tools(self, grant: Grant) -> Tools:
        if grant.kit.connect() is None:
            return grant.tools
        called = {message.sender for message in self.journal.messages if message.kind == "tool_result"}
        names = sorted(name for name in called if f"{name}_".startswith(f"{grant.name}_"))
        return {name: Tool.from_schema(lambda: None, {}, name=name, effect="read") for name in names}


async def replay(
    crew: Definition, store: Store, run: StoredRun, messages: list[Message[Any]], shape: Shape | None, *, strict: bool
) -> Result:
    """Unless `strict`, other words in a prompt only give a warning, since an upgrade may change our own.

    `shape` is that of the caller's own class for the output, if it is here.
    """
    original, journal = read_result(run.id, run.status, list(messages)), ReplayJournal(store, run, messages)
    session = Session(RecordedTools(journal, Ledger({RUN: Budget()}), run.scope, None), ProviderPool(), {})
    compiled = compile_crew(with_model(crew, "scripted:replay"))
    output: Any = None
    failure: BaseException | None = None
    try:
        output = (await compiled.play(session, shape)).body
    except (Exception, Halt, BaseExceptionGroup) as error:
        failure = error
    except asyncio.CancelledError as error:  # a mismatch cancels the other steps
        if not journal.supervisor.halt:
            raise
        failure = error
    await journal.supervisor.drain()

    if journal.task.body.is_from_first_release and not session.crew_changed:  # whose own words differed
        strict = False
    reworded = list(_changes(journal, wording=True))
    problems = [*(reworded if strict else ()), *_changes(journal, wording=False)]
    problems += _other_endings(journal, original, output, failure)
    if problems:
        raise Divergence(run.id, problems[0], original)
    warnings = [f"the wording has changed since the run: {reworded[0]}"] if reworded else []
    return original.model_copy(update={"warnings": original.warnings + warnings, "usage": Usage(usd=0)})


def _changes(journal: ReplayJournal, *, wording: bool) -> Iterator[str]:
    for step, (what, then, now) in journal.changes:
        if (what in WORDING) == wording:
            if what == "prompt":
                then, now = _words(then), _words(now)
            if what in WORDING:  # what a fork copied was written with its source's id for `{run}`
                then, now = (_as_in_source(text, journal) for text in (then, now))
            if then != now:
                yield f"at '{step}' {_change(what, then, now)}"


def _as_in_source(text: str, journal: ReplayJournal) -> str:
    sources = [each.body.fork_of for each in journal.messages if each.kind == "status" and each.body.fork_of]
    for id in sorted([journal.run, *sources] if sources else [], key=len, reverse=True):
        text = text.replace(id, "{run}")
    return text


def _other_endings(
    journal: ReplayJournal, original: Result, output: Any, failure: BaseException | None
) -> Iterator[str]:
    halt = journal.supervisor.halt
    if halt and halt.status == "failed" and original.reason != str(halt):
        yield halt.problem
    if original.status == "done":
        yield from journal.unanswered
        if failure:
            yield f"it now fails: {describe(failure)}"
    elif original.status == "failed" and not failure:
        yield f"it now finishes, and then it failed: {original.reason}"
    if journal.posts_read <= journal.claimed.keys() and not journal.edited:  # else it may rightly skip some steps
        answered = (StepPath(message.step) for message in original.messages if message.kind == "reply")
        yield from (f"it never reaches '{s}'" for s in answered if not s.is_internal and s not in journal.claimed)
    if original.status == "done" and not failure and output != original.output:
        yield _change("output", original.output, output)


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

    def excerpt(text: str) -> str:
        opening, ending = "…" if start else "", "…" if len(text) > start + EXCERPT else ""
        return opening + text[start : start + EXCERPT] + ending

    return f"the {what} was {excerpt(before)!r}, and is now {excerpt(after)!r}"
