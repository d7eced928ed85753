"""How a run stands, and what to do next."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from moot.cli.hints import command
from moot.cli.options import on_workers
from moot.cli.screen import Screen
from moot.core.errors import RunError
from moot.core.messages import Pending
from moot.core.result import LIVE, Result, last_status
from moot.runtime.handle import Handle
from moot.store import locate
from moot.views.diffs import changes_of
from moot.views.requests import facts, sources, title
from moot.views.text import count, one_line, spending, visible

EXIT_CODES = {
    "done": 0,
    "failed": 1,
    "stopped": 3,
    **dict.fromkeys(("waiting", "running", "queued"), 4),
    **dict.fromkeys(("cancelled", "interrupted"), 130),
}
LEAST_RAISE = {"calls": 10, "tokens": 2000, "usd": 0.02, "seconds": 30}
MOST_LISTED = 12
TINY_WARNING = "local:tiny shows the machinery and cannot judge. For real use, a model of about 4B is the least."
DECISION_COMMANDS = {
    "approval": {"approve": "To allow it", "deny": "To refuse (add --reason to say why)"},
    "plan": {"approve": "To allow it", "deny": "To refuse (add --reason to have a new plan made)"},
    "question": {"answer": "To answer", "deny": "To decline"},
    "in_doubt": {"approve": "To make the call again", "answer": "To give its result", "deny": "To go on without it"},
}


def headline(screen: Screen, result: Result) -> None:
    """Print a run's id, status and spending, on one line."""
    screen.line(f"Run {result.run}: {result.status} · {spending(result.usage)}", result.status)


def warnings(screen: Screen, texts: list[str]) -> None:
    """Print each warning on a line of its own."""
    for warning in texts:
        screen.line(f"warning: {warning}", "warning")


def unfinished(screen: Screen, result: Result, store: str | None, scope: str | None) -> None:
    """Print why a run is not done, what it has and lacks, and the commands that go on from here."""
    if result.reason:
        screen.line(f"Reason: {result.reason}")
    if result.output:
        parts = result.output.items() if isinstance(result.output, dict) else [("output", result.output)]
        achieved = [f"  {name}: {one_line(value, 60)}" for name, value in parts]
        screen.line("Achieved:")
        screen.line("\n".join(_shortened(achieved, "  ")), "faint")
    if result.missing:
        screen.line(f"Missing: {', '.join(_shortened(result.missing))}")
    for request in result.pending:
        screen.line(f"Pending {request.id} ({request.kind}): {title(request)}", "warning")
        screen.fields(facts(request, result.messages))
    if locate(store) == ":memory:":
        screen.line("It was kept in :memory:, so it cannot be continued.")
        return
    for purpose, line in _next_steps(result, store, scope):
        screen.line(f"{purpose}:")
        screen.line(f"  {line}", "command")


async def has_changed_files(run: Handle[Any], result: Result) -> bool:
    """Whether `moot diff` would print a patch."""
    if not any(message.kind == "state" for message in result.messages):
        return False
    try:
        return bool(await changes_of(run).patch())
    except RunError:  # the state is another tool's, or its snapshots are on another machine
        return False


def changed_files(screen: Screen, result: Result, store: str | None, scope: str | None) -> None:
    """Print the commands that show and apply what a run has changed in its workspace."""
    if locate(store) == ":memory:":
        screen.line("It changed a copy of your files, which was kept in :memory: and is gone.", "warning")
        return
    screen.line("To see the changes that it made to its copy of your files:")
    screen.line(f"  {command('diff', result.run, store=store, scope=scope)}", "command")
    if result.status not in LIVE:
        screen.line("To make them in your own folder:")
        screen.line(f"  {command('apply', result.run, store=store, scope=scope)}", "command")


def left_out_files(screen: Screen, paths: list[str]) -> None:
    """Warn of new files that a patch leaves out, since the run's tests may have passed only thanks to one."""
    if paths:
        words = f"Left out, as ignored or secret: {count(len(paths), 'new file')} ({one_line(', '.join(paths), 200)})."
        screen.line(visible(words), "warning")


def how_to_read(request: Pending, result: Result, store: str | None, scope: str | None) -> Iterator[tuple[str, str]]:
    """If a request points to messages, the command that shows them, as a pair of its purpose and its line."""
    numbers = list(map(str, sources(request, result.messages).values()))
    if numbers and locate(store) != ":memory:":
        which = f"messages {', '.join(numbers)}" if len(numbers) > 1 else f"message {numbers[0]}"
        yield f"To read all of {which}", command("show", result.run, store=store, scope=scope)


def _next_steps(result: Result, store: str | None, scope: str | None) -> Iterator[tuple[str, str]]:
    moot = partial(command, store=store, scope=scope)
    if result.status in LIVE:
        yield "To see how far it is", moot("show", result.run)
        yield "To stop it", moot("cancel", result.run)
        return
    for request in result.pending:
        yield from how_to_read(request, result, store, scope)
        for name, purpose in DECISION_COMMANDS[request.kind].items():
            arguments = [request.id, "TEXT"] if name == "answer" else [request.id]
            yield purpose, moot(name, result.run, *arguments)
    if not result.pending or result.status == "stopped":
        yield "To continue", moot("resume", result.run, budget=_higher_budget(result))
    if result.status == "failed" and not on_workers():
        yield "Or, if you edit the crew file", f"{moot('resume', result.run)} --crew FILE"


def _higher_budget(result: Result) -> str | None:
    """Twice the limit that stopped the run, or more if that was tiny."""
    status = last_status(result.messages) if result.status == "stopped" else None
    if not status or not (limit := status.limit):
        return None
    least = LEAST_RAISE[limit.key.rpartition(".")[2]]
    return f"{limit.key}={limit.amount + max(limit.amount, least):.10g}"


def _shortened(items: list[str], lead: str = "") -> list[str]:
    left = len(items) - MOST_LISTED
    return items if left <= 0 else [*items[:MOST_LISTED], f"{lead}and {left:,} more"]
