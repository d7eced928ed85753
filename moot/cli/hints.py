"""What to type next."""

from __future__ import annotations

import shlex
from typing import Any

from moot.cli.options import temporal_flags
from moot.journal import without_password

CONTINUING = ("resume", "approve", "deny", "answer")
FLAGS = {"address": "--temporal", "task_queue": "--task-queue"}


def command(name: str, *arguments: str, **options: str | None) -> str:
    """A line to paste into a shell."""
    given: dict[str, Any] = options | (temporal_flags() if name in CONTINUING else {})
    if store := given.get("store"):
        given["store"] = without_password(store)
    flags = [] if (tls := given.pop("tls", None)) is None else ["--tls" if tls else "--no-tls"]
    flags += [word for key, value in given.items() if value is not None for word in (FLAGS.get(key, f"--{key}"), value)]
    dashed = any(argument.startswith("-") for argument in arguments)
    return shlex.join(["moot", name, *([*flags, "--", *arguments] if dashed else [*arguments, *flags])])
