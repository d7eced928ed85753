"""Calls a tool's function: within its time limit, and for a `read` tool with retries and a cache."""

from __future__ import annotations

import asyncio
import json
from itertools import count

from moot.concurrency import call_off_loop
from moot.errors import ModelError, StoreError, describe
from moot.guard.admission import Admitted
from moot.guard.tool import Context, ToolError
from moot.guard.workshop import Workshop
from moot.messages import as_text, well_formed

FIRST_BACKOFF = 0.05
MAX_CHARACTERS = 5_000_000


async def run_tool(call: Admitted, context: Context, workshop: Workshop) -> str:
    """Raises ToolError, or TimeoutError if the outcome is unknown."""
    tool = call.tool
    if tool.effect != "read":
        try:
            return await _attempt(call, context, retries=0)
        finally:
            workshop.forget_reads()
    if not tool.cache:
        return await _attempt(call, context, tool.retries)
    reads, key = (
        workshop.reads,
        (call.grant, tool.name, json.dumps(call.shown, sort_keys=True), frozenset(context.labels)),
    )
    if key not in reads:
        reads[key] = await _attempt(call, context, tool.retries), context.labels
    text, labels = reads[key]
    context.labels.update(labels)
    return text


async def _attempt(call: Admitted, context: Context, retries: int) -> str:
    tool = call.tool
    arguments = call.arguments | ({tool.context_parameter: context} if tool.context_parameter else {})
    async with asyncio.timeout(tool.timeout):
        for attempt in count():
            try:
                text = as_text(await call_off_loop(tool.function, **arguments))
                break
            except (ToolError, TimeoutError, StoreError, ModelError):
                raise
            except Exception as error:
                if attempt >= retries:
                    raise ToolError(describe(error)[:2000]) from error
            await asyncio.sleep(FIRST_BACKOFF * 2**attempt)
    if len(text) > MAX_CHARACTERS:
        advice = "Ask for less." if tool.repeatable else "The call did take effect, so do not repeat it."
        raise ToolError(f"The result is over the limit of {MAX_CHARACTERS:,} characters. {advice}", "too_large")
    return well_formed(text)
