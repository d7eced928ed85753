"""`moot chat`."""

from __future__ import annotations

import secrets
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

import click

from moot.cli import options
from moot.cli.conversation import Conversation, Terminated
from moot.cli.hints import command
from moot.cli.loading import crew_or_scenario
from moot.cli.screen import Screen, screen_for
from moot.runtime.crew import RunOptions
from moot.runtime.runtime import Runtime
from moot.store import locate


@click.command()
@click.argument("crew")
@click.option("--thread", metavar="NAME", type=options.utf8, help="The conversation to begin, or to come back to.")
@options.inputs
@click.option(
    "--attach",
    metavar="FILE",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False),
    help="A file to send with the first message.",
)
@options.model
@options.budget
@options.following
def chat(
    crew: str,
    thread: str | None,
    inputs: tuple[str, ...],
    attach: tuple[str, ...],
    model: tuple[str, ...],
    budget: tuple[str, ...],
    scope: str | None,
    store: str | None,
    **how: Any,
) -> None:
    """Hold a conversation with CREW, a YAML file or the name of a ready crew.

    Each message is one run, with its own budget. Ctrl-C stops a turn, and Ctrl-D leaves. From a pipe, each line is
    a message, and only the answers go to stdout.
    """
    out, err = Screen(sys.stdout) if how["json"] else screen_for(sys.stdout), screen_for(sys.stderr)
    name = f"chat-{secrets.token_hex(4)}" if thread is None else thread
    with options.Flags() as flags, redirect_stdout(sys.stderr):
        given = RunOptions(inputs=flags.inputs(inputs), attachments=attach, budget=flags.budget(budget))
        loaded, _ = crew_or_scenario(crew, flags.models(model))
    runtime = Runtime(store, temporal=options.chosen_temporal())
    conversation = Conversation(loaded, name, scope or "", given, store, runtime, out, err, **how)
    try:
        with _unwinding_on_sigterm(), redirect_stdout(sys.stderr), runtime:
            sys.exit(conversation.run())
    finally:
        if thread is None and conversation.has_begun and locate(store) != ":memory:":
            again = command("chat", crew, thread=name, scope=scope, store=store, model=model, input=inputs)
            err.line("To come back:")
            err.line(f"  {again}", "command")


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Raise on SIGTERM, so that the terminal is put right, and a turn under way is recorded as interrupted."""

    def leave(*_: object) -> None:
        raise Terminated

    before = signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
