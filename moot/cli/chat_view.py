"""Shows one turn of a chat while it goes on: who has the floor, the tools that they use, and the words so far."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import Any

from moot.cli.prompts import can_ask
from moot.cli.screen import Screen
from moot.core.concurrency import gather
from moot.core.messages import Message
from moot.runtime.handle import Handle
from moot.runtime.text import Withdrawn
from moot.views.text import one_line
from moot.views.transcript import Aside, Transcript


class ChatView:
    """Follows one run from now on. It shows less than `moot run` does, since only the answer is for the user."""

    def __init__(self, screen: Screen) -> None:
        self.screen = screen
        self.since = time.time()
        self.transcript = Transcript()
        self.speakers: set[str] = set()
        self.words = ""

    async def watch(self, handle: Handle) -> None:
        """Show the run until it next stops. Its words stay in view only for that long."""
        with _without_echo(), self.screen.answering(self.transcript, lambda: self.words):
            await gather([self._follow_work(handle), self._follow_words(handle)])

    async def _follow_work(self, handle: Handle) -> None:
        async with aclosing(handle.stream(len(self.transcript.messages))) as messages:
            async for message in messages:
                self.transcript.add(message)
                if message.at >= self.since and (aside := self._aside(message)):
                    self.screen.entry(aside)

    async def _follow_words(self, handle: Handle) -> None:
        if not self.screen.streams:
            return
        async with aclosing(handle.stream_text()) as pieces:
            async for piece in pieces:
                if isinstance(piece, Withdrawn):
                    taken_back, self.words = self.words, ""
                    self.screen.entry(Aside(f"taken back: {one_line(taken_back, 80)}", "warning"))
                else:
                    self.words += piece

    def _aside(self, message: Message[Any]) -> Aside | None:
        if message.kind == "task" and message.step and message.to and message.to not in self.speakers:
            self.speakers.add(message.to)
            is_plain_to_see = self.screen.streams and len(self.speakers) == 1  # from the moving line
            return None if is_plain_to_see else Aside(f"{message.to} has the floor")
        if message.kind == "tool_result":
            if message.body.error:
                return Aside(f"{message.to} could not use {message.body.name} ({message.body.error})", "warning")
            return Aside(f"{message.to} used {message.body.name}")
        if message.kind == "check" or (message.kind == "model_reply" and message.body.retry_in is not None):
            entry = self.transcript.progress(message)
            return entry if isinstance(entry, Aside) else None
        return None


@contextmanager
def _without_echo() -> Iterator[None]:
    """Keys that are typed meanwhile are kept for the next prompt, and do not break up the moving text."""
    if not can_ask():
        yield
        return
    import termios

    before, silent = termios.tcgetattr(sys.stdin), termios.tcgetattr(sys.stdin)
    silent[3] &= ~termios.ECHO
    termios.tcsetattr(sys.stdin, termios.TCSANOW, silent)
    try:
        yield
    finally:
        with suppress(termios.error):  # the terminal has gone
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
