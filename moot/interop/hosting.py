"""A run that another framework asked for."""

from __future__ import annotations

from typing import TYPE_CHECKING

from moot.core.messages import Usage, as_text

if TYPE_CHECKING:
    from moot.runtime.crew import Crew, RunOptions


async def answer_of(crew: Crew, task: str, options: RunOptions) -> tuple[str, Usage]:
    """Run a crew on a task that another model wrote, and so is untrusted. Raises RunError unless it ends `done`."""
    from moot.runtime.crew import start_run
    from moot.runtime.start import RunSource

    run = await start_run(crew, task, RunSource(via="interop", no_deltas=True), options)
    result = (await run.result_or_interrupt()).raise_for_status()
    return as_text(result.output), result.usage
