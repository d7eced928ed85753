"""The words that commands share."""

from __future__ import annotations

import shlex

from moot.export.text import BULLET, Rows, as_json, clean, cost, count, fields, one_line, spending

__all__ = ["BULLET", "Rows", "as_json", "clean", "command", "cost", "count", "fields", "one_line", "spending"]


def command(name: str, *arguments: str, **options: str | None) -> str:
    """A line to paste into a shell."""
    flags = [word for key, value in options.items() if value is not None for word in (f"--{key}", value)]
    dashed = any(argument.startswith("-") for argument in arguments)
    return shlex.join(["moot", name, *([*flags, "--", *arguments] if dashed else [*arguments, *flags])])
