"""Reads a chat's messages from the person at the terminal, with line editing and history."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from moot.cli.screen import Screen
from moot.views.text import clean

PROMPT = "> "


class _Abandoned(Exception):
    """Ctrl-C at the prompt."""


def typed_messages(screen: Screen, earlier: Iterable[str]) -> Iterator[str]:
    """Each message, until Ctrl-D. The history starts as `earlier`, and is kept in no file."""
    # It draws on sys.stdout, which the command has pointed at stderr.
    session: PromptSession[str] = PromptSession(
        [("bold", PROMPT)],
        history=InMemoryHistory([clean(text) for text in earlier]),
        key_bindings=_keys(),
        multiline=True,
        prompt_continuation=" " * len(PROMPT),
        interrupt_exception=_Abandoned,
    )
    with suppress(EOFError):
        while True:
            try:
                text = session.prompt()
            except _Abandoned:
                screen.line("Ctrl-D leaves.", "faint")
            else:
                yield text


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("enter")
    def send(event: KeyPressEvent) -> None:
        # Not every terminal marks a paste, but only in a paste has more text come before Enter is handled.
        if any(key.data.isprintable() for key in event.key_processor.input_queue if key.data):
            event.current_buffer.insert_text("\n")
        else:
            event.current_buffer.validate_and_handle()

    @keys.add("escape", "enter")
    def new_line(event: KeyPressEvent) -> None:
        event.current_buffer.insert_text("\n")

    return keys
