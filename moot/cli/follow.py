"""Shows a run as it goes, puts its requests to a person, and says how it ends."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from moot.cli import outcome
from moot.cli.prompts import Prompter, can_ask
from moot.cli.runner import with_runtime
from moot.cli.screen import Screen, screen_for
from moot.core.errors import RunError, StoreError
from moot.core.messages import Message, plain
from moot.core.result import Result, total_usage
from moot.runtime.handle import Handle
from moot.runtime.runtime import Runtime
from moot.store.trouble import UNREACHABLE
from moot.views.transcript import Speech, Transcript

ERASED = "its scope was erased, so nothing of it is kept and it cannot be continued"
HOLD_SECONDS = 0.1  # for which a reply is held back, in case it is the answer
ERASING_SECONDS = 1  # an erasure begins as a cancellation, and a run that is about to go should not offer a resume


def follow(begin: Callable[[Runtime], Awaitable[Handle]], **how: Any) -> NoReturn:
    """As `follow_to_end`, and then exit with the code for how the run ended."""
    sys.exit(outcome.EXIT_CODES[follow_to_end(begin, **how).status])


def follow_to_end(
    begin: Callable[[Runtime], Awaitable[Handle]],
    *,
    store: str | None,
    json: bool,
    quiet: bool,
    no_input: bool,
    **extra_json: str,
) -> Result:
    """Watch the run that `begin` sets going, put its requests to a person, and say how it ends."""
    out, err = Screen(sys.stdout) if json else screen_for(sys.stdout), screen_for(sys.stderr)
    erased = has_changes = False

    async def watch(runtime: Runtime) -> tuple[Result, str | None]:
        nonlocal erased, has_changes
        view = RunView(err, quiet=quiet, answer_in_view=out.streams)
        handle = await begin(runtime)
        try:
            await _watch_and_ask(handle, view, None if json or no_input else Prompter(err, store))
            result, scope = await result_and_scope(runtime, handle)
            has_changes = await outcome.has_changed_files(handle, result)
            return result, scope
        except (RunError, StoreError):
            if await handle.manager.store.runs(id=handle.id, scope=handle.scope):
                raise
        erased = True
        usage = total_usage(view.transcript.messages)
        return Result(run=handle.id, status="cancelled", reason=ERASED, usage=usage), None

    result, scope = with_runtime(watch, store)
    done = result.status == "done"
    if json:
        out.json(extra_json | plain(result))
    elif done:
        out.answer(result.output)
    outcome.warnings(err, result.warnings)
    if not (done and quiet):
        outcome.headline(err, result)
    if erased:
        err.line(f"Reason: {ERASED}")
    elif not done:
        outcome.unfinished(err, result, store, scope)
    if has_changes and not (done and quiet):
        outcome.changed_files(err, result, store, scope)
    return result


async def _watch_and_ask(handle: Handle, view: RunView, prompter: Prompter | None) -> None:
    run = handle.manager
    try:
        if run.executor.is_working_on(run):
            await view.watch(handle)
        while prompter and can_ask() and await prompter.settle_one(handle):
            await view.watch(handle)
        if run.execution and run.execution.journal.lease.cancelled:
            await asyncio.sleep(ERASING_SECONDS)
    except (asyncio.CancelledError, EOFError):
        await run.interrupt()
        if run.store.trouble == UNREACHABLE:  # and so asking how the run stands would be another wait
            raise asyncio.CancelledError from None


async def result_and_scope(runtime: Runtime, handle: Handle) -> tuple[Result, str | None]:
    """A run's result so far, and the `--scope` that a command needs in order to name it."""
    result = await handle.result(wait=False)
    try:
        await runtime.find(handle.id)
    except RunError:  # other scopes use this id, so even the empty scope must be named
        return result, handle.scope
    return result, handle.scope or None


class RunView:
    """Shows what a run does from now on."""

    def __init__(self, screen: Screen, *, quiet: bool, answer_in_view: bool) -> None:
        self.screen = Screen(screen.stream) if quiet else screen
        self.quiet, self.answer_in_view = quiet, answer_in_view
        self.since = time.time()
        self.transcript = Transcript()
        self.held: Speech | None = None
        self.has_warned_of_tiny = False

    async def watch(self, handle: Handle) -> None:
        """Show the run until it next stops."""
        seen = len(self.transcript.messages)
        if not (self.quiet or seen):
            self.screen.line(f"Run {handle.id}\n", "faint")
        with self.screen.watching(self.transcript):
            try:
                async for message in handle.stream(seen, deltas=self.screen.streams):
                    self.transcript.add(message)
                    if message.at >= self.since and message.kind != "delta":
                        self.show(message)
            finally:
                self.release()

    def show(self, message: Message[Any]) -> None:
        """Print what a message adds, if anything."""
        if message.kind == "model_call" and message.body.model == "local:tiny" and not self.has_warned_of_tiny:
            self.has_warned_of_tiny = True
            self.screen.line(f"{outcome.TINY_WARNING}\n", "warning")
        is_done = message.kind == "status" and message.body.status == "done"
        if is_done and self.held and self.held.body == message.body.output:
            self.held = None  # it is about to be printed as the answer
        if not self.quiet and (entry := self.transcript.progress(message)):
            self.release()
            if message.kind == "reply" and isinstance(entry, Speech) and self.answer_in_view:
                # It may turn out to be the answer, which is not worth reading twice.
                self.held = entry
                asyncio.get_running_loop().call_later(HOLD_SECONDS, self.release)
            else:
                self.screen.entry(entry)

    def release(self) -> None:
        """Print the reply that was held back."""
        entry, self.held = self.held, None
        if entry:
            self.screen.entry(entry)
