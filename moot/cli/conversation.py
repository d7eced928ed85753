"""The turns of `moot chat`. Input is read on the main thread, and each turn runs on the runtime's own event loop."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from moot.cli import outcome
from moot.cli.chat_view import ChatView
from moot.cli.prompts import Prompter, can_ask, is_at_a_terminal
from moot.cli.screen import Screen
from moot.cli.threads import show_exchange
from moot.compiler.compiled import compile_crew
from moot.core.errors import CrewError, RunError
from moot.core.messages import MAX_BYTES, plain
from moot.core.result import LIVE, Result
from moot.runtime.crew import Crew, RunOptions, Where
from moot.runtime.handle import Handle, limits_in
from moot.runtime.runtime import Runtime
from moot.runtime.start import RunSource, task_for
from moot.runtime.text import words_in
from moot.store import StoredRun
from moot.views.text import one_line
from moot.views.transcript import Speech

SHOWN_AGAIN = 5  # exchanges, on coming back
IN_HISTORY = 50  # earlier messages that the up arrow recalls


class Terminated(KeyboardInterrupt):
    """SIGTERM, which ends the chat and not only its turn."""


@dataclass
class Conversation:
    """One chat in a thread. Its turns share one runtime, so a local model is loaded once."""

    crew: Crew
    thread: str
    scope: str
    given: RunOptions
    store: str | None
    runtime: Runtime
    out: Screen
    err: Screen
    json: bool
    quiet: bool
    no_input: bool
    has_begun: bool = field(default=False, init=False)
    warned: set[str] = field(default_factory=set, init=False)

    def run(self) -> int:
        """Talk until the input ends, and give the exit code: for a pipe, that of the first turn that is not done."""
        self._check_ready()
        if is_at_a_terminal():
            with suppress(EOFError):  # Ctrl-D at a request
                self._talk_with_person()
            return 0
        codes = [outcome.EXIT_CODES[self._turn(text)] for text in _lines_of_stdin()]
        return next((code for code in codes if code), 0)

    def _check_ready(self) -> None:
        """Raise CrewError now for what would refuse every message, before the person has typed one."""
        task_for(self.crew, "any message", self.given["inputs"] or {}, RunSource())
        compiled, resources = compile_crew(self.crew), self.runtime.resources
        compiled.budgets(limits_in(self.given["budget"]))
        compiled.check_safety(self.scope)
        resources.wait(self.runtime.executor.check_ready(resources.store(), [self.crew]))

    def _talk_with_person(self) -> None:
        from moot.cli.keyboard import typed_messages

        reading = self.runtime.thread(self.thread, crew=self.crew.name, scope=self.scope, limit=IN_HISTORY)
        earlier = self.runtime.resources.wait(reading)
        self.err.line(f"Thread {self.thread} with {self.crew.name}. Ctrl-C stops a turn, and Ctrl-D leaves.\n", "faint")
        for exchange in earlier[-SHOWN_AGAIN:]:
            show_exchange(self.err, self.crew.name, exchange)
        self._offer_waiting()
        for text in typed_messages(self.err, [exchange.task for exchange in earlier]):
            self.err.line()
            if text.strip():
                self._turn(text.strip())
            else:
                self._offer_waiting()

    def _offer_waiting(self) -> None:
        async def waiting() -> list[StoredRun]:
            store = self.runtime.resources.store()
            return await store.runs(crew=self.crew.name, scope=self.scope, thread=self.thread, status="waiting")

        for run in reversed(self.runtime.resources.wait(waiting())):
            self.err.line(f"Still waiting: {one_line(run.title, 80)}", "faint")
            self._turn(self.crew.attach(run.id, scope=self.scope, **self._where()))

    def _turn(self, subject: str | Handle) -> str:
        """Run a new message, or go on with a waiting run, and give its status. However it ends, the chat goes on."""
        wait, handle = self.runtime.resources.wait, None

        async def run_turn() -> None:
            nonlocal handle
            handle = await self._start(subject) if isinstance(subject, str) else subject
            await self._watch_and_ask(handle)

        try:
            try:
                wait(run_turn())
            except Terminated:
                raise
            except KeyboardInterrupt:
                if handle:
                    wait(_stop(handle))
                if not is_at_a_terminal():
                    raise
            return self._report(wait(handle.result(wait=False))) if handle else "cancelled"
        except RunError as error:  # as when its thread has just been deleted
            self.err.line(f"error: {error}\n", "failed")
            return "failed"

    async def _start(self, text: str) -> Handle:
        options: dict[str, Any] = {**self.given, **self._where()}
        handle: Handle = await self.crew.start(text, thread=self.thread, scope=self.scope, **options)
        self.given["attachments"] = ()  # the thread holds them from now on
        self.has_begun = True
        return handle

    def _where(self) -> Where:
        async def listen(delta: object) -> None:
            """A model streams only if someone listens when it is called, which may be before the view begins to."""

        return Where(runtime=self.runtime, on_delta=listen if self.err.streams and not self.quiet else None)

    async def _watch_and_ask(self, handle: Handle) -> None:
        view, prompter = ChatView(self.err), Prompter(self.err, self.store)
        while True:
            if self.quiet:
                await handle.result()
            else:
                await view.watch(handle)
            if not (self._may_ask() and await prompter.settle_one(handle)):
                return

    def _may_ask(self) -> bool:
        return can_ask() and not (self.json or self.no_input)

    def _report(self, result: Result) -> str:
        """Give a turn's answer, or say why it has none. Returns its status."""
        if self.json:
            self.out.json(plain(result))
        elif result.status == "done":
            self._answer(result)
        self._warn(result)
        if result.status == "waiting" and result.pending and self._may_ask():
            self.err.line("It is left waiting. To decide, press Enter on an empty line.\n", "waiting")
        elif result.status == "waiting":
            outcome.headline(self.err, result)
            outcome.unfinished(self.err, result, self.store, self.scope or None)
        elif result.status != "done":
            outcome.headline(self.err, result)
            self.err.line("" if result.status == "cancelled" else f"Reason: {result.reason}\n")
        return result.status

    def _answer(self, result: Result) -> None:
        words = words_in(plain(result.output))
        if not self.out.streams:
            self.out.answer(words)
            return
        replies = (message for message in reversed(result.messages) if message.kind == "reply")
        speaker = next((each.sender for each in replies if words_in(plain(each.body)) == words), self.crew.name)
        voice = list(self.crew.agents).index(speaker) if speaker in self.crew.agents else 0
        self.out.entry(Speech(speaker, "", words, voice))

    def _warn(self, result: Result) -> None:
        """Each warning is given once in a chat."""
        is_tiny = any(each.kind == "model_call" and each.body.model == "local:tiny" for each in result.messages)
        warnings = [*result.warnings, outcome.TINY_WARNING] if is_tiny else result.warnings
        outcome.warnings(self.err, [each for each in warnings if each not in self.warned])
        self.warned.update(warnings)


async def _stop(handle: Handle) -> None:
    """Cancel a turn, so that nothing takes it up again. One that waits for a person is left to them."""
    if (await handle.manager.stored()).status in LIVE:
        await handle.cancel()


def _lines_of_stdin() -> Iterator[str]:
    """The lines that are not blank, each as soon as it has come."""
    while sys.stdin and (line := sys.stdin.buffer.readline(MAX_BYTES + 1)):
        if len(line) > MAX_BYTES:
            raise CrewError("a line of standard input is over the limit of 20 MB")
        try:
            text = line.decode("utf-8-sig").strip()
        except UnicodeDecodeError:
            raise CrewError("standard input is not UTF-8 text; convert it") from None
        if text:
            yield text
