"""`python`: a model's code, run by Monty in a process with no files, network or environment."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

from pydantic import Field
from typing_extensions import override

from moot import Tool, ToolError, Toolkit, tool
from moot.spec import require

if TYPE_CHECKING:
    from pydantic_monty import ResourceLimits

MAX_OUTPUT = 100_000
MAX_ERROR = 2000
KINDS: dict[type, str] = {TimeoutError: "timeout", MemoryError: "too_large"}


class Python(Toolkit):
    """Runs a model's Python in a sandbox, within a time and a memory limit."""

    timeout: float | None = Field(default=10, gt=0)
    max_memory_mb: int = Field(default=200, ge=1, le=100_000)

    @override
    def ready(self) -> None:
        require("pydantic_monty", "sandbox")

    @override
    def tools(self) -> Mapping[str, Tool]:
        return {"": tool(self._run, effect="read", cache=False, retries=0)}

    async def _run(self, code: Annotated[str, Field(max_length=50_000)]) -> str:
        """Run Python in a sandbox, and get what it prints and the value of its last expression. Each call starts
        afresh. It has math, statistics, decimal, random, json, csv, re, datetime, collections, itertools, functools
        and dataclasses. It has no files, network, numpy, pandas, heapq, enum or fractions, and no `yield`, `del`,
        @property, @staticmethod, @classmethod or subclasses of Exception.

        Args:
            code: The whole program.
        """
        from pydantic_monty import AsyncMonty, CollectString, MontyCrashedError, MontyRuntimeError, MontySyntaxError

        program, printed = _keeping_last_value(code), CollectString(max_bytes=MAX_OUTPUT)
        seconds = self.timeout or Tool.timeout
        limits: ResourceLimits = {
            "max_feed_duration_secs": seconds,
            "max_total_sleep_secs": seconds,
            "max_memory": self.max_memory_mb * 10**6,
        }
        try:
            async with AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
                value = await session.feed_run(program, print_callback=printed)
        except MontySyntaxError as error:
            raise ToolError(error.display()[-MAX_ERROR:], "bad_arguments") from None
        except MontyRuntimeError as error:
            kind = KINDS.get(type(error.exception()), "failed")
            advice = f"\nThe limits are {self.max_memory_mb} MB of memory and {MAX_OUTPUT:,} bytes of output."
            report = _shortened(printed.output) + _shortened(error.display())
            raise ToolError(report + (advice if kind == "too_large" else ""), kind) from None
        except MontyCrashedError as error:
            raise ToolError(f"The sandbox stopped: {error}", "timeout" if error.timed_out else "failed") from None
        text = value if isinstance(value, str) else ""
        if len(text) > MAX_OUTPUT:
            raise ToolError(f"The value is over the limit of {MAX_OUTPUT:,} characters. Ask for less.", "too_large")
        return "\n".join(filter(None, [printed.output.rstrip("\n"), text])) or "[It ran, and printed nothing.]"


def _keeping_last_value(code: str) -> str:
    """The program, changed to write out its last value itself, where the limits hold: a small value can print huge."""
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ToolError(f"That is not valid Python: {str(error) or 'it is too deep'}.", "bad_arguments") from None
    if not statements or not isinstance(last := statements[-1], ast.Expr):
        return code
    lines = code.encode().splitlines()
    line = lines[last.lineno - 1]
    lines[last.lineno - 1] = line[: last.col_offset] + b"_ = " + line[last.col_offset :]
    return b"\n".join(lines).decode() + f"\n\nNone if _ is None else repr(_)[:{MAX_OUTPUT + 1}]"


def _shortened(text: str) -> str:
    return text if len(text) <= MAX_ERROR else f"{text[: MAX_ERROR // 2]}\n[...]\n{text[-MAX_ERROR // 2 :]}"
