"""What to type next."""

from __future__ import annotations

import shlex
from typing import Any

from moot.cli.options import temporal_flags
from moot.store import without_password

CONTINUING = ("chat", "resume", "approve", "deny", "answer")  # the commands that must be told of Temporal again
FLAGS = {"address": "--temporal", "task_queue": "--task-queue"}


def command(name: str, *arguments: str, **options: str | tuple[str, ...] | None) -> str:
    """A line to paste into a shell. An option is repeated for each value of a tuple."""
    given: dict[str, Any] = options | (temporal_flags() if name in CONTINUING else {})
    if store := given.get("store"):
        given["store"] = without_password(store)
    flags = []
    if (tls := given.pop("tls", None)) is not None:
        flags.append("--tls" if tls else "--no-tls")
    for key, value in given.items():
        for each in (value,) if isinstance(value, str) else value or ():
            flags += [FLAGS.get(key, f"--{key}"), each]
    if any(argument.startswith("-") for argument in arguments):
        return shlex.join(["moot", name, *flags, "--", *arguments])
    return shlex.join(["moot", name, *arguments, *flags])
