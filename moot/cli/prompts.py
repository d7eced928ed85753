"""Puts a waiting run's requests to the person at the terminal. The run is not held, so others may decide first."""

from __future__ import annotations

import asyncio
import os
import sys
from contextlib import suppress

from moot.cli.outcome import how_to_read
from moot.cli.screen import Screen
from moot.core.errors import RunError
from moot.core.messages import Decision, Pending
from moot.runtime.handle import Handle
from moot.views.requests import facts, title

CHOICES = {
    "approval": ("approve", "deny", "later"),
    "plan": ("approve", "deny", "later"),
    "question": ("reply", "decline", "later"),
    "in_doubt": ("retry", "give its result", "skip it", "later"),
}
POLL_SECONDS = 0.3
IGNORE_KEYS_SECONDS = 0.5  # keys typed this soon after a request is shown were meant for the one before
LONGEST_LINE = 4095 if sys.platform == "linux" else 1023  # a terminal drops the bytes past this


def is_at_a_terminal() -> bool:
    """Whether both the input and the progress are a terminal's."""
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def can_ask() -> bool:
    """Whether a request can be put to a person at this terminal."""
    if os.name != "posix" or not is_at_a_terminal():
        return False
    with suppress(OSError):  # a job in the background would be stopped for reading
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return True


class Prompter:
    """Puts a run's requests to the person at the terminal."""

    def __init__(self, screen: Screen, store: str | None) -> None:
        self.screen, self.store = screen, store
        self.asked: set[str] = set()
        self.replaced = False  # whether a request was taken away while the person was deciding on it

    async def settle_one(self, handle: Handle) -> bool:
        """Ask about the next request, if there is one. Raises EOFError if the person's input has ended."""
        result = await handle.result(wait=False)
        request = next((each for each in result.pending if each.id not in self.asked), None)
        if result.status != "waiting" or not request:
            return False
        self.asked.add(request.id)
        self.screen.line(title(request), "question")
        self.screen.fields(facts(request, result.messages))
        for purpose, line in how_to_read(request, result, self.store, handle.scope or None):
            self.screen.line(f"{purpose}: {line}", "faint")
        asking = asyncio.create_task(self._decision(request))
        elsewhere = asyncio.create_task(_until_settled_elsewhere(handle, request, result.messages[-1].seq))
        try:
            await asyncio.wait([asking, elsewhere], return_when="FIRST_COMPLETED")
        finally:
            elsewhere.cancel()
            unanswered = asking.cancel()
            self.screen.line()
        if unanswered:
            elsewhere.result()
            self.replaced = True
            self.screen.line("It was settled elsewhere.\n", "warning")
        elif decision := asking.result():
            try:
                await _carry_out(decision, handle, request)
            except RunError as error:
                self.screen.line(f"warning: {error}\n", "warning")
        return True

    async def _decision(self, request: Pending) -> Decision | None:
        """None leaves it for later."""
        if len(self.asked) > 1:
            await asyncio.sleep(IGNORE_KEYS_SECONDS)
        while True:
            match await self._choice(CHOICES[request.kind]):
                case "later":
                    return None
                case "approve" | "retry":
                    return Decision()
                case "skip it":
                    return Decision(approve=False)
                case "deny" | "decline":
                    hint = "What should change? (Enter gives up)" if request.kind == "plan" else "Reason (optional):"
                    return Decision(approve=False, reason=await self._line(hint) or None)
                case _:
                    if text := await self._line("Answer:" if request.kind == "question" else "Result:"):
                        return Decision(answer=text)

    async def _choice(self, choices: tuple[str, ...]) -> str:
        """Ask until the person types the start of a choice's name. There is no default."""
        menu = ", ".join(f"[{choice[0]}]{choice[1:]}" for choice in choices)
        while True:
            typed = (await self._line(f"{menu}?")).lower()
            choice = next((each for each in choices if each.startswith(typed)), None)
            if not (typed and choice):
                continue
            was_replaced, self.replaced = self.replaced, False
            if choice == "later" or not was_replaced:
                return choice
            self.screen.line("This is not the request that you were first shown. Read it, and choose again.")

    async def _line(self, prompt: str) -> str:
        while True:
            _discard_typing()
            self.screen.prompt(prompt)
            if len((line := await _read_line()).rstrip(b"\n")) < LONGEST_LINE:
                return line.decode(errors="replace").strip()
            self.screen.line("That is more than a terminal's line holds. Shorten it, or press Ctrl-C for a command.")


async def _carry_out(decision: Decision, handle: Handle, request: Pending) -> None:
    if decision.answer is not None:
        await handle.answer(request.id, decision.answer, wait=False)
    elif decision.approve:
        await handle.approve(request.id, wait=False)
    else:
        await handle.deny(request.id, decision.reason, wait=False)


async def _until_settled_elsewhere(handle: Handle, request: Pending, after: int) -> None:
    """Return once the run has gone on without this request."""
    while True:
        await asyncio.sleep(POLL_SECONDS)
        async for message in handle.stream(after):
            after = message.seq
            if message.kind in ("decision", "status") and request not in (await handle.result(wait=False)).pending:
                return


def _discard_typing() -> None:
    import termios

    with suppress(termios.error):  # the terminal has gone, which reading will find
        termios.tcflush(sys.stdin, termios.TCIFLUSH)


async def _read_line() -> bytes:
    """Read straight from the terminal, so that no buffer keeps keys for the next prompt."""
    loop, ready, keyboard = asyncio.get_running_loop(), asyncio.Event(), sys.stdin.fileno()
    loop.add_reader(keyboard, ready.set)
    try:
        await ready.wait()
        line = os.read(keyboard, LONGEST_LINE + 1)
    except OSError:
        raise EOFError from None
    finally:
        loop.remove_reader(keyboard)
        _discard_typing()  # or the shell would be given it
    if not line.endswith(b"\n"):
        raise EOFError
    return line
