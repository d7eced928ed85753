"""What to type next."""

from __future__ import annotations

import shlex


def command(name: str, *arguments: str, **options: str | None) -> str:
    """A line to paste into a shell."""
    flags = [word for key, value in options.items() if value is not None for word in (f"--{key}", value)]
    dashed = any(argument.startswith("-") for argument in arguments)
    return shlex.join(["moot", name, *([*flags, "--", *arguments] if dashed else [*arguments, *flags])])
