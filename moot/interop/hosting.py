"""A run that another framework asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from moot.messages import Usage, as_text

if TYPE_CHECKING:
    from moot.crew import Crew, RunOptions


async def answer_of(crew: Crew, task: str, options: RunOptions) -> tuple[str, Usage]:
    """Another model wrote the task, so it is untrusted. A run that does not end `done` raises RunError."""
    from moot.crew import Origin

    handle = await crew._start(task, Origin(via="interop"), options)
    result = (await handle._result_or_interrupt()).raise_for_status()
    return as_text(result.output), result.usage
