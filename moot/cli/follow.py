"""Shows a run as it goes, puts its requests to a person, and says how it ends."""

from __future__ import annotations

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn

from moot.cli import outcome
from moot.cli.prompts import Asker, can_ask
from moot.cli.runner import perform
from moot.cli.screen import Screen, screen_for
from moot.core.errors import RunError, StoreError
from moot.core.messages import Message, plain
from moot.core.result import Result, total_usage
from moot.runtime.handle import Handle
from moot.runtime.runtime import Runtime
from moot.store.trouble import UNREACHABLE
from moot.views.transcript import Speech, Transcript

ERASED = "its scope was erased, so nothing of it is kept and it cannot be continued"
HOLD_SECONDS = 0.1
ERASING_SECONDS = 1  # an erasure begins as a cancellation, and a run that is about to go should not offer a resume


def follow(begin: Callable[[Runtime], Awaitable[Handle]], **how: Any) -> NoReturn:
    """As `see_through`, and then exit with the code for how the run ended."""
    sys.exit(outcome.EXIT_CODES[see_through(begin, **how).status])


def see_through(
    begin: Callable[[Runtime], Awaitable[Handle]],
    *,
    store: str | None,
    json: bool,
    quiet: bool,
    no_input: bool,
    **more: str,
) -> Result:
    """Watch the run that `begin` sets going, put its requests to a person, and say how it ends, with `more` in JSON."""
    out, err = Screen(sys.stdout) if json else screen_for(sys.stdout), screen_for(sys.stderr)
    erased = has_changes = False

    async def watch(runtime: Runtime) -> tuple[Result, str | None]:
        nonlocal erased, has_changes
        viewer = Viewer(err, quiet=quiet, answer_in_view=out.streams)
        handle = await begin(runtime)
        try:
            await _attend(handle, viewer, None if json or no_input else Asker(err, store))
            result, scope = await standing(runtime, handle)
            has_changes = await outcome.has_changed_files(handle, result)
            return result, scope
        except (RunError, StoreError):
            if await handle.manager.store.runs(id=handle.id, scope=handle.scope):
                raise
        erased = True
        usage = total_usage(viewer.transcript.messages)
        return Result(run=handle.id, status="cancelled", reason=ERASED, usage=usage), None

    result, scope = perform(watch, store)
    done = result.status == "done"
    if json:
        out.json(more | plain(result))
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


async def _attend(handle: Handle, viewer: Viewer, asker: Asker | None) -> None:
    run = handle.manager
    try:
        if run.executor.is_working_on(run):
            await viewer.watch(handle)
        while asker and can_ask() and await asker.settle_one(handle):
            await viewer.watch(handle)
        if run.execution and run.execution.journal.lease.cancelled:
            await asyncio.sleep(ERASING_SECONDS)
    except (asyncio.CancelledError, EOFError):
        await run.interrupt()
        if run.store.trouble == UNREACHABLE:  # and so asking how the run stands would be another wait
            raise asyncio.CancelledError from None


async def standing(runtime: Runtime, handle: Handle) -> tuple[Result, str | None]:
    """A run's result so far, and the `--scope` that a command needs in order to name it."""
    result = await handle.result(wait=False)
    try:
        await runtime.find(handle.id)
    except RunError:  # other scopes use this id, so even the empty scope must be named
        return result, handle.scope
    return result, handle.scope or None


class Viewer:
    """Shows what a run does from now on."""

    def __init__(self, screen: Screen, *, quiet: bool, answer_in_view: bool) -> None:
        self.screen = Screen(screen.stream) if quiet else screen
        self.quiet, self.answer_in_view = quiet, answer_in_view
        self.since = time.time()
        self.transcript = Transcript()
        self.held: Speech | None = None
        self.cautioned = False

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
        if message.kind == "model_call" and message.body.model == "local:tiny" and not self.cautioned:
            self.cautioned = True
            self.screen.line(f"{outcome.TINY}\n", "warning")
        if (
            self.held
            and message.kind == "status"
            and (message.body.status, message.body.output) == ("done", self.held.body)
        ):
            self.held = None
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
